package scan

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/sql"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	filterSlabBytes = 1 << 20
	// A filter that passes few rows gathers this many before any is read, so that their payloads share round trips.
	minFilteredRows = 1024
	// payloadFilterRows are tested at once by a condition on payloads.
	payloadFilterRows = 256
)

// filterSource yields the rows of another source that pass a predicate, reading only the columns that it names. That
// source must give each row once, in the table's order.
type filterSource struct {
	predicate *sql.Predicate
	inputs    *projection
	options   Options
	slabs     *slabReader
	passed    spanQueue
}

func (t *Table) filteredRows(live *liveSource, filter *ticket.Filter, options Options) (*filterSource, error) {
	predicate, columns, err := t.bindFilter(filter)
	if err != nil {
		return nil, err
	}
	live.lookup = t.lookupOf(predicate)
	var candidates rowSource = live
	options.Overlapped = false // The inputs are tested, not sent.
	if predicate.Screen != nil {
		cheap := slices.DeleteFunc(slices.Clone(columns), func(c *column) bool { return sql.Digests[c.form] != nil })
		candidates = t.newFilterSource(candidates, predicate.Screen, cheap, options)
	}
	return t.newFilterSource(candidates, predicate, columns, options), nil
}

func (t *Table) newFilterSource(candidates rowSource, p *sql.Predicate, inputs []*column, o Options) *filterSource {
	f := &filterSource{
		predicate: p, inputs: newProjection(inputs, nil), options: o,
		slabs: t.newSlabReader(o.Account, inputs, candidates, filterSlabBytes),
	}
	f.slabs.byEntry = p.ByEntry
	f.slabs.onLoad = f.testPiece
	f.slabs.spread(2)
	f.slabs.recycle()
	return f
}

// bindFilter returns a filter's predicate and the columns that it reads.
func (t *Table) bindFilter(filter *ticket.Filter) (*sql.Predicate, []*column, error) {
	if filter.Predicate != nil {
		columns, err := t.namedColumns(filter.Inputs, presentation{blobs: wire.BlobBytes})
		return filter.Predicate, columns, err
	}
	expression, err := sql.ParseFilter(filter.Text)
	if err != nil {
		return nil, nil, err
	}
	predicate, err := sql.Bind(expression, t.FilterSchema())
	if err != nil {
		return nil, nil, err
	}
	columns, err := t.filterColumns(predicate.Columns())
	return predicate, columns, err
}

type filterSchemaKey struct{}

// FilterSchema returns the columns that a filter's text may name.
func (t *Table) FilterSchema() *arrow.Schema {
	schema, _ := t.Derived(filterSchemaKey{}, func() (any, error) {
		var fields []arrow.Field
		for _, field := range t.Manifest.Schema.Fields {
			fields = append(fields, field.StoredField())
		}
		fields = append(fields, numberColumn(lance.RowIDColumn).out, numberColumn(lance.RowAddrColumn).out)
		return arrow.NewSchema(fields, nil), nil
	})
	return schema.(*arrow.Schema)
}

// filterColumns returns the top-level columns on the paths, each pruned to what the paths reach, and the forms of blobs
// that they ask for.
func (t *Table) filterColumns(paths [][]string) ([]*column, error) {
	var names []string
	var forms []ticket.Column
	reached := map[*lance.Field]bool{}
	for _, path := range paths {
		if input := ticket.Input(path); input.Blobs != "" {
			forms = append(forms, input)
			continue
		}
		if !slices.Contains(names, path[0]) {
			names = append(names, path[0])
		}
		field := t.Manifest.Schema.Field(path[0])
		for rest := path[1:]; len(rest) > 0 && field.Shape() == lance.Struct; rest = rest[1:] {
			field = field.Child(rest[0])
		}
		reached[field] = true
	}
	columns := make([]*column, len(names))
	for i, name := range names {
		field := t.Manifest.Schema.Field(name)
		if field == nil {
			columns[i] = numberColumn(name)
			continue
		}
		var err error
		pruned := field.Prune(func(f *lance.Field) bool { return reached[f] })
		if columns[i], err = storedColumn([]*lance.Field{pruned}, presentation{}); err != nil {
			return nil, err
		}
	}
	ofBlobs, err := t.namedColumns(forms, presentation{})
	return append(columns, ofBlobs...), err
}

func (f *filterSource) exhausted() bool { return f.passed.exhausted() && f.slabs.exhausted() }

func (f *filterSource) next(ctx context.Context, maxRows int64) ([]Span, error) {
	test := f.testSlab
	if f.inputs.blobColumns != nil {
		test = f.testPayloads
	}
	for countRows(f.passed) < min(maxRows, minFilteredRows) && !f.slabs.exhausted() {
		if err := test(ctx); err != nil {
			return nil, err
		}
	}
	return f.passed.take(maxRows), nil
}

// testSlab tests the next candidates in the arrays that they were decoded into.
func (f *filterSource) testSlab(ctx context.Context) error {
	slab, err := f.slabs.next(ctx)
	if slab == nil {
		return err
	}
	defer slab.release()
	for _, piece := range slab.pieces {
		f.keep(piece.passed)
	}
	return nil
}

func (f *filterSource) testPiece(ctx context.Context, p *piece) (err error) {
	fields := f.inputs.schema.Fields()
	for i, values := range p.arrays {
		fields[i].Type = values.DataType() // It may have stayed a dictionary.
	}
	record := array.NewRecordBatch(arrow.NewSchema(fields, nil), p.arrays, int64(p.rows))
	defer record.Release()
	p.passed, err = f.test(ctx, record, p.spans)
	return err
}

func (f *filterSource) keep(passed []Span) {
	if len(passed) > 0 {
		f.passed = append(appendSpan(f.passed, passed[0]), passed[1:]...)
	}
}

// testPayloads tests the next candidates through a read of their own, since slabs hold nothing of a blob but its place.
func (f *filterSource) testPayloads(ctx context.Context) error {
	spans, err := f.slabs.source.next(ctx, payloadFilterRows)
	if err != nil {
		return err
	}
	untested := spanQueue(slices.Clone(spans))
	stream := f.slabs.table.newStream(ctx, &ticket.Plan{}, f.inputs, new(spanQueue(spans)), f.options)
	defer stream.Close()
	return stream.Each(func(record arrow.RecordBatch) error {
		passed, err := f.test(ctx, record, untested.take(record.NumRows()))
		f.keep(passed)
		return err
	})
}

// test returns the rows of some spans that pass. The record holds their inputs.
func (f *filterSource) test(ctx context.Context, record arrow.RecordBatch, spans []Span) (passed []Span, err error) {
	marks, err := f.predicate.Passing(ctx, record)
	before := 0
	for row := range sql.Marked(marks, int(record.NumRows())) {
		for row-before >= int(spans[0].Rows()) {
			before += int(spans[0].Rows())
			spans = spans[1:]
		}
		offset := spans[0].Start + uint32(row-before)
		passed = appendSpan(passed, Span{spans[0].Fragment, offset, offset + 1})
	}
	return passed, err
}
