package sql

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
)

// likePattern is a LIKE pattern, cut at each %.
type likePattern []likeSegment

// likeSegment is a stretch of pattern without %: runs of text, with one _ between each and the next.
type likeSegment []string

// Like returns the test of a LIKE pattern whose escape is a backslash.
func Like(pattern string) func(text string) bool { return compileLike(pattern, '\\', false).matches }

// LikeStart returns the test of whether some text with a given start matches a pattern of [Like].
func LikeStart(pattern string) func(start string) bool {
	compiled := compileLike(pattern, '\\', false)
	// NUL is in no name, so it can stand for _.
	head := []rune(strings.Join(compiled[0], "\x00"))
	return func(start string) bool {
		for i, r := range []rune(start) {
			if i == len(head) {
				return len(compiled) > 1
			}
			if head[i] != r && head[i] != 0 {
				return false
			}
		}
		return true
	}
}

func (b *binder) like(e *likeExpr) *node {
	operand, pattern := b.text(b.value(e.operand)), b.text(b.value(e.pattern))
	compile := func(text string) likePattern { return compileLike(text, e.escape, e.ignoreCase) }
	var fixed likePattern
	if pattern.constant != nil && !pattern.isNull() {
		fixed = compile(textsOf(pattern.constant)(0))
	}
	return b.deriveStrict(e.position, boolType, func(f *frame, operands []arrow.Array) (arrow.Array, error) {
		var folded []byte
		texts, patterns := textsOf(operands[0]), textsOf(operands[1])
		return mapRows(f, boolType, operands, func(row int) (bool, error) {
			text := texts(row)
			if e.ignoreCase {
				folded = appendFolded(folded[:0], text)
				text = asString(folded)
			}
			if fixed != nil {
				return fixed.matches(text), nil
			}
			return compile(patterns(row)).matches(text), nil
		})
	}, operand, pattern)
}

// compileLike reads a pattern. The escape makes any character ordinary, and is ordinary itself at the very end.
func compileLike(text string, escape rune, ignoreCase bool) likePattern {
	var pattern likePattern
	var segment likeSegment
	var run []byte
	endRun := func() {
		if ignoreCase {
			run = appendFolded(nil, string(run))
		}
		segment, run = append(segment, string(run)), run[:0]
	}
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == escape && size < len(text):
			text = text[size:]
			_, size = utf8.DecodeRuneInString(text)
			run = append(run, text[:size]...)
		case r == '_':
			endRun()
		case r == '%':
			endRun()
			pattern, segment = append(pattern, segment), nil
		default:
			run = append(run, text[:size]...)
		}
		text = text[size:]
	}
	endRun()
	return append(pattern, segment)
}

// matches anchors the first and last segments, and takes each one between at its earliest place, so it never backtracks
// across a %.
func (p likePattern) matches(text string) bool {
	if len(p) == 3 && p[0].isEmpty() && p[2].isEmpty() && len(p[1]) == 1 {
		return strings.Contains(text, p[1][0])
	}
	text, ok := p[0].cutPrefix(text)
	if !ok || len(p) == 1 {
		return ok && text == ""
	}
	if text, ok = p[len(p)-1].cutSuffix(text); !ok {
		return false
	}
	for _, segment := range p[1 : len(p)-1] {
		if text, ok = segment.cutThrough(text); !ok {
			return false
		}
	}
	return true
}

func (s likeSegment) isEmpty() bool { return len(s) == 1 && s[0] == "" }

func (s likeSegment) cutPrefix(text string) (rest string, ok bool) {
	for i, run := range s {
		if i > 0 {
			_, size := utf8.DecodeRuneInString(text)
			if size == 0 {
				return "", false
			}
			text = text[size:]
		}
		if text, ok = strings.CutPrefix(text, run); !ok {
			return "", false
		}
	}
	return text, true
}

func (s likeSegment) cutSuffix(text string) (rest string, ok bool) {
	for i := len(s) - 1; ; i-- {
		if text, ok = strings.CutSuffix(text, s[i]); !ok || i == 0 {
			return text, ok
		}
		_, size := utf8.DecodeLastRuneInString(text)
		if size == 0 {
			return "", false
		}
		text = text[:len(text)-size]
	}
}

// cutThrough returns what follows the segment's first match.
func (s likeSegment) cutThrough(text string) (rest string, ok bool) {
	for {
		start := strings.Index(text, s[0])
		if start < 0 {
			return "", false
		}
		text = text[start:]
		if rest, ok = s.cutPrefix(text); ok || text == "" {
			return rest, ok
		}
		_, size := utf8.DecodeRuneInString(text)
		text = text[size:]
	}
}

// appendFolded replaces each character by the lowest of those that differ from it only in case.
func appendFolded(folded []byte, text string) []byte {
	for _, r := range text {
		if r < utf8.RuneSelf {
			folded = append(folded, upperASCII(byte(r)))
			continue
		}
		lowest := r
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			lowest = min(lowest, other)
		}
		folded = utf8.AppendRune(folded, lowest)
	}
	return folded
}
