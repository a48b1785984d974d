package tabular

import (
	"fmt"
	"slices"
	"strings"
)

// csvDocument is the rows below a header.
type csvDocument struct {
	table *Table
	start csvScanner
	// header is "" where a column has no name. Those columns are left out.
	header     []string
	headerLine int
}

func newCSVDocument(table *Table, start csvScanner, header record) (*csvDocument, error) {
	d := &csvDocument{table: table, start: start, headerLine: header.line}
	d.start.padded = header.width() > 1
	seen := map[string]bool{}
	for i, cell := range header.cells[:header.width()] {
		name := cleanName(cell)
		if name != "" && seen[name] {
			return nil, fmt.Errorf("line %d: two columns are called %s", header.line, excerpt(name))
		}
		seen[name] = true
		d.header = append(d.header, name)
		d.start.padded = d.start.padded && (i == 0 || strings.HasPrefix(cell, " "))
	}
	return d, nil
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
		if row.filled() == 0 {
			continue
		}
		if slices.EqualFunc(row.cells[:row.width()], d.header, func(cell, name string) bool { return cleanName(cell) == name }) && d.headerLine > 0 {
			d.table.note("line %d repeats the header, and was passed over", row.line)
			continue
		}
		if values, err = d.valuesOf(row, values[:0]); err == nil {
			err = visit(row.line, values)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *csvDocument) valuesOf(row record, values []any) ([]any, error) {
	if len(row.cells) < len(d.header) || row.width() > len(d.header) {
		advice := "an empty cell still needs its delimiter, and notes below the table must go"
		if len(row.cells) > len(d.header) {
			advice = fmt.Sprintf("a cell that holds %q needs quotes around it, and every column a name", d.start.delimiter)
		}
		return nil, fmt.Errorf("line %d: the header has %d cells and this row %d, in %s; %s",
			row.line, len(d.header), len(row.cells), excerpt(strings.Join(row.cells, string(d.start.delimiter))), advice)
	}
	for i, name := range d.header {
		switch text := row.cells[i]; {
		case name != "" && text == "":
			values = append(values, nil)
		case name != "":
			values = append(values, cell(text))
		case strings.TrimSpace(text) == "":
		case i == 0 && strings.Trim(text, "0123456789") == "":
			d.table.note("the first column has no name and holds row numbers, so it was left out")
		default:
			return nil, fmt.Errorf("line %d: column %d holds %s, but has no name on line %d", row.line, i+1, excerpt(text), d.headerLine)
		}
	}
	return values, nil
}
