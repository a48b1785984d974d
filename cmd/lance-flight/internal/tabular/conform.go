package tabular

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Nulls returns an array of nothing else.
func Nulls(kind arrow.DataType, length int) arrow.Array {
	builder := array.NewBuilder(heap, kind)
	builder.AppendNulls(length)
	return builder.NewArray()
}

// WithArrays returns a struct or a list with the nulls and the offsets of values, which is not a slice, around other
// children.
func WithArrays(values arrow.Array, kind arrow.DataType, children ...arrow.Array) arrow.Array {
	data := make([]arrow.ArrayData, len(children))
	for i, child := range children {
		data[i] = child.Data()
	}
	return array.MakeFromData(array.NewData(kind, values.Len(), values.Data().Buffers(), data, values.NullN(), 0))
}

// Conform returns the same values as another type, or fails. They are not a slice.
func Conform(ctx context.Context, values arrow.Array, kind arrow.DataType) (arrow.Array, error) {
	switch {
	case arrow.TypeEqual(values.DataType(), kind):
		return values, nil
	case values.NullN() == values.Len():
		return Nulls(kind, values.Len()), nil
	case IsList(values.DataType()) && IsList(kind):
		return conformList(ctx, values.(array.ListLike), kind)
	}
	switch values := values.(type) {
	case *array.Dictionary:
		plain, err := compute.TakeArray(ctx, values.Dictionary(), values.Indices())
		if err != nil {
			return nil, err
		}
		return Conform(ctx, plain, kind)
	case *array.Struct:
		if kind.ID() == arrow.STRUCT {
			return conformStruct(ctx, values, kind)
		}
	}
	return compute.CastArray(ctx, values, compute.SafeCastOptions(kind))
}

func conformStruct(ctx context.Context, values *array.Struct, kind arrow.DataType) (arrow.Array, error) {
	var children []arrow.Array
	for _, field := range Children(kind) {
		var child arrow.Array = array.NewNull(values.Len())
		if i, found := values.DataType().(*arrow.StructType).FieldIdx(field.Name); found {
			child = values.Field(i)
		}
		child, err := Conform(ctx, child, field.Type)
		if err != nil {
			return nil, err
		}
		children = append(children, child)
	}
	return WithArrays(values, kind, children...), nil
}

func conformList(ctx context.Context, values array.ListLike, kind arrow.DataType) (arrow.Array, error) {
	items, err := Conform(ctx, values.ListValues(), Children(kind)[0].Type)
	if err != nil {
		return nil, err
	}
	buffers := []*memory.Buffer{values.Data().Buffers()[0]}
	switch kind := kind.(type) {
	case *arrow.FixedSizeListType:
		if items, err = itemsInSlots(ctx, values, items, int64(kind.Len())); err != nil {
			return nil, err
		}
	case *arrow.LargeListType:
		buffers = append(buffers, offsetsOf[int64](values))
	default:
		buffers = append(buffers, offsetsOf[int32](values))
	}
	data := array.NewData(kind, values.Len(), buffers, []arrow.ArrayData{items.Data()}, values.NullN(), 0)
	return array.MakeFromData(data), nil
}

func offsetsOf[T int32 | int64](lists array.ListLike) *memory.Buffer {
	offsets := make([]T, lists.Len()+1)
	for row := range lists.Len() {
		_, end := lists.ValueOffsets(row)
		offsets[row+1] = T(end)
	}
	return memory.NewBufferBytes(arrow.GetBytes(offsets))
}

// itemsInSlots gives each list, even a null one, that many items.
func itemsInSlots(ctx context.Context, lists array.ListLike, items arrow.Array, length int64) (arrow.Array, error) {
	indices := array.NewInt64Builder(heap)
	for row := range lists.Len() {
		start, end := lists.ValueOffsets(row)
		if lists.IsNull(row) {
			indices.AppendNulls(int(length))
			continue
		}
		if end-start != length {
			return nil, fmt.Errorf("a list has %d values where %d are needed", end-start, length)
		}
		for i := start; i < end; i++ {
			indices.Append(i)
		}
	}
	return compute.TakeArray(ctx, items, indices.NewArray())
}
