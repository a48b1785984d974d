package wire

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Reason is the stable word that an error message starts with.
type Reason string

// The reasons a request can fail for.
const (
	BadRequest          Reason = "BAD_REQUEST"
	BadBlob             Reason = "BAD_BLOB"
	SchemaMismatch      Reason = "SCHEMA_MISMATCH"
	UploadMismatch      Reason = "UPLOAD_MISMATCH"
	DatasetNotFound     Reason = "DATASET_NOT_FOUND"
	VersionNotFound     Reason = "VERSION_NOT_FOUND"
	RowNotFound         Reason = "ROW_NOT_FOUND"
	UploadNotFound      Reason = "UPLOAD_NOT_FOUND"
	DatasetExists       Reason = "DATASET_EXISTS"
	RangeOutOfBounds    Reason = "RANGE_OUT_OF_BOUNDS"
	CommitConflict      Reason = "COMMIT_CONFLICT"
	UploadAborted       Reason = "UPLOAD_ABORTED"
	ExternalUnavailable Reason = "EXTERNAL_UNAVAILABLE"
	Unauthenticated     Reason = "UNAUTHENTICATED"
	Forbidden           Reason = "FORBIDDEN"
	ExternalNotAllowed  Reason = "EXTERNAL_NOT_ALLOWED"
	TooLarge            Reason = "TOO_LARGE"
	Unsupported         Reason = "UNSUPPORTED"
	Corrupt             Reason = "CORRUPT"
	Busy                Reason = "BUSY"
	StoreUnavailable    Reason = "STORE_UNAVAILABLE"
	OutcomeUnknown      Reason = "OUTCOME_UNKNOWN"
	// Internal marks a fault of the server's own.
	Internal Reason = "INTERNAL"
)

var reasons = []Reason{
	BadRequest, BadBlob, SchemaMismatch, UploadMismatch, DatasetNotFound, VersionNotFound, RowNotFound, UploadNotFound,
	DatasetExists, RangeOutOfBounds, CommitConflict, UploadAborted, ExternalUnavailable, Unauthenticated, Forbidden,
	ExternalNotAllowed, TooLarge, Unsupported, Corrupt, Busy, StoreUnavailable, OutcomeUnknown, Internal,
}

// Retryable reports whether the same request may succeed when sent again.
func (r Reason) Retryable() bool {
	return r == Busy || r == StoreUnavailable || r == OutcomeUnknown
}

// Error is a failure with its reason. It is also the JSON body of an HTTP error.
type Error struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
	cause   error
}

func (e *Error) Error() string { return string(e.Reason) + ": " + e.Message }

// Unwrap returns what a %w verb of Errorf wrapped.
func (e *Error) Unwrap() error { return e.cause }

// Errorf formats an error that has a reason. If it wraps another, the new reason replaces the old.
func Errorf(reason Reason, format string, args ...any) error {
	cause := fmt.Errorf(format, args...)
	return &Error{Reason: reason, Message: withoutReason(cause), cause: cause}
}

// ReasonOf returns the reason of err or of what it wraps, or "" if there is none.
func ReasonOf(err error) Reason {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Reason
	}
	return ""
}

// maxMessageBytes keeps a message, and what clients put around it, under 1 KiB: pyarrow loses long ones.
const maxMessageBytes = 700

// Classify returns err as a client should see it: one reason, and a short message that keeps all wrapped context.
func Classify(err error) *Error {
	reason := ReasonOf(err)
	if reason == "" {
		reason = Internal
	}
	return &Error{Reason: reason, Message: shorten(withoutReason(err), maxMessageBytes), cause: err}
}

// Describe returns the "REASON: message" text that is sent for err.
func Describe(err error) string { return Classify(err).Error() }

// ParseError is the inverse of Describe. It returns nil for text that starts with no known reason.
func ParseError(text string) *Error {
	word, message, ok := strings.Cut(text, ": ")
	if !ok || !slices.Contains(reasons, Reason(word)) {
		return nil
	}
	return &Error{Reason: Reason(word), Message: message}
}

func withoutReason(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return strings.Replace(err.Error(), e.Error(), e.Message, 1)
	}
	return err.Error()
}

// shorten cuts the middle, because a message ends with its cause or its advice.
func shorten(text string, limit int) string {
	text = strings.ToValidUTF8(text, "?")
	if len(text) <= limit {
		return text
	}
	const ellipsis = " ... "
	head := (limit - len(ellipsis)) / 2
	tail := len(text) - head
	for !utf8.RuneStart(text[head]) {
		head--
	}
	for !utf8.RuneStart(text[tail]) {
		tail++
	}
	return text[:head] + ellipsis + text[tail:]
}
