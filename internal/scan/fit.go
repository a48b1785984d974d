package scan

import (
	"context"
	"slices"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/datafile"
)

// What a read takes for each column of a file. These decide the size of a slab only where a table is wide.
const (
	// chunkBytes is about the most that is read for one value.
	chunkBytes = 8 << 10
	// arrayBytes is the memory of an array beside its values, and pageTableBytes that of a column of an open file.
	arrayBytes     = 512
	pageTableBytes = 1 << 10

	// A slab's stored bytes are fetched up to maxFetchBytes at a time, which the pieces in progress share.
	minFetchBytes = 1 << 20
	maxFetchBytes = 16 << 20
)

// spanBytes is what it takes to order, find and decode one span, which for scattered rows is more than their values.
const spanBytes = 128

func countLeaves(field *lance.Field) (leaves int64) {
	for _, child := range field.Children {
		leaves += countLeaves(child)
	}
	return max(leaves, 1)
}

// widen raises the size of a piece until each column's part of it is worth a request to the store. That is also many
// chunks, so it matters little that two slabs both read the one that they meet in.
func (r *slabReader) widen(pieceBytes int64) int64 {
	const usualLeaves = 32
	engine := r.table.engine
	return max(pieceBytes, min(r.leaves*engine.Store.Profile().SlabBytes/usualLeaves, engine.Budget.Limit()/8))
}

// maxOpen is how many fragments may have their page tables held at once.
func (r *slabReader) maxOpen() int {
	return int(max(r.table.engine.Budget.Limit()/16/(max(r.leaves, 1)*pageTableBytes), 1))
}

func (r *slabReader) fetchBytes() int64 { return min(r.table.engine.Budget.Limit()/16, maxFetchBytes) }

// fit returns how many pending rows make a slab, their estimated bytes, and what else decoding them takes.
func (r *slabReader) fit(ctx context.Context) (rows, bytes, overhead int64, err error) {
	perRow, err := r.measure(ctx)
	if err != nil {
		return 0, 0, 0, err
	}
	for _, span := range r.pending {
		size := r.rowOverhead + perRow[span.Fragment]
		if size == r.rowOverhead && r.fields != nil {
			break // The fragment is out of reach.
		}
		n := min(span.Rows(), max(r.targetBytes-bytes, 0)/size)
		if rows == 0 {
			n = max(n, 1)
		}
		rows += n
		bytes += n * size
		overhead += spanBytes
		if n < span.Rows() {
			break
		}
	}
	perLeaf := min(int64(len(perRow)), rows)*arrayBytes + int64(len(r.opened))*pageTableBytes
	return rows, bytes, overhead + r.leaves*perLeaf + min(r.leaves*2*chunkBytes, r.fetchBytes()), nil
}

// measure estimates, from page tables alone, the decoded size of a row in each fragment that the next slab may reach.
func (r *slabReader) measure(ctx context.Context) (map[int32]int64, error) {
	if r.fields == nil {
		return nil, nil
	}
	// Rows out of order come back to a fragment, and each slab that they do it in reads its chunks again.
	reach := r.maxOpen()
	if !slices.IsSortedFunc(r.pending, Span.compare) {
		reach *= pageTableBytes / arrayBytes * 8 // Their arrays may take half the budget.
	}
	perRow := map[int32]int64{}
	for some := range slices.Chunk(hulls(r.pending, reach), r.maxOpen()) {
		if err := r.open(ctx, some); err != nil {
			return nil, err
		}
		for _, hull := range some {
			perRow[hull.Fragment] = datafile.BytesPerRow(r.opened[hull.Fragment], r.fields, hull.FileRows())
		}
	}
	return perRow, nil
}

// hulls returns a span around the rows of each fragment, as far as the spans keep to most fragments.
func hulls(spans []Span, most int) (around []Span) {
	places := map[int32]int{}
	for _, span := range spans {
		place, seen := places[span.Fragment]
		switch {
		case seen:
			around[place].Start = min(around[place].Start, span.Start)
			around[place].End = max(around[place].End, span.End)
		case len(around) == most:
			return around
		default:
			places[span.Fragment] = len(around)
			around = append(around, span)
		}
	}
	return around
}

// open holds the files of these spans' fragments, in place of those that were held.
func (r *slabReader) open(ctx context.Context, spans []Span) error {
	parts := make([][]datafile.Part, len(spans))
	err := r.table.engine.each(ctx, len(spans), func(ctx context.Context, i int) (err error) {
		parts[i], err = r.parts(ctx, spans[i].Fragment)
		return err
	})
	r.opened = make(map[int32][]datafile.Part, len(spans))
	for i, span := range spans {
		r.opened[span.Fragment] = parts[i]
	}
	return err
}

func (r *slabReader) parts(ctx context.Context, fragment int32) ([]datafile.Part, error) {
	if parts := r.opened[fragment]; parts != nil {
		return parts, nil
	}
	return r.table.fragmentAt(fragment).openParts(ctx, r.fields)
}
