package query

import (
	"context"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/sql"
	"github.com/lance-flight/lance-flight/wire"
)

// blobFact is a hidden column that tells something about a blob without fetching it.
type blobFact struct {
	kind  factKind
	field string // as a scan names it
}

// factKind is the end of a hidden column's name.
type factKind string

const (
	factSize factKind = "__blob_size"
	factURL  factKind = "__blob_url"
	// factPresence is null where the field is. It only answers IS NULL, so its name is one that nobody types.
	factPresence factKind = "\x00\x00presence"
)

// factColumns registers the hidden columns of the fields that hold blobs, also within structs. A real column of the
// same name wins.
func (t *datasetTable) factColumns(fields []*lance.Field, parent []string, standIns map[string]sql.BlobColumns) []arrow.Field {
	var hidden []arrow.Field
	for _, field := range fields {
		if !field.HoldsBlob() {
			continue
		}
		path := append(slices.Clone(parent), field.Name)
		add := func(kind factKind, dataType arrow.DataType) string {
			name := strings.Join(path, ".") + string(kind)
			if t.Manifest.Schema.Field(name) != nil {
				return ""
			}
			t.facts[name] = blobFact{kind, scanName(path)}
			hidden = append(hidden, arrow.Field{Name: name, Type: dataType, Nullable: true})
			return name
		}
		var standIn sql.BlobColumns
		if field.IsBlob() {
			standIn.Size = add(factSize, arrow.PrimitiveTypes.Int64)
			add(factURL, arrow.BinaryTypes.String)
		} else if field.Shape() == lance.Struct {
			hidden = append(hidden, t.factColumns(field.Children, path, standIns)...)
		}
		if standIn.Presence = add(factPresence, arrow.FixedWidthTypes.Boolean); standIn.Presence != "" {
			standIns[sql.FlatName(path)] = standIn
		}
	}
	return hidden
}

func (t *datasetTable) readFact(ctx context.Context, r read, fact blobFact, addresses []uint64) (arrow.Array, error) {
	request := wire.ReadRequest{Columns: []string{fact.field}, Selector: wire.Selector{Addresses: addresses}}
	var builder array.Builder
	var add func(values arrow.Array) error
	switch fact.kind {
	case factURL:
		urls := array.NewStringBuilder(memory.DefaultAllocator)
		request.Blobs, builder = wire.BlobURLs, urls
		add = eachValue(urls, func(values arrow.Array, row int) { urls.Append(values.(*array.String).Value(row)) })
	case factPresence:
		present := array.NewBooleanBuilder(memory.DefaultAllocator)
		builder, add = present, eachValue(present, func(arrow.Array, int) { present.Append(true) })
	default:
		sizes := array.NewInt64Builder(memory.DefaultAllocator)
		builder, add = sizes, func(values arrow.Array) error {
			return t.appendSizes(ctx, sizes, fact.field, lance.DescriptorsOf(values), addresses[sizes.Len():])
		}
	}
	defer builder.Release()
	if err := t.scan(ctx, r, request, func(batch arrow.RecordBatch) error { return add(batch.Column(0)) }); err != nil {
		return nil, err
	}
	return builder.NewArray(), nil
}

// eachValue copies an array's nulls to a builder, and has add append its other rows.
func eachValue(builder array.Builder, add func(values arrow.Array, row int)) func(arrow.Array) error {
	return func(values arrow.Array) error {
		for row := range values.Len() {
			if values.IsNull(row) {
				builder.AppendNull()
			} else {
				add(values, row)
			}
		}
		return nil
	}
}

// appendSizes takes sizes from descriptors, and asks the store only about references to whole objects, which record none.
func (t *datasetTable) appendSizes(
	ctx context.Context, to *array.Int64Builder, field string, descriptors lance.Descriptors, addresses []uint64,
) error {
	sizes, valid := make([]int64, descriptors.Len()), make([]bool, descriptors.Len())
	var unsized []int
	for row := range sizes {
		if valid[row] = descriptors.IsValid(row); !valid[row] {
			continue
		}
		descriptor := descriptors.At(row)
		if sizes[row] = int64(descriptor.Size); descriptor.Kind == lance.External && descriptor.Size == 0 {
			unsized = append(unsized, row)
		}
	}
	for rows := range slices.Chunk(unsized, wire.MaxURLRows) {
		var selector wire.Selector
		for _, row := range rows {
			selector.Addresses = append(selector.Addresses, addresses[row])
		}
		blobs, err := t.Blobs(ctx, field, selector)
		if err != nil {
			return err
		}
		for i, row := range rows {
			sizes[row] = blobs[i].Length
		}
	}
	to.AppendValues(sizes, valid)
	return nil
}
