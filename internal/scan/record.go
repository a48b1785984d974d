package scan

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/internal/half"
	"github.com/lance-flight/lance-flight/wire"
)

// recordBuilder makes one batch into Arrow.
type recordBuilder struct {
	*Stream
	batch *batch
	// payloads holds the batch's extents end to end, and texts its URLs or digests by blob field.
	payloads *memory.Buffer
	texts    [][]string
	// The next blob field, and where its payloads start.
	field, at int
}

func (s *Stream) record(b *batch, payloads *memory.Buffer) (arrow.RecordBatch, error) {
	r := &recordBuilder{Stream: s, batch: b, payloads: payloads}
	if err := r.makeTexts(); err != nil {
		return nil, err
	}
	arrays := make([]arrow.Array, 0, len(r.columns))
	defer func() { release(arrays) }()
	for i, c := range r.columns {
		data, err := r.column(i, c)
		if err != nil {
			return nil, err
		}
		arrays = append(arrays, arrayOf(data))
	}
	return array.NewRecordBatch(r.schema, arrays, int64(r.batch.rows)), nil
}

func (r *recordBuilder) makeTexts() (err error) {
	for field, blobs := range r.batch.blobs {
		form := r.blobColumns[field].form
		if !isText(form) {
			continue
		}
		if r.texts == nil {
			r.texts = make([][]string, len(r.batch.blobs))
		}
		if form == wire.BlobURLs {
			r.texts[field], err = r.options.Mint(r.ctx, r.table, blobs)
		} else {
			r.texts[field], err = r.digests(field, blobs)
		}
		if err != nil {
			return err
		}
		for i := range blobs {
			if blobs[i].Err == nil {
				continue
			}
			if err := r.tolerate(field, &blobs[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *recordBuilder) column(i int, c *column) (arrow.ArrayData, error) {
	runs := r.batch.runs
	switch {
	case c.origin == fromError:
		return r.errorColumn(), nil
	case c.origin == fromDistance || c.origin == fromQueryIndex:
		return r.hitColumn(c), nil
	case c.byDescriptorCache():
		return r.blobValues(nil, c.out.Type)
	case runs[0].piece.arrays[i] == nil:
		return r.numberColumn(c), nil
	case len(runs) == 1 && !c.reshaped:
		return array.NewSliceData(runs[0].piece.arrays[i].Data(), int64(runs[0].start), int64(runs[0].end)), nil
	}
	picks := make([]pick, len(runs))
	for j, run := range runs {
		picks[j] = pick{run.piece.arrays[i].Data(), run.start, run.end}
	}
	data, err := gather(picks[0].data.DataType(), picks)
	if err != nil || !c.reshaped {
		return data, err
	}
	defer data.Release()
	shaped, err := r.reshape(c, data, c.out)
	if err != nil && wire.ReasonOf(err) == "" {
		err = wire.Errorf(wire.Unsupported,
			"column %q of %s has no portable form as %s: %w", c.name, r.table, c.out.Type, err)
	}
	return shaped, err
}

func (r *recordBuilder) numberColumn(c *column) arrow.ArrayData {
	numbers := make([]uint64, 0, r.batch.rows)
	for i, run := range r.batch.runs {
		var first uint64
		switch c.origin {
		case fromRequestIndex:
			first = uint64(r.plan.FirstIndex() + run.place)
		case fromChunkOffset:
			first = uint64(r.batch.chunks[i].offset)
		case fromWholeSize:
			first = uint64(r.batch.chunks[i].size)
		default:
			for _, address := range run.addresses {
				numbers = append(numbers, uint64(address))
			}
			continue
		}
		for n := range uint64(run.rows()) {
			numbers = append(numbers, first+n)
		}
	}
	return numberData(c.out.Type, numbers)
}

// errorColumn gives each row the first fault among its blobs.
func (r *recordBuilder) errorColumn() arrow.ArrayData {
	causes := make([]string, r.batch.rows)
	for field, blobs := range r.batch.blobs {
		for i := range blobs {
			if blob := &blobs[i]; blob.Err != nil && causes[blob.row] == "" {
				causes[blob.row] = wire.Describe(r.table.Blame(r.blobColumns[field].name, blob))
			}
		}
	}
	return textData(causes)
}

// reshape converts gathered data to the type of a result field.
func (r *recordBuilder) reshape(c *column, data arrow.ArrayData, to arrow.Field) (arrow.ArrayData, error) {
	if c.blobs != nil && to.Metadata.FindKey(wire.BlobKey) >= 0 {
		return r.blobValues(data, to.Type)
	}
	nested, isNested := to.Type.(arrow.NestedType)
	if !isNested {
		return castLeaf(r.ctx, data, to.Type)
	}
	var children []arrow.ArrayData
	defer func() { release(children) }()
	for i, field := range nested.Fields() {
		child, err := r.reshape(c, data.Children()[i], field)
		if err != nil {
			return nil, err
		}
		children = append(children, child)
	}
	buffers := data.Buffers()
	if to.Type.ID() != data.DataType().ID() {
		offsets := make([]int32, data.Len()+1)
		for i := range offsets {
			offsets[i] = int32(itemOffset(data, i))
		}
		buffers = []*memory.Buffer{buffers[0], memory.NewBufferBytes(arrow.GetBytes(offsets))}
	}
	return array.NewData(to.Type, data.Len(), buffers, children, data.NullN(), 0), nil
}

func castLeaf(ctx context.Context, data arrow.ArrayData, to arrow.DataType) (arrow.ArrayData, error) {
	data.Retain()
	if arrow.TypeEqual(data.DataType(), to) {
		return data, nil
	}
	values := arrayOf(data)
	defer values.Release()
	switch values := values.(type) {
	case *array.Float16:
		return float32Data(values), nil
	case *array.FixedSizeBinary:
		return binaryData(values), nil
	case *array.Dictionary:
		decoded, err := decodeDictionary(values)
		if err != nil {
			return nil, err
		}
		defer decoded.Release()
		return castLeaf(ctx, decoded, to)
	}
	options := compute.SafeCastOptions(to)
	options.AllowTimeTruncate = true // A date64 may carry a time of day, which means nothing.
	cast, err := compute.CastArray(ctx, values, options)
	if err != nil {
		return nil, err
	}
	return dataOf(cast), nil
}

// float32Data stands in for Arrow's cast, which gets subnormal numbers wrong.
func float32Data(values *array.Float16) arrow.ArrayData {
	builder := array.NewFloat32Builder(memory.DefaultAllocator)
	defer builder.Release()
	builder.Reserve(values.Len())
	for i, value := range values.Values() {
		if values.IsNull(i) {
			builder.AppendNull()
		} else {
			builder.UnsafeAppend(float32(half.Float64(value.Uint16())))
		}
	}
	return dataOf(builder.NewArray())
}

// binaryData stands in for Arrow's cast, which panics, in a goroutine of its own, on an array with no validity bitmap.
func binaryData(values *array.FixedSizeBinary) arrow.ArrayData {
	builder := array.NewBinaryBuilder(memory.DefaultAllocator, arrow.BinaryTypes.Binary)
	defer builder.Release()
	builder.Reserve(values.Len())
	for i := range values.Len() {
		if values.IsNull(i) {
			builder.AppendNull()
		} else {
			builder.Append(values.Value(i))
		}
	}
	return dataOf(builder.NewArray())
}

// arrayOf exchanges a reference to data for one to its array.
func arrayOf(data arrow.ArrayData) arrow.Array {
	defer data.Release()
	return array.MakeFromData(data)
}

func numberData(dataType arrow.DataType, numbers []uint64) arrow.ArrayData {
	values := memory.NewBufferBytes(arrow.GetBytes(numbers))
	return array.NewData(dataType, len(numbers), []*memory.Buffer{nil, values}, nil, 0, 0)
}

// textData makes null of the empty string.
func textData(texts []string) arrow.ArrayData {
	builder := array.NewStringBuilder(memory.DefaultAllocator)
	defer builder.Release()
	for _, text := range texts {
		if text == "" {
			builder.AppendNull()
		} else {
			builder.Append(text)
		}
	}
	return dataOf(builder.NewArray())
}
