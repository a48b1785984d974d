package export

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
)

var heap = memory.NewGoAllocator()

func mapChildren(kind arrow.DataType, change func(arrow.Field) arrow.Field) arrow.DataType {
	return tabular.MapChildren(kind, func(_ int, child arrow.Field) arrow.Field { return change(child) })
}

// shown returns a field as the readers of a table are to see it, with the types that Parquet and Hugging Face have.
func shown(field arrow.Field) arrow.Field {
	field.Nullable = true
	field.Metadata = without(field.Metadata, "ARROW:extension:")
	switch kind := field.Type.(type) {
	case arrow.ExtensionType:
		field.Type = kind.StorageType()
		return shown(field)
	case *arrow.MapType:
		field.Type = arrow.ListOf(kind.Elem())
	case *arrow.Date64Type:
		field.Type = arrow.FixedWidthTypes.Date32
	case *arrow.Time32Type:
		field.Type = arrow.FixedWidthTypes.Time32ms
	case *arrow.TimestampType:
		field.Type = &arrow.TimestampType{Unit: max(kind.Unit, arrow.Millisecond), TimeZone: kind.TimeZone}
	}
	field.Type = mapChildren(field.Type, shown)
	return field
}

// stored returns a shown field with the few types that the Parquet library writes, and reads back unchanged.
func stored(field arrow.Field) arrow.Field {
	field.Metadata = arrow.Metadata{}
	switch kind := field.Type.(type) {
	case arrow.ListLikeType:
		field.Type = arrow.ListOf(kind.Elem())
	case *arrow.LargeStringType:
		field.Type = arrow.BinaryTypes.String
	case *arrow.LargeBinaryType:
		field.Type = arrow.BinaryTypes.Binary
	case *arrow.DurationType:
		field.Type = arrow.PrimitiveTypes.Int64
	case *arrow.TimestampType:
		if kind.TimeZone != "" {
			field.Type = &arrow.TimestampType{Unit: kind.Unit, TimeZone: "UTC"}
		}
	}
	field.Type = mapChildren(field.Type, stored)
	return field
}

// recast changes values, which are no slice, from a dataset's type to the stored one or back. It fails rather than
// change one. The fields of structs go by their places.
func recast(ctx context.Context, values arrow.Array, kind arrow.DataType) (arrow.Array, error) {
	if extension, ok := kind.(arrow.ExtensionType); ok {
		storage, err := recast(ctx, values, extension.StorageType())
		if err != nil {
			return nil, err
		}
		return array.NewExtensionArrayWithStorage(extension, storage), nil
	}
	switch values := values.(type) {
	case array.ExtensionArray:
		return recast(ctx, values.Storage(), kind)
	case *array.Dictionary:
		plain, err := compute.TakeArray(ctx, values.Dictionary(), values.Indices())
		if err != nil {
			return nil, err
		}
		return recast(ctx, plain, kind)
	case *array.Struct:
		children := make([]arrow.Array, values.NumField())
		for i, field := range tabular.Children(kind) {
			var err error
			if children[i], err = recast(ctx, values.Field(i), field.Type); err != nil {
				return nil, err
			}
		}
		return tabular.WithArrays(values, kind, children...), nil
	case array.ListLike:
		return recastList(ctx, values, kind.(arrow.ListLikeType))
	}
	if arrow.TypeEqual(values.DataType(), kind) {
		return values, nil
	}
	return compute.CastArray(ctx, values, compute.SafeCastOptions(kind))
}

// recastList gives a null list no items, as Parquet needs, or as many as a fixed size does.
func recastList(ctx context.Context, lists array.ListLike, kind arrow.ListLikeType) (arrow.Array, error) {
	items, err := recast(ctx, lists.ListValues(), kind.Elem())
	if err != nil {
		return nil, err
	}
	fixed, isFixed := kind.(*arrow.FixedSizeListType)
	parts, offsets := []arrow.Array{array.NewSlice(items, 0, 0)}, make([]int64, lists.Len()+1)
	var pending int64 // Items up to here are taken in one piece.
	for row := range lists.Len() {
		start, end := lists.ValueOffsets(row)
		if row == 0 {
			pending = start
		}
		offsets[row+1] = offsets[row]
		switch {
		case lists.IsNull(row):
			parts = append(parts, array.NewSlice(items, pending, start))
			pending = end
			if isFixed {
				parts = append(parts, tabular.Nulls(kind.Elem(), int(fixed.Len())))
			}
		case isFixed && end-start != int64(fixed.Len()):
			return nil, fmt.Errorf("a list has %d values where %d are needed", end-start, fixed.Len())
		default:
			offsets[row+1] += end - start
		}
		if row == lists.Len()-1 {
			parts = append(parts, array.NewSlice(items, pending, end))
		}
	}
	if len(parts) > 2 || parts[len(parts)-1].Len() != items.Len() {
		if items, err = array.Concatenate(parts, heap); err != nil {
			return nil, err
		}
	}
	buffers := []*memory.Buffer{lists.Data().Buffers()[0]}
	switch {
	case kind.ID() == arrow.LARGE_LIST:
		buffers = append(buffers, memory.NewBufferBytes(arrow.GetBytes(offsets)))
	case !isFixed:
		narrow := make([]int32, len(offsets))
		for i, offset := range offsets {
			narrow[i] = int32(offset)
		}
		if int(narrow[lists.Len()]) != items.Len() {
			return nil, errors.New("its lists are too long")
		}
		buffers = append(buffers, memory.NewBufferBytes(arrow.GetBytes(narrow)))
	}
	data := array.NewData(kind, lists.Len(), buffers, []arrow.ArrayData{items.Data()}, lists.NullN(), 0)
	return array.MakeFromData(data), nil
}
