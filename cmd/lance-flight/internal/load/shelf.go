package load

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/spool"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
)

// shelf keeps the sheets of tables and buckets on disk, so that memory does not follow their length. Such a sheet has
// rows, values and contents only while it is open.
type shelf struct {
	file spool.File
	mu   sync.Mutex
	// err is why a sheet did not open. Whatever went through rows since then may have missed some.
	err error
}

func (h *shelf) fault() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.err
}

// slot is where a sheet is on the shelf.
type slot struct {
	shelf            *shelf
	values, contents *io.SectionReader
	readers          int
	// standings outlast the rows. They are nil while all are the zero value.
	standings []standing
}

// shelveSheet adds a sheet, and puts it away.
func (p *Plan) shelveSheet(s *sheet, rows int) error {
	s.length = rows
	s.slot = &slot{shelf: &p.shelf}
	p.sheets = append(p.sheets, s)
	defer s.empty()
	return s.save()
}

// save writes an open sheet's values and contents to the shelf, if it has a place there.
func (s *sheet) save() (err error) {
	if s.slot == nil {
		return nil
	}
	var fields []arrow.Field
	var values []arrow.Array
	var contents []byte
	for _, column := range s.columns {
		if column.values != nil {
			fields = append(fields, arrow.Field{Type: column.values.DataType(), Nullable: true})
			values = append(values, column.values)
		}
		contents = appendContents(appendContents(contents, column.contents), column.items)
	}
	s.slot.values, err = s.slot.shelf.file.Add(func(w io.Writer) error {
		batch := array.NewRecordBatch(arrow.NewSchema(fields, nil), values, int64(s.length))
		return ipc.NewWriter(w, ipc.WithSchema(batch.Schema())).Write(batch)
	})
	if err != nil {
		return err
	}
	s.slot.contents, err = s.slot.shelf.file.Add(func(w io.Writer) error {
		_, err := w.Write(contents)
		return err
	})
	return err
}

// open reports whether the sheet's rows can be used until it is closed. If not, the shelf has the fault.
func (s *sheet) open() bool {
	if s.slot == nil {
		return true
	}
	h := s.slot.shelf
	h.mu.Lock()
	defer h.mu.Unlock()
	if s.slot.readers == 0 {
		if err := s.restore(); err != nil {
			h.err = cmp.Or(h.err, fmt.Errorf("%s: reading its rows from the temporary folder: %w", s.source, err))
			return false
		}
	}
	s.slot.readers++
	return true
}

func (s *sheet) close() {
	if s.slot == nil {
		return
	}
	s.slot.shelf.mu.Lock()
	defer s.slot.shelf.mu.Unlock()
	s.slot.readers--
	if s.slot.readers > 0 {
		return
	}
	for i := range s.rows {
		if s.slot.standings == nil && s.rows[i].standing != (standing{}) {
			s.slot.standings = make([]standing, s.length)
		}
		if s.slot.standings != nil {
			s.slot.standings[i] = s.rows[i].standing
		}
	}
	s.empty()
}

// empty leaves what tells a column of values from one of contents.
func (s *sheet) empty() {
	s.rows = nil
	for i := range s.columns {
		column := &s.columns[i]
		column.items = nil
		if column.values != nil {
			column.values = noValues
		} else {
			column.contents = []content{}
		}
	}
}

var noValues = tabular.Nulls(arrow.Null, 0)

func (s *sheet) restore() error {
	reader, err := ipc.NewReader(io.NewSectionReader(s.slot.values, 0, s.slot.values.Size()))
	if err != nil {
		return err
	}
	batch, err := reader.Read()
	if err != nil {
		return err
	}
	encoded, err := io.ReadAll(io.NewSectionReader(s.slot.contents, 0, s.slot.contents.Size()))
	if err != nil {
		return err
	}
	values, contents := batch.Columns(), contentDecoder{encoded}
	for i := range s.columns {
		column := &s.columns[i]
		column.contents = contents.next()
		column.items = contents.next()
		if column.values != nil {
			column.values = values[0]
			values = values[1:]
		}
	}
	rows := make([]sourceRow, s.length)
	for i := range rows {
		rows[i] = s.closedRow(i)
	}
	s.rows = rows
	return nil
}

// closedRow returns what is known of a row without opening its sheet.
func (s *sheet) closedRow(i int) sourceRow {
	row := sourceRow{sheet: s, index: i}
	if s.slot.standings != nil {
		row.standing = s.slot.standings[i]
	}
	return row
}

func (c *content) flags() [4]*bool { return [4]*bool{&c.member, &c.shared, &c.ingested, &c.listed} }

func appendContents(to []byte, contents []content) []byte {
	to = binary.AppendVarint(to, int64(len(contents)))
	for _, c := range contents {
		var flags int64
		for bit, flag := range c.flags() {
			if *flag {
				flags |= 1 << bit
			}
		}
		for _, number := range [...]int64{flags, c.offset, c.size} {
			to = binary.AppendVarint(to, number)
		}
		to = appendText(appendText(to, c.uri), c.file)
	}
	return to
}

func appendText(to []byte, text string) []byte {
	return append(binary.AppendVarint(to, int64(len(text))), text...)
}

// contentDecoder reads what appendContents wrote.
type contentDecoder struct{ rest []byte }

func (d *contentDecoder) next() []content {
	count := d.number()
	if count == 0 {
		return nil
	}
	contents := make([]content, count)
	for i := range contents {
		flags := d.number()
		contents[i] = content{offset: d.number(), size: d.number(), uri: d.text(), file: d.text()}
		for bit, flag := range contents[i].flags() {
			*flag = flags&(1<<bit) != 0
		}
	}
	return contents
}

func (d *contentDecoder) number() int64 {
	number, length := binary.Varint(d.rest)
	d.rest = d.rest[length:]
	return number
}

func (d *contentDecoder) text() string {
	length := d.number()
	text := string(d.rest[:length])
	d.rest = d.rest[length:]
	return text
}
