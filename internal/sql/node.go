package sql

import (
	"cmp"
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/scalar"

	"github.com/lance-flight/lance-flight/wire"
)

// node is a bound expression: a constant, or a way to compute one value per row.
type node struct {
	position
	typ      arrow.DataType
	constant arrow.Array // one row, or all the members of an IN list
	compute  func(*frame) (arrow.Array, error)
	// lookup is set for a condition that an index may serve. lookupOf says what it gives.
	lookup func(want bool) *Lookup

	// What the node was written as. Lance gives a literal the type of the column that it is compared with.
	column    *column
	literal   *literalExpr
	parameter *parameterExpr // only while it has no value
}

func (n *node) family() family { return familyOf(n.typ) }

func (n *node) isNull() bool {
	return n.typ.ID() == arrow.NULL || n.constant != nil && n.constant.NullN() > 0
}

func (n *node) eval(f *frame) (arrow.Array, error) {
	if n.constant != nil {
		return n.constant, nil
	}
	return n.compute(f)
}

// evalRows is eval with a constant repeated for every row.
func (n *node) evalRows(f *frame) (arrow.Array, error) {
	values, err := n.eval(f)
	if err != nil || values.Len() == f.rows {
		return values, err
	}
	return gather(f, values, make([]int64, f.rows))
}

func constantNode(at position, value arrow.Array) *node {
	return &node{position: at, typ: value.DataType(), constant: value}
}

func constantOf[T element](at position, t arrow.DataType, value T) *node {
	return constantNode(at, pack(t, []T{value}, nil))
}

func nullNode(at position, t arrow.DataType) *node {
	return constantNode(at, array.MakeArrayOfNull(scratch, t, 1))
}

// frame is the state of evaluating one batch of at least one row.
type frame struct {
	ctx     context.Context
	batch   arrow.RecordBatch
	rows    int
	columns map[*column]arrow.Array
	// needed marks the rows for which the enclosing ANDs, ORs and CASEs still lack an answer. The others may get any
	// value and cannot fail, so "n <> 0 AND total / n > 1" is safe. A bitmap that is put here is never changed.
	needed []byte
	// forgiving makes null of a row that fails.
	forgiving bool
}

func newFrame(ctx context.Context, batch arrow.RecordBatch, rows int) *frame {
	return &frame{
		ctx:     compute.WithAllocator(ctx, scratch),
		batch:   batch,
		rows:    rows,
		columns: map[*column]arrow.Array{},
		needed:  newBitmap(rows, true),
	}
}

// within returns the frame in which only those of f's rows are needed that are marked.
func (f *frame) within(marks []byte) *frame {
	inner := *f
	inner.needed = bitutil.BitmapAndAlloc(scratch, f.needed, marks, 0, 0, int64(f.rows), 0).Bytes()
	return &inner
}

// without returns the frame in which the marked rows are no longer needed.
func (f *frame) without(marks []byte) *frame {
	inner := *f
	inner.needed = bitutil.BitmapAndNotAlloc(scratch, f.needed, marks, 0, 0, int64(f.rows), 0).Bytes()
	return &inner
}

func (f *frame) needsRows() bool { return bitutil.CountSetBits(f.needed, 0, f.rows) > 0 }

// operation computes a node's values from those of its operands.
type operation func(f *frame, operands []arrow.Array) (arrow.Array, error)

// derive makes the node that applies an operation, or its result if the operands are constants.
func (b *binder) derive(at position, t arrow.DataType, apply operation, operands ...*node) *node {
	if b.err != nil {
		return nullNode(at, t)
	}
	derived := &node{position: at, typ: t, compute: func(f *frame) (result arrow.Array, err error) {
		values := make([]arrow.Array, len(operands))
		for i, operand := range operands {
			if values[i], err = operand.eval(f); err != nil {
				return nil, err
			}
		}
		result, err = apply(f, values)
		if mistake := (rowError{}); errors.As(err, &mistake) {
			return nil, at.errorf("%w", mistake.error)
		}
		return result, err
	}}
	return b.fold(derived, operands)
}

// deriveStrict is derive for an operation that gives null whenever an operand is null.
func (b *binder) deriveStrict(at position, t arrow.DataType, apply operation, operands ...*node) *node {
	for _, operand := range operands {
		if operand.isNull() {
			return nullNode(at, t)
		}
	}
	return b.derive(at, t, apply, operands...)
}

func (b *binder) fold(n *node, operands []*node) *node {
	rows := 1
	for _, operand := range operands {
		if operand.constant == nil {
			return n
		}
		rows = operand.constant.Len()
	}
	value, err := n.compute(newFrame(context.Background(), nil, rows))
	switch {
	case err == nil:
		return constantNode(n.position, value)
	case b.foldFailure != nil:
		*b.foldFailure = cmp.Or(*b.foldFailure, err)
	default:
		b.fail(err)
	}
	return nullNode(n.position, n.typ)
}

// kernel is the operation that calls one of Arrow's compute functions.
func kernel(name string) operation {
	return func(f *frame, operands []arrow.Array) (arrow.Array, error) {
		arguments := make([]compute.Datum, len(operands))
		for i, operand := range operands {
			if operand.Len() == f.rows {
				arguments[i] = &compute.ArrayDatum{Value: operand.Data()}
				continue
			}
			value, err := scalar.GetScalar(operand, 0)
			if err != nil {
				return nil, err
			}
			arguments[i] = &compute.ScalarDatum{Value: value}
		}
		// A kernel that is cancelled returns while its goroutine still reads the batch.
		result, err := compute.CallFunction(context.WithoutCancel(f.ctx), name, nil, arguments...)
		if err != nil {
			return nil, err
		}
		return result.(*compute.ArrayDatum).MakeArray(), nil
	}
}

// rowError is a value that an operation cannot take, such as a zero divisor.
type rowError struct{ error }

// errNull makes a row of mapRows null.
var errNull = errors.New("null")

var errTooMuchText = wire.Errorf(wire.TooLarge, "an expression makes more than %d bytes of text at once", wire.MaxComputedTextBytes)

// mapRows computes a value for each needed row in which no operand is null. The other rows are null.
func mapRows[T element](f *frame, t arrow.DataType, operands []arrow.Array, value func(row int) (T, error)) (arrow.Array, error) {
	values, valid := make([]T, f.rows), validRows(f.rows, operands...)
	bitutil.BitmapAnd(valid, f.needed, 0, 0, valid, 0, int64(f.rows))
	texts, _ := any(values).([]string)
	textBytes := 0
	for row := range Marked(valid, f.rows) {
		var err error
		if values[row], err = value(row); err != nil {
			if !errors.Is(err, errNull) && !f.forgiving {
				return nil, rowError{err}
			}
			bitutil.ClearBit(valid, row)
		}
		if texts == nil {
			continue
		}
		textBytes += len(texts[row])
		if textBytes > wire.MaxComputedTextBytes {
			return nil, errTooMuchText
		}
	}
	return pack(t, values, valid), nil
}

// unary is the operation that maps each value that is not null.
func unary[In, Out element](t arrow.DataType, read func(arrow.Array) func(int) In, apply func(In) (Out, error)) operation {
	return func(f *frame, operands []arrow.Array) (arrow.Array, error) {
		x := read(operands[0])
		return mapRows(f, t, operands, func(row int) (Out, error) { return apply(x(row)) })
	}
}

// binary is the operation that maps each pair of values that are not null.
func binary[In, Out element](t arrow.DataType, read func(arrow.Array) func(int) In, apply func(In, In) (Out, error)) operation {
	return func(f *frame, operands []arrow.Array) (arrow.Array, error) {
		x, y := read(operands[0]), read(operands[1])
		return mapRows(f, t, operands, func(row int) (Out, error) { return apply(x(row), y(row)) })
	}
}

// gather picks values by index. A negative index picks null.
func gather(f *frame, values arrow.Array, indices []int64) (arrow.Array, error) {
	valid := newBitmap(len(indices), true)
	var texts func(int) string
	if familyOf(values.DataType()).isText() {
		texts = textsOf(values)
	}
	textBytes := 0
	for row, index := range indices {
		if index < 0 {
			indices[row] = 0
			bitutil.ClearBit(valid, row)
		} else if texts != nil {
			textBytes += len(texts(int(index)))
		}
	}
	if textBytes > wire.MaxComputedTextBytes {
		return nil, errTooMuchText
	}
	if values.Len() == 0 || values.DataType().ID() == arrow.NULL {
		return array.MakeArrayOfNull(scratch, values.DataType(), len(indices)), nil
	}
	return compute.TakeArray(context.WithoutCancel(f.ctx), values, pack(int64Type, indices, valid))
}
