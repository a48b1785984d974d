package convert

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/wire"
)

const (
	// A filling stops near these, so that memory does not follow the size of a batch.
	fillRows  = 32 << 10
	fillBytes = 4 << 20
	// maxRowBytes bounds one sent row once it is expanded. Blob payloads do not count.
	maxRowBytes = 2 * wire.MaxMessageBytes
)

// Table is a plan for converting batches, and the rows converted last. It is not safe for concurrent use.
type Table struct {
	// Columns are in the order of the fields wanted, without those that were not sent.
	Columns []*Column
	// Wanted and Sent give each column's index among the fields wanted and among those sent.
	Wanted, Sent []int

	fillers []filler
	gauge   gauge
	rows    int
	step    int
}

// NewTable plans the conversion of the fields sent to those wanted, which it matches by name. A blob field is wanted if
// its metadata says so. A nullable field that was not sent gets no column.
func NewTable(sent, wanted []arrow.Field) (*Table, error) {
	sources, err := matchFields("", sent, wanted)
	if err != nil {
		return nil, err
	}
	t := &Table{step: fillRows}
	plan := planner{gauge: &t.gauge}
	for i, source := range sources {
		if source < 0 {
			continue
		}
		column := plan.column(wanted[i], wanted[i].Name, nil)
		fill, err := plan.field(column, sent[source])
		if err != nil {
			return nil, err
		}
		t.Columns, t.fillers = append(t.Columns, column), append(t.fillers, fill)
		t.Wanted, t.Sent = append(t.Wanted, i), append(t.Sent, source)
	}
	t.Reset()
	return t, nil
}

// NewStoredTable returns a table for rearranging rows that are stored already. stored gives each field's stored type.
// Nothing is checked, and blob columns hold descriptors.
func NewStoredTable(fields []arrow.Field, stored []arrow.DataType) (*Table, error) {
	t := &Table{step: fillRows}
	plan := planner{gauge: &t.gauge, stored: true}
	for i, field := range fields {
		column := plan.column(field, field.Name, stored[i])
		fill, err := plan.values(column, stored[i])
		if err != nil {
			return nil, err
		}
		t.Columns, t.fillers = append(t.Columns, column), append(t.fillers, fill)
		t.Wanted, t.Sent = append(t.Wanted, i), append(t.Sent, i)
	}
	t.Reset()
	return t, nil
}

// matchFields returns the index of the field sent for each one wanted, or -1.
func matchFields(prefix string, sent, wanted []arrow.Field) ([]int, error) {
	names, byName := make([]string, len(wanted)), make(map[string]int, len(wanted))
	for i, field := range wanted {
		names[i], byName[field.Name] = field.Name, i
	}
	sources := slices.Repeat([]int{-1}, len(wanted))
	for i, field := range sent {
		at, known := byName[field.Name]
		if !known {
			return nil, wire.Errorf(wire.SchemaMismatch, "column %q (%s) is not in the dataset%s",
				prefix+field.Name, field.Type, wire.Hint(field.Name, names))
		}
		if sources[at] >= 0 {
			return nil, wire.Errorf(wire.SchemaMismatch, "column %q was sent twice", prefix+field.Name)
		}
		sources[at] = i
	}
	for i, field := range wanted {
		if sources[i] < 0 && !field.Nullable {
			return nil, wire.Errorf(wire.SchemaMismatch, "column %q (%s) was not sent and is not nullable", prefix+field.Name, field.Type)
		}
	}
	return sources, nil
}

// Len returns the rows that the last Fill converted.
func (t *Table) Len() int { return t.rows }

// Size returns about how many bytes the rows take, without blob payloads.
func (t *Table) Size() int { return t.gauge.used }

// Reset empties the table, and lets go of what it borrowed.
func (t *Table) Reset() {
	t.rows, t.gauge = 0, gauge{limit: math.MaxInt32}
	for _, column := range t.Columns {
		column.reset()
	}
}

// Fill replaces the table's rows with some of the batch's, from start on: at least one, and as many as are small enough
// together. Len says how many. Messages count rows from base, the number of the batch's first.
func (t *Table) Fill(batch []arrow.Array, start, end int, base uint64) error {
	for {
		n := min(t.step, end-start)
		err := t.fill(batch, start, start+n)
		switch {
		case err == nil:
			if n == t.step && t.gauge.used < fillBytes/3 {
				t.step = min(2*t.step, fillRows)
			}
			return nil
		case errors.Is(err, errTooWide) && n > 1:
			t.step = n / 2
		default:
			return t.blame(batch, start, start+n, base, err)
		}
	}
}

func (t *Table) fill(batch []arrow.Array, start, end int) error {
	t.Reset()
	if t.gauge.limit = fillBytes; end-start == 1 {
		t.gauge.limit = maxRowBytes
	}
	for i, fill := range t.fillers {
		if err := fill(batch[t.Sent[i]].Data(), start, end); err != nil {
			return err
		}
	}
	t.rows = end - start
	return nil
}

// blame finds the first row that fails alone, so that filling need not track rows through every nesting.
func (t *Table) blame(batch []arrow.Array, start, end int, base uint64, cause error) error {
	for row := start; row < end; row++ {
		if err := t.fill(batch, row, row+1); err != nil {
			return fmt.Errorf("row %d: %w", base+uint64(row), classify(err))
		}
	}
	return classify(cause)
}

func classify(err error) error {
	if errors.Is(err, errTooWide) {
		return wire.Errorf(wire.TooLarge, "the values expand to more than %d MiB; keep large ones in a blob column", maxRowBytes>>20)
	}
	return err
}

// Append adds values start to end of source to one column of a stored table. Its blobs remember origin.
func (t *Table) Append(column int, source arrow.Array, start, end, origin int) error {
	t.gauge.origin = origin
	return classify(t.fillers[column](source.Data(), start, end))
}
