package export

import (
	"bytes"
	"context"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/mediatype"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	// batchBytes is about the most that is in memory at a time. The blobs of a heavier row are streamed.
	batchBytes = 4 << 20
)

// batch is some rows, with the job's columns. It is no slice.
type batch struct {
	arrow.RecordBatch
	// streamed holds the blobs of a heavy row, which has descriptors in their place.
	streamed map[*blobColumn]*client.BlobFile
}

// payload is the bytes of one blob.
type payload interface {
	io.ReaderAt
	io.WriterTo
	Size() int64
}

// blob is one that is not null.
type blob struct {
	payload
	column *blobColumn
	// leaf is its column's place among the job's, and index its own among that column's values in the batch.
	leaf, index int
	// row is in the batch, and item counts the column's earlier values in that row.
	row, item int
}

func (b blob) head() ([]byte, error) {
	return io.ReadAll(io.NewSectionReader(b, 0, min(b.Size(), mediatype.SniffBytes)))
}

// blobsOf returns the blobs of each row.
func (j *job) blobsOf(b batch) [][]blob {
	rows := make([][]blob, b.NumRows())
	for at, l := range leavesOf(j.schema, b) {
		first := 0
		for i, row := range l.rows {
			if row > l.rows[first] {
				first = i
			}
			if !l.has(i) {
				continue
			}
			found := blob{column: j.blobs[at], leaf: at, index: i, row: row, item: i - first}
			if values, ok := l.values.(*array.LargeBinary); ok {
				found.payload = bytes.NewReader(values.Value(i))
			} else {
				found.payload = b.streamed[found.column]
			}
			rows[row] = append(rows[row], found)
		}
	}
	return rows
}

func (b batch) slice(from, to int) (batch, error) {
	if to-from == int(b.NumRows()) {
		return b, nil
	}
	rows, err := concatenate(b.NewSlice(int64(from), int64(to)))
	return batch{RecordBatch: rows}, err
}

func concatenate(batches ...arrow.RecordBatch) (arrow.RecordBatch, error) {
	columns := make([]arrow.Array, batches[0].NumCols())
	for i := range columns {
		var parts []arrow.Array
		for _, b := range batches {
			parts = append(parts, b.Column(i))
		}
		var err error
		if columns[i], err = array.Concatenate(parts, heap); err != nil {
			return nil, err
		}
	}
	return array.NewRecordBatch(batches[0].Schema(), columns, int64(columns[0].Len())), nil
}

// scan visits the batches that have rows.
func (j *job) scan(ctx context.Context, options client.ScanOptions, visit func(arrow.RecordBatch) error) error {
	options.BatchBytes = batchBytes
	for rows, err := range j.dataset.Scan(ctx, options) {
		if err == nil && rows.NumRows() > 0 {
			err = visit(rows)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// outline visits the addresses of rows, with their splits and the descriptors of their blobs.
func (j *job) outline(ctx context.Context, rows wire.Selector, visit func(arrow.RecordBatch, []uint64) error) error {
	options := client.ScanOptions{Columns: []string{}, Rows: rows, WithRowAddress: true}
	for _, field := range j.schema.Fields() {
		if tabular.HoldsBlob(field) || (j.hasSplits && field.Name == splitColumn) {
			options.Columns = append(options.Columns, field.Name)
		}
	}
	return j.scan(ctx, options, func(outline arrow.RecordBatch) error {
		return visit(outline, columnOf(outline, wire.RowAddress).(*array.Uint64).Values())
	})
}

// read visits the selected rows that are in a split, or in any if that is nil.
func (j *job) read(ctx context.Context, rows wire.Selector, s *split, visit func(batch) error) error {
	readLight := func(rows wire.Selector) error {
		options := client.ScanOptions{Columns: j.Columns, Rows: rows, Blobs: wire.BlobBytes}
		return j.scan(ctx, options, func(rows arrow.RecordBatch) error { return visit(batch{RecordBatch: rows}) })
	}
	if len(j.blobs) == 0 && len(j.splits) == 1 {
		return readLight(rows)
	}
	return j.outline(ctx, rows, func(outline arrow.RecordBatch, addresses []uint64) error {
		var wanted []int
		for row := range addresses {
			if s == nil || j.splitValue(outline, row) == s.value {
				wanted = append(wanted, row)
			}
		}
		weights, err := j.weigh(ctx, outline, addresses, wanted)
		for err == nil && len(wanted) > 0 {
			var light []uint64
			for ; len(wanted) > 0 && weights[wanted[0]] <= batchBytes; wanted = wanted[1:] {
				light = append(light, addresses[wanted[0]])
			}
			if len(light) > 0 {
				err = readLight(client.Addresses(light...))
				continue
			}
			err = j.readHeavy(ctx, client.Addresses(addresses[wanted[0]]), visit)
			wanted = wanted[1:]
		}
		return err
	})
}

// weigh adds up, for the wanted rows, the blobs that can be streamed. The protocol cannot stream those inside lists.
func (j *job) weigh(ctx context.Context, outline arrow.RecordBatch, addresses []uint64, wanted []int) ([]int64, error) {
	weights := make([]int64, len(addresses))
	for i, l := range leavesOf(j.schema, outline) {
		if j.blobs[i].lists > 0 {
			continue
		}
		var rows []int
		var unsized []uint64
		sizes := tabular.ChildOf(l.values, "size").(*array.Uint64)
		for _, row := range wanted {
			switch {
			case !l.has(row):
			case l.isWholeObject(row):
				rows = append(rows, row)
				unsized = append(unsized, addresses[row])
			default:
				weights[row] += int64(sizes.Value(row))
			}
		}
		if len(rows) == 0 {
			continue
		}
		files, err := j.dataset.TakeBlobs(ctx, j.blobs[i].path, client.Addresses(unsized...))
		if err != nil {
			return nil, err
		}
		for k, file := range files {
			weights[rows[k]] += file.Size()
		}
	}
	return weights, nil
}

// isWholeObject reports whether a descriptor is of an external object, and so has no size.
func (l leaf) isWholeObject(i int) bool {
	return tabular.ChildOf(l.values, "kind").(*array.Uint8).Value(i) == uint8(lance.External) &&
		tabular.ChildOf(l.values, "size").(*array.Uint64).Value(i) == 0
}

func (j *job) readHeavy(ctx context.Context, row wire.Selector, visit func(batch) error) error {
	var listed []string
	for _, column := range j.blobs {
		if column.lists > 0 && !slices.Contains(listed, column.top) {
			listed = append(listed, column.top)
		}
	}
	streamed := map[*blobColumn]*client.BlobFile{}
	for _, column := range j.blobs {
		if slices.Contains(listed, column.top) {
			continue
		}
		files, err := j.dataset.TakeBlobs(ctx, column.path, row)
		if err != nil {
			return err
		}
		streamed[column] = files[0]
	}
	fields, columns := make([]arrow.Field, len(j.Columns)), make([]arrow.Array, len(j.Columns))
	keep := func(part arrow.RecordBatch) error {
		for i, field := range part.Schema().Fields() {
			at := slices.Index(j.Columns, field.Name)
			fields[at] = field
			columns[at] = part.Column(i)
		}
		return nil
	}
	err := j.scan(ctx, client.ScanOptions{Columns: j.Columns, Rows: row}, keep)
	if err == nil && listed != nil {
		err = j.scan(ctx, client.ScanOptions{Columns: listed, Rows: row, Blobs: wire.BlobBytes}, keep)
	}
	if err != nil {
		return err
	}
	return visit(batch{array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, 1), streamed})
}
