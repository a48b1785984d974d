package web

import (
	"errors"
	"strconv"
	"strings"
)

type byteRange struct{ offset, length int64 }

var (
	// errNoRange covers a header that is absent, malformed or lists several ranges. HTTP lets all of them get the whole body.
	errNoRange    = errors.New("not one byte range")
	errPastTheEnd = errors.New("range past the end")
)

// parseRange reads a Range header. http.ServeContent would do this too, but it hides
// the range's length from the reader, and a store must be asked for an exact range.
func parseRange(header string, size int64) (byteRange, error) {
	spec, isBytes := strings.CutPrefix(strings.ToLower(header), "bytes=")
	firstText, lastText, isSpan := strings.Cut(strings.TrimSpace(spec), "-")
	first, hasFirst := position(firstText)
	last, hasLast := position(lastText)
	switch {
	case !isBytes || !isSpan:
		return byteRange{}, errNoRange
	case firstText == "" && hasLast:
		first, last = max(size-last, 0), size
	case hasFirst && lastText == "":
		last = size
	case !hasFirst || !hasLast || last < first:
		return byteRange{}, errNoRange
	}
	switch {
	case size == 0 && first == 0:
		// No Content-Range can describe an empty blob, and "from the start" is a fair thing to ask of one.
		return byteRange{}, errNoRange
	case first >= size:
		return byteRange{}, errPastTheEnd
	}
	return byteRange{first, min(last, size-1) - first + 1}, nil
}

// position reads digits, as the largest int64 if there are too many.
func position(text string) (int64, bool) {
	n, err := strconv.ParseUint(text, 10, 63)
	return int64(n), err == nil || errors.Is(err, strconv.ErrRange)
}
