package web

import (
	"bytes"
	"io"
	"mime"
	"net/http"
	"time"

	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/wire"
)

// readPiece is how much a client must send within one stall timeout.
const readPiece = 256 << 10

var errBodyTooLarge = wire.Errorf(wire.TooLarge, "a request body may hold at most %d bytes", wire.MaxRequestBytes)

// readBody returns the body of a POST, once there is memory for it.
func (x *exchange) readBody() ([]byte, error) {
	r := x.request
	// A page elsewhere cannot send this type without asking first.
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != jsonType {
		return nil, refusal(http.StatusUnsupportedMediaType, "a POST needs the header Content-Type: %s", jsonType)
	}
	if r.ContentLength > wire.MaxRequestBytes {
		return nil, errBodyTooLarge
	}
	var buffer bytes.Buffer
	if err := readUpTo(x, &buffer, budget.SmallRequestBytes+1); err != nil {
		return nil, err
	}
	if buffer.Len() <= budget.SmallRequestBytes {
		received := func() ([]byte, error) { return buffer.Bytes(), nil }
		return x.memory.Receive(r.Context(), int64(buffer.Len()), received)
	}
	size := r.ContentLength
	if size < 0 {
		size = wire.MaxRequestBytes
	}
	return x.memory.Receive(r.Context(), size, func() ([]byte, error) {
		buffer.Grow(int(max(r.ContentLength-budget.SmallRequestBytes, 0)) + bytes.MinRead)
		err := readUpTo(x, &buffer, wire.MaxRequestBytes+1)
		if buffer.Len() > wire.MaxRequestBytes {
			return nil, errBodyTooLarge
		}
		return buffer.Bytes(), err
	})
}

// readUpTo fills the buffer to a size or to the body's end, giving each piece one stall timeout.
func readUpTo(x *exchange, buffer *bytes.Buffer, size int) error {
	for buffer.Len() < size {
		x.armReadDeadline()
		piece := int64(min(size-buffer.Len(), readPiece))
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
