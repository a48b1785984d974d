package sql

import (
	"cmp"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// comparison is an operator, by its kernel and by what it answers when the left side is less, equal or greater.
type comparison struct {
	kernel               string
	less, equal, greater bool
}

var (
	equals      = comparison{"equal", false, true, false}
	notEquals   = comparison{"not_equal", true, false, true}
	atMost      = comparison{"less_equal", true, true, false}
	atLeast     = comparison{"greater_equal", false, true, true}
	below       = comparison{"less", true, false, false}
	above       = comparison{"greater", false, false, true}
	comparisons = map[string]comparison{
		"=": equals, "==": equals, "!=": notEquals, "<>": notEquals, "<=": atMost, ">=": atLeast,
		"<": below, ">": above,
	}
)

// floatRank maps floats to integers in Lance's order: the zeros are equal, and NaN equals itself and is the greatest.
func floatRank(value float64) int64 {
	switch {
	case math.IsNaN(value):
		return math.MaxInt64
	case value < 0:
		return -int64(math.Float64bits(-value))
	default:
		return int64(math.Float64bits(value) &^ (1 << 63))
	}
}

// unify casts the sides of a comparison to one type.
func (b *binder) unify(at position, left, right *node) (*node, *node) {
	common := commonType(left.typ, right.typ)
	if common == nil {
		failed := b.failf(at, "cannot compare %s with %s", describeNode(left), describeNode(right))
		return failed, failed
	}
	return b.cast(left, common), b.cast(right, common)
}

func (b *binder) compare(at position, operator comparison, left, right *node) *node {
	sides := [2]*node{left, right}
	left, right = b.unify(at, left, right)
	lookup := compareLookup(operator, sides, [2]*node{left, right})
	apply := kernel(operator.kernel)
	switch f := left.family(); {
	case f == familyFloat:
		apply = floatComparison(operator)
	case f.isText() && operator == equals:
		apply = equalTexts
	case f.isText() && operator == notEquals:
		apply = negated(equalTexts)
	case f == familyBool, f.isTemporal():
		left, right = b.asIntegers(left), b.asIntegers(right)
	}
	return b.deriveStrict(at, boolType, apply, left, right).with(lookup)
}

// floatComparison keeps to floatRank. Arrow's kernels follow IEEE 754, in which NaN fails every test but <>. Against a
// number on its right that is Lance's answer too, for an operator that a greater value fails.
func floatComparison(operator comparison) operation {
	byRank := binary(boolType, floatsOf, func(x, y float64) (bool, error) {
		order := cmp.Compare(floatRank(x), floatRank(y))
		return operator.less && order < 0 || operator.equal && order == 0 || operator.greater && order > 0, nil
	})
	againstNumber := kernel(operator.kernel)
	switch operator {
	case above:
		againstNumber = negated(kernel(atMost.kernel))
	case atLeast:
		againstNumber = negated(kernel(below.kernel))
	}
	return func(f *frame, operands []arrow.Array) (arrow.Array, error) {
		if right := operands[1]; right.Len() == 1 && right.IsValid(0) && !math.IsNaN(floatsOf(right)(0)) {
			return againstNumber(f, operands)
		}
		return byRank(f, operands)
	}
}

// equalTexts stands in for Arrow's kernel, which makes several calls for each row.
func equalTexts(f *frame, operands []arrow.Array) (arrow.Array, error) {
	equal := equalBytes[int32]
	if arrow.IsLargeBinaryLike(operands[0].DataType().ID()) {
		equal = equalBytes[int64]
	}
	return assemble(boolType, f.rows, validRows(f.rows, operands...), equal(f.rows, operands[0], operands[1])), nil
}

func equalBytes[Offset int32 | int64](rows int, left, right arrow.Array) []byte {
	xs, ys := textBuffers[Offset](left), textBuffers[Offset](right)
	return markRows(rows, func(row int) bool { return xs.at(row) == ys.at(row) })
}

// asIntegers gives the integers that booleans or temporal values are stored as.
func (b *binder) asIntegers(n *node) *node {
	if n.family() == familyBool {
		return b.cast(n, arrow.PrimitiveTypes.Int8)
	}
	stored := integerType(bitWidth(n.typ), true)
	return b.deriveStrict(n.position, stored, func(_ *frame, operands []arrow.Array) (arrow.Array, error) {
		data := operands[0].Data()
		return array.MakeFromData(array.NewData(stored, data.Len(), data.Buffers(), nil, data.NullN(), data.Offset())), nil
	}, n)
}

// shared evaluates a node once for the several nodes that use builds on it. Evaluating it for each would double the
// work at every level of nesting.
func (b *binder) shared(n *node, use func(*node) *node) *node {
	if n.constant != nil || n.column != nil {
		return use(n)
	}
	slot := &column{}
	inner := use(&node{position: n.position, typ: n.typ, compute: slot.load})
	if inner.constant != nil {
		return inner
	}
	return b.derive(inner.position, inner.typ, func(f *frame, operands []arrow.Array) (arrow.Array, error) {
		f.columns[slot] = operands[0]
		defer delete(f.columns, slot)
		return inner.eval(f)
	}, n)
}

func (b *binder) between(e *betweenExpr, direct bool) *node {
	return b.shared(b.value(e.operand), func(subject *node) *node {
		bound := func(operator comparison, limit Expr) *node {
			other := b.comparand(limit, subject, direct)
			return b.compare(e.position, operator, b.adapt(subject, other, false), other)
		}
		return b.combine(e.position, false, bound(atLeast, e.low), bound(atMost, e.high))
	})
}

// distinct is <>, except that null equals null and differs from any value.
func (b *binder) distinct(at position, left, right *node) *node {
	return b.shared(left, func(left *node) *node {
		return b.shared(right, func(right *node) *node {
			return b.combine(at, true,
				b.is(at, b.compare(at, notEquals, left, right), true),
				b.compare(at, notEquals, b.isNull(at, left), b.isNull(at, right)))
		})
	})
}
