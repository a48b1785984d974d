package flightserver

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	flightpb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"
	dto "github.com/prometheus/client_model/go"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/lance-flight/lance-flight/internal/budget"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// scripted is a Flight service whose methods a test supplies, so that the transport is tested by itself.
type scripted struct {
	flightpb.UnimplementedFlightServiceServer
	get, put func(*call) error
}

func (s scripted) DoGet(_ *flight.Ticket, stream flight.FlightService_DoGetServer) error {
	return s.get(callOf(stream.Context()))
}

func (s scripted) DoPut(stream flight.FlightService_DoPutServer) error {
	return s.put(callOf(stream.Context()))
}

type fixture struct {
	*Server
	t       *testing.T
	address string
}

const (
	mebibyte = 1 << 20
	patience = 30 * time.Second
)

func start(t *testing.T, limit int64, stallTimeout time.Duration, service scripted) fixture {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	config := Config{Budget: budget.New(limit, nil), Requests: budget.NewRequests(limit, nil), StallTimeout: stallTimeout}
	f := fixture{Server: newServer(config, service), t: t, address: listener.Addr().String()}
	go func() { _ = f.Serve(listener) }()
	t.Cleanup(func() { require.NoError(t, f.Shutdown(context.Background())) })
	return f
}

// dial gives the client a small fixed window, so that a stream it does not read soon backs up.
func (f fixture) dial() (flightpb.FlightServiceClient, *grpc.ClientConn) {
	connection, err := grpc.NewClient(f.address, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(64<<10), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(64*mebibyte)))
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = connection.Close() })
	return flightpb.NewFlightServiceClient(connection), connection
}

func (f fixture) get(ctx context.Context, client flightpb.FlightServiceClient) flight.FlightService_DoGetClient {
	stream, err := client.DoGet(ctx, &flight.Ticket{})
	require.NoError(f.t, err)
	return stream
}

func (f fixture) eventually(condition func() bool) {
	f.t.Helper()
	require.Eventually(f.t, condition, patience, 2*time.Millisecond)
}

func (f fixture) awaitIdle() {
	f.t.Helper()
	f.eventually(func() bool {
		var running dto.Metric
		require.NoError(f.t, f.metrics.running.Write(&running))
		return running.GetGauge().GetValue() == 0 && f.config.Budget.Used() == 0
	})
}

func requireStatus(t *testing.T, err error, code codes.Code, pattern string) {
	t.Helper()
	require.Equal(t, code, status.Code(err), "%v", err)
	require.Regexp(t, pattern, status.Convert(err).Message())
}

// drain reads a stream to its end.
func drain(stream flight.FlightService_DoGetClient) error {
	for {
		if _, err := stream.Recv(); err != nil {
			return err
		}
	}
}

// listed is a stream of ready batches.
type listed struct {
	schema  *arrow.Schema
	batches []arrow.RecordBatch
}

func (l *listed) Schema() *arrow.Schema { return l.schema }
func (*listed) Close()                  {}

func (l *listed) Each(visit func(arrow.RecordBatch) error) error {
	for _, batch := range l.batches {
		if err := visit(batch); err != nil {
			return err
		}
	}
	return nil
}

var byteSchema = arrow.NewSchema([]arrow.Field{{Name: "byte", Type: arrow.PrimitiveTypes.Uint8}}, nil)

func byteBatch(values *memory.Buffer) arrow.RecordBatch {
	data := array.NewData(arrow.PrimitiveTypes.Uint8, values.Len(), []*memory.Buffer{nil, values}, nil, 0, 0)
	defer data.Release()
	column := array.MakeFromData(data)
	defer column.Release()
	return array.NewRecordBatch(byteSchema, []arrow.Array{column}, int64(values.Len()))
}

// budgeted is a stream that pays for its batches, as a scan does. Batch i is filled with byte i.
type budgeted struct {
	ctx         context.Context
	account     *budget.Account
	size        int64
	sent, count int
}

func sendBudgeted(count int, size int64) func(*call) error {
	return func(c *call) error {
		return c.sendBatches(&budgeted{ctx: c.ctx, account: c.server.config.Budget.NewAccount(c.ctx), size: size, count: count})
	}
}

func (*budgeted) Schema() *arrow.Schema { return byteSchema }
func (b *budgeted) Close()              { b.account.Close() }

func (b *budgeted) Each(visit func(arrow.RecordBatch) error) error {
	for b.sent < b.count {
		batch, err := b.next()
		if err != nil {
			return err
		}
		err = visit(batch)
		batch.Release()
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *budgeted) next() (arrow.RecordBatch, error) {
	buffer, err := b.account.NewBuffer(b.ctx, b.size)
	if err != nil {
		return nil, err
	}
	bytes := buffer.Bytes()
	bytes[0] = byte(b.sent)
	for filled := 1; filled < len(bytes); filled *= 2 {
		copy(bytes[filled:], bytes[:filled])
	}
	b.sent++
	values := memory.NewBufferWithAllocator(bytes, pooled{buffer: buffer})
	defer values.Release()
	return byteBatch(values), nil
}
