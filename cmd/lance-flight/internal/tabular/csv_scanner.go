package tabular

import (
	"fmt"
	"strings"
)

// csvScanner cuts text into records. Unlike encoding/csv it keeps a CRLF inside a cell, and takes any line end, a quote
// inside a bare cell (5" disk) and spaces around a quoted one, while still refusing a quote that never closes.
type csvScanner struct {
	window
	line      int
	delimiter byte
	// padded says that spaces around a bare cell are layout.
	padded bool
	// literal says that a quote is text like any other.
	literal bool
}

type record struct {
	line, lastLine int
	cells          []string
}

// cell returns a column's text without the spaces around it, or "" if the record is too short.
func (r record) cell(column int) string {
	if column >= len(r.cells) {
		return ""
	}
	return strings.TrimSpace(r.cells[column])
}

// filled counts the cells that hold more than spaces.
func (r record) filled() int {
	count := 0
	for _, cell := range r.cells {
		if strings.TrimSpace(cell) != "" {
			count++
		}
	}
	return count
}

// width is the number of cells up to the last filled one.
func (r record) width() int {
	width := len(r.cells)
	for width > 0 && strings.TrimSpace(r.cells[width-1]) == "" {
		width--
	}
	return width
}

// more reports whether any text is left. It brings the rest of the line, and its end, into the window.
func (s *csvScanner) more() bool {
	for {
		end := strings.IndexAny(s.rest, "\r\n")
		if (end >= 0 && strings.TrimLeft(s.rest[end:], "\r") != "") || !s.extend() {
			return s.rest != ""
		}
	}
}

// next reads a record, reusing cells.
func (s *csvScanner) next(cells []string) (record, error) {
	result := record{line: s.line, cells: cells[:0]}
	s.more()
	for {
		cell, err := s.cell()
		if err != nil {
			return result, err
		}
		result.cells = append(result.cells, cell)
		if s.rest == "" || s.rest[0] != s.delimiter {
			result.lastLine = s.line
			s.skipLine()
			return result, nil
		}
		s.rest = s.rest[1:]
	}
}

// nextLenient reads a record, or a line as it is written if its quotes make no record.
func (s *csvScanner) nextLenient() record {
	start := *s
	result, err := s.next(nil)
	if err != nil {
		*s = start
		s.literal = true
		result, _ = s.next(nil)
		s.literal = start.literal
	}
	return result
}

func (s *csvScanner) skipTo(line int) {
	for s.more() && s.line < line {
		s.skipLine()
	}
}

// skipLine passes the rest of the line and its end.
func (s *csvScanner) skipLine() {
	end := strings.IndexAny(s.rest, "\r\n")
	if end < 0 {
		s.rest = ""
		return
	}
	// A CRLF that was written in text mode on Windows has two CRs.
	if afterReturns := strings.TrimLeft(s.rest[end:], "\r"); strings.HasPrefix(afterReturns, "\n") {
		s.rest = afterReturns[1:]
	} else {
		s.rest = s.rest[end+1:]
	}
	s.line++
}

func (s *csvScanner) endsCell(c byte) bool { return c == s.delimiter || c == '\n' || c == '\r' }

func (s *csvScanner) cell() (string, error) {
	if quoted, ok := strings.CutPrefix(strings.TrimLeft(s.rest, " "), `"`); ok && !s.literal {
		s.rest = quoted
		return s.quotedCell()
	}
	end := 0
	for end < len(s.rest) && !s.endsCell(s.rest[end]) {
		end++
	}
	cell := s.rest[:end]
	s.rest = s.rest[end:]
	if s.padded {
		cell = strings.Trim(cell, " ")
	}
	return cell, nil
}

const quotesAdvice = "--quotes " + QuotesLiteral + " keeps all quotes as text"

func (s *csvScanner) quotedCell() (string, error) {
	end := s.closingQuote()
	if end < 0 {
		return "", fmt.Errorf("line %d: a quote opens and never closes, before %s; %s",
			s.line, excerpt(s.rest), quotesAdvice)
	}
	text := s.rest[:end]
	s.rest = s.rest[end+1:]
	lines := lineEnds(text)
	if lines > 0 {
		s.more()
	}
	s.rest = strings.TrimLeft(s.rest, " ")
	if s.rest != "" && !s.endsCell(s.rest[0]) {
		return "", fmt.Errorf(`line %d: text follows the closing quote of %s; write an inner quote twice (""), or %s`,
			s.line, excerpt(text), quotesAdvice)
	}
	s.line += lines
	return strings.ReplaceAll(text, `""`, `"`), nil
}

// closingQuote returns where the first quote is that is not doubled, or -1.
func (s *csvScanner) closingQuote() int {
	for from := 0; ; {
		found := strings.IndexByte(s.rest[from:], '"')
		switch end := from + found; {
		case (found < 0 || end == len(s.rest)-1) && s.extend():
		case found < 0:
			return -1
		case strings.HasPrefix(s.rest[end:], `""`):
			from = end + 2
		default:
			return end
		}
	}
}
