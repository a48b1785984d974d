package client

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/wire"
)

// heap allocates what the garbage collector frees.
var heap = memory.NewGoAllocator()

// column is a field with its values, anywhere in a batch.
type column struct {
	field  arrow.Field
	values arrow.Array
	// path is the dotted name. The elements of a list have the list's.
	path   string
	inList bool
}

func (c column) with(values arrow.Array) column {
	c.field.Type, c.values = values.DataType(), values
	return c
}

// blobTree finds and replaces the blob columns of a batch, at the top level and inside structs and lists.
type blobTree struct {
	// named holds the paths of blob columns that carry no marker.
	named []string
	// made holds the views on the caller's memory, which a put must give back.
	made []interface{ Release() }
}

func (t *blobTree) keep(values arrow.Array) arrow.Array {
	t.made = append(t.made, values)
	return values
}

func (t *blobTree) release() {
	for _, values := range t.made {
		values.Release()
	}
	t.made = nil
}

func (t *blobTree) isBlob(field arrow.Field, path string) bool {
	if _, list := field.Type.(arrow.ListLikeType); list {
		return false
	}
	extension, _ := field.Metadata.GetValue(extensionKey)
	legacy, _ := field.Metadata.GetValue(legacyBlobMarker)
	result, _ := field.Metadata.GetValue(wire.BlobKey)
	return extension == blobExtension || legacy == "true" || result == "true" || slices.Contains(t.named, path)
}

func (t *blobTree) holdsBlob(field arrow.Field, path string) bool {
	if t.isBlob(field, path) {
		return true
	}
	switch kind := field.Type.(type) {
	case *arrow.StructType:
		return slices.ContainsFunc(kind.Fields(), func(child arrow.Field) bool { return t.holdsBlob(child, path+"."+child.Name) })
	case *arrow.ListType, *arrow.LargeListType, *arrow.FixedSizeListType:
		return t.holdsBlob(kind.(arrow.ListLikeType).ElemField(), path)
	}
	return false
}

// blobs lists the blob columns of a batch, depth first.
func (t *blobTree) blobs(batch arrow.RecordBatch) []column {
	var found []column
	_, _ = t.replace(batch, func(blob column) (column, error) {
		found = append(found, blob)
		return blob, nil
	})
	return found
}

// replace returns the batch with each blob column changed for one of the same length.
func (t *blobTree) replace(batch arrow.RecordBatch, change func(column) (column, error)) (arrow.RecordBatch, error) {
	fields, columns := batch.Schema().Fields(), slices.Clone(batch.Columns())
	for i, field := range fields {
		changed, err := t.replaceIn(column{field: field, values: columns[i], path: field.Name}, change)
		if err != nil {
			return nil, err
		}
		fields[i], columns[i] = changed.field, changed.values
	}
	changed := array.NewRecordBatch(arrow.NewSchema(fields, new(batch.Schema().Metadata())), columns, batch.NumRows())
	t.made = append(t.made, changed)
	return changed, nil
}

func (t *blobTree) replaceIn(c column, change func(column) (column, error)) (column, error) {
	if t.isBlob(c.field, c.path) {
		return change(c)
	}
	if !t.holdsBlob(c.field, c.path) {
		return c, nil
	}
	parent, ok := c.values.(*array.Struct)
	if !ok {
		return t.replaceInList(c, change)
	}
	fields, children := childrenOf(parent)
	for i, field := range fields {
		child, err := t.replaceIn(column{field, children[i], c.path + "." + field.Name, c.inList}, change)
		if err != nil {
			return c, err
		}
		fields[i], children[i] = child.field, child.values
	}
	return c.with(t.nest(parent, arrow.StructOf(fields...), nil, children...)), nil
}

func (t *blobTree) replaceInList(c column, change func(column) (column, error)) (column, error) {
	list := c.values.(array.ListLike)
	offsets := make([]int64, list.Len()+1)
	for i := range list.Len() {
		offsets[i], offsets[i+1] = list.ValueOffsets(i)
	}
	first := offsets[0]
	elements := t.keep(array.NewSlice(list.ListValues(), first, offsets[list.Len()]))
	child, err := t.replaceIn(column{c.field.Type.(arrow.ListLikeType).ElemField(), elements, c.path, true}, change)
	if err != nil {
		return c, err
	}
	switch kind := c.field.Type.(type) {
	case *arrow.ListType:
		return c.with(t.nest(list, arrow.ListOfField(child.field), rebased[int32](offsets), child.values)), nil
	case *arrow.FixedSizeListType:
		return c.with(t.nest(list, arrow.FixedSizeListOfField(kind.Len(), child.field), nil, child.values)), nil
	}
	return c.with(t.nest(list, arrow.LargeListOfField(child.field), rebased[int64](offsets), child.values)), nil
}

func rebased[Offset int32 | int64](offsets []int64) *memory.Buffer {
	result := make([]Offset, len(offsets))
	for i, offset := range offsets {
		result[i] = Offset(offset - offsets[0])
	}
	return memory.NewBufferBytes(arrow.GetBytes(result))
}

// nest returns a struct or list of these children, with the length and the nulls of like.
func (t *blobTree) nest(like arrow.Array, kind arrow.DataType, offsets *memory.Buffer, children ...arrow.Array) arrow.Array {
	buffers := []*memory.Buffer{nil}
	if like.NullN() > 0 {
		valid := make([]byte, bitutil.BytesForBits(int64(like.Len())))
		bitutil.CopyBitmap(like.NullBitmapBytes(), like.Data().Offset(), like.Len(), valid, 0)
		buffers[0] = memory.NewBufferBytes(valid)
	}
	if offsets != nil {
		buffers = append(buffers, offsets)
	}
	childData := make([]arrow.ArrayData, len(children))
	for i, child := range children {
		childData[i] = child.Data()
	}
	data := array.NewData(kind, like.Len(), buffers, childData, like.NullN(), 0)
	defer data.Release()
	return t.keep(array.MakeFromData(data))
}

// withChild returns a struct column in which one child is replaced or added.
func (t *blobTree) withChild(c column, name string, values arrow.Array) column {
	fields, children := childrenOf(c.values.(*array.Struct))
	field := arrow.Field{Name: name, Type: values.DataType(), Nullable: true}
	if i, found := c.field.Type.(*arrow.StructType).FieldIdx(name); found {
		fields[i], children[i] = field, values
	} else {
		fields, children = append(fields, field), append(children, values)
	}
	return c.with(t.nest(c.values, arrow.StructOf(fields...), nil, children...))
}

func childrenOf(parent *array.Struct) ([]arrow.Field, []arrow.Array) {
	children := make([]arrow.Array, parent.NumField())
	for i := range children {
		children[i] = parent.Field(i)
	}
	return parent.DataType().(*arrow.StructType).Fields(), children
}

// childNamed returns a child of a struct, or nil if it has none of that name or is no struct.
func childNamed(values arrow.Array, name string) arrow.Array {
	if parent, ok := values.(*array.Struct); ok {
		if i, found := parent.DataType().(*arrow.StructType).FieldIdx(name); found {
			return parent.Field(i)
		}
	}
	return nil
}

// columnNamed returns a column of a batch, or nil.
func columnNamed(batch arrow.RecordBatch, name string) arrow.Array {
	if found := batch.Schema().FieldIndices(name); len(found) > 0 {
		return batch.Column(found[0])
	}
	return nil
}

// numberAt reads an integer of a result, which is signed in a portable one. It returns 0 for any other column.
func numberAt(values arrow.Array, i int) uint64 {
	switch values := values.(type) {
	case *array.Uint8:
		return uint64(values.Value(i))
	case *array.Int16:
		return uint64(values.Value(i))
	case *array.Uint32:
		return uint64(values.Value(i))
	case *array.Uint64:
		return values.Value(i)
	case *array.Int64:
		return uint64(values.Value(i))
	}
	return 0
}

// textAt returns "" for a null, and for a column that is not text.
func textAt(values arrow.Array, i int) string {
	if text, ok := values.(interface{ Value(int) string }); ok && values.IsValid(i) {
		return text.Value(i)
	}
	return ""
}

func emptyBatch(schema *arrow.Schema) arrow.RecordBatch {
	builder := array.NewRecordBuilder(heap, schema)
	defer builder.Release()
	return builder.NewRecordBatch()
}
