package flightserver

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/wire"
)

var codeOfReason = map[wire.Reason]codes.Code{
	wire.BadRequest:          codes.InvalidArgument,
	wire.BadBlob:             codes.InvalidArgument,
	wire.SchemaMismatch:      codes.InvalidArgument,
	wire.UploadMismatch:      codes.InvalidArgument,
	wire.DatasetNotFound:     codes.NotFound,
	wire.VersionNotFound:     codes.NotFound,
	wire.RowNotFound:         codes.NotFound,
	wire.UploadNotFound:      codes.NotFound,
	wire.DatasetExists:       codes.AlreadyExists,
	wire.RangeOutOfBounds:    codes.OutOfRange,
	wire.CommitConflict:      codes.FailedPrecondition,
	wire.UploadAborted:       codes.FailedPrecondition,
	wire.ExternalUnavailable: codes.FailedPrecondition,
	wire.Unauthenticated:     codes.Unauthenticated,
	wire.Forbidden:           codes.PermissionDenied,
	wire.ExternalNotAllowed:  codes.PermissionDenied,
	wire.TooLarge:            codes.ResourceExhausted,
	wire.Unsupported:         codes.Unimplemented,
	wire.Corrupt:             codes.DataLoss,
	wire.Busy:                codes.Unavailable,
	wire.StoreUnavailable:    codes.Unavailable,
	wire.OutcomeUnknown:      codes.Unavailable,
	wire.Internal:            codes.Internal,
}

// reasonOfCode covers the statuses that Arrow's generated and Flight SQL handlers return by themselves.
var reasonOfCode = map[codes.Code]wire.Reason{
	codes.InvalidArgument: wire.BadRequest,
	codes.Unimplemented:   wire.Unsupported,
}

// classify returns err as it is sent and logged.
func classify(err error) *wire.Error {
	if wire.ReasonOf(err) == "" {
		if s, ok := status.FromError(err); ok && reasonOfCode[s.Code()] != "" {
			err = wire.Errorf(reasonOfCode[s.Code()], "%s", s.Message())
		}
	}
	failure := wire.Classify(err)
	failure.Message = auth.Redact(failure.Message)
	return failure
}

func statusOf(failure *wire.Error) *status.Status {
	code, known := codeOfReason[failure.Reason]
	if !known {
		code = codes.Internal
	}
	return status.New(code, failure.Error())
}
