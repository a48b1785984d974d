package web

import (
	"bytes"
	"context"
	"io"
	"mime"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lance-flight/lance-flight/wire"
)

const (
	// smallBodyBytes may be read by any number of requests at once.
	smallBodyBytes = 256 << 10
	// largeBodyWait is how long a larger body waits for its turn.
	largeBodyWait = 10 * time.Second
)

// A bodyReader bounds each request's JSON, and the sum of all large ones.
type bodyReader struct{ large *semaphore.Weighted }

func newBodyReader() *bodyReader {
	return &bodyReader{large: semaphore.NewWeighted(wire.MaxRequestBytes)}
}

var errBodyTooLarge = wire.Errorf(wire.TooLarge, "a request body may hold at most %d bytes", wire.MaxRequestBytes)

// read returns the body of a POST. Call done once it is no longer needed.
func (b *bodyReader) read(x *exchange) (body []byte, done func(), err error) {
	r := x.request
	// A page elsewhere cannot send this type without asking first.
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != jsonType {
		return nil, nil, refusal(http.StatusUnsupportedMediaType, "a POST needs the header Content-Type: %s", jsonType)
	}
	if r.ContentLength > wire.MaxRequestBytes {
		return nil, nil, errBodyTooLarge
	}

	var buffer bytes.Buffer
	if err := readUpTo(x, &buffer, smallBodyBytes+1); err != nil || buffer.Len() <= smallBodyBytes {
		return buffer.Bytes(), func() {}, err
	}
	weight := r.ContentLength
	if weight < 0 {
		weight = wire.MaxRequestBytes
	}
	wait, cancel := context.WithTimeout(r.Context(), largeBodyWait)
	defer cancel()
	if b.large.Acquire(wait, weight) != nil {
		return nil, nil, wire.Errorf(wire.Busy, "too many large requests at once")
	}
	done = func() { b.large.Release(weight) }
	buffer.Grow(int(max(r.ContentLength-smallBodyBytes, 0)) + bytes.MinRead)
	if err = readUpTo(x, &buffer, wire.MaxRequestBytes+1); err == nil && buffer.Len() > wire.MaxRequestBytes {
		err = errBodyTooLarge
	}
	if err != nil {
		done()
		return nil, nil, err
	}
	return buffer.Bytes(), done, nil
}

// readUpTo fills the buffer to a size or to the body's end, giving each piece one stall timeout.
func readUpTo(x *exchange, buffer *bytes.Buffer, size int) error {
	for buffer.Len() < size {
		x.armReadDeadline()
		piece := int64(min(size-buffer.Len(), smallBodyBytes))
		n, err := buffer.ReadFrom(io.LimitReader(x.request.Body, piece))
		if err != nil {
			return refusal(http.StatusRequestTimeout, "the request body stalled or was cut short after %d bytes", buffer.Len())
		}
		if n < piece {
			break
		}
	}
	// Left armed, the deadline would cancel a long action.
	_ = x.control.SetReadDeadline(time.Time{})
	return nil
}
