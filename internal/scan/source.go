package scan

import (
	"context"

	"github.com/lance-flight/lance-flight/ticket"
)

// rowSource yields the selected rows in output order.
type rowSource interface {
	// next returns from one to maxRows rows, or none at the end.
	next(ctx context.Context, maxRows int64) ([]Span, error)
	// exhausted is true if next is sure to return nothing more.
	exhausted() bool
}

// rows returns the source of the rows that a plan selects, within its window.
func (t *Table) rows(ctx context.Context, plan *ticket.Plan, options Options) (rowSource, error) {
	if plan.Rows.Nearest != nil {
		return t.nearestRows(plan, options)
	}
	offset, limit := plan.Window.Bounds()
	if plan.Rows.List != nil {
		listed, err := t.listedSource(ctx, plan.Rows)
		if err != nil {
			return nil, err
		}
		listed.skip(offset)
		listed.rows = min(listed.rows, limit)
		return listed, nil
	}
	if plan.Rows.Sample != nil {
		sample := &sampleSource{table: t, rows: plan.Rows, options: options}
		return &window{source: sample, skip: offset, left: limit}, nil
	}
	live := t.liveRows(plan.Rows.Part)
	switch {
	case plan.Rows.Filter != nil:
		filtered, err := t.filteredRows(live, plan.Rows.Filter, options)
		return &window{source: filtered, skip: offset, left: limit}, err
	case plan.Rows.Part != nil:
		return &window{source: live, skip: offset, left: limit}, nil
	}
	return &window{source: live, left: limit}, live.seekIndex(ctx, uint64(offset))
}

// Select visits the rows of a plan, in its order.
func (t *Table) Select(ctx context.Context, plan *ticket.Plan, visit func([]Span)) error {
	account := t.engine.Budget.NewAccount(ctx)
	defer account.Close()
	rows, err := t.rows(ctx, plan, Options{Account: account})
	for err == nil && !rows.exhausted() {
		var spans []Span
		spans, err = rows.next(ctx, maxSlabRows)
		visit(spans)
	}
	return err
}

// window applies an offset and a limit.
type window struct {
	source     rowSource
	skip, left int64
}

func (w *window) exhausted() bool { return w.left == 0 || w.source.exhausted() }

func (w *window) next(ctx context.Context, maxRows int64) ([]Span, error) {
	for w.skip > 0 && !w.exhausted() {
		spans, err := w.source.next(ctx, w.skip)
		if err != nil {
			return nil, err
		}
		w.skip -= countRows(spans)
	}
	if w.exhausted() {
		return nil, nil
	}
	spans, err := w.source.next(ctx, min(maxRows, w.left))
	w.left -= countRows(spans)
	return spans, err
}
