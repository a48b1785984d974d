package tabular

import (
	"fmt"
	"strings"
)

// Quotes says what a double quote at the start of a cell means.
type Quotes string

const (
	// QuotesEnclose is the rule of RFC 4180, which pandas and Excel follow.
	QuotesEnclose Quotes = "enclose"
	// QuotesLiteral makes each line a row and each quote text, as in most speech corpora.
	QuotesLiteral Quotes = "literal"
)

// quotesAreLiteral reads the rows both ways, and fails if they make a different table each way and nothing tells which
// is meant. Commas and semicolons come with RFC 4180. Files with other delimiters often follow no rule of quoting.
func (d *csvDocument) quotesAreLiteral() (bool, error) {
	enclosed, literal := d.start, d.start
	literal.literal = true
	if !literal.text.hasQuote || !d.fitsAll(literal) {
		return false, nil
	}
	standard := d.start.delimiter == ',' || d.start.delimiter == ';'
	if !d.fitsAll(enclosed) {
		return !standard, nil
	}
	// Excel also encloses the cells that hold a comma, and ends its lines with a CR.
	likeExcel := literal.text.hasReturn
	var bare, doubled bool
	var doubt error
	for enclosed.more() {
		row, written := enclosed.nextLenient(), literal.nextLenient()
		for literal.line < enclosed.line || (literal.more() && !enclosed.more()) {
			if next := literal.nextLenient(); next.filled() > 0 && (!standard || next.resembles(written)) {
				return false, quoteDoubt(row.line, fmt.Sprintf("a quote opens that closes on line %d, "+
					"but each of these lines could be a row", row.lastLine))
			}
		}
		if standard || row.lastLine > row.line {
			continue
		}
		for i, text := range row.cells {
			stripped := i < len(written.cells) && text != written.cells[i]
			bare = bare || (!stripped && strings.Contains(text, `"`))
			doubled = doubled || (stripped && strings.Contains(text, `"`))
			likeExcel = likeExcel && stripped == strings.Contains(text, ",")
			if stripped && doubt == nil {
				doubt = quoteDoubt(row.line, fmt.Sprintf("the quotes around %s may be part of it", excerpt(text)))
			}
		}
	}
	switch {
	case bare && !doubled:
		return true, nil
	case !bare && (doubled || likeExcel):
		return false, nil
	}
	return false, doubt
}

func quoteDoubt(line int, doubt string) error {
	return fmt.Errorf("line %d: %s; pass --quotes %s to keep quotes as text, or --quotes %s if they only wrap cells",
		line, doubt, QuotesLiteral, QuotesEnclose)
}

// fitsAll reports whether every row that a scanner reads has the header's columns.
func (d *csvDocument) fitsAll(scanner csvScanner) bool {
	for scanner.more() {
		row, err := scanner.next(nil)
		if err != nil || (row.filled() > 0 && !d.fits(row)) {
			return false
		}
	}
	return true
}
