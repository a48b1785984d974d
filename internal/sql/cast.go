package sql

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
)

func (b *binder) explicitCast(e *castExpr) *node {
	operand, to := b.value(e.operand), e.to
	if operand.family() != familyString || operand.literal == nil || familyOf(to) != familyTimestamp {
		return b.convert(operand, to, e.orNull)
	}
	// A timestamp literal with an offset is an instant. One without is read in the zone of what it is compared with.
	if written, err := parseMoment(operand.literal.text); err == nil && written.hasZone {
		to = &arrow.TimestampType{Unit: unitOf(to), TimeZone: "UTC"}
	}
	converted := b.convert(operand, to, e.orNull)
	converted.literal = operand.literal
	return converted
}

// cast converts a node, and makes a value that does not fit an error.
func (b *binder) cast(n *node, to arrow.DataType) *node { return b.convert(n, to, false) }

// convert changes a node's type. With orNull, a value that does not fit becomes null.
func (b *binder) convert(n *node, to arrow.DataType, orNull bool) *node {
	if n.parameter != nil {
		b.scope.expectParameter(n.parameter.index, to)
	}
	switch {
	case n.isNull():
		return nullNode(n.position, to)
	case arrow.TypeEqual(n.typ, to):
		return &node{position: n.position, typ: to, constant: n.constant, compute: n.compute, lookup: n.lookupOf}
	}
	apply := conversion(n.typ, to)
	if apply == nil {
		b.failf(n.position, "cannot convert %s to %s", describeNode(n), describe(to))
		return nullNode(n.position, to)
	}
	if !orNull {
		return b.derive(n.position, to, apply, n)
	}
	return b.derive(n.position, to, func(f *frame, operands []arrow.Array) (arrow.Array, error) {
		inner := *f
		inner.forgiving = true
		return apply(&inner, operands)
	}, n)
}

// conversion is the operation that converts values to a working type, or nil if there is none.
func conversion(from, to arrow.DataType) operation {
	source := familyOf(from)
	switch target := familyOf(to); {
	case target.isText():
		return toText(from, to)
	case source == familyString:
		return fromString(to)
	case target.isTemporal():
		return toTemporal(from, to)
	case target == familyInteger:
		return toInteger(from, to)
	case target == familyFloat:
		return toFloat(from, to)
	case target == familyDecimal && source == familyFloat:
		return floatToDecimal(asDecimal(to))
	case target == familyDecimal && source.isNumber():
		return toDecimal(from, asDecimal(to))
	case target == familyBool && (source == familyInteger || source == familyFloat):
		return castKernel(to)
	}
	return nil
}

// castKernel uses Arrow's cast, for conversions that cannot fail.
func castKernel(to arrow.DataType) operation {
	return func(f *frame, operands []arrow.Array) (arrow.Array, error) {
		return compute.CastArray(context.WithoutCancel(f.ctx), operands[0], compute.UnsafeCastOptions(to))
	}
}

// fromBool gives 0 or 1. Arrow's cast reads a sliced array from the wrong place.
func fromBool[T int64 | float64](to arrow.DataType) operation {
	return unary(to, boolsOf, func(value bool) (T, error) {
		if value {
			return 1, nil
		}
		return 0, nil
	})
}

func toInteger(from, to arrow.DataType) operation {
	switch source := familyOf(from); {
	case source == familyBool:
		return fromBool[int64](to)
	case source == familyInteger && arrow.TypeEqual(commonNumber(from, to), to):
		return castKernel(to)
	case source == familyInteger, source.isTemporal():
		return unary(to, intsOf, func(value int64) (int64, error) {
			if !fitsInteger(value, from, to) {
				return 0, fmt.Errorf("%s does not fit %s", formatInteger(value, from), to)
			}
			return value, nil
		})
	case source == familyFloat:
		return unary(to, floatsOf, func(value float64) (int64, error) { return floatToInteger(value, to) })
	case source == familyDecimal:
		scale := asDecimal(from).GetScale()
		divisor, factor := powerOfTen(scale), powerOfTen(-scale)
		return unary(to, decimalsOf, func(value decimal256.Num) (int64, error) {
			whole := setDigits(new(big.Int), value)
			return parseInteger(whole.Mul(whole, factor).Quo(whole, divisor).String(), to)
		})
	}
	return nil
}

// fitsInteger reports whether an element of one integer type is also a value of another.
func fitsInteger(value int64, from, to arrow.DataType) bool {
	switch bits := bitWidth(to); {
	case value < 0 && from.ID() == arrow.UINT64:
		return to.ID() == arrow.UINT64
	case arrow.IsUnsignedInteger(to.ID()):
		return value >= 0 && (bits == 64 || value < 1<<bits)
	default:
		return value>>(bits-1) == 0 || value>>(bits-1) == -1
	}
}

// floatToInteger truncates toward zero.
func floatToInteger(value float64, to arrow.DataType) (int64, error) {
	whole, lowest := math.Trunc(value), float64(lowestInteger(to))
	switch inRange := whole >= lowest && whole < lowest+math.Ldexp(1, bitWidth(to)); {
	case !inRange:
		return 0, fmt.Errorf("%v does not fit %s", value, to)
	case whole > 0:
		return int64(uint64(whole)), nil
	}
	return int64(whole), nil
}

func toFloat(from, to arrow.DataType) operation {
	switch source := familyOf(from); {
	case from.ID() == arrow.FLOAT16: // Arrow's cast gets subnormal values wrong
		return unary(to, floatsOf, func(value float64) (float64, error) { return value, nil })
	case source == familyBool:
		return fromBool[float64](to)
	case source == familyInteger, source == familyFloat:
		return castKernel(to)
	case source == familyDecimal:
		divisor := math.Pow10(int(asDecimal(from).GetScale()))
		return unary(to, decimalsOf, func(value decimal256.Num) (float64, error) {
			digits, _ := setDigits(new(big.Int), value).Float64()
			return digits / divisor, nil
		})
	}
	return nil
}

func fromString(to arrow.DataType) operation {
	switch target := familyOf(to); {
	case target == familyBool:
		return unary(to, textsOf, parseBool)
	case target == familyInteger:
		return unary(to, textsOf, func(text string) (int64, error) { return parseInteger(text, to) })
	case target == familyFloat:
		return unary(to, textsOf, parseFloat)
	case target == familyDecimal:
		return stringToDecimal(asDecimal(to))
	case target.isTemporal():
		return stringToTemporal(to)
	}
	return nil
}

func trimBlanks(text string) string { return strings.Trim(text, " \t\r\n") }

func parseBool(text string) (bool, error) {
	switch strings.ToLower(trimBlanks(text)) {
	case "true", "t", "yes", "y", "on", "1":
		return true, nil
	case "false", "f", "no", "n", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%s is not a boolean", quote(text))
}

func parseInteger(text string, to arrow.DataType) (int64, error) {
	value := parseNumber(trimBlanks(text))
	if familyOf(value.typ) != familyInteger || !fitsInteger(value.whole, value.typ, to) {
		return 0, fmt.Errorf("%s is not a value of type %s", quote(text), to)
	}
	return value.whole, nil
}

func parseFloat(text string) (float64, error) {
	value, err := strconv.ParseFloat(trimBlanks(text), 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) || strings.ContainsAny(text, "xX_") {
		return 0, fmt.Errorf("%s is not a number", quote(text))
	}
	return value, nil
}

func toText(from, to arrow.DataType) operation {
	switch source := familyOf(from); {
	case source.isText():
		check := source == familyBytes && familyOf(to) == familyString
		return unary(to, textsOf, func(text string) (string, error) {
			if check && !utf8.ValidString(text) {
				return "", fmt.Errorf("%s is not UTF-8", quote(text))
			}
			return text, nil
		})
	case familyOf(to) == familyBytes:
		return nil
	case source == familyBool:
		return unary(to, boolsOf, func(value bool) (string, error) { return strconv.FormatBool(value), nil })
	case source == familyInteger:
		return unary(to, intsOf, func(value int64) (string, error) { return formatInteger(value, from), nil })
	case source == familyFloat:
		return unary(to, floatsOf, func(value float64) (string, error) { return formatFloat(value, bitWidth(from)), nil })
	case source == familyDecimal:
		scale := asDecimal(from).GetScale()
		return unary(to, decimalsOf, func(value decimal256.Num) (string, error) { return formatDecimal(value, scale), nil })
	case source.isTemporal():
		return temporalToString(from, to)
	}
	return nil
}

func formatInteger(value int64, t arrow.DataType) string {
	if t.ID() == arrow.UINT64 {
		return strconv.FormatUint(uint64(value), 10)
	}
	return strconv.FormatInt(value, 10)
}

// formatFloat spells a float as Lance does: 2.0, 0.001, 1e20, inf.
func formatFloat(value float64, bits int) string {
	switch {
	case math.IsNaN(value):
		return "NaN"
	case math.IsInf(value, 1):
		return "inf"
	case math.IsInf(value, -1):
		return "-inf"
	}
	mantissa, exponentText, _ := strings.Cut(strconv.FormatFloat(value, 'e', -1, bits), "e")
	exponent, _ := strconv.Atoi(exponentText)
	lowest, highest := -5, 15
	if bits == 32 {
		lowest, highest = -6, 12
	}
	if exponent < lowest || exponent > highest {
		return mantissa + "e" + strconv.Itoa(exponent)
	}
	text := strconv.FormatFloat(value, 'f', -1, bits)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}
