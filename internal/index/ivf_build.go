package index

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/pb"
	"github.com/lance-flight/lance-flight/internal/vector"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	// The centroids are trained on a sample with this many rows for each, as far as maxSampleBytes allows.
	maxSampleRows, minSampleRows = 256, 16
	maxSampleBytes               = 32 << 20
	// codeRunBytes of codes are gathered, and then spilled in the order of their partitions.
	codeRunBytes = 8 << 20
	// maxOvershoot is how far new elements may lie outside an adopted range, as a share of it. They get its end codes.
	maxOvershoot = 1.0 / 16
)

// partitionRows are Lance's own sizes, so that a number of probes means the same whoever built the index.
var partitionRows = map[string]uint64{wire.IVFFlat: 4096, wire.IVFSQ: 8192, wire.IVFPQ: 8192}

// CheckVectors refuses a column that does not hold vectors.
func CheckVectors(column string, field *lance.Field) error {
	if err := field.CheckType(); err != nil {
		return err
	}
	if field.IsBlob() || vector.Dimension(field.StoredType()) == 0 {
		return wire.Errorf(wire.BadRequest,
			"column %q is not a vector: a fixed-size list of float16, float32 or float64", column)
	}
	return nil
}

func ivfBuilder(kind string) Builder {
	write := func(ctx context.Context, b *Build) (lance.IndexLayout, error) {
		list := b.Field.StoredType().(*arrow.FixedSizeListType)
		items := list.Elem().(arrow.FixedWidthDataType)
		build := &ivfBuild{Build: b, kind: kind, dimension: int(list.Len()), items: items}
		if kind == wire.IVFPQ {
			var err error
			if build.product, err = productQuantizerLike(b.Details, build.dimension); err != nil {
				return lance.IndexLayout{}, err
			}
		}
		return build.entry(), build.write(ctx)
	}
	return Builder{Vectors: true, Check: CheckVectors, Write: write}
}

// ivfBuild reads the rows twice: for a sample to train on, and then to code each and put it in its partition.
type ivfBuild struct {
	*Build
	kind      string
	dimension int
	items     arrow.FixedWidthDataType

	centroids vector.Matrix
	bounds    bounds
	// product is set for IVF_PQ.
	product *productQuantizer
}

// encoder is a quantizer that codes each vector by itself.
type encoder interface {
	encode(codes []byte, v []float32) []byte
}

func (b *ivfBuild) entry() lance.IndexLayout {
	details := pb.AppendInt(nil, 1, int32(slices.Index([]string{wire.L2, wire.Cosine, wire.Dot}, b.Metric)))
	switch b.kind {
	case wire.IVFPQ:
		details = b.Details
	case wire.IVFSQ:
		details = pb.AppendBytes(details, 5, pb.AppendInt(nil, 1, int32(8)))
	default:
		details = pb.AppendBytes(details, 8, []byte{})
	}
	return lance.IndexLayout{TypeURL: "/lance.index.pb.VectorIndexDetails", Details: details, Version: ivfVersion}
}

func (b *ivfBuild) write(ctx context.Context) error {
	prepare := b.train
	if b.Model != nil {
		prepare = b.adoptModel
	}
	if err := prepare(ctx); err != nil {
		return err
	}
	coder, items, about := b.coding()
	// A run is held once as it is gathered or read back, and again in the pages that are being written.
	cost := min(3*codeRunBytes, 3*int64(b.RowCount)*int64(8+coder.layout().rowBytes))
	if err := b.Account.Acquire(ctx, cost); err != nil {
		return err
	}
	defer b.Account.Release(cost)
	file, err := Spill()
	if err != nil {
		return err
	}
	defer file.Close()
	spill := &partitionSpill{file: file, codeLayout: coder.layout(), pieces: make([][]spilledPiece, b.centroids.Len())}
	if err := b.partition(ctx, coder, spill); err != nil {
		return err
	}
	codes := arrow.Field{Name: spill.column, Type: arrow.FixedSizeListOf(int32(spill.rowBytes/items.Bytes()), items)}
	codes.Nullable = true
	if err := b.writeCodes(ctx, spill, codes, about); err != nil {
		return err
	}
	return b.writeCentroids(ctx)
}

// coding returns the trained quantizer, the type of its codes' items, and what the file says of it.
func (b *ivfBuild) coding() (coder quantizer, items arrow.FixedWidthDataType, about any) {
	switch b.kind {
	case wire.IVFPQ:
		about = pqStorage{codebookBuffer, b.product.PQBits, b.product.SubVectors, b.dimension, []int{}, true}
		return b.product, &arrow.Uint8Type{}, about
	case wire.IVFSQ:
		about = storage{Dimension: b.dimension, SQBits: 8, Bounds: &b.bounds}
		return scalarQuantizer{b.dimension, b.bounds}, &arrow.Uint8Type{}, about
	}
	return flat{b.dimension, b.items.Bytes()}, b.items, storage{Dimension: b.dimension}
}

// eachBatch visits the vectors that can be indexed: those that are finite, after they are normalised for the cosine.
func (b *ivfBuild) eachBatch(ctx context.Context, visit func(vectors vector.Matrix, ids []uint64) error) error {
	var values []float32
	var kept []uint64
	return b.Rows(ctx, func(column arrow.Array, _, ids []uint64) error {
		rows := vector.RowsOf(column)
		values, kept = values[:0], kept[:0]
		for i, id := range ids {
			start := len(values)
			values = append(values, rows.At(i)...)
			if b.Metric == wire.Cosine {
				vector.Normalize(values[start:])
			}
			if rows.IsNull(i) || !vector.IsFinite(values[start:]) {
				values = values[:start]
			} else {
				kept = append(kept, id)
			}
		}
		return visit(vector.Matrix{Dimension: b.dimension, Values: values}, kept)
	})
}

// train finds the centroids from an even sample, and the range of all the elements.
func (b *ivfBuild) train(ctx context.Context) (err error) {
	partitions := int(max(b.RowCount/partitionRows[b.kind], 1))
	sampleRows := min(max(partitions*maxSampleRows, b.codebookRows()), maxSampleBytes/(4*b.dimension)+1)
	cost := int64(4 * b.dimension * sampleRows)
	if err := b.Account.Acquire(ctx, cost); err != nil {
		return err
	}
	defer b.Account.Release(cost)
	sample := vector.Matrix{Dimension: b.dimension, Values: make([]float32, 0, b.dimension*sampleRows)}
	random, seen := rand.New(rand.NewPCG(1, 1)), 0
	low, high := float32(math.MaxFloat32), float32(-math.MaxFloat32)
	err = b.eachBatch(ctx, func(vectors vector.Matrix, _ []uint64) error {
		low, high = widenRange(low, high, vectors.Values)
		for i := range vectors.Len() {
			seen++
			if seen <= sampleRows {
				sample.Values = append(sample.Values, vectors.At(i)...)
			} else if place := random.IntN(seen); place < sampleRows {
				copy(sample.At(place), vectors.At(i))
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	b.bounds = bounds{float64(low), float64(high)}
	if seen == 0 {
		sample.Values = make([]float32, b.dimension)
		b.bounds = bounds{-1, 1}
	} else if low == high {
		b.bounds.End += max(1, math.Abs(b.bounds.End))
	}
	partitions = max(min(partitions, sample.Len()/minSampleRows), 1)
	b.centroids, err = vector.KMeans(ctx, b.Metric, sample, partitions, random)
	if err != nil || b.product == nil {
		return err
	}
	return b.trainCodebook(ctx, sample, random)
}

func (b *ivfBuild) adoptModel(ctx context.Context) error {
	model, err := b.Model.OpenIVF(ctx, b.dimension)
	if reason := wire.ReasonOf(err); reason == wire.Corrupt || reason == wire.Unsupported {
		return ErrUnfitModel
	}
	if err != nil {
		return err
	}
	b.centroids = model.centroids
	switch coder := model.quantizer.(type) {
	case productQuantizer:
		b.product = &coder
	case scalarQuantizer:
		b.bounds = coder.bounds
		slack := maxOvershoot * (coder.End - coder.Start)
		least, most := float32(coder.Start-slack), float32(coder.End+slack)
		return b.eachBatch(ctx, func(vectors vector.Matrix, _ []uint64) error {
			if low, high := widenRange(least, most, vectors.Values); low < least || high > most {
				return ErrUnfitModel
			}
			return nil
		})
	}
	return nil
}

func (b *ivfBuild) codebookRows() int {
	if b.product == nil {
		return 0
	}
	return codebookRows
}

// widenRange compares by hand, since min and max would also look for NaN, at several times the cost.
func widenRange(low, high float32, values []float32) (float32, float32) {
	for _, x := range values {
		if x < low {
			low = x
		}
		if x > high {
			high = x
		}
	}
	return low, high
}

func (b *ivfBuild) partition(ctx context.Context, coder quantizer, spill *partitionSpill) error {
	err := b.eachBatch(ctx, func(vectors vector.Matrix, ids []uint64) error {
		partitions, err := vector.Assign(ctx, b.Metric, vectors, b.centroids)
		if err != nil {
			return err
		}
		for i, partition := range partitions {
			spill.rows = append(spill.rows, spilledRow{partition, int32(len(spill.rows)), ids[i]})
			if single, ok := coder.(encoder); ok {
				spill.codes = single.encode(spill.codes, vectors.At(i))
			}
		}
		if b.product != nil {
			if spill.codes, err = b.encodeProducts(ctx, spill.codes, vectors, partitions); err != nil {
				return err
			}
		}
		if len(spill.codes)+16*len(spill.rows) < codeRunBytes {
			return nil
		}
		return spill.flush()
	})
	if err != nil {
		return err
	}
	return spill.flush()
}

// writeCodes gives the file a checksum of how the codes are to be read, and then one for each block.
func (b *ivfBuild) writeCodes(ctx context.Context, spill *partitionSpill, column arrow.Field, about any) error {
	ids := arrow.Field{Name: wire.RowID, Type: arrow.PrimitiveTypes.Uint64, Nullable: true}
	file, err := b.createFile(ctx, codesFile, []arrow.Field{ids, column})
	if err != nil {
		return err
	}
	file.Metadata["distance_type"] = b.Metric
	file.Metadata[storageKey] = jsonText([]string{jsonText(about)})
	file.addChecksum(checksumOf([]byte(file.Metadata[storageKey])))
	var layout ivfLayout
	var end uint64
	for partition := range spill.pieces {
		start := end
		err := spill.eachBlock(partition, func(ids []uint64, codes []byte) error {
			end += uint64(len(ids))
			if b.product != nil {
				codes = transposed(codes, len(ids))
			}
			file.addChecksum(checksumOf(arrow.GetBytes(ids), codes))
			columns := []arrow.Array{numberArray(ids...), listArray(column.Type, len(ids), codes)}
			return cmp.Or(ctx.Err(), file.Write(columns))
		})
		if err != nil {
			return err
		}
		layout.offsets = append(layout.offsets, start)
		layout.lengths = append(layout.lengths, end-start)
	}
	file.Metadata[partitionsKey] = strconv.Itoa(file.WriteBuffer(layout.marshal()))
	if b.product != nil {
		file.WriteBuffer(encodeTensor(vector.Matrix{Dimension: b.dimension, Values: b.product.words.Values}, b.items.Bytes()))
	}
	return file.finish()
}

func listArray(dataType arrow.DataType, rows int, values []byte) arrow.Array {
	list := dataType.(*arrow.FixedSizeListType)
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(values)}
	items := array.NewData(list.Elem(), rows*int(list.Len()), buffers, nil, 0, 0)
	return array.MakeFromData(array.NewData(list, rows, []*memory.Buffer{nil}, []arrow.ArrayData{items}, 0, 0))
}

func (b *ivfBuild) writeCentroids(ctx context.Context) error {
	marker := arrow.Field{Name: "__flat_marker", Type: arrow.PrimitiveTypes.Uint64}
	file, err := b.createFile(ctx, centroidsFile, []arrow.Field{marker})
	if err != nil {
		return err
	}
	zeros := make([]uint64, b.centroids.Len())
	layout := ivfLayout{offsets: zeros, lengths: zeros, centroids: encodeTensor(b.centroids, b.items.Bytes())}
	file.Metadata[summaryKey] = jsonText(ivfSummary{strings.ToUpper(b.kind), b.Metric})
	file.Metadata["lance:flat"] = jsonText(make([]string, len(zeros)))
	file.Metadata[partitionsKey] = strconv.Itoa(file.WriteBuffer(layout.marshal()))
	file.addChecksum(checksumOf(layout.centroids))
	return file.finish()
}

func jsonText(value any) string {
	text, _ := json.Marshal(value) // It is given only strings and finite numbers.
	return string(text)
}
