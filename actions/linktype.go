package actions

import (
	"bytes"
	"mime"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lance-flight/lance-flight/wire"
)

// SniffBytes is how many of a blob's first bytes decide its content type.
const SniffBytes = 512

const (
	opaqueType          = "application/octet-stream"
	maxContentTypeBytes = 255
)

var rasterTypes = []string{
	"apng", "avif", "bmp", "gif", "heic", "heif", "jpeg", "jpg", "jxl", "png", "tiff", "vnd.microsoft.icon", "webp", "x-icon",
}

// checkContentType accepts one media type, which every client will read the same way.
func checkContentType(contentType string) error {
	kind, _, err := mime.ParseMediaType(contentType)
	odd := strings.ContainsFunc(contentType, func(r rune) bool { return r < ' ' || r > '~' || r == ',' || r == '*' })
	if err != nil || odd || !strings.Contains(kind, "/") || len(contentType) > maxContentTypeBytes {
		return wire.Errorf(wire.BadRequest, `"content_type" must be a media type such as "image/png", not %.80q`, contentType)
	}
	return nil
}

func essence(contentType string) string {
	kind, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(kind))
}

// runsAsPage reports whether a browser might run scripts in content of this type.
// Browsers guess the type of what is labelled unknown.
func runsAsPage(contentType string) bool {
	kind := essence(contentType)
	return slices.ContainsFunc([]string{"html", "/xml", "+xml", "xsl", "/svg", "multipart/", "unknown"}, func(part string) bool {
		return strings.Contains(kind, part)
	})
}

// ShowsInline reports whether a browser may show this type rather than save it:
// raster images, audio, video and plain text.
func ShowsInline(contentType string) bool {
	switch family, kind, _ := strings.Cut(essence(contentType), "/"); family {
	case "image":
		return slices.Contains(rasterTypes, kind)
	case "audio", "video":
		return !runsAsPage(contentType)
	default:
		return family == "text" && kind == "plain"
	}
}

// signatures are the media formats that net/http does not know, or names oddly. The first match wins.
var signatures = []struct {
	offset      int
	magic, kind string
}{
	{4, "ftypavi", "image/avif"},
	{4, "ftyphei", "image/heic"},
	{4, "ftypmif1", "image/heif"},
	{4, "ftypM4A", "audio/mp4"},
	{4, "ftypqt", "video/quicktime"},
	{4, "ftyp", "video/mp4"},
	{8, "WAVE", "audio/wav"},
	{28, "\x80theora", "video/ogg"},
	{0, "OggS\x00", "audio/ogg"},
	{0, "fLaC", "audio/flac"},
	{0, "\xff\xfb", "audio/mpeg"},
	{0, "\xff\xf3", "audio/mpeg"},
	{0, "\xff\xf1", "audio/aac"},
	{0, "II*\x00", "image/tiff"},
	{0, "MM\x00*", "image/tiff"},
	{4, "JXL \r\n", "image/jxl"},
}

// sniff names the type of a blob from its first bytes. It never names one that runs as a page.
func sniff(head []byte) string {
	head = head[:min(len(head), SniffBytes)]
	kind := http.DetectContentType(head)
	if looksLikeText(head) {
		switch text := bytes.TrimLeft(head, "\ufeff \t\r\n\f"); {
		case bytes.HasPrefix(text, []byte("<")):
			return opaqueType
		case kind == "image/bmp": // its whole signature is "BM"
			return "text/plain; charset=utf-8"
		}
		return kind
	}
	for _, s := range signatures {
		if len(head) > s.offset && bytes.HasPrefix(head[s.offset:], []byte(s.magic)) {
			return s.kind
		}
	}
	if strings.HasPrefix(kind, "text/") {
		return opaqueType
	}
	return kind
}

func looksLikeText(head []byte) bool {
	if len(head) == SniffBytes { // the cut may have split a letter
		for cut := 1; cut < utf8.UTFMax && !utf8.Valid(head); cut++ {
			head = head[:len(head)-1]
		}
	}
	isBinary := func(r rune) bool { return r < ' ' && !strings.ContainsRune("\t\n\f\r\x1b", r) }
	return len(head) > 0 && utf8.Valid(head) && !bytes.ContainsFunc(head, isBinary)
}
