package sql

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// longChain is the number of terms from which "a = 1 OR a = 2 OR ..." is looked up in a set.
const longChain = 8

func (b *binder) logic(e *logicExpr, direct bool) *node {
	var terms []*node
	for rest := e.terms; len(rest) > 0 && b.err == nil; {
		subject, items := equalityRun(rest, e.or)
		if len(items) < longChain && b.forgets() {
			count := min(len(rest), stretchTerms)
			terms = append(terms, b.stretch(&logicExpr{e.branch, e.or, rest[:count]}, direct))
			rest = rest[count:]
			continue
		}
		if len(items) < longChain {
			terms, rest = append(terms, b.condition(rest[0], direct)), rest[1:]
			continue
		}
		found := b.membership(subject.position, b.value(subject), items, direct)
		if !e.or {
			found = b.not(subject.position, found)
		}
		terms, rest = append(terms, found), rest[len(items):]
	}
	if b.err != nil {
		return nullNode(e.position, boolType)
	}
	return b.combine(e.position, e.or, terms...)
}

// equalityRun finds the leading terms that compare one column with literals: by = under OR, or by <> under AND.
func equalityRun(terms []Expr, or bool) (subject *columnExpr, items []Expr) {
	operator := notEquals
	if or {
		operator = equals
	}
	for _, term := range terms {
		test, ok := term.(*compareExpr)
		if !ok || test.operator != operator {
			break
		}
		column, isColumn := test.left.(*columnExpr)
		_, isLiteral := test.right.(*literalExpr)
		if !isColumn || !isLiteral || subject != nil && !column.sameAs(subject) {
			break
		}
		if subject == nil {
			subject = column
		}
		items = append(items, test.right)
	}
	return subject, items
}

// combine joins conditions by AND or OR, from the left, and stops once every row has its answer.
func (b *binder) combine(at position, or bool, terms ...*node) *node {
	if len(terms) == 1 {
		return terms[0]
	}
	join := kernel("and_kleene")
	if or {
		join = kernel("or_kleene")
	}
	return b.fold(&node{position: at, typ: boolType, compute: func(f *frame) (arrow.Array, error) {
		var answer arrow.Array
		for _, term := range terms {
			if err := f.ctx.Err(); err != nil {
				return nil, err
			}
			values, err := term.evalRows(f)
			if err == nil && answer != nil {
				values, err = join(f, []arrow.Array{answer, values})
			}
			if err != nil {
				return nil, err
			}
			answer = values
			f = f.without(rowsThatAre(answer, or))
			if !f.needsRows() {
				break
			}
		}
		return answer, nil
	}}, terms).with(logicLookup(or, terms))
}

// rowsThatAre marks the rows of a condition that are not null and have the wanted value.
func rowsThatAre(condition arrow.Array, want bool) []byte {
	rows, data := condition.Len(), condition.Data()
	marks := validRows(rows, condition)
	keep := bitutil.BitmapAndNot
	if want {
		keep = bitutil.BitmapAnd
	}
	keep(marks, data.Buffers()[1].Bytes(), 0, int64(data.Offset()), marks, 0, int64(rows))
	return marks
}

func invert(f *frame, operands []arrow.Array) (arrow.Array, error) {
	return assemble(boolType, f.rows, validRows(f.rows, operands...), rowsThatAre(operands[0], false)), nil
}

// negated is the operation that gives the opposite of a test.
func negated(test operation) operation {
	return func(f *frame, operands []arrow.Array) (arrow.Array, error) {
		answers, err := test(f, operands)
		if err != nil {
			return nil, err
		}
		return invert(f, []arrow.Array{answers})
	}
}

func (b *binder) not(at position, operand *node) *node {
	return b.deriveStrict(at, boolType, invert, operand).with(func(want bool) *Lookup { return operand.lookupOf(!want) })
}

func (b *binder) is(at position, operand *node, want bool) *node {
	return b.derive(at, boolType, func(f *frame, operands []arrow.Array) (arrow.Array, error) {
		return assemble(boolType, f.rows, nil, rowsThatAre(operands[0], want)), nil
	}, operand).with(isLookup(operand, want))
}

// isNull reads the validity bitmap alone, so it suits every type.
func (b *binder) isNull(at position, operand *node) *node {
	return b.derive(at, boolType, func(f *frame, operands []arrow.Array) (arrow.Array, error) {
		nulls := newBitmap(f.rows, true)
		if _, allNull := operands[0].(*array.Null); !allNull {
			bitutil.InvertBitmap(validRows(f.rows, operands...), 0, f.rows, nulls, 0)
		}
		return assemble(boolType, f.rows, nil, nulls), nil
	}, operand).with(nullLookup(operand))
}
