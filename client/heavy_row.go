package client

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/wire"
)

// heavyRow builds one row of a weighedScan from its descriptors.
type heavyRow struct {
	*weighedScan
	address uint64
	tree    blobTree
	// shapes holds the result's blob columns, without values.
	shapes []column
	// cause is why a blob is null that should not be.
	cause string
}

func (s *weighedScan) assemble(ctx context.Context, address uint64) (arrow.RecordBatch, error) {
	outline := s.request
	outline.Blobs = wire.BlobDescriptors
	descriptors, err := s.client.scanFew(ctx, outline, address)
	if err != nil {
		return nil, err
	}
	row := heavyRow{weighedScan: s, address: address}
	row.shapes = row.tree.blobs(emptyBatch(s.schema))
	columns := make([]arrow.Array, s.schema.NumFields())
	for i, field := range s.schema.Fields() {
		if field.Name == errorColumn && s.request.OnError == wire.OnErrorNull {
			cause := array.NewStringBuilder(heap)
			appendIf(cause, row.cause, row.cause != "")
			columns[i] = cause.NewArray()
		} else if columns[i], err = row.column(ctx, descriptors, field.Name); err != nil {
			return nil, err
		}
		if columns[i] == nil || !arrow.TypeEqual(columns[i].DataType(), field.Type) {
			return nil, fmt.Errorf("the server gives column %q another shape with descriptors than with %s", field.Name, s.request.Blobs)
		}
	}
	return array.NewRecordBatch(s.schema, columns, 1), nil
}

func (r *heavyRow) column(ctx context.Context, descriptors arrow.RecordBatch, name string) (arrow.Array, error) {
	found := descriptors.Schema().FieldIndices(name)
	if len(found) == 0 {
		return nil, nil
	}
	top, listed := column{field: descriptors.Schema().Field(found[0]), values: descriptors.Column(found[0]), path: name}, false
	_, _ = r.tree.replaceIn(top, func(blob column) (column, error) {
		listed = listed || blob.inList
		return blob, nil
	})
	if listed {
		return r.wholeColumn(ctx, name)
	}
	assembled, err := r.tree.replaceIn(top, func(descriptor column) (column, error) {
		shape := slices.IndexFunc(r.shapes, func(c column) bool { return c.path == descriptor.path })
		if shape < 0 {
			return descriptor, nil
		}
		value, err := r.blob(ctx, descriptor)
		if r.request.OnError == wire.OnErrorNull && concernsOneBlob(err) {
			value, r.cause, err = nil, wire.Describe(err), nil
		}
		return r.shapes[shape].with(oneBlob(r.shapes[shape].field.Type, value)), err
	})
	return assembled.values, err
}

func concernsOneBlob(err error) bool {
	return slices.Contains([]wire.Reason{wire.ExternalUnavailable, wire.ExternalNotAllowed, wire.Corrupt}, wire.ReasonOf(err))
}

func (r *heavyRow) wholeColumn(ctx context.Context, name string) (arrow.Array, error) {
	request := r.request
	request.Columns = []string{name}
	row, err := r.client.scanFew(ctx, request, r.address)
	if err != nil {
		return nil, err
	}
	if request.OnError == wire.OnErrorNull && r.cause == "" {
		r.cause = textAt(columnNamed(row, errorColumn), 0)
	}
	return columnNamed(row, name), nil
}

// blob returns the value for a column of one descriptor, or nil for a null.
func (r *heavyRow) blob(ctx context.Context, descriptor column) (*Blob, error) {
	if descriptor.values.IsNull(0) {
		return nil, nil
	}
	files, err := (&Dataset{client: r.client, at: r.request.At}).openBlobs(ctx, descriptor.path, []uint64{r.address})
	if err != nil || files[0] == nil {
		return nil, err
	}
	number := func(name string) uint64 { return numberAt(childNamed(descriptor.values, name), 0) }
	if r.request.Blobs == wire.BlobSource && number("kind") == externalKind {
		return &Blob{URI: files[0].object.URL, Position: number("position"), Size: number("size")}, nil
	}
	blob, err := r.fetch(files[0])
	return &blob, err
}

// oneBlob returns an array of one value, in the form of bytes or of a source.
func oneBlob(kind arrow.DataType, blob *Blob) arrow.Array {
	if blob != nil && kind.ID() == arrow.LARGE_BINARY {
		return oneBinary(blob.Data)
	}
	builder := array.NewBuilder(heap, kind)
	if blob == nil {
		builder.AppendNull()
		return builder.NewArray()
	}
	switch builder := builder.(type) {
	case *array.StructBuilder:
		appendBlob(builder, *blob)
	case *array.BinaryBuilder:
		builder.Append(blob.Data)
	}
	return builder.NewArray()
}
