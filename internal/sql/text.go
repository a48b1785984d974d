package sql

import (
	"errors"
	"math"
	"regexp"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/lance-flight/lance-flight/wire"
)

// text checks that an argument is a string or bytes.
func (b *binder) text(n *node) *node {
	if n.family().isText() {
		return n
	}
	if n.family() != familyNull {
		n = b.failf(n.position, "expected a string but found %s", describeNode(n))
	}
	return b.cast(n, stringType)
}

// changeCase follows Unicode's full rules, under which ß becomes SS and a final Σ becomes ς.
func (b *binder) changeCase(
	at position, operand *node, ascii func(string) string, full func(language.Tag, ...cases.Option) cases.Caser,
) *node {
	if operand = b.text(operand); operand.family() == familyBytes {
		operand = b.cast(operand, stringType)
	}
	return b.deriveStrict(at, stringType, func(f *frame, operands []arrow.Array) (arrow.Array, error) {
		caser := full(language.Und) // it has state, so each batch gets its own
		return unary(stringType, textsOf, func(text string) (string, error) {
			if utf8.RuneCountInString(text) == len(text) {
				return ascii(text), nil
			}
			return caser.String(text), nil
		})(f, operands)
	}, operand)
}

// substring counts characters from 1. Places before the first count toward the length.
func (b *binder) substring(at position, arguments []*node) *node {
	length := constantOf(at, int64Type, int64(math.MaxInt64))
	if len(arguments) == 3 {
		length = b.integer(arguments[2])
	}
	return b.deriveStrict(at, stringType, func(f *frame, operands []arrow.Array) (arrow.Array, error) {
		texts, starts, lengths := textsOf(operands[0]), intsOf(operands[1]), intsOf(operands[2])
		return mapRows(f, stringType, operands, func(row int) (string, error) {
			start, length := starts(row), lengths(row)
			if length < 0 {
				return "", errors.New("substr cannot take a negative length")
			}
			if start < 1 {
				start, length = 1, max(length+start, 1)-1
			}
			rest := texts(row)[characterOffset(texts(row), start-1):]
			return rest[:characterOffset(rest, length)], nil
		})
	}, b.cast(b.text(arguments[0]), stringType), b.integer(arguments[1]), length)
}

// characterOffset is where the text's first count characters end.
func characterOffset(text string, count int64) int {
	for offset := range text {
		if count--; count < 0 {
			return offset
		}
	}
	return len(text)
}

func (b *binder) regexpLike(at position, operand, pattern *node) *node {
	operand, pattern = b.text(operand), b.text(pattern)
	switch {
	case pattern.isNull():
		return nullNode(at, boolType)
	case pattern.constant == nil:
		return b.failf(pattern.position, "a regular expression must be a constant")
	}
	source := textsOf(pattern.constant)(0)
	if b.regexpBytes += len(source); b.regexpBytes > wire.MaxRegexpBytes {
		b.fail(wire.Errorf(wire.TooLarge, "at position %d: regular expressions may total %d bytes", pattern.position, wire.MaxRegexpBytes))
		return nullNode(at, boolType)
	}
	compiled, err := regexp.Compile(source)
	if err != nil {
		return b.failf(pattern.position, "%w", err)
	}
	apply := unary(boolType, textsOf, func(text string) (bool, error) { return compiled.MatchString(text), nil })
	return b.deriveStrict(at, boolType, apply, operand)
}
