package flightserver

import (
	"bytes"
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
)

func TestBatchesArriveAsTheyWereAndAreReleased(t *testing.T) {
	mem := memory.NewCheckedAllocator(memory.NewGoAllocator())
	scores := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.PrimitiveTypes.Float64}
	plain := arrow.NewSchema([]arrow.Field{
		{Name: "flag", Type: arrow.FixedWidthTypes.Boolean, Nullable: true},
		{Name: "text", Type: arrow.BinaryTypes.LargeString, Nullable: true},
		{Name: "list", Type: arrow.ListOf(arrow.StructOf(arrow.Field{Name: "x", Type: arrow.PrimitiveTypes.Int16, Nullable: true})), Nullable: true},
	}, nil)
	encoded := arrow.NewSchema([]arrow.Field{{Name: "scores", Type: arrow.ListOf(scores)}}, nil)
	none := arrow.NewSchema(nil, nil)
	parse := func(schema *arrow.Schema, rows string) arrow.RecordBatch {
		batch, _, err := array.RecordFromJSON(mem, schema, strings.NewReader(rows))
		require.NoError(t, err)
		return batch
	}
	rows := parse(plain, `[{"flag": true, "text": "one", "list": [{"x": 1}]}, {}, {"flag": false, "text": "three", "list": [null, {"x": 3}]}]`)

	for name, want := range map[string]listed{
		"no batches": {schema: plain},
		"slices":     {plain, []arrow.RecordBatch{rows, rows.NewSlice(1, 3), rows.NewSlice(0, 1), rows.NewSlice(2, 2)}},
		"no columns": {none, []arrow.RecordBatch{array.NewRecordBatch(none, nil, 5)}},
		"dictionaries that differ only slightly": {encoded, []arrow.RecordBatch{
			parse(encoded, `[{"scores": [0.5]}]`), parse(encoded, `[{"scores": [0.5000001]}]`), parse(encoded, `[]`),
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, mebibyte, time.Hour, scripted{get: func(c *call) error { return c.sendBatches(new(want)) }})
			client, _ := f.dial()
			reader, err := flight.NewRecordReader(f.get(t.Context(), client))
			require.NoError(t, err)
			defer reader.Release()
			require.True(t, want.schema.Equal(reader.Schema()))
			for _, batch := range want.batches {
				require.True(t, reader.Next(), "%v", reader.Err())
				require.Equal(t, batch.NumRows(), reader.RecordBatch().NumRows())
				require.True(t, array.RecordEqual(batch, reader.RecordBatch()), "sent %v, got %v", batch, reader.RecordBatch())
			}
			require.False(t, reader.Next())
			require.NoError(t, reader.Err())
			f.awaitIdle()
			for _, batch := range want.batches {
				batch.Release()
			}
		})
	}
	require.Eventually(t, func() bool { return mem.CurrentAlloc() == 0 }, patience, time.Millisecond)
}

func TestABodyIsAlignedWithinItsMessage(t *testing.T) {
	for headerSize := 1; headerSize < 300; headerSize++ {
		header, body := bytes.Repeat([]byte{7}, headerSize), make([]byte, headerSize*61)
		frame := frameBody(header, len(body))
		require.Zero(t, len(frame)%64)
		var data flight.FlightData
		require.NoError(t, proto.Unmarshal(append(frame, body...), &data))
		require.Equal(t, header, bytes.TrimRight(data.GetDataHeader(), "\x00"))
		require.Equal(t, body, data.GetDataBody())
	}
}

// requireBatches checks that no pooled buffer was reused while gRPC still held it.
func requireBatches(t *testing.T, stream flight.FlightService_DoGetClient, size int, pause time.Duration) (count int, end error) {
	t.Helper()
	for {
		data, err := stream.Recv()
		if err != nil {
			return count, err
		}
		if body := data.GetDataBody(); len(body) > 0 {
			require.Equal(t, size, bytes.Count(body, []byte{byte(count)}))
			count++
			time.Sleep(pause)
		}
	}
}

func TestALongReadFitsASmallBudget(t *testing.T) {
	f := start(t, 2*mebibyte, time.Hour, scripted{get: sendBudgeted(40, mebibyte/2)})
	client, _ := f.dial()
	count, end := requireBatches(t, f.get(t.Context(), client), mebibyte/2, 0)
	require.ErrorIs(t, end, io.EOF)
	require.Equal(t, 40, count)
	f.awaitIdle()
}

func TestBudgetIsHeldForUnsentBatchesAndReturnedWhenTheClientGoes(t *testing.T) {
	for _, ending := range []string{"cancel", "dead connection"} {
		t.Run(ending, func(t *testing.T) {
			f := start(t, 8*mebibyte, time.Hour, scripted{get: sendBudgeted(1, mebibyte)})
			client, connection := f.dial()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			f.get(ctx, client)
			held := func() bool { return f.config.Budget.Used() == mebibyte }
			f.eventually(held)
			require.Never(t, func() bool { return !held() }, 50*time.Millisecond, 5*time.Millisecond)
			if ending == "cancel" {
				cancel()
			} else {
				require.NoError(t, connection.Close())
			}
			f.awaitIdle()
		})
	}
}

func TestAStalledReaderGetsWholeBatchesAndThenBusy(t *testing.T) {
	f := start(t, 64*mebibyte, 200*time.Millisecond, scripted{get: sendBudgeted(100, mebibyte)})
	client, _ := f.dial()
	stream := f.get(t.Context(), client)
	_, err := stream.Header()
	require.NoError(t, err)
	f.awaitIdle()
	count, end := requireBatches(t, stream, mebibyte, 0)
	require.Less(t, count, 100)
	requireStatus(t, end, codes.Unavailable, "^BUSY: the stream stalled: the client read nothing")
}

func TestASlowReaderAndASlowServerAreNotStalls(t *testing.T) {
	const timeout = 600 * time.Millisecond
	f := start(t, 64*mebibyte, timeout, scripted{get: func(c *call) error {
		time.Sleep(timeout + timeout/4)
		return sendBudgeted(40, mebibyte/8)(c)
	}})
	client, _ := f.dial()
	count, end := requireBatches(t, f.get(t.Context(), client), mebibyte/8, timeout/30)
	require.ErrorIs(t, end, io.EOF)
	require.Equal(t, 40, count)
}

func TestStalledReadersLoseTheirConnectionOnceTheyPinTooMuch(t *testing.T) {
	f := start(t, 4*mebibyte, 200*time.Millisecond, scripted{get: sendBudgeted(100, 2*mebibyte)})
	client, _ := f.dial()
	stream := f.get(t.Context(), client)
	_, err := stream.Header()
	require.NoError(t, err)
	f.awaitIdle()
	requireStatus(t, drain(stream), codes.Unavailable, "EOF|reset|clos")
}
