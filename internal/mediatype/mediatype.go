// Package mediatype maps between file names and content types, the same way on every machine.
package mediatype

import (
	"net/http"
	"path"
	"slices"
	"strings"
)

// SniffBytes is how many of a file's first bytes OfContent looks at.
const SniffBytes = 512

type entry struct{ extension, kind string }

// table lists a type's usual extension first.
var table = []entry{
	{".jpg", "image/jpeg"}, {".jpeg", "image/jpeg"}, {".png", "image/png"}, {".gif", "image/gif"}, {".webp", "image/webp"},
	{".bmp", "image/bmp"}, {".tiff", "image/tiff"}, {".tif", "image/tiff"}, {".avif", "image/avif"}, {".heic", "image/heic"},
	{".jxl", "image/jxl"}, {".svg", "image/svg+xml"},
	{".wav", "audio/wav"}, {".mp3", "audio/mpeg"}, {".flac", "audio/flac"}, {".ogg", "audio/ogg"}, {".opus", "audio/ogg"},
	{".m4a", "audio/mp4"}, {".aac", "audio/aac"}, {".aiff", "audio/aiff"},
	{".mp4", "video/mp4"}, {".m4v", "video/mp4"}, {".mov", "video/quicktime"}, {".webm", "video/webm"},
	{".mkv", "video/x-matroska"}, {".avi", "video/x-msvideo"}, {".mpg", "video/mpeg"}, {".mpeg", "video/mpeg"},
	{".txt", "text/plain"}, {".csv", "text/csv"}, {".md", "text/markdown"}, {".html", "text/html"},
	{".json", "application/json"}, {".xml", "application/xml"}, {".pdf", "application/pdf"}, {".dcm", "application/dicom"},
	{".zip", "application/zip"}, {".gz", "application/gzip"}, {".tar", "application/x-tar"},
	{".bin", "application/octet-stream"},
}

// aliases gives the table's name for the types that net/http names otherwise.
var aliases = map[string]string{
	"audio/wave": "audio/wav", "application/ogg": "audio/ogg", "video/avi": "video/x-msvideo",
	"application/x-gzip": "application/gzip", "text/xml": "application/xml",
}

// OfName returns the type that a name's extension stands for, or "".
func OfName(name string) string {
	extension := strings.ToLower(path.Ext(name))
	if i := slices.IndexFunc(table, func(e entry) bool { return e.extension == extension }); i >= 0 {
		return table[i].kind
	}
	return ""
}

// OfContent returns the type that a file's first bytes show.
func OfContent(head []byte) string {
	if len(head) == 0 {
		return "application/octet-stream"
	}
	kind, _, _ := strings.Cut(http.DetectContentType(head), ";")
	if alias, ok := aliases[kind]; ok {
		return alias
	}
	return kind
}

// Extension returns the usual extension of a type, with its dot.
func Extension(kind string) string {
	if i := slices.IndexFunc(table, func(e entry) bool { return e.kind == kind }); i >= 0 {
		return table[i].extension
	}
	return ".bin"
}
