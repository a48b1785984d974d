package sql

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Expression is an expression bound to a schema. It is safe for concurrent use.
type Expression struct {
	root    *node
	columns []*column
}

// Predicate is an Expression that is true, false or null for each row.
type Predicate struct{ Expression }

// Bind resolves a filter's names and types against a schema.
func Bind(e Expr, schema *arrow.Schema) (*Predicate, error) {
	return (&Scope{Schema: schema, Now: time.Now()}).Predicate(e)
}

// Type is the type of the expression's values.
func (x *Expression) Type() arrow.DataType { return x.root.typ }

// Columns lists the paths of the fields that the expression reads, spelt as in the schema.
func (x *Expression) Columns() [][]string {
	paths := make([][]string, len(x.columns))
	for i, column := range x.columns {
		paths[i] = slices.Clone(column.path)
	}
	return paths
}

// Eval computes a value for each row of a batch, which holds the fields of Columns under their names, in any order.
// The caller releases the result. A value that cannot be computed, as when dividing by zero, is BAD_REQUEST.
func (x *Expression) Eval(ctx context.Context, mem memory.Allocator, batch arrow.RecordBatch) (arrow.Array, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if batch.NumRows() == 0 || x.Type().ID() == arrow.NULL {
		return array.MakeArrayOfNull(mem, x.Type(), int(batch.NumRows())), nil
	}
	f := newFrame(ctx, batch, int(batch.NumRows()))
	values, err := x.root.eval(f)
	if err != nil {
		return nil, err
	}
	if values, err = spread(f, values); err != nil {
		return nil, err
	}
	return array.Concatenate([]arrow.Array{values}, mem) // a copy, since values may borrow from the batch
}

// Eval tells which rows of a batch the predicate selects. The result has no nulls: where the predicate is null, it is
// false. Otherwise it is as Expression.Eval.
func (p *Predicate) Eval(ctx context.Context, mem memory.Allocator, batch arrow.RecordBatch) (*array.Boolean, error) {
	selected, err := p.Expression.Eval(ctx, mem, batch)
	if errors.Is(err, errTooMuchText) && batch.NumRows() > 1 {
		selected, err = p.evalHalves(ctx, mem, batch)
	}
	if err != nil {
		return nil, err
	}
	return selected.(*array.Boolean), nil
}

// evalHalves is for a small batch that holds much text, as a dictionary of long strings does.
func (p *Predicate) evalHalves(ctx context.Context, mem memory.Allocator, batch arrow.RecordBatch) (arrow.Array, error) {
	cuts := []int64{0, batch.NumRows() / 2, batch.NumRows()}
	halves := make([]arrow.Array, 2)
	for i := range halves {
		half := batch.NewSlice(cuts[i], cuts[i+1])
		selected, err := p.Eval(ctx, scratch, half)
		if half.Release(); err != nil {
			return nil, err
		}
		halves[i] = selected
	}
	return array.Concatenate(halves, mem)
}
