package ipcguard

import (
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/wire"
)

func requireRoundTrip(t *testing.T, sent []arrow.RecordBatch, messages []rawMessage) {
	t.Helper()
	require.NoError(t, decode(t, messages, func(got arrow.RecordBatch) {
		require.True(t, sent[0].Schema().Equal(got.Schema()), "sent %v, got %v", sent[0].Schema(), got.Schema())
		require.True(t, sent[0].Schema().Metadata().Equal(got.Schema().Metadata()))
		require.True(t, array.RecordEqual(sent[0], got), "sent %v, got %v", sent[0], got)
		sent = sent[1:]
	}))
	require.Empty(t, sent)
}

func TestEveryTypeComesThroughUnchanged(t *testing.T) {
	for name, options := range compressions {
		t.Run(name, func(t *testing.T) {
			for _, column := range samples(t) {
				all := batchOf(column)
				sent := []arrow.RecordBatch{all, all.NewSlice(0, 2), all.NewSlice(0, 0)}
				requireRoundTrip(t, sent, encode(t, sent, options...))
			}
		})
	}
}

func TestABatchMayHaveRowsAndNoColumns(t *testing.T) {
	sent := []arrow.RecordBatch{array.NewRecordBatch(arrow.NewSchema(nil, nil), nil, 7)}
	var rows int64
	require.NoError(t, decode(t, encode(t, sent), func(got arrow.RecordBatch) { rows += got.NumRows() }))
	require.EqualValues(t, 7, rows)
}

func TestDictionariesAreExtendedAndReplaced(t *testing.T) {
	var sent []arrow.RecordBatch
	for _, values := range []string{`["a", "b"]`, `["a", "b", "c", "a"]`, `["z"]`} {
		sent = append(sent, batchOf(fromJSON(t, categories, values)))
	}
	requireRoundTrip(t, sent, encode(t, sent, ipc.WithDictionaryDeltas(true)))
}

func TestAnAllNullColumnNeedsNoDictionary(t *testing.T) {
	sent := []arrow.RecordBatch{batchOf(fromJSON(t, categories, `[null, null]`))}
	requireRoundTrip(t, sent, slices.Delete(encode(t, sent), 1, 2))
}

func TestMessagesWithoutArrowDataAreIgnored(t *testing.T) {
	sent := []arrow.RecordBatch{batchOf(fromJSON(t, int32s, `[1]`))}
	messages := encode(t, sent)
	requireRoundTrip(t, sent, []rawMessage{{}, messages[0], {}, messages[1], {}})
}

func TestMessagesOutOfOrderAreRefused(t *testing.T) {
	plain := encode(t, []arrow.RecordBatch{batchOf(fromJSON(t, int32s, `[1]`))})
	encoded := encode(t, []arrow.RecordBatch{batchOf(fromJSON(t, categories, `["a"]`))})
	for problem, messages := range map[string][]rawMessage{
		"without a schema":            {{}},
		"before its schema":           {plain[1]},
		"a second schema":             {plain[0], plain[0]},
		"no column uses dictionary":   {plain[0], encoded[1]},
		"outside its dictionary of 0": {encoded[0], encoded[2]},
		"a body but no header":        {plain[0], {body: plain[1].body}},
		"declares a body of 8 bytes":  {plain[0], {header: plain[1].header}},
	} {
		requireRefusal(t, decode(t, messages, ignore), wire.BadRequest, problem)
	}
}

type cutShort struct{ *stream }

func (c cutShort) Next() ([]byte, *memory.Buffer, error) {
	if len(c.messages) == 0 {
		return nil, nil, fmt.Errorf("cut short: %w", io.EOF)
	}
	return c.stream.Next()
}

func TestAWrappedEOFIsNoCleanEnd(t *testing.T) {
	messages := encode(t, []arrow.RecordBatch{batchOf(fromJSON(t, int32s, `[1]`))})
	reader, err := NewReader(cutShort{&stream{messages: messages[:1], mem: memory.DefaultAllocator}})
	require.NoError(t, err)
	defer reader.Release()
	require.False(t, reader.Next())
	require.ErrorContains(t, reader.Err(), "cut short")
}

func requireRefusal(t *testing.T, err error, reason wire.Reason, problem string) {
	t.Helper()
	require.ErrorContains(t, err, problem)
	require.Equal(t, reason, wire.ReasonOf(err), "%v", err)
}
