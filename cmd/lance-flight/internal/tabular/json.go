package tabular

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/lance-flight/lance-flight/wire"
)

// object is a JSON object, with its keys in their order.
type object []member

type member struct {
	key   string
	value any
}

// omitted is the value of a key that an object does not have.
type omitted struct{}

func (o object) get(key string) any {
	if i := slices.IndexFunc(o, func(m member) bool { return m.key == key }); i >= 0 {
		return o[i].value
	}
	return omitted{}
}

// MarshalJSON keeps the order of the keys.
func (o object) MarshalJSON() ([]byte, error) {
	text := []byte{'{'}
	for i, m := range o {
		if i > 0 {
			text = append(text, ',')
		}
		text = fmt.Appendf(text, "%s:%s", jsonText(m.key), jsonText(m.value))
	}
	return append(text, '}'), nil
}

func jsonText(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // What was decoded can be encoded.
	return strings.TrimSuffix(text.String(), "\n")
}

// hugeNumber is how JSON can spell infinity.
const hugeNumber = "1e999"

var stringOrPythonNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\bNaN\b|\bInfinity\b`)

// withoutPythonNumbers respells what Python's json module writes and JSON lacks. pandas means a missing value by NaN.
func withoutPythonNumbers(text string) string {
	if !strings.Contains(text, "NaN") && !strings.Contains(text, "Infinity") {
		return text
	}
	return stringOrPythonNumber.ReplaceAllStringFunc(text, func(found string) string {
		switch found {
		case "NaN":
			return "null"
		case "Infinity":
			return hugeNumber
		}
		return found
	})
}

// jsonDocument is a run of objects, on their own or in an array, however they are spread over lines.
type jsonDocument struct {
	shard  *Shard
	text   *text
	keys   []string
	places map[string]int
}

func (d *jsonDocument) names() []string       { return d.keys }
func (*jsonDocument) commaMayBeDecimal() bool { return false }

func (d *jsonDocument) each(visit func(line int, values []any) error) error {
	s := jsonScanner{window: window{text: d.text}, line: 1}
	inArray := s.take('[')
	var values []any
	for s.more() && s.rest[0] == '{' {
		line := s.line
		row, err := s.object()
		if err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
		if inArray {
			s.take(',')
		}
		if len(row) == 0 {
			d.shard.note(emptyRowsNote)
			continue
		}
		if values, err = d.valuesOf(row, values); err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
		if err := visit(line, values); err != nil {
			return err
		}
	}
	closed := !inArray || s.take(']')
	switch {
	case s.more():
		return fmt.Errorf("line %d: each row must be a JSON object, not %s", s.line, excerpt(firstLine(s.rest)))
	case !closed:
		return fmt.Errorf("line %d: the JSON array never closes; the file may have been cut short", s.line)
	}
	return nil
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return strings.TrimSpace(line)
}

// jsonScanner cuts text into objects.
type jsonScanner struct {
	window
	line int
}

// more passes over space, and reports whether anything follows it.
func (s *jsonScanner) more() bool {
	for {
		if rest := strings.TrimLeft(s.rest, " \t\r\n"); rest != "" || !s.extend() {
			s.advance(len(s.rest) - len(rest))
			return rest != ""
		}
	}
}

func (s *jsonScanner) advance(bytes int) {
	s.line += lineEnds(s.rest[:bytes])
	s.rest = s.rest[bytes:]
}

// take passes over a mark if that is next.
func (s *jsonScanner) take(mark byte) bool {
	found := s.more() && s.rest[0] == mark
	if found {
		s.advance(1)
	}
	return found
}

func (s *jsonScanner) object() (object, error) {
	length := s.objectLength()
	written := s.rest[:length]
	value, err := decodeValue(newDecoder(withoutPythonNumbers(written)), 0)
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("the JSON ends before this row does; the file may have been cut short")
	case err != nil:
		return nil, fmt.Errorf("not valid JSON: %w, in %s", err, excerpt(firstLine(written)))
	}
	s.advance(len(written))
	return value.(object), nil
}

// objectLength brings the next object into the window. One that never closes is as long as all that could be read.
func (s *jsonScanner) objectLength() int {
	var depth int
	var quoted, escaped bool
	for i := 0; i < len(s.rest) || s.extend(); i++ {
		switch c := s.rest[i]; {
		case escaped:
			escaped = false
		case c == '"':
			quoted = !quoted
		case quoted:
			escaped = c == '\\'
		case c == '{':
			depth++
		case c == '}' && depth == 1:
			return i + 1
		case c == '}':
			depth--
		}
	}
	return len(s.rest)
}

func (d *jsonDocument) valuesOf(row object, values []any) ([]any, error) {
	for _, m := range row {
		if _, known := d.places[m.key]; !known {
			if len(d.keys) == wire.MaxColumns {
				return nil, fmt.Errorf("the rows have more than %d different keys", wire.MaxColumns)
			}
			d.places[m.key] = len(d.keys)
			d.keys = append(d.keys, m.key)
		}
	}
	values = values[:0]
	for range d.keys {
		values = append(values, omitted{})
	}
	for _, m := range row {
		values[d.places[m.key]] = m.value
	}
	return values, nil
}

func newDecoder(text string) *json.Decoder {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	return decoder
}

func decodeValue(decoder *json.Decoder, depth int) (any, error) {
	token, err := decoder.Token()
	opener, nested := token.(json.Delim)
	if err != nil || !nested {
		return token, err
	}
	if depth >= wire.MaxNesting {
		return nil, fmt.Errorf("values nest more than %d deep", wire.MaxNesting)
	}
	items, members := []any{}, object{}
	for decoder.More() {
		var key json.Token
		if opener == '{' {
			if key, err = decoder.Token(); err != nil {
				return nil, err
			}
		}
		value, err := decodeValue(decoder, depth+1)
		if err != nil {
			return nil, err
		}
		name, named := key.(string)
		switch {
		case !named:
			items = append(items, value)
		case len(members) == wire.MaxColumns:
			return nil, fmt.Errorf("an object has more than %d keys", wire.MaxColumns)
		case slices.ContainsFunc(members, func(m member) bool { return m.key == name }):
			return nil, fmt.Errorf("key %s is given twice", excerpt(name))
		default:
			members = append(members, member{name, value})
		}
	}
	_, err = decoder.Token()
	if opener == '{' {
		return members, err
	}
	return items, err
}
