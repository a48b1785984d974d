package tabular

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lance-flight/lance-flight/internal/set"
)

const (
	headerAdvice = "if the header is on another line, give that with --header-line"
	// NoHeaderAdvice is the remedy for a first row that is data.
	NoHeaderAdvice = "name them with --column-names, as in id,text, or give the header's line with --header-line"
)

// separatorLine is how a file tells Excel its delimiter.
var separatorLine = regexp.MustCompile(`^(?i)"?sep=([[:ascii:]])"?[,;\t]*\r*(\n|\r|$)`)

// csvDocument is the rows below a header.
type csvDocument struct {
	shard *Shard
	start csvScanner
	// header is "" where a column has no name. Those columns are left out.
	header     []string
	headerLine int
	// headsValues says that the header could not be a row.
	headsValues bool
	// headerGiven says that the user named its line, and headerQuoted that it shows quotes to enclose cells.
	headerGiven, headerQuoted bool
}

func (s *Shard) openCSV(text *text) (document, error) {
	options := &s.table.options
	if options.Delimiter >= utf8.RuneSelf || strings.ContainsRune("\"\r\n", options.Delimiter) {
		return nil, fmt.Errorf("%q cannot be a delimiter", options.Delimiter)
	}
	scanner := csvScanner{window: window{text: text}, line: 1, delimiter: byte(options.Delimiter)}
	scanner.literal = options.Quotes == QuotesLiteral
	scanner.more()
	if declared := separatorLine.FindStringSubmatch(scanner.rest); declared != nil {
		scanner.skipLine()
		if scanner.delimiter == 0 {
			scanner.delimiter = declared[1][0]
		}
	}
	scanner.skipTo(options.HeaderLine)
	d := &csvDocument{shard: s, start: scanner, headerGiven: options.HeaderLine > 0}
	var err error
	if len(options.ColumnNames) > 0 {
		err = d.nameColumns(options.ColumnNames)
	} else {
		err = d.readHeader(chooseLayout(scanner, slices.Concat(options.LikelyNames, options.knownNames())))
	}
	if err == nil && options.Quotes == "" && !d.headerQuoted {
		d.start.literal, err = d.quotesAreLiteral()
	}
	d.start.release()
	return d, err
}

// nameColumns takes the user's names for a header. Only the line that the user gave is not a row.
func (d *csvDocument) nameColumns(names []string) error {
	if slices.Contains(names, "") || len(set.Distinct(names)) < len(names) {
		return fmt.Errorf("--column-names: %q does not give each column a name of its own", names)
	}
	d.start.delimiter = delimiterFor(d.start, len(names))
	d.header = names
	if d.headerGiven {
		d.start.nextLenient()
		return nil
	}
	first := d.start
	if row := first.nextLenient(); d.namesColumns(row) {
		return fmt.Errorf("line %d is a header with these names already; leave out --column-names", row.line)
	}
	return nil
}

// readHeader finds the header, and moves the start below it.
func (d *csvDocument) readHeader(l layout) error {
	if len(l.records) == 0 {
		return errors.New("the file has no header that names its columns")
	}
	d.start.delimiter = l.delimiter
	i := 0
	if !d.headerGiven {
		i = l.header()
	}
	header := l.records[i]
	switch rival := l.rival(i); {
	case d.headerGiven:
	case l.isData(i) && l.cells == 1 && isFile(header.cells[0]):
		d.shard.note("the file is a list of files without a header, so its column is called path")
		d.header = []string{"path"}
		return nil
	case l.isData(i):
		return fmt.Errorf("line %d: %s is data, but the first row must name the columns; %s",
			header.line, d.excerpt(header), NoHeaderAdvice)
	case rival >= 0:
		return fmt.Errorf("line %d and line %d could each be the header; say which with --header-line",
			header.line, l.records[rival].line)
	case i > 0:
		d.shard.note("the header is on line %d, and what is above it was passed over; --header-line names another",
			header.line)
	case l.mayBeData(i):
		d.shard.note("line %d, %s, was taken for the header; if it is a row, name the columns with --column-names",
			header.line, d.excerpt(header))
	}
	d.headerLine = header.line
	d.headsValues = header.width() > 1 && l.headsValues(i)
	d.start.skipTo(header.line)
	written := d.start
	written.literal = true
	d.headerQuoted = !slices.Equal(written.nextLenient().cells, header.cells)
	if _, err := d.start.next(nil); err != nil {
		return err
	}
	d.start.padded = header.width() > 1
	seen := map[string]bool{}
	for i, cell := range header.cells[:header.width()] {
		name := strings.Clone(cleanName(cell))
		if name != "" && seen[name] {
			return fmt.Errorf("line %d: two columns are called %s", header.line, excerpt(name))
		}
		seen[name] = true
		d.header = append(d.header, name)
		d.start.padded = d.start.padded && (i == 0 || strings.HasPrefix(cell, " "))
	}
	return nil
}

func (d *csvDocument) names() []string {
	return slices.DeleteFunc(slices.Clone(d.header), func(name string) bool { return name == "" })
}

// commaMayBeDecimal is false where commas part the cells: a quoted "3,7" is then more likely a list.
func (d *csvDocument) commaMayBeDecimal() bool { return d.start.delimiter != ',' }

func (d *csvDocument) each(visit func(line int, values []any) error) error {
	scanner := d.start
	var row record
	var values []any
	for scanner.more() {
		var err error
		if row, err = scanner.next(row.cells); err != nil {
			return err
		}
		switch repeats := d.headerLine > 0 && d.namesColumns(row); {
		case row.filled() == 0:
			if len(row.cells) > 1 {
				d.shard.note(emptyRowsNote)
			}
			continue
		case repeats && d.headsValues:
			d.shard.note("the lines that repeat the header were passed over")
			continue
		case repeats && !d.headerGiven:
			return fmt.Errorf("line %d repeats the header; remove it, or pass --header-line %d to keep it as a row",
				row.line, d.headerLine)
		}
		if values, err = d.valuesOf(row, values[:0]); err != nil {
			return err
		}
		if err := visit(row.line, values); err != nil {
			return err
		}
	}
	return nil
}

func (d *csvDocument) namesColumns(row record) bool {
	same := func(cell, name string) bool { return cleanName(cell) == name }
	return slices.EqualFunc(row.cells[:row.width()], d.header, same)
}

func (d *csvDocument) fits(row record) bool {
	return len(row.cells) >= len(d.header) && row.width() <= len(d.header)
}

func (d *csvDocument) excerpt(row record) string {
	return excerpt(strings.Join(row.cells, string(d.start.delimiter)))
}

func (d *csvDocument) valuesOf(row record, values []any) ([]any, error) {
	if !d.fits(row) && len(d.shard.table.options.ColumnNames) > 0 {
		return nil, fmt.Errorf("line %d: --column-names gives %d columns and this row has %d cells, in %s",
			row.line, len(d.header), len(row.cells), d.excerpt(row))
	}
	if !d.fits(row) {
		advice := "an empty cell still needs its delimiter, and notes below the table must go"
		if len(row.cells) > len(d.header) {
			advice = fmt.Sprintf("a cell that holds %q needs quotes around it", d.start.delimiter)
		}
		return nil, fmt.Errorf("line %d: the header has %d cells and this row %d, in %s; %s; %s",
			row.line, len(d.header), len(row.cells), d.excerpt(row), advice, headerAdvice)
	}
	for i, name := range d.header {
		switch text := row.cells[i]; {
		case name != "" && text == "":
			values = append(values, nil)
		case name != "":
			values = append(values, cell(text))
		case strings.TrimSpace(text) == "":
		case i == 0 && strings.Trim(text, "0123456789") == "":
			d.shard.note("the first column has no name and holds row numbers, so it was left out")
		default:
			return nil, fmt.Errorf("line %d: column %d holds %s, but has no name on line %d; %s",
				row.line, i+1, excerpt(text), d.headerLine, headerAdvice)
		}
	}
	return values, nil
}
