package web

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/links"
	"github.com/lance-flight/lance-flight/wire"
)

const jsonType = "application/json"

// writePiece is how much a client must take within one stall timeout.
const writePiece = 256 << 10

// errClientGone marks a client that hung up or stopped reading.
var errClientGone = errors.New("the client hung up or stalled")

// An exchange is one request and its answer. As a ResponseWriter it counts what
// is sent and times out a client that stops reading.
type exchange struct {
	http.ResponseWriter
	request *http.Request
	control *http.ResponseController
	stall   time.Duration

	id      string
	started time.Time
	rest    string // of the path, after the route's prefix
	caller  auth.Caller
	dataset string
	action  string
	memory  *budget.Request

	status int // 0 until the header is written
	sent   int64
	stack  []byte // of a panic
}

func newExchange(w http.ResponseWriter, r *http.Request, stall time.Duration) *exchange {
	x := &exchange{
		ResponseWriter: w, request: r, control: http.NewResponseController(w), stall: stall,
		id: requestID(r), started: time.Now(),
	}
	w.Header().Set(requestIDHeader, x.id)
	if r.ContentLength != 0 {
		// net/http drains the body of a refused request, and would wait for it forever.
		x.armReadDeadline()
	}
	return x
}

// Setting a deadline fails only on a closed connection, which the next read or write reports.
func (x *exchange) armReadDeadline()  { _ = x.control.SetReadDeadline(time.Now().Add(x.stall)) }
func (x *exchange) armWriteDeadline() { _ = x.control.SetWriteDeadline(time.Now().Add(x.stall)) }

func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }

func (x *exchange) WriteHeader(status int) {
	x.status = status
	x.ResponseWriter.WriteHeader(status)
}

func (x *exchange) Write(data []byte) (written int, err error) {
	if x.status == 0 {
		x.status = http.StatusOK
	}
	for written < len(data) && err == nil {
		var n int
		x.armWriteDeadline()
		n, err = x.ResponseWriter.Write(data[written:min(len(data), written+writePiece)])
		written += n
	}
	x.sent += int64(written)
	if err != nil {
		return written, errClientGone
	}
	// HTTP/2 would otherwise end the stream while it waits for a slow store.
	_ = x.control.SetWriteDeadline(time.Time{})
	return written, nil
}

// guarded turns a panic into an error, so that the request is still answered and counted.
func (x *exchange) guarded(serve func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			x.stack = debug.Stack()
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return serve()
}

func (x *exchange) sendJSON(status int, value any) error {
	body, err := links.JSON(value)
	if err != nil {
		return err
	}
	return x.sendParts(status, [][]byte{body})
}

// sendParts answers with JSON that is in several parts.
func (x *exchange) sendParts(status int, parts net.Buffers) error {
	parts = append(parts, []byte("\n"))
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	x.Header().Set("Content-Type", jsonType)
	x.Header().Set("Content-Length", strconv.Itoa(size))
	x.WriteHeader(status)
	_, err := parts.WriteTo(x)
	return err
}

var statuses = map[wire.Reason]int{
	wire.BadRequest:          http.StatusBadRequest,
	wire.BadBlob:             http.StatusBadRequest,
	wire.SchemaMismatch:      http.StatusBadRequest,
	wire.UploadMismatch:      http.StatusBadRequest,
	wire.DatasetNotFound:     http.StatusNotFound,
	wire.VersionNotFound:     http.StatusNotFound,
	wire.RowNotFound:         http.StatusNotFound,
	wire.UploadNotFound:      http.StatusNotFound,
	wire.DatasetExists:       http.StatusConflict,
	wire.RangeOutOfBounds:    http.StatusRequestedRangeNotSatisfiable,
	wire.CommitConflict:      http.StatusConflict,
	wire.UploadAborted:       http.StatusConflict,
	wire.ExternalUnavailable: http.StatusConflict,
	wire.Unauthenticated:     http.StatusUnauthorized,
	wire.Forbidden:           http.StatusForbidden,
	wire.ExternalNotAllowed:  http.StatusForbidden,
	wire.TooLarge:            http.StatusRequestEntityTooLarge,
	wire.Unsupported:         http.StatusNotImplemented,
	wire.Corrupt:             http.StatusInternalServerError,
	wire.Internal:            http.StatusInternalServerError,
	wire.Busy:                http.StatusServiceUnavailable,
	wire.StoreUnavailable:    http.StatusServiceUnavailable,
	wire.OutcomeUnknown:      http.StatusServiceUnavailable,
}

// A statusError has a more exact HTTP status than its reason's.
type statusError struct {
	error
	status int
}

func (e statusError) Unwrap() error { return e.error }

func refusal(status int, format string, args ...any) error {
	return statusError{wire.Errorf(wire.BadRequest, format, args...), status}
}

func (x *exchange) refuse(err error) {
	answer := wire.Classify(err)
	answer.Message = auth.Redact(answer.Message)
	status := statuses[answer.Reason]
	if exact, ok := errors.AsType[statusError](err); ok {
		status = exact.status
	}
	if answer.Reason == wire.Unauthenticated {
		x.Header().Set("WWW-Authenticate", `Bearer realm="lance-flight"`)
	}
	if answer.Reason.Retryable() {
		x.Header().Set("Retry-After", "1")
	}
	_ = x.sendJSON(status, answer) // it fails only if the client has gone
}
