package ipcguard

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/wire"
)

// requireRefusedOrSafe reads every value of whatever the guard lets through.
func requireRefusedOrSafe(t testing.TB, messages []rawMessage) {
	t.Helper()
	err := decode(t, messages, func(batch arrow.RecordBatch) {
		var size scale
		for _, column := range batch.Columns() {
			if size.weigh(column.Data(), 0, batch.NumRows()); size.bytes > 1<<12 {
				return
			}
			for row := range column.Len() {
				column.GetOneForMarshal(row)
			}
		}
	})
	if err != nil {
		require.NotEmpty(t, wire.ReasonOf(err), "%v", err)
	}
}

func seedStreams(t testing.TB) (streams [][]rawMessage) {
	t.Helper()
	for _, column := range samples(t) {
		for _, options := range [][]ipc.Option{nil, {ipc.WithLZ4()}, {ipc.WithZstd()}} {
			streams = append(streams, encode(t, []arrow.RecordBatch{batchOf(column)}, options...))
		}
	}
	growing := []arrow.RecordBatch{batchOf(fromJSON(t, categories, `["a"]`)), batchOf(fromJSON(t, categories, `["a", "b"]`))}
	return append(streams, slices.Delete(encode(t, growing, ipc.WithDictionaryDeltas(true)), 2, 3))
}

func FuzzReader(f *testing.F) {
	for _, messages := range seedStreams(f) {
		m := slices.Concat(messages, make([]rawMessage, 4))
		f.Add(m[0].header, m[1].header, m[1].body, m[2].header, m[2].body, m[3].header, m[3].body)
	}
	f.Fuzz(func(t *testing.T, schema, header1, body1, header2, body2, header3, body3 []byte) {
		requireRefusedOrSafe(t, []rawMessage{{header: schema}, {header1, body1}, {header2, body2}, {header3, body3}})
	})
}

func TestDamagedStreamsAreRefusedOrSafe(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, intact := range seedStreams(t) {
		for range 60 {
			messages := slices.Clone(intact)
			m := &messages[random.IntN(len(messages))]
			part := &m.header
			if len(m.body) > 0 && random.IntN(2) == 0 {
				part = &m.body
			}
			*part = slices.Clone(*part)
			(*part)[random.IntN(len(*part))] = []byte{0, 1, 0x7f, 0x80, 0xff, byte(random.Uint32())}[random.IntN(6)]
			requireRefusedOrSafe(t, messages)
		}
	}
}
