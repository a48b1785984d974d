package tabular

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	utf16 "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const encodingAdvice = "save the file as UTF-8, or name its encoding with --encoding, as in windows-1251, shift_jis or macintosh"

// decode returns the content as UTF-8 without byte order marks.
func (t *Table) decode(content []byte, name string) (string, error) {
	scheme, err := encodingOf(content, name)
	if err != nil {
		return "", err
	}
	text := string(content)
	switch {
	case scheme != nil && scheme != utf16.UTF8:
		if text, err = scheme.NewDecoder().String(text); err != nil {
			return "", fmt.Errorf("decoding the text: %w", err)
		}
		if at := strings.IndexRune(text, utf8.RuneError); at >= 0 && (name != "" || at+len("\ufffd") == len(text)) {
			return "", fmt.Errorf("line %d is not valid %s; %s", lineAt(text, at), scheme, encodingAdvice)
		}
	case !utf8.ValidString(text):
		line := lineAt(text, firstInvalid(text))
		western, _ := charmap.Windows1252.NewDecoder().String(text)
		if scheme != nil || holdsUTF8(text) || !readsAsWestern(western) {
			return "", fmt.Errorf("line %d is not UTF-8; %s", line, encodingAdvice)
		}
		t.note("line %d is not UTF-8, so the file was read as windows-1252; --encoding names another", line)
		text = western
	}
	// Files that were joined have a mark at the start of each, and DOS tools end theirs with Ctrl-Z.
	text = strings.ReplaceAll(strings.TrimLeft(text, "\ufeff"), "\n\ufeff", "\n")
	text = strings.TrimRight(text, "\x1a\x00")
	if at := strings.IndexByte(text, 0); at >= 0 {
		return "", fmt.Errorf("line %d holds a NUL byte, so this is not text, or not in one encoding throughout", lineAt(text, at))
	}
	return text, nil
}

// encodingOf returns the encoding that the content declares or the user names, or nil.
func encodingOf(content []byte, name string) (encoding.Encoding, error) {
	switch begins := func(mark string) bool { return bytes.HasPrefix(content, []byte(mark)) }; {
	case begins("\xef\xbb\xbf"):
		return utf16.UTF8, nil
	case begins("\xff\xfe\x00\x00"), begins("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.LittleEndian, utf32.ExpectBOM), nil
	case begins("\xff\xfe"), begins("\xfe\xff"):
		return utf16.UTF16(utf16.LittleEndian, utf16.ExpectBOM), nil
	case name != "":
		return encodingNamed(name)
	}
	// UTF-16 without a mark shows in the zero bytes of its ASCII characters.
	var zeros [2]int
	sample := content[:min(len(content), 512)]
	for i, b := range sample {
		if b == 0 {
			zeros[i%2]++
		}
	}
	switch {
	case zeros[1] > len(sample)/4 && zeros[0] < len(sample)/16+1:
		return utf16.UTF16(utf16.LittleEndian, utf16.IgnoreBOM), nil
	case zeros[0] > len(sample)/4 && zeros[1] < len(sample)/16+1:
		return utf16.UTF16(utf16.BigEndian, utf16.IgnoreBOM), nil
	}
	return nil, nil
}

// pythonNames are spellings that Python users know, which neither registry has.
var pythonNames = map[string]string{
	"latin-1": "latin1", "utf-8-sig": "utf-8", "mac-roman": "macintosh", "macroman": "macintosh",
	"cp932": "shift_jis", "cp936": "gbk", "cp949": "euc-kr", "cp950": "big5", "utf-16-le": "utf-16le", "utf-16-be": "utf-16be",
}

func encodingNamed(name string) (encoding.Encoding, error) {
	dashed := strings.ReplaceAll(strings.ToLower(name), "_", "-")
	for _, spelling := range []string{name, dashed, pythonNames[dashed]} {
		if scheme, err := htmlindex.Get(spelling); err == nil {
			return scheme, nil
		}
		if scheme, err := ianaindex.IANA.Encoding(spelling); err == nil && scheme != nil {
			return scheme, nil
		}
	}
	return nil, fmt.Errorf("no encoding is called %q; try windows-1252, windows-1251, shift_jis, gbk, euc-kr or macintosh", name)
}

func firstInvalid(text string) int {
	for i, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], "\ufffd") {
			return i
		}
	}
	return len(text)
}

// holdsUTF8 reports whether some character takes several bytes, which seldom happens by chance.
func holdsUTF8(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf && r != utf8.RuneError })
}

// readsAsWestern reports whether text decoded as windows-1252 looks like a Western language. Other scripts come out as
// long runs of accented letters, and other Latin code pages put capitals and symbols inside words.
func readsAsWestern(text string) bool {
	runes, run := []rune(" "+text+" "), 0
	for i, r := range runes {
		if r < utf8.RuneSelf {
			run = 0
			continue
		}
		before, after := runes[i-1], runes[i+1]
		if run++; r == '\u00a0' {
			run = 0
		}
		insideWord := unicode.IsLetter(before) && unicode.IsLetter(after)
		switch {
		case run > 3, r == utf8.RuneError, unicode.IsControl(r), strings.ContainsRune("ƒˆ˜‡¤¦¨¬¯¸", r):
			return false
		case unicode.IsUpper(r) && unicode.IsLower(before):
			return false
		case insideWord && !unicode.IsLetter(r) && !strings.ContainsRune("’´–—…·\u00a0\u00ad", r):
			return false
		case run == 3 && unicode.IsLetter(r) && unicode.IsLetter(before) && unicode.IsLetter(runes[i-2]):
			return false
		}
	}
	return true
}

// lineAt returns the line that a byte is on, whichever way lines end.
func lineAt(text string, at int) int { return 1 + lineEnds(text[:at]) }

func lineEnds(text string) int {
	return strings.Count(text, "\n") + strings.Count(text, "\r") - strings.Count(text, "\r\n")
}
