package flightserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/lance-flight/lance-flight/wire"
)

func counterValue(t *testing.T, counter prometheus.Counter) float64 {
	var metric dto.Metric
	require.NoError(t, counter.Write(&metric))
	return metric.GetCounter().GetValue()
}

func TestErrorsReachTheClientWithTheirReason(t *testing.T) {
	failures := make(chan error, 1)
	f := start(t, mebibyte, time.Hour, scripted{get: func(*call) error { return <-failures }})
	client, _ := f.dial()
	for _, test := range []struct {
		err     error
		code    codes.Code
		pattern string
	}{
		{fmt.Errorf("in a: %w", wire.Errorf(wire.RowNotFound, "row 9")), codes.NotFound, "^ROW_NOT_FOUND: in a: row 9$"},
		{wire.Errorf(wire.Corrupt, "\xff%s", strings.Repeat("é", 9000)), codes.DataLoss, "^CORRUPT: "},
		{wire.Errorf(wire.StoreUnavailable, "GET https://h/k?X-Amz-Signature=abc"), codes.Unavailable, `/k\?REDACTED$`},
		{status.Error(codes.Unimplemented, "not here"), codes.Unimplemented, "^UNSUPPORTED: not here$"},
		{errors.New("a bug"), codes.Internal, `^INTERNAL: a bug \(request trace-7\)$`},
	} {
		failures <- test.err
		err := drain(f.get(metadata.AppendToOutgoingContext(t.Context(), "x-request-id", "trace-7"), client))
		requireStatus(t, err, test.code, test.pattern)
		message := status.Convert(err).Message()
		require.True(t, len(message) < 1024 && utf8.ValidString(message))
	}
	require.EqualValues(t, 1, counterValue(t, f.metrics.calls.WithLabelValues("DoGet", "", "CORRUPT")))
}

func TestAPanicFailsOnlyItsCall(t *testing.T) {
	f := start(t, mebibyte, time.Hour, scripted{get: sendBudgeted(1, 8), put: func(*call) error { panic("private detail") }})
	client, _ := f.dial()
	_, err := f.beginPut(t.Context(), client).Recv()
	requireStatus(t, err, codes.Internal, "^INTERNAL: the server failed")
	require.NotContains(t, err.Error(), "private")
	require.ErrorIs(t, drain(f.get(t.Context(), client)), io.EOF)
	f.awaitIdle()
}

func TestUnaryCallsGoThroughTheSameChecks(t *testing.T) {
	f := start(t, mebibyte, time.Hour, scripted{})
	client, _ := f.dial()
	_, err := client.GetSchema(t.Context(), &flight.FlightDescriptor{Cmd: make([]byte, mebibyte)})
	requireStatus(t, err, codes.Unimplemented, "^UNSUPPORTED: ")
	require.Zero(t, f.config.Requests.Used(), "the large request kept its share")
}

func TestShutdownEndsHealthWatchesAndThenCutsWhatStillRuns(t *testing.T) {
	f := start(t, 8*mebibyte, time.Hour, scripted{get: sendBudgeted(100, mebibyte)})
	client, connection := f.dial()
	watch, err := healthpb.NewHealthClient(connection).Watch(t.Context(), &healthpb.HealthCheckRequest{})
	require.NoError(t, err)
	state, err := watch.Recv()
	require.NoError(t, err)
	require.Equal(t, healthpb.HealthCheckResponse_SERVING, state.GetStatus())
	stalled := f.get(t.Context(), client)
	_, err = stalled.Header()
	require.NoError(t, err)

	ctx, deadline := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- f.Shutdown(ctx) }()
	state, err = watch.Recv()
	require.NoError(t, err)
	require.Equal(t, healthpb.HealthCheckResponse_NOT_SERVING, state.GetStatus())
	deadline()
	require.ErrorIs(t, <-stopped, context.Canceled)
	require.Equal(t, codes.Unavailable, status.Code(drain(stalled)))
	f.awaitIdle()
}
