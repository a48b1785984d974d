package cloud

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

func byteRange(offset, length int64) string {
	return fmt.Sprintf("bytes=%d-%d", offset, offset+length-1)
}

// rangeBody is the bytes of a range, with the size and the stamp of the whole object.
type rangeBody struct {
	io.ReadCloser
	size  int64
	stamp string
}

// bodyFrom returns the body of a successful answer to a ranged GET, from offset on.
func bodyFrom(response *http.Response, offset int64, stampHeader string) (_ *rangeBody, err error) {
	var size int64
	switch {
	case response.StatusCode == http.StatusPartialContent:
		bounds, total, _ := strings.Cut(response.Header.Get("Content-Range"), "/")
		size, err = strconv.ParseInt(total, 10, 64)
		if err != nil || offset < size && !strings.HasPrefix(bounds, "bytes "+strconv.FormatInt(offset, 10)+"-") {
			err = errors.New("it answered with another range than was asked for")
		}
	case response.StatusCode == http.StatusOK && response.ContentLength >= 0: // the whole object
		size = response.ContentLength
		_, err = io.CopyN(io.Discard, response.Body, min(offset, size))
	default:
		err = errors.New("it ignored the range that was asked for")
	}
	if err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return &rangeBody{response.Body, size, response.Header.Get(stampHeader)}, nil
}
