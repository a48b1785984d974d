package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/wire"
)

// outgoing turns the batches of a source into messages: it cuts them by bytes, and sends large blobs ahead.
type outgoing struct {
	dataset *Dataset
	source  Source
	tree    blobTree
	schema  *arrow.Schema
	// sentAhead holds the URIs of blobs that went in pieces, by source id or else by their turn, so that neither a row
	// that shares one nor a retry sends it again.
	sentAhead map[string]string
	turn      int
}

type binaryArray interface {
	arrow.Array
	Value(int) []byte
}

// errStopped unwinds a read or a put whose consumer wants no more.
var errStopped = errors.New("stopped")

// seq turns a function that pushes values and may fail into an iterator.
func seq[T any](push func(emit func(T) error) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		err := push(func(value T) error {
			if !yield(value, nil) {
				return errStopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStopped) {
			var none T
			yield(none, err)
		}
	}
}

func (d *Dataset) newOutgoing(ctx context.Context, source Source, options PutOptions) (*outgoing, error) {
	o := &outgoing{dataset: d, source: source, tree: blobTree{named: options.BlobColumns}, sentAhead: map[string]string{}}
	extends := options.Mode != wire.Create && options.Mode != wire.Overwrite
	if extends && slices.ContainsFunc(source.Schema.Fields(), o.mayBeBlob) {
		description, err := d.client.Dataset(d.Name()).Describe(ctx)
		if err == nil {
			o.tree.named = slices.Concat(o.tree.named, description.BlobColumns)
		} else if wire.ReasonOf(err) != wire.DatasetNotFound {
			return nil, err
		}
	}
	shaped, err := o.tree.replace(emptyBatch(source.Schema), o.makeRoomForURI)
	if err != nil {
		return nil, err
	}
	metadata := without(source.Schema.Metadata(), wire.VersionKey, wire.SnapshotKey)
	o.schema = arrow.NewSchema(shaped.Schema().Fields(), &metadata)
	return o, nil
}

// mayBeBlob reports whether a field holds bytes of which only the dataset can tell whether they are blobs.
func (o *outgoing) mayBeBlob(field arrow.Field) bool {
	if o.tree.isBlob(field, field.Name) {
		return false
	}
	switch kind := field.Type.(type) {
	case arrow.BinaryDataType:
		return !kind.IsUtf8()
	case arrow.NestedType:
		return slices.ContainsFunc(kind.Fields(), o.mayBeBlob)
	}
	return false
}

func without(metadata arrow.Metadata, keys ...string) arrow.Metadata {
	kept := metadata.ToMap()
	maps.DeleteFunc(kept, func(key, _ string) bool { return slices.Contains(keys, key) })
	return arrow.MetadataFrom(kept)
}

// makeRoomForURI gives a column of bytes a shape in which any of them can give way to a URI. The schema goes first, so
// this cannot wait until a large blob turns up.
func (o *outgoing) makeRoomForURI(blob column) (column, error) {
	if _, bare := blob.values.(binaryArray); bare {
		data := arrow.Field{Name: "data", Type: blob.field.Type, Nullable: true}
		blob = blob.with(o.tree.nest(blob.values, arrow.StructOf(data), nil, blob.values))
	}
	if _, holdsBytes := childNamed(blob.values, "data").(binaryArray); !holdsBytes {
		return blob, nil
	}
	if uris := childNamed(blob.values, "uri"); uris == nil || uris.DataType().ID() == arrow.NULL {
		blob = o.tree.withChild(blob, "uri", array.MakeArrayOfNull(heap, arrow.BinaryTypes.String, blob.values.Len()))
	}
	metadata := without(blob.field.Metadata, legacyBlobMarker, wire.BlobKey).ToMap()
	metadata[extensionKey] = blobExtension
	blob.field.Metadata = arrow.MetadataFrom(metadata)
	return blob, nil
}

func (o *outgoing) messages(ctx context.Context) iter.Seq2[arrow.RecordBatch, error] {
	return seq(func(emit func(arrow.RecordBatch) error) error {
		o.turn = 0
		if o.source.Batches == nil {
			return nil
		}
		for batch, err := range o.source.Batches {
			if err != nil {
				return err
			}
			if !batch.Schema().Equal(o.source.Schema) {
				return wire.Errorf(wire.SchemaMismatch, "a batch has %s, but its source has %s", batch.Schema(), o.source.Schema)
			}
			if err := o.cut(ctx, batch, 0, int(batch.NumRows()), emit); err != nil {
				return err
			}
		}
		return nil
	})
}

// cut emits rows [from, to) of a batch, halving them until they fit a message.
func (o *outgoing) cut(ctx context.Context, batch arrow.RecordBatch, from, to int, emit func(arrow.RecordBatch) error) error {
	var size int64
	for _, values := range batch.Columns() {
		size += bytesIn(values, from, to)
	}
	if middle := (from + to) / 2; size > o.dataset.client.sizes.piece && middle > from {
		if err := o.cut(ctx, batch, from, middle, emit); err != nil {
			return err
		}
		return o.cut(ctx, batch, middle, to, emit)
	}
	rows := batch.NewSlice(int64(from), int64(to))
	defer rows.Release()
	defer o.tree.release()
	room := o.dataset.client.sizes.row
	message, err := o.tree.replace(rows, func(blob column) (column, error) {
		blob, err := o.makeRoomForURI(blob)
		if err != nil || size <= o.dataset.client.sizes.row {
			return blob, err
		}
		return o.sendAhead(ctx, blob, &room)
	})
	if err != nil {
		return err
	}
	return emit(message)
}

// sendAhead uploads the blobs for which their row has no room, and leaves URIs in their place.
func (o *outgoing) sendAhead(ctx context.Context, blob column, room *int64) (column, error) {
	data, holdsBytes := childNamed(blob.values, "data").(binaryArray)
	if !holdsBytes {
		return blob, nil
	}
	uris := childNamed(blob.values, "uri")
	dataBuilder, uriBuilder := array.NewBuilder(heap, data.DataType()), array.NewBuilder(heap, uris.DataType())
	newData, dataOK := dataBuilder.(appender[[]byte])
	newURIs, urisOK := uriBuilder.(appender[string])
	if !dataOK || !urisOK {
		return blob, nil
	}
	for i := range data.Len() {
		present, uri, payload := blob.values.IsValid(i) && data.IsValid(i), textAt(uris, i), data.Value(i)
		switch {
		case present && uri == "" && int64(len(payload)) > *room:
			var err error
			if uri, err = o.upload(ctx, payload, textAt(childNamed(blob.values, "source_id"), i)); err != nil {
				return blob, fmt.Errorf("column %q: %w", blob.path, err)
			}
			present = false
		case present:
			*room -= int64(len(payload))
		}
		appendIf(newData, payload, present)
		appendIf(newURIs, uri, uri != "")
	}
	return o.tree.withChild(o.tree.withChild(blob, "data", dataBuilder.NewArray()), "uri", uriBuilder.NewArray()), nil
}

func (o *outgoing) upload(ctx context.Context, payload []byte, sourceID string) (string, error) {
	o.turn++
	key := strconv.Itoa(o.turn)
	if sourceID != "" {
		key = fmt.Sprint(len(payload), " bytes of ", sourceID)
	}
	if uri, sent := o.sentAhead[key]; sent {
		return uri, nil
	}
	blob, err := o.dataset.PutBlob(ctx, bytes.NewReader(payload), int64(len(payload)))
	if err == nil {
		o.sentAhead[key] = blob.URI
	}
	return blob.URI, err
}

// bytesIn estimates what values [from, to) add to a message. A dictionary and the buffers of a view count for nothing,
// since every slice carries them whole.
func bytesIn(values arrow.Array, from, to int) int64 {
	if from == to {
		return 0
	}
	count := int64(to - from)
	switch values := values.(type) {
	case array.ExtensionArray:
		return bytesIn(values.Storage(), from, to)
	case array.BinaryLike:
		return 8*count + values.ValueOffset64(to-1) + int64(values.ValueLen(to-1)) - values.ValueOffset64(from)
	case *array.Struct:
		var size int64
		for i := range values.NumField() {
			size += bytesIn(values.Field(i), from, to)
		}
		return size
	case *array.List, *array.LargeList, *array.FixedSizeList, *array.Map:
		list := values.(array.ListLike)
		first, _ := list.ValueOffsets(from)
		_, last := list.ValueOffsets(to - 1)
		return 8*count + bytesIn(list.ListValues(), int(first), int(last))
	}
	if fixed, ok := values.DataType().(arrow.FixedWidthDataType); ok {
		return count * int64(fixed.BitWidth()) / 8
	}
	return 16 * count
}
