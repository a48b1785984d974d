package sql

import (
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
	"github.com/apache/arrow-go/v18/arrow/float16"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/internal/half"
)

// Intermediate arrays belong to the garbage collector and are never released: columns come in through borrow, and
// results go out as copies. An array of one row stands for that value in every row.
var scratch = memory.NewGoAllocator()

// element is what a row holds while it is computed on. An int64 carries every integer (a uint64 by its bits) and
// every date, time and duration; a string carries bytes too; a decimal is its digits without the point.
type element interface {
	bool | int64 | float64 | string | decimal256.Num
}

// borrow views an array's memory without holding a reference to it.
func borrow(data arrow.ArrayData) *array.Data {
	buffers := make([]*memory.Buffer, len(data.Buffers()))
	for i, buffer := range data.Buffers() {
		if buffer != nil {
			buffers[i] = memory.NewBufferBytes(buffer.Bytes())
		}
	}
	if data.DataType().ID() == arrow.DICTIONARY {
		return array.NewDataWithDictionary(data.DataType(), data.Len(), buffers, data.NullN(), data.Offset(), borrow(data.Dictionary()))
	}
	children := make([]arrow.ArrayData, len(data.Children()))
	for i, child := range data.Children() {
		children[i] = borrow(child)
	}
	return array.NewData(data.DataType(), data.Len(), buffers, children, data.NullN(), data.Offset())
}

// rowMask turns every row number into 0 for a constant.
func rowMask(values arrow.Array) int {
	if values.Len() == 1 {
		return 0
	}
	return -1
}

func reader[Stored int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | float32 | float64, Wide int64 | float64](
	values arrow.Array,
) func(row int) Wide {
	stored, mask := arrow.GetValues[Stored](values.Data(), 1), rowMask(values)
	return func(row int) Wide { return Wide(stored[row&mask]) }
}

func intsOf(values arrow.Array) func(row int) int64 {
	switch values.DataType().ID() {
	case arrow.INT8:
		return reader[int8, int64](values)
	case arrow.INT16:
		return reader[int16, int64](values)
	case arrow.INT32, arrow.DATE32, arrow.TIME32:
		return reader[int32, int64](values)
	case arrow.UINT8:
		return reader[uint8, int64](values)
	case arrow.UINT16:
		return reader[uint16, int64](values)
	case arrow.UINT32:
		return reader[uint32, int64](values)
	default:
		return reader[int64, int64](values)
	}
}

func floatsOf(values arrow.Array) func(row int) float64 {
	switch values.DataType().ID() {
	case arrow.FLOAT16:
		stored, mask := arrow.GetValues[float16.Num](values.Data(), 1), rowMask(values)
		return func(row int) float64 { return half.Float64(stored[row&mask].Uint16()) }
	case arrow.FLOAT32:
		return reader[float32, float64](values)
	default:
		return reader[float64, float64](values)
	}
}

func boolsOf(values arrow.Array) func(row int) bool {
	bools, mask := values.(*array.Boolean), rowMask(values)
	return func(row int) bool { return bools.Value(row & mask) }
}

// textsOf reads strings or bytes without copying them.
func textsOf(values arrow.Array) func(row int) string {
	mask := rowMask(values)
	switch id := values.DataType().ID(); {
	case values.Len() > 0 && arrow.IsBinaryLike(id):
		texts := textBuffers[int32](values)
		return func(row int) string { return texts.at(row) }
	case values.Len() > 0 && arrow.IsLargeBinaryLike(id):
		texts := textBuffers[int64](values)
		return func(row int) string { return texts.at(row) }
	}
	if strings, ok := values.(interface{ Value(int) string }); ok {
		return func(row int) string { return strings.Value(row & mask) }
	}
	binaries := values.(interface{ Value(int) []byte })
	return func(row int) string { return asString(binaries.Value(row & mask)) }
}

func asString(value []byte) string { return unsafe.String(unsafe.SliceData(value), len(value)) }

// offsetTexts is the buffers of an array of strings or bytes that has offsets.
type offsetTexts[Offset int32 | int64] struct {
	content string
	offsets []Offset
	mask    int
}

func textBuffers[Offset int32 | int64](values arrow.Array) *offsetTexts[Offset] {
	texts := &offsetTexts[Offset]{offsets: arrow.GetOffsets[Offset](values.Data(), 1), mask: rowMask(values)}
	if content := values.Data().Buffers()[2]; content != nil {
		texts.content = asString(content.Bytes())
	}
	return texts
}

func (t *offsetTexts[Offset]) at(row int) string {
	return t.content[t.offsets[row&t.mask]:t.offsets[row&t.mask+1]]
}

// decimalsOf reads decimals or integers.
func decimalsOf(values arrow.Array) func(row int) decimal256.Num {
	mask := rowMask(values)
	switch values := values.(type) {
	case *array.Decimal256:
		return func(row int) decimal256.Num { return values.Value(row & mask) }
	case *array.Decimal128:
		return func(row int) decimal256.Num { return decimal256.FromDecimal128(values.Value(row & mask)) }
	case *array.Uint64:
		return func(row int) decimal256.Num { return decimal256.FromU64(values.Value(row & mask)) }
	}
	ints := intsOf(values)
	return func(row int) decimal256.Num { return decimal256.FromI64(ints(row)) }
}

// isNullAt allows for constants, and for the null type, which has no bitmap.
func isNullAt(values arrow.Array, row int) bool {
	return values.DataType().ID() == arrow.NULL || values.IsNull(row&rowMask(values))
}

// assemble makes an array from its buffers. A nil validity bitmap means no nulls.
func assemble(t arrow.DataType, rows int, valid []byte, contents ...[]byte) arrow.Array {
	buffers, nulls := []*memory.Buffer{nil}, 0
	if valid != nil {
		buffers[0], nulls = memory.NewBufferBytes(valid), rows-bitutil.CountSetBits(valid, 0, rows)
	}
	for _, content := range contents {
		buffers = append(buffers, memory.NewBufferBytes(content))
	}
	return array.MakeFromData(array.NewData(t, rows, buffers, nil, nulls, 0))
}

// pack stores elements as an array of a working type, narrowing them to its width.
func pack[T element](t arrow.DataType, values []T, valid []byte) arrow.Array {
	var content []byte
	switch values := any(values).(type) {
	case []bool:
		content = markRows(len(values), func(row int) bool { return values[row] })
	case []int64:
		content = packInts(bitWidth(t), values)
	case []float64:
		content = arrow.GetBytes(values)
		if t.ID() == arrow.FLOAT32 {
			content = narrow[float32](values)
		}
	case []decimal256.Num:
		content = packDecimals(t, values)
	case []string:
		if arrow.IsLargeBinaryLike(t.ID()) {
			return packTexts[int64](t, values, valid)
		}
		return packTexts[int32](t, values, valid)
	}
	return assemble(t, len(values), valid, content)
}

func narrow[Stored int8 | int16 | int32 | float32, Wide int64 | float64](values []Wide) []byte {
	stored := make([]Stored, len(values))
	for row, value := range values {
		stored[row] = Stored(value)
	}
	return arrow.GetBytes(stored)
}

func packInts(bits int, values []int64) []byte {
	switch bits {
	case 8:
		return narrow[int8](values)
	case 16:
		return narrow[int16](values)
	case 32:
		return narrow[int32](values)
	default:
		return arrow.GetBytes(values)
	}
}

func packDecimals(t arrow.DataType, values []decimal256.Num) []byte {
	if t.ID() == arrow.DECIMAL256 {
		return arrow.GetBytes(values)
	}
	stored := make([]decimal128.Num, len(values))
	for row, value := range values {
		words := value.Array()
		stored[row] = decimal128.New(int64(words[1]), words[0])
	}
	return arrow.GetBytes(stored)
}

func packTexts[Offset int32 | int64](t arrow.DataType, values []string, valid []byte) arrow.Array {
	offsets := make([]Offset, len(values)+1)
	for row, value := range values {
		offsets[row+1] = offsets[row] + Offset(len(value))
	}
	content := make([]byte, 0, offsets[len(values)])
	for _, value := range values {
		content = append(content, value...)
	}
	return assemble(t, len(values), valid, arrow.GetBytes(offsets), content)
}

// withValidity replaces an array's validity bitmap with one that starts at its first row.
func withValidity(values arrow.Array, valid []byte) arrow.Array {
	data := borrow(values.Data())
	shifted := newBitmap(data.Offset()+data.Len(), false)
	bitutil.CopyBitmap(valid, 0, data.Len(), shifted, data.Offset())
	data.Buffers()[0] = memory.NewBufferBytes(shifted)
	data.SetNullN(data.Len() - bitutil.CountSetBits(valid, 0, data.Len()))
	return array.MakeFromData(data)
}
