package query

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/sql"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	// stepRows is how many rows are filtered, or fetched by address, at once.
	stepRows = 1 << 16
	// computedBytes is about what the expressions of one batch may add to it.
	computedBytes = 1 << 20
)

// run is a plan being run. All its reads draw on one account.
type run struct {
	*Plan
	ctx      context.Context
	account  *blobstore.Account
	maxBytes int64
}

// Run starts the statement.
func (p *Plan) Run(ctx context.Context) (*Stream, error) {
	if err := p.checkBound(); err != nil {
		return nil, err
	}
	r := &run{Plan: p, ctx: ctx, account: p.engine.budget.NewAccount(), maxBytes: WorkingBytes(p.engine.budget)}
	return newStream(p.schema, r.produce, r.account.Close), nil
}

func (r *run) produce(emit emitBatch) error {
	if r.window.limit == 0 {
		return nil
	}
	if r.counts {
		return r.count(emit)
	}
	width := 1
	for _, out := range r.outputs {
		if out.value != nil {
			width += 8 + len(out.Text)
		}
	}
	results := r.readOf(r.outputPaths(), computedBytes/width)
	results.portable = true
	project := func(batch arrow.RecordBatch, _ []uint64) error { return r.project(batch, nil, emit) }
	if r.keys == nil {
		return r.selected(results, r.window, project)
	}
	sorted, err := r.sort()
	if err != nil {
		return err
	}
	for results.addresses = range slices.Chunk(sorted, stepRows) {
		if err := r.table.read(r.ctx, results, project); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) outputPaths() (paths [][]string) {
	for _, out := range p.outputs {
		paths = append(paths, out.paths()...)
	}
	return distinct(paths)
}

func distinct(paths [][]string) [][]string {
	seen := map[string]bool{}
	return slices.DeleteFunc(paths, func(path []string) bool {
		name := sql.FlatName(path)
		repeated := seen[name]
		seen[name] = true
		return repeated
	})
}

func (r *run) readOf(paths [][]string, maxRows int) read {
	return read{
		account: r.account, paths: distinct(paths), maxRows: min(max(maxRows, 1), stepRows),
		part: r.statement.Part, window: everything,
	}
}

// selected reads the rows that pass WHERE and lie within a window.
func (r *run) selected(wanted read, within window, emit emitRows) error {
	if r.where == nil {
		wanted.window = within
		return r.table.read(r.ctx, wanted, emit)
	}
	return unlessEnough(r.table.read(r.ctx, r.readOf(r.where.Columns(), stepRows), func(batch arrow.RecordBatch, addresses []uint64) error {
		mask, err := r.where.Eval(r.ctx, memory.DefaultAllocator, batch)
		if err != nil {
			return err
		}
		defer mask.Release()
		var passed []uint64
		for row, address := range addresses {
			if mask.Value(row) {
				passed = append(passed, address)
			}
		}
		switch wanted.addresses = within.cut(passed); {
		case len(wanted.addresses) == 0:
		case len(wanted.paths) == 0 && len(wanted.addresses) <= wanted.maxRows:
			err = emit(noColumns(len(wanted.addresses)), wanted.addresses)
		default:
			err = r.table.read(r.ctx, wanted, emit)
		}
		if err == nil && within.limit == 0 {
			return errEnough
		}
		return err
	}))
}

func noColumns(rows int) arrow.RecordBatch {
	return array.NewRecordBatch(arrow.NewSchema(nil, nil), nil, int64(rows))
}

// project makes a batch of the result. A selected field is passed on without a copy.
func (r *run) project(batch arrow.RecordBatch, counts []int64, emit emitBatch) (err error) {
	arrays := make([]arrow.Array, len(r.outputs))
	defer release(arrays)
	var computed int64
	for i, out := range r.outputs {
		switch {
		case out.path != nil:
			arrays[i] = batch.Column(batch.Schema().FieldIndices(sql.FlatName(out.path))[0])
			arrays[i].Retain()
		case out.Count:
			builder := array.NewInt64Builder(memory.DefaultAllocator)
			builder.Append(counts[i])
			arrays[i] = builder.NewArray()
			builder.Release()
		default:
			if arrays[i], err = out.value.Eval(r.ctx, memory.DefaultAllocator, batch); err != nil {
				return err
			}
			if computed += int64(arrays[i].Data().SizeInBytes()); computed > r.maxBytes {
				return wire.Errorf(wire.TooLarge, "the select list computes more than %d bytes from one batch of rows", r.maxBytes)
			}
		}
	}
	result := array.NewRecordBatch(r.schema, arrays, batch.NumRows())
	defer result.Release()
	return emit(result)
}

// WorkingBytes bounds what one statement builds beside its reads: sort keys, or the values of its select list.
func WorkingBytes(budget *blobstore.Budget) int64 { return budget.Limit() / 4 }

func (r *run) count(emit emitBatch) error {
	if r.window.offset > 0 {
		return nil
	}
	var paths [][]string
	fromManifest := r.where == nil
	for _, out := range r.outputs {
		if out.counted != nil {
			paths, fromManifest = append(paths, out.counted.Columns()...), false
		}
	}
	if fromManifest {
		rows, err := r.table.rowCount(r.ctx)
		if err != nil {
			return err
		}
		return r.project(noColumns(1), slices.Repeat([]int64{int64(rows)}, len(r.outputs)), emit)
	}
	counts := make([]int64, len(r.outputs))
	err := r.selected(r.readOf(paths, stepRows), everything, func(batch arrow.RecordBatch, _ []uint64) error {
		for i, out := range r.outputs {
			passed, err := r.countPassing(out.counted, batch)
			if err != nil {
				return err
			}
			counts[i] += passed
		}
		return nil
	})
	if err != nil {
		return err
	}
	return r.project(noColumns(1), counts, emit)
}

func (r *run) countPassing(predicate *sql.Predicate, batch arrow.RecordBatch) (count int64, err error) {
	if predicate == nil {
		return batch.NumRows(), nil
	}
	mask, err := predicate.Eval(r.ctx, memory.DefaultAllocator, batch)
	if err != nil {
		return 0, err
	}
	defer mask.Release()
	for row := range mask.Len() {
		if mask.Value(row) {
			count++
		}
	}
	return count, nil
}
