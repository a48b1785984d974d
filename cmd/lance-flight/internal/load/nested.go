package load

import (
	"iter"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
)

// The values of a column with blobs inside lists or structs have, in place of each, its index among the column's items.

// contentsAt yields all the contents that a row has in the column.
func (c *sheetColumn) contentsAt(row int) iter.Seq[content] {
	return func(yield func(content) bool) {
		if c.contents != nil {
			yield(c.contents[row])
		} else if len(c.items) > 0 {
			c.eachItem(c.field, c.values, row, yield)
		}
	}
}

func (c *sheetColumn) eachItem(field arrow.Field, values arrow.Array, i int, yield func(content) bool) bool {
	if values.IsNull(i) || !tabular.HoldsBlob(field) {
		return true
	}
	more, children := true, tabular.Children(field.Type)
	switch values := values.(type) {
	case *array.Int32:
		more = yield(c.items[values.Value(i)])
	case *array.Struct:
		for child := 0; more && child < len(children); child++ {
			more = c.eachItem(children[child], values.Field(child), i, yield)
		}
	case array.ListLike:
		for item, end := values.ValueOffsets(i); more && item < end; item++ {
			more = c.eachItem(children[0], values.ListValues(), int(item), yield)
		}
	}
	return more
}

// readNested returns some rows of a column, with its blobs in place.
func (s *sender) readNested(column *sheetColumn, from, to int) (arrow.Array, error) {
	rows := array.NewSlice(column.values, int64(from), int64(to))
	if arrow.TypeEqual(rows.DataType(), column.field.Type) {
		return rows, nil // A Parquet file had them as blobs.
	}
	rows, err := array.Concatenate([]arrow.Array{rows}, heap) // A slice of a list has the items of all the rows.
	if err != nil {
		return nil, err
	}
	return s.fill(column.field, rows, column.items)
}

func (s *sender) fill(field arrow.Field, values arrow.Array, items []content) (arrow.Array, error) {
	if indices, ok := values.(*array.Int32); ok && tabular.IsBlob(field) {
		contents := make([]content, indices.Len())
		for i := range contents {
			contents[i] = items[indices.Value(i)]
		}
		return s.read(field, contents)
	}
	if tabular.IsBlob(field) || !tabular.HoldsBlob(field) {
		return values, nil
	}
	var children []arrow.Array
	for i, child := range tabular.Children(field.Type) {
		filled, err := s.fill(child, array.MakeFromData(values.Data().Children()[i]), items)
		if err != nil {
			return nil, err
		}
		children = append(children, filled)
	}
	return tabular.WithArrays(values, field.Type, children...), nil
}
