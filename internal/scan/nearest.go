package scan

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/internal/index"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/internal/vector"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

// search is a ticket.Nearest that is bound to a table.
type search struct {
	*ticket.Nearest
	table   *Table
	column  *column
	metric  string
	k       int
	queries []*vector.Query
}

func (t *Table) bindSearch(nearest *ticket.Nearest) (*search, error) {
	path, err := t.Manifest.Schema.Resolve(nearest.Column)
	if err != nil {
		return nil, wire.Errorf(wire.BadRequest, "%s: %w", t, err)
	}
	field := path[len(path)-1]
	if err := index.CheckVectors(nearest.Column, field); err != nil {
		return nil, err
	}
	s := &search{Nearest: nearest, table: t, metric: cmp.Or(nearest.Metric, t.indexedMetric(field), wire.L2)}
	s.k, _, _ = nearest.Counts()
	dataType := field.StoredType().(*arrow.FixedSizeListType)
	for i, values := range nearest.Queries() {
		if len(values) != int(dataType.Len()) {
			return nil, wire.Errorf(wire.BadRequest, "vector %d has length %d, and those of column %q have length %d",
				i, len(values), nearest.Column, dataType.Len())
		}
		query := vector.NewQuery(s.metric, values)
		switch usable := vector.IsFinite(query.Vector); {
		case !usable && s.metric == wire.Cosine:
			return nil, wire.Errorf(wire.BadRequest, "vector %d is all zeros, and so has no cosine", i)
		case !usable && dataType.Elem().ID() != arrow.FLOAT64:
			return nil, wire.Errorf(wire.BadRequest, "vector %d has a number that is too large for a float32", i)
		}
		s.queries = append(s.queries, query)
	}
	s.column, err = storedColumn(path, presentation{})
	return s, err
}

// indexedMetric returns the metric of a field's first index of vectors, whether or not that can be used, or "".
func (t *Table) indexedMetric(field *lance.Field) (metric string) {
	for i := range t.Manifest.Indexes {
		if x := &t.Manifest.Indexes[i]; slices.Contains(x.Fields, field.ID) {
			metric = cmp.Or(metric, x.Metric())
		}
	}
	return metric
}

// nearestSource yields the rows that a search finds: those of each query in turn, nearest first.
type nearestSource struct {
	*search
	// among selects the rows to search.
	among   *ticket.Plan
	window  ticket.Window
	options Options

	// hits is nil until the search has run, and then has an entry for each row of the result.
	hits  []hit
	queue spanQueue
}

type hit struct {
	vector.Neighbor
	query int32
}

func (t *Table) nearestRows(plan *ticket.Plan, options Options) (*nearestSource, error) {
	among := &ticket.Plan{Rows: ticket.Rows{Filter: plan.Rows.Filter, Part: plan.Rows.Part}}
	s, err := t.bindSearch(plan.Rows.Nearest)
	if err == nil && among.Rows.Filter != nil {
		_, _, err = t.bindFilter(among.Rows.Filter)
	}
	return &nearestSource{search: s, among: among, window: plan.Window, options: options}, err
}

func (s *nearestSource) exhausted() bool { return s.hits != nil && s.queue.exhausted() }

func (s *nearestSource) next(ctx context.Context, maxRows int64) ([]Span, error) {
	if s.hits == nil {
		if err := s.run(ctx); err != nil {
			return nil, err
		}
	}
	return s.queue.take(maxRows), nil
}

func (s *nearestSource) run(ctx context.Context) error {
	cost := vector.NearestBytes * int64(len(s.queries)) * min(int64(s.k), int64(s.table.Rows()))
	if err := s.options.Account.Acquire(ctx, cost); err != nil {
		return err
	}
	defer s.options.Account.Release(cost)
	all := make([]*ranking, len(s.queries))
	for i, query := range s.queries {
		all[i] = &ranking{Query: query, Nearest: vector.NewNearest(s.k)}
	}
	unsettled, err := s.throughIndex(ctx, all)
	if err != nil {
		return err
	}
	if len(unsettled) > 0 {
		rows, err := s.table.rows(ctx, s.among, s.options)
		if err != nil {
			return err
		}
		if err := s.rankAll(ctx, rows, unsettled); err != nil {
			return err
		}
	}
	hits := []hit{}
	for query, ranked := range all {
		for _, neighbor := range ranked.Sorted() {
			hits = append(hits, hit{neighbor, int32(query)})
		}
	}
	s.hits = ticket.Within(s.window, hits)
	for _, hit := range s.hits {
		s.queue = s.table.appendRow(s.queue, hit.Address)
	}
	return nil
}

func (t *Table) appendRow(spans []Span, address uint64) []Span {
	fragment, offset, _ := t.findAddress(address)
	return appendSpan(spans, Span{fragment, offset, offset + 1})
}

// ranking is the nearest rows so far to one query, by their true distances.
type ranking struct {
	*vector.Query
	*vector.Nearest
}

// rankAll measures every row of a source from every query, on all cores.
func (s *nearestSource) rankAll(ctx context.Context, rows rowSource, rankings []*ranking) error {
	queries := make([]*vector.Query, len(rankings))
	for i, ranked := range rankings {
		queries[i] = ranked.Query
	}
	var mutex sync.Mutex
	shared := &sharedSource{source: rows}
	workers := runtime.GOMAXPROCS(0)
	return parallel.Each(ctx, workers, workers, func(ctx context.Context, _ int) error {
		distances := make([]float32, len(queries))
		bounds := slices.Repeat([]float32{float32(math.Inf(1))}, len(queries))
		return s.vectorsOf(shared).eachRun(ctx, func(r run) {
			vectors := vector.RowsOf(r.piece.arrays[0])
			for row, address := range r.addresses {
				if ctx.Err() != nil {
					return
				}
				vectors.Distances(row, queries, distances)
				for q, distance := range distances {
					if distance <= bounds[q] {
						mutex.Lock()
						rankings[q].Add(vector.Neighbor{Address: uint64(address), Distance: distance})
						bounds[q] = rankings[q].Bound()
						mutex.Unlock()
					}
				}
			}
		})
	})
}

func (s *nearestSource) vectorsOf(rows rowSource) *slabReader {
	return s.table.newSlabReader(s.options.Account, []*column{s.column}, rows, s.table.engine.Store.Profile().SlabBytes)
}

// sharedSource deals the rows of a source to several readers.
type sharedSource struct {
	mutex  sync.Mutex
	source rowSource
}

func (s *sharedSource) next(ctx context.Context, maxRows int64) ([]Span, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.source.exhausted() {
		return nil, nil
	}
	return s.source.next(ctx, maxRows)
}

func (s *sharedSource) exhausted() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.source.exhausted()
}

// hitColumn returns a batch's _distance or query_index.
func (r *recordBuilder) hitColumn(c *column) arrow.ArrayData {
	values := make([]int32, 0, r.batch.rows)
	for _, run := range r.batch.runs {
		for _, hit := range r.slabs.source.(*nearestSource).hits[run.place:][:run.rows()] {
			if c.origin == fromDistance {
				values = append(values, int32(math.Float32bits(hit.Distance)))
			} else {
				values = append(values, hit.query)
			}
		}
	}
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(values))}
	return array.NewData(c.out.Type, len(values), buffers, nil, 0, 0)
}
