package load

import (
	"io/fs"
	"iter"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/wire"
)

var heap = memory.NewGoAllocator()

// sheet is rows from one source. Their small values are in memory, and of the others it knows where they are.
type sheet struct {
	source string
	length int
	// slot is nil unless the sheet is on the shelf.
	slot    *slot
	rows    []sourceRow
	columns []sheetColumn
	// place says where in the source a row is, as in "line 7".
	place func(row int) string
	// key tells whether the dataset has a row already. Without one, only all its values do.
	key wire.Key
	// name is the column that says which file a row is of, if there is one. aliases are the names that the dataset may
	// have for a shard, which all rows are of.
	name    string
	aliases []string
	// listed says that the rows are a manifest's, so that a file may have several.
	listed bool
	// root is the folder that the names start from, if the rows are the files of folders.
	root string
	// exported says that the columns are a dataset's own, so that one which is not nullable stays so.
	exported bool
}

func (p *Plan) addSheet(s *sheet, rows int) {
	s.length = rows
	s.rows = make([]sourceRow, rows)
	for i := range s.rows {
		s.rows[i] = sourceRow{sheet: s, index: i}
	}
	p.sheets = append(p.sheets, s)
}

// sheetColumn has either values or contents. Contents are blobs, or text if the field says so.
type sheetColumn struct {
	field    arrow.Field
	values   arrow.Array
	contents []content
	// items are the contents of the blobs inside the values' lists and structs.
	items []content
	// derived says that the values follow from the file, so that others in the dataset are no sign of another file.
	derived bool
	// named says that the sheet's name column lists the contents.
	named bool
}

func (c *sheetColumn) holdsFiles() bool {
	return c != nil && c.contents != nil && tabular.IsBlob(c.field)
}

// content is where the bytes of one value are. The zero value is a null.
type content struct {
	// uri is for the server to store or fetch. Without one, the bytes are read from file.
	uri, file    string
	offset, size int64
	// member says that the bytes are a part of the file, and not all of it.
	member bool
	// shared says that other rows may have this content too, which can then be stored once.
	shared bool
	// ingested says that the server copies the bytes in from where only it can read them.
	ingested bool
	// listed says that the server listed the object, and so gave its size and can hash it.
	listed bool
}

func (c content) isNull() bool { return c.uri == "" && c.file == "" }

// uploaded is how many bytes the content sends.
func (c content) uploaded() int64 {
	if c.uri != "" {
		return 0
	}
	return c.size
}

// referenced returns local content as a reference to it. No range can be empty, so an empty member is left as it is.
func (c content) referenced() content {
	if c.file != "" && (c.size > 0 || !c.member) {
		path := filepath.ToSlash(c.file)
		c.uri = (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(path, "/")}).String()
	}
	return c
}

// fileContent returns a whole local file.
func (p *Plan) fileContent(absolute string, info fs.FileInfo) content {
	c := content{file: absolute, size: info.Size()}
	if p.options.Reference {
		return c.referenced()
	}
	return c
}

var uriScheme = regexp.MustCompile(`^(?i)([a-z][a-z0-9+.-]+://|file:/)`)

func isURI(text string) bool { return uriScheme.MatchString(text) }

func (s *sheet) column(name string) *sheetColumn {
	for i := range s.columns {
		if s.columns[i].field.Name == name {
			return &s.columns[i]
		}
	}
	return nil
}

func valueColumn(name string, builder array.Builder) sheetColumn {
	return sheetColumn{field: arrow.Field{Name: name, Type: builder.Type()}, values: builder.NewArray()}
}

// run is consecutive rows of a sheet.
type run struct {
	sheet    *sheet
	from, to int
}

func (r run) rows() []sourceRow { return r.sheet.rows[r.from:r.to] }

func (s *sheet) whole() run { return run{s, 0, s.length} }

func everyRow(*sourceRow) bool { return true }

// runsOf opens no sheet, so of the rows on the shelf it can tell only their standing.
func runsOf(sheets []*sheet, wanted func(*sourceRow) bool) (runs []run) {
	closed := new(sourceRow)
	for _, s := range sheets {
		for i := range s.length {
			row := closed
			if s.rows != nil {
				row = &s.rows[i]
			} else {
				*row = s.closedRow(i)
			}
			if wanted(row) {
				runs = extend(runs, row)
			}
		}
	}
	return runs
}

func extend(runs []run, row *sourceRow) []run {
	if last := len(runs) - 1; last >= 0 && runs[last].sheet == row.sheet && runs[last].to == row.index {
		runs[last].to++
		return runs
	}
	return append(runs, run{row.sheet, row.index, row.index + 1})
}

// eachRun yields each run with its sheet open. It ends early if the shelf has a fault.
func eachRun(runs []run) iter.Seq[run] {
	return func(yield func(run) bool) {
		for rest, more := runs, true; more && len(rest) > 0 && rest[0].sheet.open(); {
			s := rest[0].sheet
			for ; more && len(rest) > 0 && rest[0].sheet == s; rest = rest[1:] {
				more = yield(rest[0])
			}
			s.close()
		}
	}
}

func eachRow(runs []run) iter.Seq[*sourceRow] {
	return func(yield func(*sourceRow) bool) {
		for r := range eachRun(runs) {
			for i := range r.rows() {
				if !yield(&r.rows()[i]) {
					return
				}
			}
		}
	}
}

// place says where the first row is.
func (r run) place() string { return r.sheet.source + ": " + r.sheet.place(r.from) }

// key spells that of the first row.
func (r run) key() string {
	for row := range eachRow([]run{r}) {
		return row.key()
	}
	return ""
}

// rowID orders the rows of some sheets.
type rowID uint64

func idOf(sheet, row int) rowID { return rowID(sheet)<<32 | rowID(row) }

func (id rowID) sheet() int { return int(id >> 32) }

// in returns the run of this row alone.
func (id rowID) in(sheets []*sheet) run {
	row := int(uint32(id))
	return run{sheets[id.sheet()], row, row + 1}
}

func numbered(sheets []*sheet) iter.Seq2[*sourceRow, rowID] {
	return func(yield func(*sourceRow, rowID) bool) {
		for i, s := range sheets {
			for row := range eachRow([]run{s.whole()}) {
				if !yield(row, idOf(i, row.index)) {
					return
				}
			}
		}
	}
}

func rowsIn(runs []run) (rows int64) {
	for _, r := range runs {
		rows += int64(r.to - r.from)
	}
	return rows
}

func (r *sourceRow) place() string { return r.sheet.source + ": " + r.sheet.place(r.index) }

// content is null for a column that has none.
func (r *sourceRow) content(name string) content {
	if column := r.sheet.column(name); column != nil && column.contents != nil {
		return column.contents[r.index]
	}
	return content{}
}

// contents yields all that the row has in these columns, however nested.
func (r *sourceRow) contents(schema *arrow.Schema) iter.Seq[content] {
	return func(yield func(content) bool) {
		for i := range r.sheet.columns {
			column := &r.sheet.columns[i]
			if (column.contents == nil && column.items == nil) || !schema.HasField(column.field.Name) {
				continue
			}
			for c := range column.contentsAt(r.index) {
				if !yield(c) {
					return
				}
			}
		}
	}
}

// uploaded is how many bytes of blobs and text files the row sends in these columns.
func (r *sourceRow) uploaded(schema *arrow.Schema) (size int64) {
	for c := range r.contents(schema) {
		size += c.uploaded()
	}
	return size
}

func (r *sourceRow) ingests() bool {
	return slices.ContainsFunc(r.sheet.columns, func(c sheetColumn) bool { return r.content(c.field.Name).ingested })
}
