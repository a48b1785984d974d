package query

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/sql"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	// stepRows is how many rows are fetched by address at once.
	stepRows = 1 << 16
	// computedBytes is about what the expressions of one batch may add to it.
	computedBytes = 1 << 20
)

// Run is a query being run. All its reads draw on one account.
type Run struct {
	*Query
	ctx      context.Context
	account  *budget.Account
	maxBytes int64
}

// Run starts the statement. The caller closes the run.
func (q *Query) Run(ctx context.Context) (*Run, error) {
	if err := q.checkBound(); err != nil {
		return nil, err
	}
	account := q.engine.budget.NewAccount(ctx)
	return &Run{Query: q, ctx: ctx, account: account, maxBytes: WorkingBytes(q.engine.budget)}, nil
}

// Close returns the statement's memory to the budget.
func (r *Run) Close() { r.account.Close() }

// Each gives the result's batches in turn.
func (r *Run) Each(emit emitBatch) error {
	if _, limit := r.window.Bounds(); limit == 0 {
		return nil
	}
	width := 1
	for _, out := range r.outputs {
		if out.value != nil {
			width += 8 + len(out.Text)
		}
	}
	plan := r.plan(r.outputPaths())
	plan.Portable = true
	project := func(batch arrow.RecordBatch) error { return r.project(batch, emit) }
	if r.keys == nil {
		plan.Window = r.window
		return r.read(plan, computedBytes/width, project)
	}
	sorted, err := r.sort()
	if err != nil {
		return err
	}
	for addresses := range slices.Chunk(sorted, stepRows) {
		plan.Rows = ticket.Rows{List: addresses, By: ticket.ByAddress}
		if err := r.read(plan, computedBytes/width, project); err != nil {
			return err
		}
	}
	return nil
}

func (q *Query) outputPaths() (paths [][]string) {
	for _, out := range q.outputs {
		paths = append(paths, out.paths()...)
	}
	return paths
}

// read runs a plan, and cuts its batches to at most maxRows, which bounds what is computed from each.
func (r *Run) read(plan *ticket.Plan, maxRows int, emit emitBatch) error {
	step := int64(min(max(maxRows, 1), stepRows))
	return r.table.read(r.ctx, plan, r.account, func(batch arrow.RecordBatch) error {
		for start := int64(0); start < batch.NumRows(); start += step {
			slice := batch.NewSlice(start, min(start+step, batch.NumRows()))
			err := emit(slice)
			slice.Release()
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// project makes a batch of the result. A selected field is passed on without a copy.
func (r *Run) project(batch arrow.RecordBatch, emit emitBatch) (err error) {
	arrays := make([]arrow.Array, len(r.outputs))
	defer func() {
		for _, values := range arrays {
			if values != nil {
				values.Release()
			}
		}
	}()
	var computed int64
	for i, out := range r.outputs {
		switch {
		case out.path != nil:
			arrays[i] = batch.Column(batch.Schema().FieldIndices(sql.FlatName(out.path))[0])
			arrays[i].Retain()
		default:
			if arrays[i], err = out.value.Eval(r.ctx, memory.DefaultAllocator, batch); err != nil {
				return err
			}
			computed += int64(arrays[i].Data().SizeInBytes())
			if computed > r.maxBytes {
				return wire.Errorf(wire.TooLarge,
					"the select list computes more than %d bytes from one batch of rows", r.maxBytes)
			}
		}
	}
	result := array.NewRecordBatch(r.schema, arrays, batch.NumRows())
	defer result.Release()
	return emit(result)
}

// WorkingBytes bounds what one statement builds beside its reads: groups, sort keys, or the values of its select list.
func WorkingBytes(memory *budget.Budget) int64 { return memory.Limit() / 4 }
