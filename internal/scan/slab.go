package scan

import (
	"context"
	"runtime"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/datafile"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	// firstSlabRows is how far a read looks ahead before it knows how large its rows are.
	firstSlabRows = 8192
	maxSlabRows   = 1 << 20
	// locatedBlobBytes is the memory of a Blob and of its place in a batch.
	locatedBlobBytes = 256
)

// slab is some consecutive rows of a read, decoded.
type slab struct {
	// pieces hold each row once, in the table's order. runs give the output order, repeats included.
	pieces  []*piece
	runs    []run
	account *budget.Account
	cost    int64
}

func (s *slab) release() {
	if s == nil {
		return
	}
	for _, p := range s.pieces {
		release(p.arrays)
	}
	s.account.Release(s.cost)
	s.pieces, s.runs, s.cost = nil, nil, 0
}

// slabReader decodes a source's rows, about targetBytes at a time.
type slabReader struct {
	table   *Table
	account *budget.Account
	columns []*column
	// fields are what is decoded for the columns, in their order, and leaves counts their columns in a file.
	fields      []*lance.Field
	leaves      int64
	rowOverhead int64
	// guessSizes leaves references to whole objects unmeasured.
	guessSizes bool
	// byEntry names the columns that may stay dictionaries where they are stored as such.
	byEntry   []string
	allocator memory.Allocator
	// onLoad, if set, sees each piece on the goroutine that decoded it.
	onLoad func(context.Context, *piece) error

	source  rowSource
	pending spanQueue
	// opened holds the files of the next few fragments, which the cache may not keep from measuring to decoding.
	opened map[int32][]datafile.Part
	// A slab is cut into pieces of about pieceBytes, which are decoded in parallel.
	targetBytes, pieceBytes int64
	lookAhead               int64
	place                   int64
}

func (t *Table) newSlabReader(
	account *budget.Account, columns []*column, source rowSource, pieceBytes int64,
) *slabReader {
	r := &slabReader{
		table: t, account: account, columns: columns, source: source, allocator: memory.DefaultAllocator,
		lookAhead: min(max(firstSlabRows, pieceBytes/128), maxSlabRows), rowOverhead: 1,
	}
	for _, c := range columns {
		r.rowOverhead += locatedBlobBytes * int64(len(c.blobs))
		if c.origin != fromField {
			r.rowOverhead += 8
		} else if !c.byDescriptorCache() {
			r.fields = append(r.fields, c.read)
			r.leaves += countLeaves(c.read)
		}
	}
	r.pieceBytes = r.widen(pieceBytes)
	r.targetBytes = r.pieceBytes
	return r
}

// spread gives each slab a piece for every core, within a small share of the budget.
func (r *slabReader) spread(piecesPerCore int64) {
	pieces := min(piecesPerCore*int64(runtime.GOMAXPROCS(0)), r.table.engine.Budget.Limit()/32/r.pieceBytes)
	r.targetBytes = max(pieces, 1) * r.pieceBytes
}

// recycle decodes into pooled memory, for a caller that keeps no view of an array past its release. Located blobs and
// Arrow's casts make no such promise.
func (r *slabReader) recycle() {
	if !slices.ContainsFunc(r.fields, (*lance.Field).HoldsBlob) && !slices.ContainsFunc(r.columns, (*column).isCast) {
		r.allocator = r.table.engine.Budget.Allocator()
	}
}

func (r *slabReader) exhausted() bool { return r.pending.exhausted() && r.source.exhausted() }

// next returns the next slab, or nil at the end.
func (r *slabReader) next(ctx context.Context) (*slab, error) {
	if have := countRows(r.pending); have < r.lookAhead && !r.source.exhausted() {
		more, err := r.source.next(ctx, r.lookAhead-have)
		if err != nil {
			return nil, err
		}
		if have == 0 {
			r.pending = more
		} else {
			r.pending = append(r.pending, more...)
		}
	}
	if r.pending.exhausted() {
		return nil, nil
	}
	rows, bytes, overhead, err := r.fit(ctx)
	if err != nil {
		return nil, err
	}
	r.lookAhead = min(max(rows*r.targetBytes/bytes, 1)+rows/8, maxSlabRows)
	if err := r.account.Acquire(ctx, bytes+overhead); err != nil {
		return nil, err
	}
	s := &slab{account: r.account, cost: bytes + overhead}
	shares := min((bytes+r.pieceBytes-1)/r.pieceBytes, r.targetBytes/r.pieceBytes)
	for {
		spans, place := r.pending.take(rows), r.place
		r.arrange(s, spans, (rows+shares-1)/shares)
		if err = r.load(ctx, s, shares); err == nil {
			return s, nil
		}
		rows /= 2
		if rows == 0 || wire.ReasonOf(err) != wire.TooLarge {
			s.release()
			return nil, err
		}
		// The rows are far larger than estimated, or their pages have too many dictionary entries for one array.
		for _, p := range s.pieces {
			release(p.arrays)
		}
		s.pieces = nil
		r.pending = append(spans, r.pending...)
		r.place = place
	}
}

// eachRun visits all the remaining rows, in output order.
func (r *slabReader) eachRun(ctx context.Context, visit func(run)) error {
	for {
		s, err := r.next(ctx)
		if s == nil {
			return err
		}
		for _, run := range s.runs {
			visit(run)
		}
		s.release()
	}
}

// arrange groups spans, given in output order, into pieces of about pieceRows.
func (r *slabReader) arrange(s *slab, spans []Span, pieceRows int64) {
	type placedSpan struct {
		Span
		run int32
	}
	order := make([]placedSpan, 0, len(spans))
	for rest := spanQueue(slices.Clone(spans)); !rest.exhausted(); {
		for _, span := range rest.take(pieceRows) {
			order = append(order, placedSpan{span, int32(len(order))})
		}
	}
	slices.SortFunc(order, func(a, b placedSpan) int { return a.compare(b.Span) })
	runs := make([]run, len(order))
	var p *piece
	for _, next := range order {
		if p == nil || !p.takes(next.Span, pieceRows) {
			p = &piece{fragment: r.table.fragmentAt(next.Fragment)}
			s.pieces = append(s.pieces, p)
		}
		runs[next.run] = p.add(next.Span)
	}
	s.runs = runs[:0]
	for _, next := range runs {
		next.place = r.place
		r.place += int64(next.rows())
		s.runs = appendRun(s.runs, next)
	}
}

// load decodes the pieces, of which shares are worth a core each.
func (r *slabReader) load(ctx context.Context, s *slab, shares int64) error {
	workers := min(r.table.engine.workers(len(s.pieces), int(shares)), len(s.pieces), r.maxOpen())
	fetchBytes := max(r.fetchBytes()/int64(workers), minFetchBytes)
	err := parallel.Each(ctx, len(s.pieces), workers, func(ctx context.Context, i int) error {
		err := r.loadPiece(ctx, s.pieces[i], fetchBytes)
		if err != nil || r.onLoad == nil {
			return err
		}
		return r.onLoad(ctx, s.pieces[i])
	})
	if err != nil || r.guessSizes {
		return err
	}
	lists := make([][]Blob, 0, len(s.pieces))
	for _, p := range s.pieces {
		for _, located := range p.blobs {
			lists = append(lists, located.values)
		}
	}
	return r.table.Measure(ctx, lists...)
}
