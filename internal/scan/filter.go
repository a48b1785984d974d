package scan

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/sql"
)

const (
	filterSlabBytes = 1 << 20
	// A filter that passes few rows gathers this many before any is read, so that their payloads share round trips.
	minFilteredRows = 1024
)

// filterCursor yields the rows that pass a predicate, decoding only the columns that it names.
type filterCursor struct {
	predicate *sql.Predicate
	schema    *arrow.Schema
	slabs     *slabReader
	passed    spanQueue
}

type filterSchemaKey struct{}

// FilterSchema returns the columns that a filter may name.
func (t *Table) FilterSchema() *arrow.Schema {
	schema, _ := t.Derived(filterSchemaKey{}, func() (any, error) {
		var fields []arrow.Field
		for _, field := range t.Manifest.Schema.Fields {
			fields = append(fields, field.StoredField())
		}
		return arrow.NewSchema(append(fields, numberColumn(lance.RowIDColumn).out, numberColumn(lance.RowAddrColumn).out), nil), nil
	})
	return schema.(*arrow.Schema)
}

func (t *Table) bindFilter(text string) (*sql.Predicate, error) {
	expression, err := sql.ParseFilter(text)
	if err != nil {
		return nil, err
	}
	return sql.Bind(expression, t.FilterSchema())
}

func (t *Table) newFilter(account *blobstore.Account, text string, source cursor) (*filterCursor, error) {
	predicate, err := t.bindFilter(text)
	if err != nil {
		return nil, err
	}
	columns, err := t.filterColumns(predicate.Columns())
	if err != nil {
		return nil, err
	}
	return &filterCursor{
		predicate: predicate, schema: arrow.NewSchema(outputFields(columns), nil),
		slabs: t.newSlabReader(account, columns, source, filterSlabBytes),
	}, nil
}

// filterColumns returns the top-level columns on the paths, each pruned to what the paths reach.
func (t *Table) filterColumns(paths [][]string) ([]*column, error) {
	var names []string
	reached := map[*lance.Field]bool{}
	for _, path := range paths {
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
	return columns, nil
}

func (f *filterCursor) exhausted() bool { return f.passed.exhausted() && f.slabs.exhausted() }

func (f *filterCursor) next(ctx context.Context, maxRows int64) ([]Span, error) {
	for rows := countRows(f.passed); rows < min(maxRows, minFilteredRows) && !f.slabs.exhausted(); rows = countRows(f.passed) {
		if err := f.evaluateNext(ctx); err != nil {
			return nil, err
		}
	}
	return f.passed.take(maxRows), nil
}

func (f *filterCursor) evaluateNext(ctx context.Context) error {
	slab, err := f.slabs.next(ctx)
	if slab == nil {
		return err
	}
	defer slab.release()
	for _, piece := range slab.pieces {
		record := array.NewRecordBatch(f.schema, piece.arrays, int64(piece.rows))
		mask, err := f.predicate.Eval(ctx, memory.DefaultAllocator, record)
		record.Release()
		if err != nil {
			return err
		}
		row := 0
		for _, span := range piece.spans {
			for offset := span.Start; offset < span.End; offset, row = offset+1, row+1 {
				if mask.Value(row) && mask.IsValid(row) {
					f.passed = appendSpan(f.passed, Span{span.Fragment, offset, offset + 1})
				}
			}
		}
		mask.Release()
	}
	return nil
}
