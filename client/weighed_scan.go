package client

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/wire"
)

// The kinds of descriptor that matter to a client.
const (
	inlineKind   = 0
	externalKind = 3
)

// weighedScan is a scan of bytes or sources that looks at each row's descriptors first, and fetches the blobs of a heavy
// row apart from it. The protocol cannot cut a blob inside a list, so those must fit a message.
type weighedScan struct {
	client  *Client
	request wire.ReadRequest
	// fetch gives the value for one blob of a heavy row.
	fetch  func(*BlobFile) (Blob, error)
	schema *arrow.Schema
}

func fetchWhole(file *BlobFile) (Blob, error) {
	data := make([]byte, file.Size())
	_, err := file.ReadAt(data, 0)
	return Blob{Data: data}, err
}

// run emits the rows, and beside them their addresses and the descriptors of the columns that hold blobs.
func (s *weighedScan) run(ctx context.Context, emit func(rows, descriptors arrow.RecordBatch) error) (err error) {
	if s.schema, err = s.client.schemaOf(ctx, &s.request); err != nil {
		return err
	}
	weighing := wire.ReadRequest{
		Op: wire.OpScan, At: s.request.At, Selector: s.request.Selector, Offset: s.request.Offset, Limit: s.request.Limit,
		Columns: []string{}, WithRowAddress: true,
	}
	for _, field := range s.schema.Fields() {
		if new(blobTree).holdsBlob(field, field.Name) {
			weighing.Columns = append(weighing.Columns, field.Name)
		}
	}
	return s.client.scan(ctx, &weighing, func(descriptors arrow.RecordBatch) error {
		heavy, addresses := s.heavyRows(descriptors), addressesOf(descriptors)
		done := int64(0)
		pair := func(rows arrow.RecordBatch) error {
			done += rows.NumRows()
			return emit(rows, descriptors.NewSlice(done-rows.NumRows(), done))
		}
		for _, end := range append(heavy, len(addresses)) {
			if light := s.request; int(done) < end {
				light.Selector, light.Offset, light.Limit = Addresses(addresses[done:end]...), nil, nil
				if err := s.client.scan(ctx, &light, pair); err != nil {
					return err
				}
			}
			if end == len(addresses) {
				break
			}
			row, err := s.assemble(ctx, addresses[end])
			if err == nil {
				err = pair(row)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *weighedScan) heavyRows(descriptors arrow.RecordBatch) []int {
	weights := make([]uint64, descriptors.NumRows())
	limit := uint64(s.client.sizes.row)
	for _, blob := range new(blobTree).blobs(descriptors) {
		kinds, sizes := childNamed(blob.values, "kind"), childNamed(blob.values, "size")
		for i := 0; !blob.inList && i < len(weights); i++ {
			size, external := numberAt(sizes, i), numberAt(kinds, i) == externalKind
			switch {
			case blob.values.IsNull(i), external && s.request.Blobs == wire.BlobSource:
			case external && size == 0: // A whole object, of any size.
				weights[i] += limit + 1
			default:
				weights[i] += min(size, limit+1)
			}
		}
	}
	var heavy []int
	for i, weight := range weights {
		if weight > limit {
			heavy = append(heavy, i)
		}
	}
	return heavy
}

// assemble builds one row from its descriptors.
func (s *weighedScan) assemble(ctx context.Context, address uint64) (arrow.RecordBatch, error) {
	outline := s.request
	outline.Blobs = wire.BlobDescriptors
	row, err := s.client.scanFew(ctx, outline, address)
	if err != nil {
		return nil, err
	}
	var tree blobTree
	var failure string
	columns := make([]arrow.Array, s.schema.NumFields())
	for i, field := range s.schema.Fields() {
		top := column{field: field, values: columnNamed(row, field.Name), path: field.Name}
		if top.values == nil {
			continue
		}
		top.field = row.Schema().Field(row.Schema().FieldIndices(field.Name)[0])
		if columns[i], err = s.assembleColumn(ctx, &tree, top, address, &failure); err != nil {
			return nil, err
		}
		if !arrow.TypeEqual(columns[i].DataType(), field.Type) {
			return nil, fmt.Errorf("column %q came as %s in pieces, and as %s whole", field.Name, columns[i].DataType(), field.Type)
		}
	}
	if s.request.OnError == wire.OnErrorNull {
		cause := array.NewStringBuilder(heap)
		appendIf(cause, failure, failure != "")
		for _, i := range s.schema.FieldIndices("error") {
			columns[i] = cause.NewArray()
		}
	}
	if missing := slices.Index(columns, nil); missing >= 0 {
		return nil, fmt.Errorf("the server left out column %q", s.schema.Field(missing).Name)
	}
	return array.NewRecordBatch(s.schema, columns, 1), nil
}

func (s *weighedScan) assembleColumn(ctx context.Context, tree *blobTree, top column, address uint64, failure *string) (arrow.Array, error) {
	listed := false
	_, _ = tree.replaceIn(top, func(blob column) (column, error) {
		listed = listed || blob.inList
		return blob, nil
	})
	if listed {
		whole := s.request
		whole.Columns = []string{top.path}
		row, err := s.client.scanFew(ctx, whole, address)
		if err != nil {
			return nil, err
		}
		if whole.OnError == wire.OnErrorNull {
			*failure += textAt(columnNamed(row, "error"), 0)
		}
		return columnNamed(row, top.path), nil
	}
	assembled, err := tree.replaceIn(top, func(blob column) (column, error) {
		value, err := s.valueOf(ctx, blob, address)
		if reason := wire.ReasonOf(err); s.request.OnError == wire.OnErrorNull && (reason == wire.ExternalUnavailable || reason == wire.ExternalNotAllowed || reason == wire.Corrupt) {
			value, *failure, err = nil, err.Error(), nil
		}
		return blob.with(s.arrayOf(tree, value)), err
	})
	return assembled.values, err
}

// valueOf returns the blob of a column of one descriptor, or nil for a null.
func (s *weighedScan) valueOf(ctx context.Context, descriptor column, address uint64) (*Blob, error) {
	if descriptor.values.IsNull(0) {
		return nil, nil
	}
	files, err := (&Dataset{client: s.client, at: s.request.At}).openBlobs(ctx, descriptor.path, []uint64{address})
	if err != nil || files[0] == nil {
		return nil, err
	}
	number := func(name string) uint64 { return numberAt(childNamed(descriptor.values, name), 0) }
	if s.request.Blobs == wire.BlobSource && number("kind") == externalKind {
		return &Blob{URI: files[0].object.URL, Position: number("position"), Size: number("size")}, nil
	}
	blob, err := s.fetch(files[0])
	return &blob, err
}

// arrayOf returns one value in the form that the scan asks for.
func (s *weighedScan) arrayOf(tree *blobTree, value *Blob) arrow.Array {
	if value == nil {
		return array.MakeArrayOfNull(heap, s.arrayOf(tree, &Blob{}).DataType(), 1)
	}
	if s.request.Blobs == wire.BlobBytes {
		return oneBinary(value.Data)
	}
	builder := NewBlobBuilder(heap)
	builder.Append(*value)
	built := builder.NewArray().(*array.Struct)
	fields, children := childrenOf(built)
	return tree.nest(built, arrow.StructOf(fields[:sourceIDChild]...), nil, children[:sourceIDChild]...)
}
