package export

import (
	"encoding/json"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
)

// blobColumn is a blob field at any depth.
type blobColumn struct {
	field arrow.Field
	// top names the column that it is or lies in. path is dotted, and the items of a list have the list's.
	top, path string
	// lists counts those around it.
	lists int
	// feature is what Hugging Face knew of it, if anything.
	feature json.RawMessage
	// kind is image, audio, video, pdf or "". extension, without a dot, suits most of the blobs.
	kind, extension string
	// underNull says that some list or struct around it is null.
	underNull bool
}

// blobColumnsOf lists the blob fields depth first, as everything here does.
func blobColumnsOf(fields []arrow.Field) (columns []*blobColumn) {
	var visit func(c blobColumn)
	visit = func(c blobColumn) {
		if tabular.IsBlob(c.field) {
			columns = append(columns, &c)
			return
		}
		for _, field := range tabular.Children(c.field.Type) {
			child := c
			child.field = field
			child.feature = featureInside(c.feature, c.field.Type, field)
			if tabular.IsList(c.field.Type) {
				child.lists++
			} else {
				child.path += "." + field.Name
			}
			visit(child)
		}
	}
	for _, field := range fields {
		visit(blobColumn{field: field, top: field.Name, path: field.Name, feature: featureOf(field)})
	}
	return columns
}

// withBlobsAs returns a field with another type in place of its blobs.
func withBlobsAs(field arrow.Field, kind arrow.DataType) arrow.Field {
	if tabular.IsBlob(field) {
		return arrow.Field{Name: field.Name, Type: kind, Nullable: true}
	}
	field.Type = mapChildren(field.Type, func(child arrow.Field) arrow.Field { return withBlobsAs(child, kind) })
	return field
}

// leaf is the values of a blob field in a batch.
type leaf struct {
	values arrow.Array
	// rows holds the row of each value, or -1 where something around it is null.
	rows      []int
	underNull bool
}

func (l leaf) has(i int) bool { return l.rows[i] >= 0 && l.values.IsValid(i) }

// mapLeaves returns a column, which is no slice, with other values for each of its blob fields.
func mapLeaves(field arrow.Field, values arrow.Array, change func(leaf) arrow.Array) arrow.Array {
	if !tabular.HoldsBlob(field) {
		return values
	}
	rows := make([]int, values.Len())
	for i := range rows {
		rows[i] = i
	}
	return leaf{values: values, rows: rows}.descend(field, change)
}

func (l leaf) descend(field arrow.Field, change func(leaf) arrow.Array) arrow.Array {
	if tabular.IsBlob(field) {
		return change(l)
	}
	if !tabular.HoldsBlob(field) {
		return l.values
	}
	var children []arrow.Array
	kind := tabular.MapChildren(l.values.DataType(), func(i int, child arrow.Field) arrow.Field {
		children = append(children, l.child(i).descend(tabular.Children(field.Type)[i], change))
		return arrow.Field{Name: child.Name, Type: children[i].DataType(), Nullable: true}
	})
	return tabular.WithArrays(l.values, kind, children...)
}

func (l leaf) child(index int) leaf {
	child := leaf{values: array.MakeFromData(l.values.Data().Children()[index])}
	child.underNull = l.underNull || l.values.NullN() > 0
	child.rows = slices.Repeat([]int{-1}, child.values.Len())
	lists, isList := l.values.(array.ListLike)
	for i, row := range l.rows {
		start, end := int64(i), int64(i+1)
		if isList {
			start, end = lists.ValueOffsets(i)
		}
		for item := start; item < end && l.values.IsValid(i); item++ {
			child.rows[item] = row
		}
	}
	return child
}

// leavesOf returns the values of each blob field of a batch, whose columns are among those of schema.
func leavesOf(schema *arrow.Schema, batch arrow.RecordBatch) (leaves []leaf) {
	for _, field := range schema.Fields() {
		if tabular.HoldsBlob(field) {
			mapLeaves(field, columnOf(batch, field.Name), func(l leaf) arrow.Array {
				leaves = append(leaves, l)
				return l.values
			})
		}
	}
	return leaves
}

func columnOf(batch arrow.RecordBatch, name string) arrow.Array {
	return batch.Column(batch.Schema().FieldIndices(name)[0])
}
