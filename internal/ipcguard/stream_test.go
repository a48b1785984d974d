package ipcguard

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/wire"
)

type rawMessage struct{ header, body []byte }

// stream is a Source that records what Arrow's writer produces.
type stream struct {
	messages []rawMessage
	mem      memory.Allocator
	room     int64
}

func (*stream) Start() error { return nil }
func (*stream) Close() error { return nil }

func (s *stream) WritePayload(payload ipc.Payload) error {
	header := payload.Meta()
	defer header.Release()
	var body bytes.Buffer
	err := payload.SerializeBody(&body)
	s.messages = append(s.messages, rawMessage{bytes.Clone(header.Bytes()), body.Bytes()})
	return err
}

func (s *stream) Next() ([]byte, *memory.Buffer, error) {
	if len(s.messages) == 0 {
		return nil, nil, io.EOF
	}
	m := s.messages[0]
	s.messages = s.messages[1:]
	body, err := s.Allocate(int64(len(m.body)))
	if err == nil {
		copy(body.Bytes(), m.body)
	}
	return m.header, body, err
}

func (s *stream) Allocate(size int64) (*memory.Buffer, error) {
	if size > s.room {
		return nil, wire.Errorf(wire.Busy, "the test has no room for %d bytes", size)
	}
	buffer := memory.NewResizableBuffer(s.mem)
	buffer.Resize(int(size))
	return buffer, nil
}

func encode(t testing.TB, batches []arrow.RecordBatch, options ...ipc.Option) []rawMessage {
	t.Helper()
	var s stream
	writer := ipc.NewWriterWithPayloadWriter(&s, options...)
	for _, batch := range batches {
		require.NoError(t, writer.Write(batch))
	}
	require.NoError(t, writer.Close())
	return s.messages
}

// decode shows each batch to visit, and checks that no memory is left held however the stream ends.
func decode(t testing.TB, messages []rawMessage, visit func(arrow.RecordBatch)) error {
	t.Helper()
	mem := memory.NewCheckedAllocator(memory.NewGoAllocator())
	defer mem.AssertSize(t, 0)
	reader, err := NewReader(&stream{messages: messages, mem: mem, room: 8 << 20})
	if err != nil {
		return err
	}
	defer reader.Release()
	for reader.Next() {
		visit(reader.RecordBatch())
	}
	return reader.Err()
}

func ignore(arrow.RecordBatch) {}

func fromJSON(t testing.TB, dataType arrow.DataType, values string) arrow.Array {
	t.Helper()
	column, _, err := array.FromJSON(memory.DefaultAllocator, dataType, strings.NewReader(values))
	require.NoError(t, err)
	return column
}

func batchOf(column arrow.Array) arrow.RecordBatch {
	field := arrow.Field{Name: "c", Type: column.DataType(), Nullable: true, Metadata: arrow.MetadataFrom(map[string]string{"unit": "m"})}
	metadata := arrow.MetadataFrom(map[string]string{"origin": "\xff binary"})
	return array.NewRecordBatch(arrow.NewSchema([]arrow.Field{field}, &metadata), []arrow.Array{column}, int64(column.Len()))
}

var (
	int32s     = arrow.PrimitiveTypes.Int32
	text       = arrow.BinaryTypes.String
	categories = &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: text}
)

// samples has one column of three values for every type.
func samples(t testing.TB) []arrow.Array {
	t.Helper()
	fixed, binary := arrow.FixedWidthTypes, arrow.BinaryTypes
	point := arrow.StructOf(arrow.Field{Name: "x", Type: int32s, Nullable: true}, arrow.Field{Name: "tag", Type: categories, Nullable: true})
	byValues := []struct {
		values string
		types  []arrow.DataType
	}{
		{`[null, null, null]`, []arrow.DataType{arrow.Null, categories}},
		{`[true, null, false]`, []arrow.DataType{fixed.Boolean}},
		{`[1, null, 3]`, []arrow.DataType{
			arrow.PrimitiveTypes.Int8, arrow.PrimitiveTypes.Uint16, int32s, arrow.PrimitiveTypes.Uint64,
			fixed.Float16, arrow.PrimitiveTypes.Float32, arrow.PrimitiveTypes.Float64,
			fixed.Date32, fixed.Date64, fixed.Time32s, fixed.Time32ms, fixed.Time64us, fixed.Time64ns,
			fixed.Duration_s, fixed.Duration_ms, fixed.Duration_us, fixed.Duration_ns,
			&arrow.TimestampType{Unit: arrow.Second}, &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: "UTC"},
			&arrow.Decimal32Type{Precision: 9, Scale: 2}, &arrow.Decimal64Type{Precision: 18},
			&arrow.Decimal128Type{Precision: 38, Scale: 3}, &arrow.Decimal256Type{Precision: 76},
			&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Uint64, ValueType: int32s, Ordered: true},
		}},
		{`[{"months": 1}, null, {"months": 2}]`, []arrow.DataType{fixed.MonthInterval, fixed.MonthDayNanoInterval}},
		{`["größer als zwölf Bytes", null, ""]`, []arrow.DataType{
			text, binary.LargeString, binary.StringView, categories, arrow.RunEndEncodedOf(int32s, text),
		}},
		{`["AAECAwQFBgcICQoLDA0O", null, "AAECAwQFBgcICQoLDA0P"]`, []arrow.DataType{
			binary.Binary, binary.LargeBinary, binary.BinaryView, &arrow.FixedSizeBinaryType{ByteWidth: 15},
		}},
		{`[[1, null], null, [3, 4]]`, []arrow.DataType{
			arrow.ListOf(int32s), arrow.LargeListOf(int32s), arrow.ListViewOf(int32s), arrow.LargeListViewOf(int32s),
			arrow.FixedSizeListOf(2, int32s),
		}},
		{`[{"x": 1, "tag": "a"}, null, {"x": null, "tag": "b"}]`, []arrow.DataType{point}},
		{`[[{"key": "a", "value": [1]}], null, []]`, []arrow.DataType{arrow.MapOf(text, arrow.ListOf(int32s))}},
	}
	var columns []arrow.Array
	for _, group := range byValues {
		for _, dataType := range group.types {
			columns = append(columns, fromJSON(t, dataType, group.values))
		}
	}
	return columns
}

var compressions = map[string][]ipc.Option{
	"plain":         nil,
	"lz4":           {ipc.WithLZ4()},
	"zstd":          {ipc.WithZstd()},
	"left as it is": {ipc.WithZstd(), ipc.WithMinSpaceSavings(0.99)},
}
