package jsonb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"
)

var errMalformed = errors.New("malformed binary JSON")

// AppendText appends a stored document as text, spelled as Lance spells it.
func AppendText(out, document []byte) ([]byte, error) {
	if len(document) == 0 {
		return append(out, "null"...), nil
	}
	return appendContainer(out, document, 0)
}

// members reads entries and their bytes in step.
type members struct{ entries, data []byte }

func (m *members) next() (kind uint32, value []byte, err error) {
	entry := binary.BigEndian.Uint32(m.entries)
	length := int(entry & lengthMask)
	if length > len(m.data) {
		return 0, nil, errMalformed
	}
	value, m.entries, m.data = m.data[:length], m.entries[4:], m.data[length:]
	return entry &^ lengthMask, value, nil
}

func appendContainer(out, container []byte, depth int) (_ []byte, err error) {
	if len(container) < 4 || depth > maxDepth {
		return nil, errMalformed
	}
	header := binary.BigEndian.Uint32(container)
	kind, count, brackets := header&containerMask, int(header&^containerMask), "[]"
	entries := count
	switch kind {
	case scalarContainer:
		entries = 1
	case objectContainer:
		entries, brackets = 2*count, "{}"
	case arrayContainer:
	default:
		return nil, errMalformed
	}
	if entries >= len(container)/4 {
		return nil, errMalformed
	}
	values := members{container[4:], container[4+4*entries:]}
	if kind == scalarContainer {
		return appendMember(out, &values, depth)
	}
	keys := values
	for range entries - count {
		if keyKind, _, err := values.next(); err != nil || keyKind != stringEntry {
			return nil, errMalformed
		}
	}
	out = append(out, brackets[0])
	for i := range count {
		if i > 0 {
			out = append(out, ',')
		}
		if kind == objectContainer {
			if out, err = appendMember(out, &keys, depth); err != nil {
				return nil, err
			}
			out = append(out, ':')
		}
		if out, err = appendMember(out, &values, depth); err != nil {
			return nil, err
		}
	}
	return append(out, brackets[1]), nil
}

func appendMember(out []byte, m *members, depth int) ([]byte, error) {
	kind, value, err := m.next()
	if err != nil {
		return nil, err
	}
	switch kind {
	case nullEntry:
		return append(out, "null"...), nil
	case falseEntry:
		return append(out, "false"...), nil
	case trueEntry:
		return append(out, "true"...), nil
	case stringEntry:
		return appendString(out, value)
	case numberEntry:
		return appendNumber(out, value)
	case containerEntry:
		return appendContainer(out, value, depth+1)
	}
	return nil, errMalformed
}

func appendString(out, text []byte) ([]byte, error) {
	const escaped, letters = "\"\\\b\f\n\r\t", `"\bfnrt`
	if !utf8.Valid(text) {
		return nil, errMalformed
	}
	out = append(out, '"')
	for _, c := range text {
		if c >= ' ' && c != '"' && c != '\\' {
			out = append(out, c)
		} else if i := strings.IndexByte(escaped, c); i >= 0 {
			out = append(out, '\\', letters[i])
		} else {
			out = fmt.Appendf(out, `\u%04x`, c)
		}
	}
	return append(out, '"'), nil
}

func appendNumber(out, number []byte) ([]byte, error) {
	if len(number) == 0 {
		return nil, errMalformed
	}
	kind, digits := number[0], number[1:]
	var word uint64
	for _, digit := range digits {
		word = word<<8 | uint64(digit)
	}
	switch unused := 64 - 8*len(digits); {
	case kind == zeroNumber:
		return append(out, '0'), nil
	case kind == nanNumber, kind == infinityNumber, kind == minusInfinityNumber:
		return append(out, "null"...), nil
	case kind == unsignedNumber && unused >= 0:
		return strconv.AppendUint(out, word, 10), nil
	case kind == signedNumber && unused >= 0:
		return strconv.AppendInt(out, int64(word<<unused)>>unused, 10), nil
	case kind == floatNumber && unused == 0:
		return appendFloat(out, math.Float64frombits(word)), nil
	case kind == decimalNumber && len(digits) > 8 && len(digits) <= 34:
		return appendDecimal(out, digits[:(len(digits)-1)&^7], int(digits[len(digits)-1])), nil
	}
	return nil, errMalformed
}

func appendFloat(out []byte, value float64) []byte {
	size := math.Abs(value)
	switch {
	case math.IsNaN(value) || math.IsInf(value, 0):
		return append(out, "null"...)
	case size == 0 || size >= 1e-5 && size < 1e16:
		start := len(out)
		if out = strconv.AppendFloat(out, value, 'f', -1, 64); bytes.IndexByte(out[start:], '.') < 0 {
			out = append(out, ".0"...)
		}
		return out
	}
	out = strconv.AppendFloat(out, value, 'e', -1, 64)
	if last := len(out) - 1; out[last-1] == '0' && out[last-2] == '-' {
		out = append(out[:last-1], out[last]) // One digit of exponent is not padded.
	}
	return out
}

// appendDecimal spells a two's-complement integer with scale digits after the point. Older releases stored these.
func appendDecimal(out, integer []byte, scale int) []byte {
	value := new(big.Int).SetBytes(integer)
	if integer[0] >= 0x80 {
		value.Sub(value, new(big.Int).Lsh(big.NewInt(1), uint(8*len(integer))))
	}
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	return append(out, new(big.Rat).SetFrac(value, unit).FloatString(scale)...)
}
