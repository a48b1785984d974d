package sql

import (
	"errors"
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
)

var errDivideByZero = errors.New("division by zero")

// Sums and products wrap around in Lance, as they do in these kernels.
var wrappingKernels = map[byte]string{'+': "add_unchecked", '-': "subtract_unchecked", '*': "multiply_unchecked"}

func (b *binder) arithmetic(at position, operator byte, left, right *node) *node {
	if left.family().isTemporal() || right.family().isTemporal() {
		if result := b.temporalArithmetic(at, operator, left, right); result != nil {
			return result
		}
	}
	common := arithmeticType(left.typ, right.typ)
	if common == nil {
		return b.failf(at, "cannot apply %c to %s and %s", operator, describeNode(left), describeNode(right))
	}
	if familyOf(common) == familyDecimal && !left.isNull() && !right.isNull() {
		return b.decimalArithmetic(at, operator, left, right)
	}
	var apply operation
	switch name, wraps := wrappingKernels[operator]; {
	case wraps:
		apply = kernel(name)
	case familyOf(common) == familyFloat && operator == '/':
		apply = binary(common, floatsOf, func(x, y float64) (float64, error) { return x / y, nil })
	case familyOf(common) == familyFloat:
		apply = binary(common, floatsOf, func(x, y float64) (float64, error) { return math.Mod(x, y), nil })
	default: // Arrow's kernel would also fail on rows that are settled
		apply = binary(common, intsOf, integerDivision(common, operator == '%'))
	}
	return b.deriveStrict(at, common, apply, b.cast(left, common), b.cast(right, common))
}

// arithmeticType is the type in which two numbers are combined, or nil if they are not numbers.
func arithmeticType(a, b arrow.DataType) arrow.DataType {
	if familyOf(a) > familyOf(b) {
		a, b = b, a
	}
	switch first, second := familyOf(a), familyOf(b); {
	case second == familyNull:
		return int64Type
	case !second.isNumber() || !first.isNumber() && first != familyNull:
		return nil
	case first == familyFloat && second == familyDecimal:
		return float64Type
	}
	return commonType(a, b)
}

// integerDivision truncates toward zero, and gives a remainder the sign of the dividend.
func integerDivision(t arrow.DataType, remainder bool) func(x, y int64) (int64, error) {
	unsigned, lowest := arrow.IsUnsignedInteger(t.ID()), lowestInteger(t)
	return func(x, y int64) (int64, error) {
		switch {
		case y == 0:
			return 0, errDivideByZero
		case unsigned && remainder:
			return int64(uint64(x) % uint64(y)), nil
		case unsigned:
			return int64(uint64(x) / uint64(y)), nil
		case remainder:
			return x % y, nil
		case x == lowest && y == -1:
			return 0, fmt.Errorf("%d / -1 does not fit %s", x, t)
		}
		return x / y, nil
	}
}

func lowestInteger(t arrow.DataType) int64 {
	if arrow.IsUnsignedInteger(t.ID()) {
		return 0
	}
	return -1 << (bitWidth(t) - 1)
}

func (b *binder) negate(at position, operand *node) *node {
	switch f := operand.family(); {
	case f == familyFloat:
		return b.deriveStrict(at, operand.typ, kernel("negate_unchecked"), operand)
	case f == familyDuration:
		return b.arithmetic(at, '-', constantOf(at, operand.typ, int64(0)), operand)
	case f.isNumber(), f == familyNull:
		return b.arithmetic(at, '-', constantOf(at, arrow.PrimitiveTypes.Int8, int64(0)), operand)
	}
	return b.failf(at, "cannot negate %s", describeNode(operand))
}
