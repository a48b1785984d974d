package jsonb

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
)

// member is a value of a container, with its key if that is an object.
type member struct {
	key  string
	kind uint32
	data []byte
}

// AppendBinary appends the stored form of JSON text.
func AppendBinary(out, text []byte) ([]byte, error) {
	if !json.Valid(text) {
		return nil, fmt.Errorf("not JSON: %w", json.Unmarshal(text, new(json.RawMessage)))
	}
	tokens := json.NewDecoder(bytes.NewReader(text))
	tokens.UseNumber()
	root, err := parseValue(tokens, 0)
	switch {
	case err != nil:
		return nil, err
	case root.kind == containerEntry:
		return append(out, root.data...), nil
	}
	return appendMembers(binary.BigEndian.AppendUint32(out, scalarContainer), []member{root})
}

func parseValue(tokens *json.Decoder, depth int) (member, error) {
	token, err := tokens.Token()
	switch token := token.(type) {
	case json.Delim:
		data, err := parseContainer(tokens, token == '{', depth+1)
		return member{kind: containerEntry, data: data}, err
	case string:
		return member{kind: stringEntry, data: []byte(token)}, nil
	case json.Number:
		return member{kind: numberEntry, data: encodeNumber(string(token))}, nil
	case bool:
		if token {
			return member{kind: trueEntry}, nil
		}
		return member{kind: falseEntry}, nil
	}
	return member{kind: nullEntry}, err
}

func parseContainer(tokens *json.Decoder, isObject bool, depth int) ([]byte, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("JSON nested more than %d deep", maxDepth)
	}
	var values []member
	for tokens.More() {
		var key member
		var err error
		if isObject {
			if key, err = parseValue(tokens, depth); err != nil {
				return nil, err
			}
		}
		value, err := parseValue(tokens, depth)
		if err != nil {
			return nil, err
		}
		value.key = string(key.data)
		values = append(values, value)
	}
	if _, err := tokens.Token(); err != nil {
		return nil, err
	}
	if !isObject {
		return appendMembers(binary.BigEndian.AppendUint32(nil, arrayContainer|uint32(len(values))), values)
	}
	slices.SortFunc(values, func(a, b member) int { return cmp.Compare(a.key, b.key) })
	keys := make([]member, len(values), 2*len(values))
	for i, value := range values {
		if i > 0 && value.key == values[i-1].key {
			return nil, fmt.Errorf("a JSON object has the key %.80q twice", value.key)
		}
		keys[i] = member{kind: stringEntry, data: []byte(value.key)}
	}
	return appendMembers(binary.BigEndian.AppendUint32(nil, objectContainer|uint32(len(values))), append(keys, values...))
}

func appendMembers(out []byte, members []member) ([]byte, error) {
	for _, m := range members {
		if len(m.data) > lengthMask {
			return nil, errors.New("a JSON value is larger than 256 MiB")
		}
		out = binary.BigEndian.AppendUint32(out, m.kind|uint32(len(m.data)))
	}
	for _, m := range members {
		out = append(out, m.data...)
	}
	return out, nil
}

// encodeNumber stores an integer in the fewest of 1, 2, 4 and 8 bytes, and anything else as a double.
func encodeNumber(text string) []byte {
	if value, err := strconv.ParseUint(text, 10, 64); err == nil {
		return encodeInteger(unsignedNumber, value, value)
	}
	if value, err := strconv.ParseInt(text, 10, 64); err == nil {
		return encodeInteger(signedNumber, uint64(value), uint64(^value)<<1)
	}
	// The text is a valid number, so the only error is that of range, which comes with an infinity.
	switch value, _ := strconv.ParseFloat(text, 64); {
	case math.IsInf(value, 1):
		return []byte{infinityNumber}
	case math.IsInf(value, -1):
		return []byte{minusInfinityNumber}
	default:
		return binary.BigEndian.AppendUint64([]byte{floatNumber}, math.Float64bits(value))
	}
}

// encodeInteger stores as many low bytes of value as significant needs.
func encodeInteger(kind byte, value, significant uint64) []byte {
	if value == 0 {
		return []byte{zeroNumber}
	}
	size := 1
	for size < 8 && significant>>(8*size) != 0 {
		size *= 2
	}
	return append([]byte{kind}, binary.BigEndian.AppendUint64(nil, value)[8-size:]...)
}
