package ipcguard

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/wire"
)

func TestHostileSchemasAreRefused(t *testing.T) {
	nest := func(f forge, depth, width int) rawMessage {
		field := f.field(typeBool, nil)
		for range depth - 1 {
			field = f.field(typeStruct, nil, slices.Repeat([]reference{field}, width)...)
		}
		return f.schema(field)
	}
	oneField := func(code int8, parameters slots) func(forge) rawMessage {
		return func(f forge) rawMessage { return f.schema(f.field(code, parameters)) }
	}
	require.NoError(t, decode(t, []rawMessage{nest(newForge(), wire.MaxNesting, 1)}, ignore))

	for name, test := range map[string]struct {
		build   func(forge) rawMessage
		reason  wire.Reason
		problem string
	}{
		"garbage": {func(forge) rawMessage { return rawMessage{header: []byte("not a flatbuffer")} }, wire.BadRequest, "outside its 16-byte header"},
		"tensor":  {func(f forge) rawMessage { return f.message(4, nil, nil) }, wire.BadRequest, "of kind 4"},
		"two billion fields": {func(f forge) rawMessage {
			return f.message(kindSchema, slots{schemaFields: f.longs(math.MaxInt32)}, nil)
		}, wire.BadRequest, "outside"},
		"two billion metadata pairs": {func(f forge) rawMessage {
			return f.message(kindSchema, slots{schemaMetadata: f.longs(math.MaxInt32)}, nil)
		}, wire.BadRequest, "outside"},
		"a field that is its own child": {func(f forge) rawMessage {
			children := f.tables(f.field(typeBool, nil))
			parent := f.table(slots{fieldTypeCode: int8(typeStruct), fieldChildren: children})
			m := f.schema(parent)
			// References count back from the end. This one wraps around 32 bits, as Arrow's reader would follow it.
			element := len(m.header) - int(children) + offsetSize
			binary.LittleEndian.PutUint32(m.header[element:], uint32(len(m.header)-int(parent)-element))
			return m
		}, wire.BadRequest, "outside"},
		"deep nesting":                 {func(f forge) rawMessage { return nest(f, wire.MaxNesting+1, 1) }, wire.TooLarge, "nests deeper"},
		"shared tables, 10^20 of them": {func(f forge) rawMessage { return nest(f, 21, 10) }, wire.TooLarge, "columns"},
		"one string shared many times": {func(f forge) rawMessage {
			pair := f.table(slots{pairValue: f.CreateString(strings.Repeat("x", 1<<16))})
			return f.message(kindSchema, slots{schemaMetadata: f.tables(slices.Repeat([]reference{pair}, 1<<16)...)}, nil)
		}, wire.TooLarge, "names and metadata"},
		"a name that is not text": {func(f forge) rawMessage {
			return f.schema(f.table(slots{fieldName: f.CreateString("\xff"), fieldTypeCode: int8(typeBool)}))
		}, wire.BadRequest, "not UTF-8"},
		"big-endian":          {func(f forge) rawMessage { return f.message(kindSchema, slots{schemaEndianness: int16(1)}, nil) }, wire.Unsupported, "big-endian"},
		"union":               {oneField(typeUnion, nil), wire.Unsupported, `column "c": a union`},
		"unknown type":        {oneField(99, nil), wire.BadRequest, "type 99"},
		"7-bit integer":       {oneField(typeInt, slots{0: int32(7)}), wire.BadRequest, "invalid parameters"},
		"negative width":      {oneField(typeFixedSizeBinary, slots{0: int32(-1)}), wire.BadRequest, "invalid parameters"},
		"enormous scale":      {oneField(typeDecimal, slots{0: int32(5), 1: int32(1 << 30)}), wire.BadRequest, "invalid parameters"},
		"list with no values": {oneField(typeList, nil), wire.BadRequest, "0 children"},
	} {
		t.Run(name, func(t *testing.T) {
			requireRefusal(t, decode(t, []rawMessage{test.build(newForge())}, ignore), test.reason, test.problem)
		})
	}
}

func schemaMessage(t *testing.T, dataType arrow.DataType) rawMessage {
	t.Helper()
	return encode(t, nil, ipc.WithSchema(arrow.NewSchema([]arrow.Field{{Name: "c", Type: dataType, Nullable: true}}, nil)))[0]
}

func TestHostileBatchesAreRefused(t *testing.T) {
	type buffers = [][]byte
	type longs = []int64
	four, views := make([]byte, 4), arrow.BinaryTypes.StringView
	view := func(length, buffer, offset int32) []byte { return packed(length, 0, buffer, offset) }
	runs := arrow.RunEndEncodedOf(int32s, text)

	for problem, test := range map[string]struct {
		dataType arrow.DataType
		batch    forgedBatch
	}{
		"declares -1 rows":               {int32s, forgedBatch{nodes: longs{-1, 0}, buffers: buffers{nil, four}}},
		"2 values need 8":                {int32s, forgedBatch{nodes: longs{2, 0}, buffers: buffers{nil, four}}},
		"2 nulls among 1":                {int32s, forgedBatch{nodes: longs{1, 2}, buffers: buffers{{0}, four}}},
		"declares 1 nulls but marks 0":   {int32s, forgedBatch{nodes: longs{1, 1}, buffers: buffers{{1}, four}}},
		"too few buffers":                {int32s, forgedBatch{nodes: longs{1, 0}, buffers: buffers{nil}}},
		"more columns or buffers":        {int32s, forgedBatch{nodes: longs{1, 0, 1, 0}, buffers: buffers{nil, four}}},
		"outside its 8-byte body":        {int32s, forgedBatch{nodes: longs{1, 0}, buffers: buffers{four}, spans: longs{0, 0, math.MaxInt64 - 7, 16}}},
		"not a multiple of 8":            {int32s, forgedBatch{nodes: longs{1, 0}, buffers: buffers{four}, spans: longs{0, 0, 1, 4}}},
		"row 0: offsets 0 to 1000000":    {text, forgedBatch{nodes: longs{2, 0}, buffers: buffers{nil, packed[int32](0, 1e6, 4), four}}},
		"row 1: offsets 2 to -5":         {text, forgedBatch{nodes: longs{3, 0}, buffers: buffers{nil, packed[int32](0, 2, -5, 4), four}}},
		"row 0: the text is not UTF-8":   {text, forgedBatch{nodes: longs{2, 0}, buffers: buffers{nil, packed[int32](0, 1, 2), []byte("é")}}},
		"row 1: the text is not UTF-8":   {views, forgedBatch{nodes: longs{2, 0}, buffers: buffers{nil, packed[int32](0, 0, 0, 0, 1, 0xff, 0, 0)}, variadic: longs{0}}},
		"in buffer 1 lies outside":       {views, forgedBatch{nodes: longs{1, 0}, buffers: buffers{nil, view(13, 1, 0), make([]byte, 16)}, variadic: longs{1}}},
		"at 4294967295 in buffer 0":      {views, forgedBatch{nodes: longs{1, 0}, buffers: buffers{nil, view(13, 0, -1), make([]byte, 16)}, variadic: longs{1}}},
		"a view declares -1 bytes":       {views, forgedBatch{nodes: longs{1, 0}, buffers: buffers{nil, view(-1, 0, 0)}, variadic: longs{0}}},
		"has too few buffers for it":     {views, forgedBatch{nodes: longs{1, 0}, buffers: buffers{nil, view(0, 0, 0)}, variadic: longs{math.MaxInt64}}},
		"not in order within 1":          {arrow.ListOf(int32s), forgedBatch{nodes: longs{1, 0, 1, 0}, buffers: buffers{nil, packed[int32](0, 2), nil, four}}},
		"1 items at 1 lie outside":       {arrow.ListViewOf(int32s), forgedBatch{nodes: longs{1, 0, 1, 0}, buffers: buffers{nil, packed[int32](1), packed[int32](1), nil, four}}},
		`"c.item": it has 1 values`:      {arrow.FixedSizeListOf(2, int32s), forgedBatch{nodes: longs{1, 0, 1, 0}, buffers: buffers{nil, nil, four}}},
		"runs cover 2 of 3":              {runs, forgedBatch{nodes: longs{3, 0, 1, 0, 1, 0}, buffers: buffers{nil, packed[int32](2), nil, packed[int32](0, 0), nil}}},
		"run 0 ends at -1":               {runs, forgedBatch{nodes: longs{0, 0, 1, 0, 1, 0}, buffers: buffers{nil, packed[int32](-1), nil, packed[int32](0, 0), nil}}},
		"a map has a null key":           {arrow.MapOf(int32s, int32s), forgedBatch{nodes: longs{1, 0, 1, 0, 1, 1, 1, 0}, buffers: buffers{nil, packed[int32](0, 1), nil, {0}, four, nil, four}}},
		"neither LZ4 nor zstd":           {int32s, forgedBatch{nodes: longs{1, 0}, buffers: buffers{nil, four}, compression: slots{0: int8(2)}}},
		"too short to hold its length":   {int32s, forgedBatch{nodes: longs{1, 0}, buffers: buffers{nil, four}, compression: slots{}}},
		"compressed buffer 1 declares -": {int32s, forgedBatch{nodes: longs{1, 0}, buffers: buffers{nil, packed[int64](-2)}, compression: slots{}}},
	} {
		t.Run(problem, func(t *testing.T) {
			requireRefusal(t, decode(t, []rawMessage{schemaMessage(t, test.dataType), test.batch.message()}, ignore), wire.BadRequest, problem)
		})
	}
}

func TestWhatOtherWritersSendIsAccepted(t *testing.T) {
	for want, batch := range map[string]forgedBatch{
		`[]`:           {nodes: []int64{0, 0}, buffers: [][]byte{nil, nil, nil}},
		`["a" (null)]`: {nodes: []int64{2, 1}, buffers: [][]byte{{1}, packed[int32](1, 2, 3), []byte("\xffa\xff")}},
	} {
		var got string
		require.NoError(t, decode(t, []rawMessage{schemaMessage(t, text), batch.message()}, func(b arrow.RecordBatch) { got = b.Column(0).String() }))
		require.Equal(t, want, got)
	}
}

func TestSmallMessagesCannotStandForHugeBatches(t *testing.T) {
	const many, mebibyte = 1 << 10, 1 << 20
	large := make([]byte, mebibyte)
	binaries := arrow.BinaryTypes.Binary
	forged := func(dataType arrow.DataType, batch forgedBatch) []rawMessage {
		return []rawMessage{schemaMessage(t, dataType), batch.message()}
	}
	indexed := func(values arrow.Array, indices string) []rawMessage {
		dataType := &arrow.DictionaryType{IndexType: int32s, ValueType: values.DataType()}
		column := array.NewDictionaryArray(dataType, fromJSON(t, int32s, "["+strings.Repeat(indices+",", many)+indices+"]"), values)
		return encode(t, []arrow.RecordBatch{batchOf(column)})
	}
	for name, messages := range map[string][]rawMessage{
		"nulls":         forged(arrow.Null, forgedBatch{nodes: []int64{1 << 40, 1 << 40}}),
		"empty structs": forged(arrow.StructOf(), forgedBatch{nodes: []int64{1 << 40, 0}, buffers: [][]byte{nil}}),
		"zstd claiming 64 GiB": forged(binaries, forgedBatch{
			nodes: []int64{0, 0}, buffers: [][]byte{nil, nil, packed[int64](64<<30, 0)}, compression: slots{0: int8(codecZstd)},
		}),
		"overlapping buffers": forged(binaries, forgedBatch{
			nodes: []int64{0, 0}, buffers: [][]byte{large}, spans: slices.Repeat([]int64{0, mebibyte}, many),
		}),
		"views": forged(arrow.BinaryTypes.BinaryView, forgedBatch{
			nodes: []int64{many, 0}, buffers: [][]byte{nil, bytes.Repeat(packed[int32](mebibyte, 0, 0, 0), many), large}, variadic: []int64{1},
		}),
		"list views": forged(arrow.ListViewOf(int32s), forgedBatch{
			nodes:   []int64{many, 0, mebibyte / 4, 0},
			buffers: [][]byte{nil, make([]byte, 4*many), bytes.Repeat(packed[int32](mebibyte/4), many), nil, large},
		}),
		"runs": forged(arrow.RunEndEncodedOf(int32s, binaries), forgedBatch{
			nodes: []int64{many, 0, 1, 0, 1, 0}, buffers: [][]byte{nil, packed[int32](many), nil, packed[int32](0, mebibyte), large},
		}),
		"dictionary":       indexed(fromJSON(t, text, `["`+strings.Repeat("x", mebibyte)+`"]`), "0"),
		"dictionary nulls": indexed(fromJSON(t, &arrow.FixedSizeBinaryType{ByteWidth: mebibyte}, `[]`), "null"),
	} {
		t.Run(name, func(t *testing.T) {
			requireRefusal(t, decode(t, messages, ignore), wire.TooLarge, "send smaller batches")
		})
	}
}

func TestCompressedBuffersMustHoldWhatTheyDeclare(t *testing.T) {
	payload := make([]byte, 1<<20)
	var frame bytes.Buffer
	lz4Writer := lz4.NewWriter(&frame)
	_, err := lz4Writer.Write(payload)
	require.NoError(t, err)
	require.NoError(t, lz4Writer.Close())
	zstdWriter, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	require.NoError(t, err)

	for codec, compressed := range map[int8][]byte{codecLZ4: frame.Bytes(), codecZstd: zstdWriter.EncodeAll(payload, nil)} {
		read := func(declared int) error {
			batch := forgedBatch{nodes: []int64{1, 0}, buffers: [][]byte{nil, append(packed(int64(declared)), compressed...)}, compression: slots{0: codec}}
			return decode(t, []rawMessage{schemaMessage(t, int32s), batch.message()}, ignore)
		}
		require.NoError(t, read(len(payload)))
		for _, declared := range []int{4, len(payload) - 1, len(payload) + 1} {
			requireRefusal(t, read(declared), wire.BadRequest, "does not decompress")
		}
	}
}
