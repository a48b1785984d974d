package sql

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lance-flight/lance-flight/wire"
)

type tokenKind int

const (
	tokenEnd tokenKind = iota
	tokenWord
	tokenBackquoted
	tokenDoubleQuoted
	tokenString
	tokenHex
	tokenNumber
	tokenParameter
	tokenSymbol
)

// position counts characters from 1.
type position int32

func (p position) at() position { return p }

// errorf reports a mistake at this position.
func (p position) errorf(format string, args ...any) error {
	return wire.Errorf(wire.BadRequest, "at position %d: %w", p, fmt.Errorf(format, args...))
}

type token struct {
	position
	kind   tokenKind
	text   string // without its quotes
	offset int    // in bytes
}

// is reports whether the token is this symbol, or this keyword in any case.
func (t token) is(text string) bool {
	return (t.kind == tokenWord || t.kind == tokenSymbol) && equalFoldASCII(t.text, text)
}

func (t token) String() string {
	if t.kind == tokenEnd {
		return "the end"
	}
	return quote(t.text)
}

// quote shows a user's text in a message, short enough to leave room for the hint after it.
func quote(text string) string {
	const longest = 60
	if utf8.RuneCountInString(text) > longest {
		return fmt.Sprintf("%.*q...", longest, text)
	}
	return fmt.Sprintf("%q", text)
}

// equalFoldASCII ignores the case of ASCII letters alone, as Lance does for names.
func equalFoldASCII(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range len(a) {
		if upperASCII(a[i]) != upperASCII(b[i]) {
			return false
		}
	}
	return true
}

func upperASCII(c byte) byte {
	if 'a' <= c && c <= 'z' {
		return c - 'a' + 'A'
	}
	return c
}

// symbols are tried in order, so a symbol precedes its prefixes.
var symbols = []string{
	",", "(", ")", "<=", ">=", "<>", "!=", "==", "||", "::", "!~", "=", "<", ">",
	"+", "-", "*", "/", "%", ".", "[", "]", ";", "~",
}

type lexer struct {
	text, rest string
	position
}

func (l *lexer) take(size int) string {
	taken := l.rest[:size]
	l.rest = l.rest[size:]
	l.position += position(utf8.RuneCountInString(taken))
	return taken
}

func (l *lexer) next() (token, error) {
	if err := l.skipBlanks(); err != nil {
		return token{}, err
	}
	next := token{position: l.position, offset: len(l.text) - len(l.rest)}
	var err error
	next.kind, next.text, err = l.scan()
	return next, err
}

func (l *lexer) scan() (tokenKind, string, error) {
	if l.rest == "" {
		return tokenEnd, "", nil
	}
	first, _ := utf8.DecodeRuneInString(l.rest)
	switch {
	case first == '\'':
		return l.quoted(tokenString)
	case first == '"':
		return l.quoted(tokenDoubleQuoted)
	case first == '`':
		return l.quoted(tokenBackquoted)
	case (first == 'x' || first == 'X') && strings.HasPrefix(l.rest[1:], "'"):
		l.take(1)
		return l.quoted(tokenHex)
	case strings.HasPrefix(l.rest, "0x"):
		return tokenHex, l.take(wordLength(l.rest))[2:], nil
	case digitCount(l.rest) > 0, first == '.' && digitCount(l.rest[1:]) > 0:
		return tokenNumber, l.take(numberLength(l.rest)), nil
	case first == '?':
		return tokenParameter, l.take(1), nil
	case first == '$' && digitCount(l.rest[1:]) > 0:
		return tokenParameter, l.take(1 + digitCount(l.rest[1:])), nil
	case unicode.IsLetter(first), strings.ContainsRune("_@#", first):
		return tokenWord, l.take(wordLength(l.rest)), nil
	}
	for _, symbol := range symbols {
		if strings.HasPrefix(l.rest, symbol) {
			return tokenSymbol, l.take(len(symbol)), nil
		}
	}
	return tokenEnd, "", l.errorf("unexpected character %q", first)
}

// skipBlanks passes white space and comments.
func (l *lexer) skipBlanks() error {
	for {
		l.take(len(l.rest) - len(strings.TrimLeftFunc(l.rest, unicode.IsSpace)))
		switch {
		case strings.HasPrefix(l.rest, "--"):
			line, _, _ := strings.Cut(l.rest, "\n")
			l.take(len(line))
		case strings.HasPrefix(l.rest, "/*"):
			body, _, closed := strings.Cut(l.rest[2:], "*/")
			if !closed {
				return l.errorf("this comment is never closed")
			}
			l.take(len(body) + len("/**/"))
		default:
			return nil
		}
	}
}

// quoted reads up to the closing quote. A doubled quote stands for itself, and a backslash is an ordinary character.
func (l *lexer) quoted(kind tokenKind) (tokenKind, string, error) {
	mark := l.rest[:1]
	for end := 1; ; end++ {
		length := strings.Index(l.rest[end:], mark)
		if length < 0 {
			return tokenEnd, "", l.errorf("this %s is never closed", mark)
		}
		end += length + 1
		if !strings.HasPrefix(l.rest[end:], mark) {
			return kind, strings.ReplaceAll(l.take(end)[1:end-1], mark+mark, mark), nil
		}
	}
}

func wordLength(text string) int {
	return len(text) - len(strings.TrimLeftFunc(text, func(r rune) bool {
		return unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) || strings.ContainsRune("_@#$", r)
	}))
}

func digitCount(text string) int {
	count := 0
	for count < len(text) && '0' <= text[count] && text[count] <= '9' {
		count++
	}
	return count
}

// numberLength measures the unsigned number that text starts with.
func numberLength(text string) int {
	end := digitCount(text)
	if strings.HasPrefix(text[end:], ".") {
		end += 1 + digitCount(text[end+1:])
	}
	if end+1 < len(text) && upperASCII(text[end]) == 'E' {
		exponent := end + 1
		if text[exponent] == '+' || text[exponent] == '-' {
			exponent++
		}
		if digits := digitCount(text[exponent:]); digits > 0 {
			return exponent + digits
		}
	}
	return end
}
