package export

import (
	"context"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/download"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/wire"
)

// maxParquetBytes is what a page can hold, less the rows that may share one.
const maxParquetBytes = math.MaxInt32 - 8*groupBytes

// parquetShards is Parquet as on Hugging Face's Hub, with each blob in a struct of its bytes and its file's name.
type parquetShards struct {
	*tableShape
	names fileNames
}

func newParquetShards(j *job) (layout, error) {
	shape, err := j.newTableShape(shownFields(j.schema, Parquet, j.huge), (*blobColumn).mediaFeature)
	return &parquetShards{shape, j.newFileNames()}, err
}

func (*parquetShards) card() object { return nil }

func (p *parquetShards) writeSplit(ctx context.Context, s *split) ([]string, error) {
	open := func() (shardWriter, error) {
		t, err := p.create("")
		return &parquetShard{t, p.names}, err
	}
	return sharding{job: p.job, extension: Parquet, overhead: 8, open: open}.run(ctx, s)
}

type parquetShard struct {
	table *table
	names fileNames
}

func (*parquetShard) takes(rows batch, from int) int { return int(rows.NumRows()) - from }

func (*parquetShard) leads() bool { return false }

func (p *parquetShard) size() int64 { return p.table.file.size + p.table.pendingBytes }

func (p *parquetShard) close() (func(string), error) {
	f := p.table.file
	return func(name string) { f.name = name }, p.table.close("")
}

func (p *parquetShard) write(ctx context.Context, rows batch) error {
	j := p.table.job
	byColumn := make([][]blob, len(j.blobs))
	for _, b := range slices.Concat(j.blobsOf(rows)...) {
		byColumn[b.leaf] = append(byColumn[b.leaf], b)
	}
	converted := make([]arrow.Array, len(j.blobs))
	for i, l := range leavesOf(j.schema, rows) {
		var err error
		if converted[i], err = p.embed(rows, byColumn[i], l.values.Len()); err != nil {
			return err
		}
	}
	j.count(rows.NumRows(), 0)
	return p.table.add(ctx, rows, func(column int, _ leaf) arrow.Array { return converted[column] })
}

// embed returns that many structs, which are null but for the blobs.
func (p *parquetShard) embed(rows batch, blobs []blob, length int) (arrow.Array, error) {
	var total int64
	for _, b := range blobs {
		total += b.Size()
	}
	if total > maxParquetBytes {
		return nil, wire.Errorf(wire.TooLarge, "column %q has %d bytes in one row, and Parquet holds under 2 GB; "+
			"use --format webdataset or imagefolder", blobs[0].column.path, total)
	}
	// The blobs are read straight into place, since one may be large.
	content, ends, present := make([]byte, 0, total), make([]int32, length+1), array.NewBooleanBuilder(heap)
	names, nulls := array.NewStringBuilder(heap), length-len(blobs)
	for i := range length {
		var name string
		found := len(blobs) > 0 && blobs[0].index == i
		if found {
			b, start := blobs[0], len(content)
			blobs = blobs[1:]
			content = content[:start+int(b.Size())]
			if _, err := b.ReadAt(content[start:], 0); err != nil && b.Size() > 0 {
				return nil, err
			}
			name = p.names.of(rows, b)
		}
		ends[i+1] = int32(len(content))
		present.Append(found)
		names.AppendValues([]string{download.SafeName(name)}, []bool{name != ""})
	}
	p.table.count(0, total)
	valid := present.NewArray().Data().Buffers()[1]
	buffers := []*memory.Buffer{valid, memory.NewBufferBytes(arrow.GetBytes(ends)), memory.NewBufferBytes(content)}
	children := []arrow.ArrayData{
		array.NewData(arrow.BinaryTypes.Binary, length, buffers, nil, nulls, 0), names.NewArray().Data(),
	}
	return array.NewStructData(array.NewData(tabular.MediaType, length, buffers[:1], children, nulls, 0)), nil
}
