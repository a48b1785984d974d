package tabular

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

const encodingAdvice = "save it as UTF-8, or name its encoding with --encoding, " +
	"as in windows-1252, shift_jis or utf-16le"

// Decode returns text as UTF-8. It is in the encoding of its byte order mark, or else the named one, or else UTF-8.
func Decode(content []byte, name string) (string, error) {
	d, err := newTextDecoder(content, name)
	if err != nil {
		return "", err
	}
	decoded, _, err := transform.Bytes(d, content)
	if err != nil {
		return "", fmt.Errorf("%w; %s", err, encodingAdvice)
	}
	text := string(decoded)
	return text, d.check(text, 1)
}

type textDecoder struct {
	transform.Transformer
	// passesThrough says that the text is UTF-8 already.
	passesThrough bool
}

func newTextDecoder(head []byte, name string) (textDecoder, error) {
	scheme, err := encodingNamed(name)
	if err != nil {
		return textDecoder{}, err
	}
	d := textDecoder{unicode.BOMOverride(scheme.NewDecoder()), scheme == encoding.Nop}
	switch {
	case begins(head, "\xff\xfe\x00\x00", "\x00\x00\xfe\xff"):
		d = textDecoder{Transformer: utf32.UTF32(utf32.LittleEndian, utf32.ExpectBOM).NewDecoder()}
	case begins(head, "\xff\xfe", "\xfe\xff"):
		d.passesThrough = false
	case begins(head, "\ufeff"):
		d.passesThrough = true
	}
	return d, nil
}

func begins(head []byte, marks ...string) bool {
	return slices.ContainsFunc(marks, func(mark string) bool { return bytes.HasPrefix(head, []byte(mark)) })
}

// check finds fault with decoded text that starts on a line. A decoder writes U+FFFD for what it cannot read. In UTF-8
// that is passed through, the character is the user's.
func (d textDecoder) check(text string, line int) error {
	for at, r := range text {
		var fault string
		switch {
		case r == 0:
			fault = "holds a NUL byte; if this is text,"
		case r != utf8.RuneError:
		case !d.passesThrough:
			fault = "is not valid in this encoding;"
		case !strings.HasPrefix(text[at:], "\ufffd"):
			fault = "is not UTF-8;"
		}
		if fault != "" {
			return fmt.Errorf("line %d %s %s", line+lineEnds(text[:at]), fault, encodingAdvice)
		}
	}
	return nil
}

// pieces yields a stream as checked UTF-8, cut where no character, line end or mark at a line's start is split.
func (d textDecoder) pieces(encoded io.Reader) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		scanner := bufio.NewScanner(transform.NewReader(encoded, d))
		scanner.Buffer(make([]byte, windowBytes), maxRowBytes)
		scanner.Split(cutPiece)
		for line := 1; scanner.Scan(); {
			piece := scanner.Text()
			if scanner.Err() != nil {
				break
			}
			if !yield(piece, d.check(piece, line)) {
				return
			}
			line += lineEnds(piece)
		}
		if err := scanner.Err(); err != nil {
			yield("", err)
		}
	}
}

func cutPiece(data []byte, atEnd bool) (int, []byte, error) {
	if atEnd && len(data) > 0 {
		return len(data), data, nil
	}
	for end := len(data) - 1; end > 0; end-- {
		if utf8.RuneStart(data[end]) && !strings.ContainsRune("\r\n\x1a", rune(data[end-1])) {
			return end, data[:end], nil
		}
	}
	return 0, nil, nil
}

// pythonNames are spellings that Python users know, which neither registry has.
var pythonNames = map[string]string{
	"latin-1": "latin1", "mac-roman": "macintosh", "macroman": "macintosh", "cp932": "shift_jis", "cp936": "gbk",
	"cp949": "euc-kr", "cp950": "big5", "utf-16-le": "utf-16le", "utf-16-be": "utf-16be",
}

func encodingNamed(name string) (encoding.Encoding, error) {
	dashed := strings.ReplaceAll(strings.ToLower(name), "_", "-")
	switch dashed {
	case "", "utf8", "utf-8", "utf-8-sig":
		return encoding.Nop, nil
	}
	for _, spelling := range []string{name, dashed, pythonNames[dashed]} {
		if scheme, err := htmlindex.Get(spelling); err == nil {
			return scheme, nil
		}
		if scheme, err := ianaindex.IANA.Encoding(spelling); err == nil && scheme != nil {
			return scheme, nil
		}
	}
	return nil, fmt.Errorf("--encoding: none is called %q; try windows-1252, shift_jis, gbk or macintosh", name)
}

// lineEnds counts the ends of lines, whichever way they end.
func lineEnds(text string) int {
	return strings.Count(text, "\n") + strings.Count(text, "\r") - strings.Count(text, "\r\n")
}
