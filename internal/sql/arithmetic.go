package sql

import (
	"errors"
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
)

var errDivideByZero = errors.New("division by zero")

var floatKernels = map[byte]string{'+': "add_unchecked", '-': "subtract_unchecked", '*': "multiply_unchecked"}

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
	switch {
	case common.ID() == arrow.UINT64: // Arrow's checked kernels would also fail on rows that are not needed
		apply = exactly[uint64](operator, common)
	case familyOf(common) == familyInteger:
		common = int64Type
		apply = exactly[int64](operator, common)
	case operator == '/':
		apply = binary(common, floatsOf, func(x, y float64) (float64, error) { return x / y, nil })
	case operator == '%':
		apply = binary(common, floatsOf, func(x, y float64) (float64, error) { return math.Mod(x, y), nil })
	default:
		apply = kernel(floatKernels[operator])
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

// exactly combines integers of 64 bits, and refuses a result that needs more. A quotient is truncated toward zero, and
// a remainder has the sign of the dividend.
func exactly[T int64 | uint64](operator byte, t arrow.DataType) operation {
	return func(f *frame, operands []arrow.Array) (arrow.Array, error) {
		left, leftMask := arrow.GetValues[T](operands[0].Data(), 1), rowMask(operands[0])
		right, rightMask := arrow.GetValues[T](operands[1].Data(), 1), rowMask(operands[1])
		return mapRows(f, t, operands, func(row int) (int64, error) {
			x, y := left[row&leftMask], right[row&rightMask]
			var result T
			var fits bool
			switch {
			case operator == '+':
				result = x + y
				fits = (result < x) == (y < 0)
			case operator == '-':
				result = x - y
				fits = (result > x) == (y < 0)
			case operator == '*':
				result = x * y
				fits = x == 0 || result/x == y && (result < 0) == (y != 0 && (x < 0) != (y < 0))
			case y == 0:
				return 0, errDivideByZero
			case operator == '/':
				result = x / y
				fits = x >= 0 || y > 0 || result >= 0
			default:
				return int64(x % y), nil
			}
			if !fits {
				return 0, fmt.Errorf("%d %c %d overflows %s", x, operator, y, t)
			}
			return int64(result), nil
		})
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
