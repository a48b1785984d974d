// Package mediatype finds content types from names and from first bytes, the same way on every machine, and knows
// which a browser may be shown.
package mediatype

import (
	"bytes"
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/gabriel-vasile/mimetype"
)

// SniffBytes is how many of a file's first bytes OfContent looks at.
const SniffBytes = 512

const (
	opaque    = "application/octet-stream"
	plainText = "text/plain"
	numPy     = "application/x-npy"
)

type entry struct{ extension, kind string }

// table lists a type's usual extension first.
var table = []entry{
	{".jpg", "image/jpeg"}, {".jpeg", "image/jpeg"}, {".png", "image/png"}, {".gif", "image/gif"},
	{".webp", "image/webp"}, {".bmp", "image/bmp"}, {".tiff", "image/tiff"}, {".tif", "image/tiff"},
	{".avif", "image/avif"}, {".heic", "image/heic"}, {".jxl", "image/jxl"}, {".svg", "image/svg+xml"},
	{".wav", "audio/wav"}, {".mp3", "audio/mpeg"}, {".flac", "audio/flac"}, {".ogg", "audio/ogg"},
	{".opus", "audio/ogg"}, {".m4a", "audio/mp4"}, {".aac", "audio/aac"}, {".aiff", "audio/aiff"},
	{".mp4", "video/mp4"}, {".m4v", "video/mp4"}, {".mov", "video/quicktime"}, {".webm", "video/webm"},
	{".mkv", "video/x-matroska"}, {".avi", "video/x-msvideo"}, {".mpg", "video/mpeg"}, {".mpeg", "video/mpeg"},
	{".txt", plainText}, {".csv", "text/csv"}, {".md", "text/markdown"}, {".html", "text/html"},
	{".json", "application/json"}, {".xml", "application/xml"}, {".pdf", "application/pdf"},
	{".dcm", "application/dicom"}, {".zip", "application/zip"}, {".gz", "application/gzip"},
	{".tar", "application/x-tar"}, {".npy", numPy}, {".bin", opaque},
}

// aliases gives a name that more programs know for some of the types that are detected.
var aliases = map[string]string{
	"application/ogg": "audio/ogg", "audio/x-m4a": "audio/mp4", "image/apng": "image/png", "text/xml": "application/xml",
	"video/matroska": "video/x-matroska", "video/x-m4v": "video/mp4",
	"image/heic-sequence": "image/heic", "image/heif-sequence": "image/heif",
}

// OfName returns the type that a name's extension stands for, or "".
func OfName(name string) string {
	extension := strings.ToLower(path.Ext(name))
	if i := slices.IndexFunc(table, func(e entry) bool { return e.extension == extension }); i >= 0 {
		return table[i].kind
	}
	return ""
}

// OfContent returns the type that a file's first bytes show. Text is plain unless it is markup, since so few bytes
// cannot tell its format.
func OfContent(head []byte) string {
	return detect(head).kind
}

// ExtensionOf returns the usual extension, with its dot, of a file with these first bytes.
func ExtensionOf(head []byte) string {
	detected := detect(head)
	if slices.Contains(table, detected) {
		return detected.extension
	}
	if i := slices.IndexFunc(table, func(e entry) bool { return e.kind == detected.kind }); i >= 0 {
		return table[i].extension
	}
	return cmp.Or(detected.extension, ".bin")
}

// opusOffset is where the first packet of an Ogg stream starts, which names its codec.
const opusOffset = 28

func detect(head []byte) entry {
	switch {
	case len(head) == 0:
		return entry{kind: opaque}
	case bytes.HasPrefix(head, []byte("\x93NUMPY")):
		return entry{kind: numPy}
	case bytes.HasPrefix(head, []byte("OggS")) && bytes.Index(head, []byte("OpusHead")) == opusOffset:
		return entry{".opus", "audio/ogg"}
	case bytes.HasPrefix(head, []byte("ID3\x03")), bytes.HasPrefix(head, []byte("ID3\x04")): // even an empty tag
		return entry{kind: "audio/mpeg"}
	}
	detected := mimetype.Detect(head[:min(len(head), SniffBytes)])
	kind := essence(detected.String())
	for parent := detected.Parent(); parent != nil; parent = parent.Parent() {
		if parent.Is(plainText) && !RunsAsPage(kind) {
			return entry{kind: plainText}
		}
	}
	return entry{detected.Extension(), cmp.Or(aliases[kind], kind)}
}
