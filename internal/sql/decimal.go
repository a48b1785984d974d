package sql

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
)

const (
	maxDecimalDigits    = 76
	maxDecimal128Digits = 38
	// quotientDigits is how many more fractional digits a quotient has than its dividend.
	quotientDigits = 4
)

var errDecimalOverflow = errors.New("the value has too many digits for its decimal type")

func decimalType(precision, scale int32) arrow.DecimalType {
	if precision <= maxDecimal128Digits {
		return &arrow.Decimal128Type{Precision: max(precision, 1), Scale: scale}
	}
	return &arrow.Decimal256Type{Precision: min(precision, maxDecimalDigits), Scale: min(scale, maxDecimalDigits)}
}

// asDecimal is the decimal type that stands for a numeric type. Floats keep as many fractional digits as in Lance.
func asDecimal(t arrow.DataType) arrow.DecimalType {
	switch t.ID() {
	case arrow.DECIMAL128, arrow.DECIMAL256:
		return t.(arrow.DecimalType)
	case arrow.FLOAT32:
		return decimalType(maxDecimalDigits, 7)
	case arrow.FLOAT64:
		return decimalType(maxDecimalDigits, 15)
	default:
		return decimalType(map[int]int32{8: 3, 16: 5, 32: 10, 64: 20}[bitWidth(t)], 0)
	}
}

func wholeDigits(t arrow.DecimalType) int32 { return t.GetPrecision() - t.GetScale() }

func commonDecimal(a, b arrow.DataType) arrow.DecimalType {
	x, y := asDecimal(a), asDecimal(b)
	scale := max(x.GetScale(), y.GetScale())
	return decimalType(max(wholeDigits(x), wholeDigits(y))+scale, scale)
}

func powerOfTen(exponent int32) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(max(exponent, 0))), nil)
}

// setDigits loads a decimal's digits, without allocating when they fit 64 bits.
func setDigits(z *big.Int, value decimal256.Num) *big.Int {
	if low := int64(value.LowBits()); decimal256.FromI64(low) == value {
		return z.SetInt64(low)
	}
	return z.Set(value.BigInt())
}

// digitsWithin stores digits that are smaller in magnitude than limit.
func digitsWithin(z, limit *big.Int) (decimal256.Num, error) {
	switch {
	case z.CmpAbs(limit) >= 0:
		return decimal256.Num{}, errDecimalOverflow
	case z.IsInt64():
		return decimal256.FromI64(z.Int64()), nil
	}
	return decimal256.FromBigInt(z), nil
}

// rescaler moves the point of digits from one scale to another, rounding halves away from zero.
func rescaler(from, to int32) func(z *big.Int) *big.Int {
	if to >= from {
		factor := powerOfTen(to - from)
		return func(z *big.Int) *big.Int { return z.Mul(z, factor) }
	}
	divisor := powerOfTen(from - to)
	half := new(big.Int).Rsh(divisor, 1)
	return func(z *big.Int) *big.Int {
		if z.Sign() < 0 {
			return z.Quo(z.Sub(z, half), divisor)
		}
		return z.Quo(z.Add(z, half), divisor)
	}
}

// toDecimal is the operation that converts integers or decimals.
func toDecimal(from arrow.DataType, to arrow.DecimalType) operation {
	rescale, limit := rescaler(asDecimal(from).GetScale(), to.GetScale()), powerOfTen(to.GetPrecision())
	return func(f *frame, operands []arrow.Array) (arrow.Array, error) {
		var z big.Int
		return unary(to, decimalsOf, func(value decimal256.Num) (decimal256.Num, error) {
			return digitsWithin(rescale(setDigits(&z, value)), limit)
		})(f, operands)
	}
}

func floatToDecimal(to arrow.DecimalType) operation {
	factor, limit := math.Pow10(int(to.GetScale())), powerOfTen(to.GetPrecision())
	return unary(to, floatsOf, func(value float64) (decimal256.Num, error) {
		scaled := math.Round(value * factor)
		if math.IsNaN(scaled) || math.IsInf(scaled, 0) {
			return decimal256.Num{}, fmt.Errorf("%v is not a decimal", value)
		}
		digits, _ := big.NewFloat(scaled).Int(nil)
		return digitsWithin(digits, limit)
	})
}

// parseDecimal reads a number exactly, as digits and the count of them that follow the point.
func parseDecimal(text string) (digits *big.Int, scale int32, err error) {
	const longest = 4 * maxDecimalDigits // bounds the work; no decimal needs more
	mantissa, exponentText, hasExponent := strings.Cut(strings.ToLower(trimBlanks(text)), "e")
	exponent := 0
	if hasExponent {
		exponent, err = strconv.Atoi(exponentText)
	}
	whole, fraction, _ := strings.Cut(mantissa, ".")
	if err == nil && len(mantissa) <= longest && -longest <= exponent && exponent <= longest && digitCount(fraction) == len(fraction) {
		if digits, ok := new(big.Int).SetString(whole+fraction, 10); ok {
			scale = int32(len(fraction) - exponent)
			return digits.Mul(digits, powerOfTen(-scale)), max(scale, 0), nil
		}
	}
	return nil, 0, fmt.Errorf("%s is not a decimal", quote(text))
}

func stringToDecimal(to arrow.DecimalType) operation {
	limit := powerOfTen(to.GetPrecision())
	return unary(to, textsOf, func(text string) (decimal256.Num, error) {
		digits, scale, err := parseDecimal(text)
		if err != nil {
			return decimal256.Num{}, err
		}
		return digitsWithin(rescaler(scale, to.GetScale())(digits), limit)
	})
}

// decimalLiteral is a numeric literal as it compares with a decimal type: exactly as written. One with more fractional
// digits than the type lies between two of its values, and one too large lies beyond them all, so neither widens it much.
func decimalLiteral(n *node, other arrow.DataType) *node {
	t := asDecimal(other)
	digits, scale, err := parseDecimal(n.literal.text)
	if err != nil || t.GetPrecision() > maxDecimalDigits-2 {
		return n
	}
	var rest big.Int
	digits.Mul(digits, powerOfTen(t.GetScale()-scale)).QuoRem(digits, powerOfTen(scale-t.GetScale()), &rest)
	if limit := powerOfTen(t.GetPrecision()); digits.CmpAbs(limit) >= 0 {
		beyond := limit.Mul(limit, big.NewInt(int64(digits.Sign())))
		return constantOf(n.position, decimalType(t.GetPrecision()+1, t.GetScale()), decimal256.FromBigInt(beyond))
	}
	if rest.Sign() != 0 {
		digits.Mul(digits, big.NewInt(10)).Add(digits, big.NewInt(int64(rest.Sign())))
		t = decimalType(t.GetPrecision()+1, t.GetScale()+1)
	}
	return constantOf(n.position, t, decimal256.FromBigInt(digits))
}

func formatDecimal(value decimal256.Num, scale int32) string {
	digits := value.BigInt()
	if scale <= 0 {
		return digits.Mul(digits, powerOfTen(-scale)).String()
	}
	return new(big.Rat).SetFrac(digits, powerOfTen(scale)).FloatString(int(scale))
}

// decimalArithmetic combines decimals or integers exactly, except that a quotient is truncated. Arrow's kernels give
// quotients another scale than Lance's, and have no remainder.
func (b *binder) decimalArithmetic(at position, operator byte, left, right *node) *node {
	x, y := asDecimal(left.typ), asDecimal(right.typ)
	scale := max(x.GetScale(), y.GetScale())
	precision := max(wholeDigits(x), wholeDigits(y)) + scale + 1
	xShift, yShift := scale-x.GetScale(), scale-y.GetScale()
	switch operator {
	case '*':
		precision, scale, xShift, yShift = x.GetPrecision()+y.GetPrecision()+1, x.GetScale()+y.GetScale(), 0, 0
	case '/':
		scale = x.GetScale() + quotientDigits
		shift := quotientDigits + y.GetScale()
		precision, xShift, yShift = x.GetPrecision()+shift, shift, -shift
	}
	if scale > maxDecimalDigits || scale < -maxDecimalDigits {
		return b.failf(at, "the result would have more than %d decimal places", maxDecimalDigits)
	}
	result := decimalType(max(precision, scale), scale)
	xFactor, yFactor, limit := powerOfTen(xShift), powerOfTen(yShift), powerOfTen(result.GetPrecision())
	apply := map[byte]func(z, x, y *big.Int) *big.Int{
		'+': (*big.Int).Add, '-': (*big.Int).Sub, '*': (*big.Int).Mul, '/': (*big.Int).Quo, '%': (*big.Int).Rem,
	}[operator]
	return b.deriveStrict(at, result, func(f *frame, operands []arrow.Array) (arrow.Array, error) {
		var digits, first, second big.Int
		return binary(result, decimalsOf, func(x, y decimal256.Num) (decimal256.Num, error) {
			if y.Sign() == 0 && (operator == '/' || operator == '%') {
				return y, errDivideByZero
			}
			first.Mul(setDigits(&digits, x), xFactor)
			second.Mul(setDigits(&digits, y), yFactor)
			return digitsWithin(apply(&digits, &first, &second), limit)
		})(f, operands)
	}, left, right)
}
