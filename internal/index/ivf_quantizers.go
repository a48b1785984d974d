package index

import (
	"context"
	"encoding/json"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/internal/vector"
	"github.com/lance-flight/lance-flight/wire"
)

// The columns that hold codes.
const (
	flatColumn = "flat"
	sqColumn   = "__sq_code"
	pqColumn   = "__pq_code"
)

// quantizer is a way to store vectors as codes.
type quantizer interface {
	layout() codeLayout
	// estimate gives each row of a block its distance, as far as its code tells.
	estimate(query *vector.Query, centroid []float32, block *codeBlock, distances []float32)
}

type codeLayout struct {
	column   string
	rowBytes int
	// coarse codes rank so badly that thousands of candidates may be needed. They are read a whole partition at a time.
	coarse bool
}

// blockRows returns how much of a partition is read and searched at a time. Stored checksums rest on it.
func (l codeLayout) blockRows() int {
	if l.coarse {
		return math.MaxInt32
	}
	return 4<<20/(8+l.rowBytes) + 1
}

// storage is the JSON under storageKey. Each quantizer has its own part.
type storage struct {
	Dimension int     `json:"dim"`
	SQBits    int     `json:"num_bits,omitzero"`
	Bounds    *bounds `json:"bounds,omitzero"`

	PQBits     int  `json:"nbits,omitzero"`
	SubVectors int  `json:"num_sub_vectors,omitzero"`
	Codebook   int  `json:"codebook_position,omitzero"`
	Transposed bool `json:"transposed,omitzero"`
}

var quantizers = map[string]func(ctx context.Context, file *File, s storage) (quantizer, error){
	wire.IVFFlat: readFlat, wire.IVFSQ: readSQ, wire.IVFPQ: readPQ,
}

func readQuantizer(ctx context.Context, file *File, kind string, dimension int) (quantizer, error) {
	var texts []string
	var s storage
	err := json.Unmarshal([]byte(file.Schema.Metadata[storageKey]), &texts)
	if err != nil || len(texts) == 0 || json.Unmarshal([]byte(texts[0]), &s) != nil {
		return nil, file.Damaged("it does not say how its vectors are stored")
	}
	if err := file.verify(ctx, 0, checksumOf([]byte(file.Schema.Metadata[storageKey]))); err != nil {
		return nil, err
	}
	s.Dimension = dimension
	return quantizers[kind](ctx, file, s)
}

// itemsOf returns the type of a column's items, or nil unless it has lists of that length.
func itemsOf(file *File, column string, length int) arrow.DataType {
	field := file.Schema.Field(column)
	if field == nil || field.CheckType() != nil {
		return nil
	}
	if list, ok := field.StoredType().(*arrow.FixedSizeListType); ok && int(list.Len()) == length {
		return list.Elem()
	}
	return nil
}

func hasByteCodes(file *File, column string, length int) bool {
	return arrow.TypeEqual(itemsOf(file, column, length), arrow.PrimitiveTypes.Uint8)
}

// fromGap puts a vector.Gap in a metric's own terms. Between unit vectors it is twice the cosine distance.
func fromGap(metric string, gap float32) float32 {
	if metric == wire.Cosine {
		return gap / 2
	}
	return gap
}

// flat stores vectors as floats of some width in bytes.
type flat struct{ dimension, width int }

func readFlat(_ context.Context, file *File, s storage) (quantizer, error) {
	items := itemsOf(file, flatColumn, s.Dimension)
	if items == nil || !arrow.IsFloating(items.ID()) {
		return nil, file.Damaged("it has no vectors of length %d", s.Dimension)
	}
	return flat{s.Dimension, items.(arrow.FixedWidthDataType).Bytes()}, nil
}

func (f flat) layout() codeLayout {
	return codeLayout{column: flatColumn, rowBytes: f.dimension * f.width}
}

func (f flat) encode(codes []byte, v []float32) []byte { return vector.Append(codes, f.width, v) }

func (flat) estimate(query *vector.Query, _ []float32, block *codeBlock, distances []float32) {
	rows, queries := vector.RowsOf(block.codes), []*vector.Query{query}
	for i := range distances {
		rows.Distances(i, queries, distances[i:])
	}
}

// scalarQuantizer stores each element as a byte: the number of whole steps from the start of one range.
type scalarQuantizer struct {
	dimension int
	bounds
}

type bounds struct {
	Start float64 `json:"start"`
	End   float64 `json:"end"`
}

func (b bounds) step() float64 { return (b.End - b.Start) / math.MaxUint8 }

func readSQ(_ context.Context, file *File, s storage) (quantizer, error) {
	if s.SQBits != 8 || s.Bounds == nil || s.Bounds.step() <= 0 || !hasByteCodes(file, sqColumn, s.Dimension) {
		return nil, file.Damaged("it has no codes of %d bytes within a range", s.Dimension)
	}
	return scalarQuantizer{s.Dimension, *s.Bounds}, nil
}

func (q scalarQuantizer) layout() codeLayout {
	return codeLayout{column: sqColumn, rowBytes: q.dimension}
}

func (q scalarQuantizer) encode(codes []byte, v []float32) []byte {
	codes = slices.Grow(codes, len(v))
	code, perStep := codes[len(codes):][:len(v)], 1/q.step()
	for i, x := range v {
		code[i] = byte(min(max(int32((float64(x)-q.Start)*perStep), 0), math.MaxUint8))
	}
	return codes[:len(codes)+len(v)]
}

// estimate takes a code for the middle of its step. It multiplies in integers, which is twice as quick.
func (q scalarQuantizer) estimate(query *vector.Query, _ []float32, block *codeBlock, distances []float32) {
	// The distance is constant + perNorm |code|² + weights · code.
	step, zero := q.step(), q.Start+q.step()/2
	constant, perNorm, weights := 1.0, 0.0, make([]float64, q.dimension)
	if query.Metric == wire.Dot {
		for i, x := range query.Vector {
			constant -= zero * float64(x)
			weights[i] = -step * float64(x)
		}
	} else {
		share := float64(fromGap(query.Metric, 1))
		constant, perNorm = 0, share*step*step
		for i, x := range query.Vector {
			offset := float64(x) - zero
			constant += share * offset * offset
			weights[i] = -2 * share * step * offset
		}
	}
	integers, unit := toIntegers(weights)
	for i, norm := range block.norms {
		product := vector.DotCodes(integers, block.bytes[i*q.dimension:])
		distances[i] = float32(constant + perNorm*float64(norm) + unit*float64(product))
	}
}

// toIntegers rounds weights to multiples of a unit: the least for which their dot product with any code fits.
func toIntegers(weights []float64) (integers []int16, unit float64) {
	largest, sum := math.SmallestNonzeroFloat32, 0.0
	for _, weight := range weights {
		largest = max(largest, math.Abs(weight))
		sum += math.Abs(weight)
	}
	unit = max(largest/math.MaxInt16, sum*math.MaxUint8/(1<<30))
	for _, weight := range weights {
		integers = append(integers, int16(math.RoundToEven(weight/unit)))
	}
	return integers, unit
}

// productQuantizer cuts a vector into parts, and stores the number of the nearest word for each. For the dot product
// it codes the vector, and otherwise what is left once its centroid is taken away.
type productQuantizer struct {
	storage
	// words has those of the first part, then those of the second, and so on.
	words vector.Matrix
}

func readPQ(ctx context.Context, file *File, s storage) (quantizer, error) {
	q := productQuantizer{storage: s}
	if !q.isWhole() || !hasByteCodes(file, pqColumn, q.layout().rowBytes) {
		return nil, file.Damaged("it has no %d codes of %d bits", s.SubVectors, s.PQBits)
	}
	tensor, err := file.Buffer(ctx, s.Codebook)
	if err != nil {
		return nil, err
	}
	q.words.Dimension = s.Dimension / s.SubVectors
	q.words.Values, err = decodeTensor(file, tensor)
	if err == nil && len(q.words.Values) != s.Dimension<<s.PQBits {
		return nil, file.Damaged("its codebook has %d numbers", len(q.words.Values))
	}
	return q, err
}

// isWhole reports whether the parts fill the vector, and their codes fill bytes.
func (q productQuantizer) isWhole() bool {
	return q.SubVectors > 0 && q.Dimension%q.SubVectors == 0 && (q.PQBits == 8 || q.PQBits == 4 && q.SubVectors%2 == 0)
}

func (q productQuantizer) layout() codeLayout {
	return codeLayout{column: pqColumn, rowBytes: q.SubVectors * q.PQBits / 8, coarse: true}
}

func (q productQuantizer) estimate(query *vector.Query, centroid []float32, block *codeBlock, distances []float32) {
	target, start := slices.Clone(query.Vector), float32(1)
	if query.Metric != wire.Dot {
		start = 0
		for i := range target {
			target[i] -= centroid[i]
		}
	}
	for i := range distances {
		distances[i] = start
	}
	all, rowBytes := block.bytes, q.layout().rowBytes
	rowStride, byteStride := rowBytes, 1
	if q.Transposed {
		rowStride, byteStride = 1, len(distances)
	}
	for place := range rowBytes {
		terms := q.terms(query.Metric, vector.Matrix{Dimension: q.words.Dimension, Values: target}, place)
		for i := range distances {
			distances[i] += terms[all[place*byteStride+i*rowStride]]
		}
	}
}

// terms returns what each value of the byte at some place in a code adds to the distance. A byte may hold two parts.
func (q productQuantizer) terms(metric string, parts vector.Matrix, place int) (terms [256]float32) {
	wordCount, perByte := 1<<q.PQBits, 8/q.PQBits
	var ofWord [256]float32
	for n := range perByte {
		part := place*perByte + n
		for w := range wordCount {
			if word := q.words.At(part*wordCount + w); metric == wire.Dot {
				ofWord[w] = -vector.Dot(parts.At(part), word)
			} else {
				ofWord[w] = fromGap(metric, vector.SquaredL2(parts.At(part), word))
			}
		}
		for value := range terms {
			terms[value] += ofWord[value>>(n*q.PQBits)&(wordCount-1)]
		}
	}
	return terms
}
