package sql

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Expression is an expression bound to a schema. It is safe for concurrent use.
type Expression struct {
	root    *node
	columns []*column
}

// Predicate is an Expression that is true, false or null for each row.
type Predicate struct {
	Expression
	// Screen, if set, passes every row that the predicate does, and needs none of its digests of payloads.
	Screen *Predicate
	// ByEntry names the top-level columns that are tested fastest as dictionaries, in which form a batch may hold them.
	ByEntry []string
}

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
	values, err := x.root.evalRows(newFrame(ctx, batch, int(batch.NumRows())))
	if err != nil {
		return nil, err
	}
	return array.Concatenate([]arrow.Array{values}, mem) // a copy, since values may borrow from the batch
}

// Passing returns a bitmap of the rows of a batch for which the predicate is true. Otherwise it is as Eval.
func (p *Predicate) Passing(ctx context.Context, batch arrow.RecordBatch) ([]byte, error) {
	rows := int(batch.NumRows())
	if err := ctx.Err(); err != nil || rows == 0 {
		return nil, err
	}
	values, err := p.root.evalRows(newFrame(ctx, batch, rows))
	switch {
	case err == nil:
		return rowsThatAre(values, true), nil
	case !errors.Is(err, errTooMuchText) || rows == 1:
		return nil, err
	}
	// A small batch can hold much text, as a dictionary of long strings does.
	passed := newBitmap(rows, false)
	for _, bounds := range [][2]int{{0, rows / 2}, {rows / 2, rows}} {
		half := batch.NewSlice(int64(bounds[0]), int64(bounds[1]))
		marks, err := p.Passing(ctx, half)
		half.Release()
		if err != nil {
			return nil, err
		}
		bitutil.CopyBitmap(marks, 0, bounds[1]-bounds[0], passed, bounds[0])
	}
	return passed, nil
}
