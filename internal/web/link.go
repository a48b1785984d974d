package web

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode"

	"github.com/lance-flight/lance-flight/internal/links"
	"github.com/lance-flight/lance-flight/internal/mediatype"
	"github.com/lance-flight/lance-flight/wire"
)

func (h *handler) serveLink(x *exchange) error {
	blob, err := h.Minter.OpenLink(x.request.Context(), x.rest)
	if err != nil {
		return linkFailure(err)
	}
	x.dataset = blob.Dataset

	asked, header := x.request.Header, x.Header()
	// A client that has the thumbnail needs none made, whether or not this server has kept it.
	if etag := blob.ThumbnailETag; etag != "" && asked.Get("If-Match") == "" && asked.Get("If-None-Match") == etag {
		return sendNotModified(x, etag)
	}
	if blob, err = blob.Served(x.request.Context()); err != nil {
		return linkFailure(err)
	}
	if match := asked.Get("If-Match"); match != "" && !listsETag(match, blob.ETag, false) {
		return refusal(http.StatusPreconditionFailed, "If-Match does not name this blob's ETag")
	}
	if listsETag(asked.Get("If-None-Match"), blob.ETag, true) {
		return sendNotModified(x, blob.ETag)
	}

	part, status := byteRange{0, blob.Length}, http.StatusOK
	if only := asked.Get("If-Range"); only == "" || only == blob.ETag {
		switch wanted, err := parseRange(asked.Get("Range"), blob.Length); {
		case errors.Is(err, errPastTheEnd):
			header.Set("Content-Range", fmt.Sprintf("bytes */%d", blob.Length))
			return wire.Errorf(wire.RangeOutOfBounds, "the range lies past the blob's %d bytes", blob.Length)
		case err == nil:
			part, status = wanted, http.StatusPartialContent
		}
	}
	return sendBlob(x, blob, part, status)
}

func linkFailure(err error) error {
	if wire.ReasonOf(err) == wire.ExternalUnavailable {
		return statusError{err, http.StatusNotFound}
	}
	return err
}

func sendNotModified(x *exchange, etag string) error {
	describeCaching(x.Header(), etag)
	x.WriteHeader(http.StatusNotModified)
	return nil
}

// sendBlob reads the first bytes before it sends the header, so that a store's failure gets its own status.
func sendBlob(x *exchange, blob *links.LinkedBlob, part byteRange, status int) error {
	ctx := x.request.Context()
	body := io.NopCloser(strings.NewReader(""))
	if x.request.Method == http.MethodGet {
		body = blob.Open(ctx, part.offset, part.length)
	}
	defer func() { _ = body.Close() }()

	head := make([]byte, mediatype.SniffBytes)
	n, err := io.ReadFull(body, head[:min(part.length, mediatype.SniffBytes)])
	if err != nil && x.request.Method == http.MethodGet {
		return err
	}
	head = head[:n]
	var start []byte
	if part.offset == 0 {
		start = head
	}
	contentType, err := blob.ContentType(ctx, start)
	if err != nil {
		return err
	}

	header := x.Header()
	describeCaching(header, blob.ETag)
	header.Set("Accept-Ranges", "bytes")
	header.Set("Content-Type", contentType)
	header.Set("Content-Length", strconv.FormatInt(part.length, 10))
	header.Set("Content-Disposition", "attachment")
	if mediatype.ShowsInline(contentType) {
		header.Set("Content-Disposition", "inline")
		header.Set("Content-Security-Policy", inlinePolicy)
	}
	if name := x.request.URL.Query().Get("filename"); name != "" {
		header.Set("Content-Disposition", attachmentNamed(name))
	}
	if status == http.StatusPartialContent {
		header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", part.offset, part.offset+part.length-1, blob.Length))
	}
	x.WriteHeader(status)
	if _, err := x.Write(head); err != nil {
		return err
	}
	_, err = io.Copy(x, body)
	return err
}

// attachmentNamed always encodes the name, since browsers take a "%" in a plain one for an escape. Folders are left
// out, and what could break a line or disguise an extension is replaced.
func attachmentNamed(name string) string {
	name = strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			return '_'
		}
		return r
	}, name[strings.LastIndexAny(name, `/\`)+1:])
	return "attachment; filename*=UTF-8''" + strings.ReplaceAll(url.QueryEscape(name), "+", "%20")
}

// inlinePolicy also lets the viewer that a browser wraps around a picture or a film load it.
const inlinePolicy = inertPolicy + "; img-src 'self'; media-src 'self'; style-src 'unsafe-inline'"

// describeCaching makes caches ask again, so that an expired or erased blob is not shown from one.
func describeCaching(header http.Header, etag string) {
	header.Set("ETag", etag)
	header.Set("Cache-Control", "private, no-cache")
}

func listsETag(list, etag string, weakToo bool) bool {
	for item := range strings.SplitSeq(list, ",") {
		item = strings.TrimSpace(item)
		if item == "*" || item == etag || (weakToo && item == "W/"+etag) {
			return true
		}
	}
	return false
}
