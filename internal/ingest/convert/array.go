package convert

import (
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/wire"
)

// Describe returns the descriptors that stand for values start to end of a blob column.
type Describe func(blobs *Column, start, end int) (arrow.ArrayData, error)

// Array returns values start to end in stored form, with descriptors in place of blobs. It need not be
// released, and is valid for as long as the column's contents and their source are.
func (c *Column) Array(start, end int, describe Describe) (arrow.Array, error) {
	data, err := c.data(start, end, describe)
	if err != nil {
		return nil, err
	}
	return array.MakeFromData(data), nil
}

func (c *Column) data(start, end int, describe Describe) (arrow.ArrayData, error) {
	if c.Blob {
		return describe(c, start, end)
	}
	stored, n := c.Field.Type, end-start
	validity, nulls := c.validity(start, end)
	buffers := []*memory.Buffer{validity}
	switch kind := stored.(type) {
	case *arrow.NullType:
		return array.NewData(stored, n, []*memory.Buffer{nil}, nil, n, 0), nil
	case *arrow.DictionaryType:
		return c.dictionary(kind, start, end)
	case *arrow.BooleanType:
		buffers = append(buffers, bitmap(n, func(i int) bool { return c.fixed[start+i] != 0 }))
	case arrow.BinaryDataType:
		items, total := c.items[start:end], 0
		offsets := offsetBuffer(kind, n, func(i int) int { total += len(items[i]); return total })
		buffers = append(buffers, offsets, memory.NewBufferBytes(join(items)))
	case arrow.NestedType:
		if _, hasOffsets := kind.(arrow.OffsetsDataType); hasOffsets {
			buffers = append(buffers, offsetBuffer(kind, n, func(i int) int { return c.offsets[start+i+1] - c.offsets[start] }))
		}
		children := make([]arrow.ArrayData, len(c.Children))
		for i, child := range c.Children {
			var err error
			if children[i], err = child.data(c.childIndex(start), c.childIndex(end), describe); err != nil {
				return nil, err
			}
		}
		return array.NewData(stored, n, buffers, children, nulls, 0), nil
	default:
		buffers = append(buffers, memory.NewBufferBytes(c.fixed[start*c.width:end*c.width]))
	}
	return array.NewData(stored, n, buffers, nil, nulls, 0), nil
}

func (c *Column) validity(start, end int) (*memory.Buffer, int) {
	if len(c.nulls) == 0 || !slices.Contains(c.nulls[start:end], true) {
		return nil, 0
	}
	n := end - start
	valid := bitmap(n, func(i int) bool { return !c.nulls[start+i] })
	return valid, n - bitutil.CountSetBits(valid.Bytes(), 0, n)
}

func bitmap(n int, set func(i int) bool) *memory.Buffer {
	bits := make([]byte, bitutil.BytesForBits(int64(n)))
	for i := range n {
		if set(i) {
			bitutil.SetBit(bits, i)
		}
	}
	return memory.NewBufferBytes(bits)
}

// offsetBuffer asks for the end of each value in order.
func offsetBuffer(kind arrow.DataType, n int, endOf func(i int) int) *memory.Buffer {
	if hasLargeOffsets(kind) {
		return offsetsOf[int64](n, endOf)
	}
	return offsetsOf[int32](n, endOf)
}

func offsetsOf[T int32 | int64](n int, endOf func(i int) int) *memory.Buffer {
	offsets := make([]T, n+1)
	for i := range n {
		offsets[i+1] = T(endOf(i))
	}
	return memory.NewBufferBytes(arrow.GetBytes(offsets))
}

// Extend returns run and next as one slice, if next follows run in memory.
func Extend(run, next []byte) ([]byte, bool) {
	switch {
	case len(next) == 0:
		return run, true
	case len(run) == 0:
		return next, true
	case cap(run)-len(run) >= len(next) && &run[:len(run)+1][len(run)] == &next[0]:
		return run[:len(run)+len(next)], true
	}
	return run, false
}

// join copies only if the items do not lie end to end already.
func join(items [][]byte) []byte {
	var run []byte
	for _, item := range items {
		var adjacent bool
		if run, adjacent = Extend(run, item); !adjacent {
			return slices.Concat(items...)
		}
	}
	return run
}

// dictionary encodes the values for a column that Lance created as a dictionary.
func (c *Column) dictionary(kind *arrow.DictionaryType, start, end int) (arrow.ArrayData, error) {
	if len(c.Children) > 0 {
		return nil, wire.Errorf(wire.Unsupported, "column %q: a dictionary of %s cannot be written", c.Path, kind.ValueType)
	}
	distinct := &Column{Field: arrow.Field{Type: c.kind}, kind: c.kind, width: c.width}
	known := map[string]uint64{}
	width, fits := byteWidth(kind.IndexType), integerRange(kind.IndexType)
	indices := make([]byte, (end-start)*width+8)
	for i := start; i < end; i++ {
		if c.IsNull(i) {
			continue
		}
		value := c.Bytes(i)
		index, seen := known[string(value)]
		if !seen {
			index = uint64(len(known))
			if index > fits.above {
				return nil, wire.Errorf(wire.SchemaMismatch, "column %q has more distinct values than its type %s can number", c.Path, kind)
			}
			known[string(value)] = index
			distinct.items = append(distinct.items, value)
		}
		binary.LittleEndian.PutUint64(indices[(i-start)*width:], index)
	}
	if c.width > 0 {
		distinct.fixed = slices.Concat(distinct.items...)
	}
	values, err := distinct.data(0, len(known), nil)
	if err != nil {
		return nil, err
	}
	validity, nulls := c.validity(start, end)
	data := array.NewData(kind, end-start, []*memory.Buffer{validity, memory.NewBufferBytes(indices[:(end-start)*width])}, nil, nulls, 0)
	data.SetDictionary(values)
	return data, nil
}
