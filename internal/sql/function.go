package sql

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
	"golang.org/x/text/cases"
)

// function says how many arguments a function takes. binder.call gives it its meaning.
type function struct{ least, most int }

const anyNumber = math.MaxInt

var functions = map[string]function{
	"lower": {1, 1}, "upper": {1, 1}, "length": {1, 1}, "char_length": {1, 1}, "character_length": {1, 1},
	"octet_length": {1, 1}, "starts_with": {2, 2}, "ends_with": {2, 2}, "contains": {2, 2}, "substr": {2, 3},
	"regexp_like": {2, 2}, "regexp_match": {2, 2}, "||": {2, 2}, "sha256": {1, 1}, "md5": {1, 1},
	"abs": {1, 1}, "round": {1, 2}, "floor": {1, 1}, "ceil": {1, 1}, "isnan": {1, 1},
	"coalesce": {1, anyNumber}, "nullif": {2, 2}, "is_valid": {1, 1}, "hash": {1, 1},
	"date_trunc": {2, 2}, "date_part": {2, 2},
	"now": {0, 0}, "current_timestamp": {0, 0}, "current_date": {0, 0}, "to_timestamp": {1, 1},
	"array_has": {2, 2}, "array_contains": {2, 2}, "array_has_any": {2, 2}, "array_has_all": {2, 2},
	"array_length": {1, 1}, "array_element": {2, 2},
}

func functionNames() []string { return slices.Sorted(maps.Keys(functions)) }

func (b *binder) call(e *callExpr) *node {
	at := e.position
	signature := functions[e.name]
	switch count := len(e.arguments); {
	case count < signature.least || count > signature.most:
		return b.failf(at, "%s cannot take %d arguments", e.name, count)
	case strings.HasPrefix(e.name, "array_"):
		return b.listCall(e)
	case e.name == "sha256", e.name == "md5":
		return b.digest(e)
	case e.name == "hash":
		return b.hash(e)
	case e.name == "nullif":
		return b.nullIf(e)
	case e.name == "length", e.name == "octet_length":
		if size := b.blobForm(e.arguments[0], BlobSizes, int64Type); size != nil {
			return size
		}
	}
	arguments := b.values(e.arguments)
	switch e.name {
	case "abs":
		return b.abs(at, arguments[0])
	case "round":
		if len(arguments) == 2 {
			return b.roundedTo(at, b.number(arguments[0]), b.integer(arguments[1]))
		}
		return b.rounded(at, arguments[0], math.Round)
	case "floor":
		return b.rounded(at, arguments[0], math.Floor)
	case "ceil":
		return b.rounded(at, arguments[0], math.Ceil)
	case "isnan":
		return b.compare(at, equals, b.cast(b.number(arguments[0]), float64Type), constantOf(at, float64Type, math.NaN()))
	case "coalesce":
		return b.coalesce(at, arguments)
	case "is_valid":
		return b.not(at, b.isNull(at, arguments[0]))
	case "now", "current_timestamp":
		return constantOf(at, arrow.FixedWidthTypes.Timestamp_us, b.scope.Now.UnixMicro())
	case "current_date":
		return constantOf(at, dateType, dateAt(b.scope.Now.UTC()))
	case "date_trunc":
		return b.dateTrunc(at, arguments[0], arguments[1])
	case "date_part":
		return b.datePart(at, arguments[0], arguments[1])
	case "to_timestamp":
		if arguments[0].family() == familyInteger {
			return b.cast(arguments[0], &arrow.TimestampType{Unit: arrow.Second})
		}
		return b.cast(arguments[0], &arrow.TimestampType{Unit: arrow.Nanosecond})
	}
	return b.textCall(at, e.name, arguments)
}

func (b *binder) textCall(at position, name string, arguments []*node) *node {
	test := func(holds func(text, part string) bool) *node {
		apply := binary(boolType, textsOf, func(text, part string) (bool, error) { return holds(text, part), nil })
		return b.deriveStrict(at, boolType, apply, b.text(arguments[0]), b.text(arguments[1]))
	}
	measure := func(operand *node, size func(string) int) *node {
		apply := unary(int64Type, textsOf, func(text string) (int64, error) { return int64(size(text)), nil })
		return b.deriveStrict(at, int64Type, apply, operand)
	}
	switch name {
	case "lower":
		return b.changeCase(at, arguments[0], strings.ToLower, cases.Lower)
	case "upper":
		return b.changeCase(at, arguments[0], strings.ToUpper, cases.Upper)
	case "starts_with":
		return test(strings.HasPrefix)
	case "ends_with":
		return test(strings.HasSuffix)
	case "contains":
		return test(strings.Contains)
	case "substr":
		return b.substring(at, arguments)
	case "regexp_like":
		return b.regexpLike(at, arguments[0], arguments[1])
	case "regexp_match": // in Lance, whether a list of matches exists, which is never null
		return b.is(at, b.regexpLike(at, arguments[0], arguments[1]), true)
	case "||":
		join := binary(stringType, textsOf, func(x, y string) (string, error) { return x + y, nil })
		return b.deriveStrict(at, stringType, join, b.cast(arguments[0], stringType), b.cast(arguments[1], stringType))
	case "octet_length":
		return measure(b.text(arguments[0]), func(text string) int { return len(text) })
	default:
		if arguments[0].family() == familyBytes {
			return b.textCall(at, "octet_length", arguments)
		}
		return measure(b.text(arguments[0]), utf8.RuneCountInString)
	}
}

// number checks that an argument is a number.
func (b *binder) number(n *node) *node {
	if n.family().isNumber() {
		return n
	}
	if n.family() != familyNull {
		n = b.failf(n.position, "expected a number but found %s", describeNode(n))
	}
	return b.cast(n, float64Type)
}

// integer checks that an argument is a whole number, and makes it an int64.
func (b *binder) integer(n *node) *node {
	if f := n.family(); f != familyInteger && f != familyNull {
		n = b.failf(n.position, "expected a whole number but found %s", describeNode(n))
	}
	return b.cast(n, int64Type)
}

func (b *binder) abs(at position, operand *node) *node {
	operand = b.number(operand)
	t := operand.typ
	switch {
	case arrow.IsSignedInteger(t.ID()):
		return b.deriveStrict(at, int64Type, unary(int64Type, intsOf, func(value int64) (int64, error) {
			if value == math.MinInt64 {
				return 0, fmt.Errorf("abs(%d) overflows int64", value)
			}
			return max(value, -value), nil
		}), operand)
	case familyOf(t) == familyDecimal:
		return b.deriveStrict(at, t, unary(t, decimalsOf, func(value decimal256.Num) (decimal256.Num, error) {
			return value.Abs(), nil
		}), operand)
	}
	return b.deriveStrict(at, t, kernel("abs_unchecked"), operand)
}

func (b *binder) rounded(at position, operand *node, round func(float64) float64) *node {
	operand = b.number(operand)
	t := float64Type
	if operand.family() == familyFloat {
		t = operand.typ
	}
	apply := unary(t, floatsOf, func(value float64) (float64, error) { return round(value), nil })
	return b.deriveStrict(at, t, apply, b.cast(operand, t))
}

// roundedTo keeps some decimal places of a double. With a negative number of them, it rounds to tens or more.
func (b *binder) roundedTo(at position, operand, places *node) *node {
	return b.deriveStrict(at, float64Type, binary(float64Type, floatsOf, func(value, places float64) (float64, error) {
		scale := math.Pow10(int(min(math.Abs(places), 308)))
		switch {
		case places < 0:
			return math.Round(value/scale) * scale, nil
		case math.Abs(value*scale) < 1<<53:
			return math.Round(value*scale) / scale, nil
		}
		return value, nil // it has no more places than that
	}), b.cast(operand, float64Type), b.cast(places, float64Type))
}

func (b *binder) coalesce(at position, arguments []*node) *node {
	common := arrow.Null
	for _, argument := range arguments {
		common = commonType(common, argument.typ)
		if common == nil {
			return b.failf(argument.position, "coalesce cannot mix %s with its other arguments", describeNode(argument))
		}
	}
	var choices []*node
	for _, argument := range arguments {
		if choice := b.cast(argument, common); !choice.isNull() {
			choices = append(choices, choice)
		}
	}
	if len(choices) == 0 {
		return nullNode(at, common)
	}
	return b.fold(&node{position: at, typ: common, compute: func(f *frame) (arrow.Array, error) {
		return firstValues(f, choices)
	}}, choices)
}

// firstValues takes each row from the first choice in which it is not null.
func firstValues(f *frame, choices []*node) (arrow.Array, error) {
	answer := array.MakeArrayOfNull(scratch, choices[0].typ, f.rows)
	for ; len(choices) > 0 && f.needsRows(); choices = choices[1:] {
		values, err := choices[0].evalRows(f)
		if err == nil {
			answer, err = overlay(f, answer, values, answer.IsNull)
		}
		if err != nil {
			return nil, err
		}
		f = f.without(validRows(f.rows, answer))
	}
	return answer, f.ctx.Err()
}
