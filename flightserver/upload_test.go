package flightserver

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"strconv"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	flightpb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/fair"
	"github.com/lance-flight/lance-flight/wire"
)

var somePath = &flight.FlightDescriptor{Type: flight.DescriptorPATH, Path: []string{"a"}}

// countOnes answers a put with how many of its bytes were 1.
func countOnes(c *call) error {
	u, err := c.openUpload()
	if err != nil {
		return err
	}
	defer u.close()
	batches, err := u.batches()
	if err != nil {
		return err
	}
	defer batches.Release()
	ones := 0
	for batches.Next() {
		ones += bytes.Count(batches.RecordBatch().Column(0).Data().Buffers()[1].Bytes(), []byte{1})
	}
	if err := batches.Err(); err != nil {
		return err
	}
	return c.SendMsg(&flight.PutResult{AppMetadata: []byte(strconv.Itoa(ones))})
}

func (f fixture) beginPut(ctx context.Context, client flightpb.FlightServiceClient) flight.FlightService_DoPutClient {
	stream, err := client.DoPut(ctx)
	require.NoError(f.t, err)
	if err := stream.Send(&flight.FlightData{FlightDescriptor: somePath}); !errors.Is(err, io.EOF) {
		require.NoError(f.t, err)
	}
	return stream
}

func TestAPutWaitsForBudgetBeforeItsBodyArrives(t *testing.T) {
	f := start(t, 4*mebibyte, time.Hour, scripted{put: countOnes})
	hog := f.config.Budget.NewAccount(fair.WithCaller(t.Context(), fair.Token("")))
	require.NoError(t, hog.Acquire(t.Context(), 3*mebibyte))

	client, _ := f.dial()
	stream := f.beginPut(t.Context(), client)
	writer := flight.NewRecordWriter(stream, ipc.WithSchema(byteSchema))
	require.NoError(t, writer.Write(byteBatch(memory.NewBufferBytes(bytes.Repeat([]byte{1}, 6*mebibyte)))))
	require.NoError(t, stream.CloseSend())
	received := func() float64 { return counterValue(t, f.metrics.received) }
	f.eventually(func() bool { return received() > 1000 })
	require.Never(t, func() bool { return received() > smallRequestBytes }, 100*time.Millisecond, 5*time.Millisecond)

	hog.Close()
	result, err := stream.Recv()
	require.NoError(t, err)
	require.Equal(t, strconv.Itoa(6*mebibyte), string(result.GetAppMetadata()))
	f.awaitIdle()
}

func TestASilentPutTimesOut(t *testing.T) {
	f := start(t, mebibyte, 100*time.Millisecond, scripted{put: countOnes})
	client, _ := f.dial()
	_, err := f.beginPut(t.Context(), client).Recv()
	requireStatus(t, err, codes.Unavailable, "^BUSY: the stream stalled: the client sent nothing")
	f.awaitIdle()
}

func TestCallsPastTheLimitAreBusy(t *testing.T) {
	f := start(t, mebibyte, time.Hour, scripted{put: countOnes, get: sendBudgeted(0, 0)})
	client, _ := f.dial()
	ctx := fair.WithCaller(t.Context(), fair.Token(""))
	fill := func(places *fair.Semaphore, count int) (empty func()) {
		for range count {
			require.NoError(t, places.Acquire(ctx))
		}
		return func() {
			for range count {
				places.Release(ctx)
			}
		}
	}

	empty := fill(f.puts, wire.MaxConcurrentPuts)
	_, err := f.beginPut(t.Context(), client).Recv()
	requireStatus(t, err, codes.Unavailable, "^BUSY: .* concurrent puts")
	require.ErrorIs(t, drain(f.get(t.Context(), client)), io.EOF)
	empty()

	empty = fill(f.calls, wire.MaxConcurrentCalls)
	requireStatus(t, drain(f.get(t.Context(), client)), codes.Unavailable, "^BUSY: .* concurrent calls")
	empty()
	f.awaitIdle()
}

// cannedTransport delivers bytes as gRPC's stream would.
type cannedTransport struct{ *bytes.Reader }

func (c cannedTransport) ReadMessageHeader(header []byte) error {
	_, err := io.ReadFull(c.Reader, header)
	return err
}

func (c cannedTransport) Read(n int) (mem.BufferSlice, error) {
	piece := make([]byte, n)
	_, err := io.ReadFull(c.Reader, piece)
	return mem.BufferSlice{mem.SliceBuffer(piece[:n/2]), mem.SliceBuffer(piece[n/2:])}, err
}

func (cannedTransport) WriteStatus(*status.Status) error { return nil }

func receiveCanned(t *testing.T, declared uint32, message []byte) (*flightData, error) {
	server := &Server{config: Config{Budget: budget.New(1<<30, nil)}, metrics: newMetrics(nil)}
	framed := append(binary.BigEndian.AppendUint32([]byte{0}, declared), message...)
	c := &call{server: server, method: "DoPut", ctx: t.Context(), traffic: newTraffic(), transport: cannedTransport{bytes.NewReader(framed)}}
	return (&upload{call: c, account: server.config.Budget.NewAccount(c.ctx)}).receive()
}

func TestAMessageIsJudgedByItsDeclaredSize(t *testing.T) {
	_, err := receiveCanned(t, wire.MaxMessageBytes+1, nil)
	require.Equal(t, wire.TooLarge, wire.ReasonOf(err))
	_, err = receiveCanned(t, 100, nil)
	require.ErrorContains(t, err, "BAD_REQUEST: the stream ended inside a message")
	require.NotErrorIs(t, err, io.EOF)
}

// FuzzFlightData holds the piecewise parser to what protobuf's own makes of the same bytes.
func FuzzFlightData(f *testing.F) {
	whole, err := proto.Marshal(&flight.FlightData{
		FlightDescriptor: somePath, DataHeader: []byte("header"), AppMetadata: make([]byte, 5000), DataBody: []byte("body"),
	})
	require.NoError(f, err)
	unknown := protowire.AppendVarint(protowire.AppendTag(nil, 7, protowire.VarintType), 1<<40)
	unknown = protowire.AppendFixed64(protowire.AppendTag(unknown, fieldBody, protowire.Fixed64Type), 1)
	for _, seed := range [][]byte{nil, whole, whole[:len(whole)-1], append(unknown, whole...), bytes.Repeat(whole, 2), bytes.Repeat([]byte{0xff}, 12)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		got, err := receiveCanned(t, uint32(len(message)), message)
		if err != nil {
			require.Equal(t, wire.BadRequest, wire.ReasonOf(err), "%v", err)
			return
		}
		var want flight.FlightData
		if proto.Unmarshal(message, &want) == nil {
			require.Equal(t, string(want.GetDataHeader()), string(got.header))
			require.Equal(t, string(want.GetDataBody()), string(got.body.Bytes()))
		}
	})
}
