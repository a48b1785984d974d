package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
)

// tokens reads JSON in place. A ticket may list a million ids, so numbers cost no allocation.
type tokens struct {
	data []byte
	at   int
	// entries counts those of the lists read so far.
	entries int
}

// peek returns the next byte that is not white space, or 0 at the end.
func (t *tokens) peek() byte {
	for ; t.at < len(t.data); t.at++ {
		if c := t.data[t.at]; c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

func (t *tokens) atEnd() bool { return t.peek() == 0 && t.at == len(t.data) }

func (t *tokens) accept(c byte) bool {
	if t.peek() != c {
		return false
	}
	t.at++
	return true
}

func (t *tokens) literal(word string) bool {
	if t.peek() != word[0] || !bytes.HasPrefix(t.data[t.at:], []byte(word)) {
		return false
	}
	t.at += len(word)
	return true
}

func (t *tokens) expected(what string) error {
	return fmt.Errorf("expected %s at byte %d of the JSON, found %s", what, t.at, t.describeNext())
}

func (t *tokens) describeNext() string {
	switch c := t.peek(); {
	case t.atEnd():
		return "its end"
	case c == '[':
		return "a list"
	case c == '{':
		return "an object"
	}
	next := t.data[t.at:min(len(t.data), t.at+32)]
	if end := bytes.IndexAny(next[1:], ",]} \n"); end >= 0 {
		next = next[:end+1]
	}
	return fmt.Sprintf("%#q", next)
}

// object calls member after each key; member reads the value.
func (t *tokens) object(member func(key string) error) error {
	return t.sequence('{', '}', "an object", func(int) error {
		key, err := t.text()
		if err != nil {
			return err
		}
		if !t.accept(':') {
			return t.expected("a colon")
		}
		return member(key)
	})
}

func (t *tokens) list(entry func(i int) error) error { return t.sequence('[', ']', "a list", entry) }

// flatLength returns how many entries the next list has at most, if it holds only numbers.
func (t *tokens) flatLength() int {
	list, _, _ := bytes.Cut(t.data[t.at:], []byte("]"))
	return bytes.Count(list, []byte(",")) + 1
}

// listsLeft returns how many lists at most are still to come.
func (t *tokens) listsLeft() int { return bytes.Count(t.data[t.at:], []byte("[")) }

func (t *tokens) sequence(opener, closer byte, what string, entry func(i int) error) error {
	if !t.accept(opener) {
		return t.expected(what)
	}
	if t.accept(closer) {
		return nil
	}
	for i := 0; ; i++ {
		if err := entry(i); err != nil {
			return err
		}
		if t.accept(closer) {
			return nil
		}
		if !t.accept(',') {
			return t.expected("a comma or " + string(closer))
		}
	}
}

func (t *tokens) text() (string, error) {
	if t.peek() != '"' {
		return "", t.expected("a string")
	}
	start, plain := t.at, true
	for i := start + 1; i < len(t.data); i++ {
		switch c := t.data[i]; {
		case c == '\\':
			plain = false
			i++
		case c < ' ':
			plain = false
		case c == '"' && plain:
			t.at = i + 1
			return string(t.data[start+1 : i]), nil
		case c == '"':
			var text string
			if err := json.Unmarshal(t.data[start:i+1], &text); err != nil {
				return "", fmt.Errorf("the string at byte %d of the JSON: %w", start, err)
			}
			t.at = i + 1
			return text, nil
		}
	}
	return "", fmt.Errorf("the string at byte %d of the JSON does not end", start)
}

func (t *tokens) boolean() (bool, error) {
	if t.literal("true") {
		return true, nil
	}
	if t.literal("false") {
		return false, nil
	}
	return false, t.expected("true or false")
}

func (t *tokens) unsigned() (uint64, error) {
	quoted := t.peek() == '"'
	first := t.at
	if quoted {
		first++
	}
	value, end, fits := uint64(0), first, true
	for ; end < len(t.data) && t.data[end]-'0' <= 9; end++ {
		digit := uint64(t.data[end] - '0')
		fits = fits && value <= (math.MaxUint64-digit)/10
		value = value*10 + digit
	}
	var after byte
	if end < len(t.data) {
		after = t.data[end]
	}
	if end == first || !fits || (quoted && after != '"') || after == '.' || after == 'e' || after == 'E' {
		return 0, t.expected("an integer from 0 to 2^64-1")
	}
	t.at = end
	if quoted {
		t.at++
	}
	return value, nil
}

// float also takes the NaN and Infinity that Python writes, so that their refusal can say what is wrong with them.
func (t *tokens) float() (float64, error) {
	t.peek()
	rest := t.data[t.at:]
	end := bytes.IndexAny(rest, ",]} \t\r\n")
	value, err := strconv.ParseFloat(string(rest[:max(end, 0)]), 64)
	if err != nil {
		return 0, t.expected("a number")
	}
	t.at += end
	return value, nil
}
