// Package ticket holds a read as a value, the [Plan]. It makes one from a ticket's JSON, divides it into endpoints,
// and writes those back as JSON. It does no I/O.
package ticket

import (
	"math"
	"slices"
	"strings"

	"github.com/lance-flight/lance-flight/internal/sql"
	"github.com/lance-flight/lance-flight/wire"
)

// Plan says what to read. Tickets, URL actions, SQL and deletes each make one, and package scan runs it. Zero values
// are the defaults: every row and column of the latest version, with blobs as descriptors.
type Plan struct {
	wire.At
	Rows   Rows
	Window Window

	// Columns is nil for all of them, or for none beside Payloads.
	Columns                   []Column
	WithRowID, WithRowAddress bool
	Payloads                  Payloads

	// Blobs is the form of the blob fields of any column that does not give its own.
	Blobs      wire.BlobForm
	URLSeconds *uint64
	Links      wire.LinkOptions
	Portable   bool
	// FailuresAsNull gives null, and the cause in an "error" column, for a blob that cannot be read.
	FailuresAsNull bool

	BatchBytes   int64
	MaxEndpoints int64
	Tuning       wire.Tuning

	// Diff, if set, asks how the rows differ from those of another version. Of the rest, only At applies then.
	Diff *Diff
	// SQL, if set, is a statement to run. None of the rest applies then.
	SQL string
}

// Diff names the other version, and the key. A nil key is the default one.
type Diff struct {
	From uint64
	On   wire.Key
}

// Rows selects rows: those of a list, or else those of Part that pass Filter.
type Rows struct {
	// List is nil if no rows are listed. By says what its numbers are.
	List []uint64
	By   Numbering

	Filter *Filter
	// Sample, if set, keeps some of the rows that pass Filter. Part applies after it.
	Sample *Sample
	Part   *wire.Part

	// Nearest, if set, keeps those of them that are nearest to a vector, in that order.
	Nearest *Nearest
}

// Sample is a number of rows to draw evenly, and the seed that decides which.
type Sample struct{ Size, Seed uint64 }

// Numbering is a way to name a row by a number.
type Numbering string

// A row's place among the live rows, its _rowid and its _rowaddr.
const (
	ByIndex   Numbering = "index"
	ByID      Numbering = "id"
	ByAddress Numbering = "address"
)

// Filter is a condition on rows: either Text, over the stored columns, or a Predicate that is bound to Inputs.
type Filter struct {
	Text string

	Predicate *sql.Predicate
	Inputs    []Column
}

// Window is an offset and a limit, which count selected rows. Either may be nil.
type Window struct{ Offset, Limit *uint64 }

// Bounds returns how many rows to skip, and how many to take at most.
func (w Window) Bounds() (offset, limit int64) {
	if w.Limit == nil {
		return bounded(w.Offset), math.MaxInt64
	}
	return bounded(w.Offset), bounded(w.Limit)
}

// Within returns the part of a list that is within a window.
func Within[T any](w Window, list []T) []T {
	offset, limit := w.Bounds()
	list = list[min(offset, int64(len(list))):]
	return list[:min(limit, int64(len(list)))]
}

// Column is a field, by its dotted name, or _rowid or _rowaddr.
type Column struct {
	Name string
	// As and Blobs, if set, are the column's name in the result and its own form. A ticket can give neither.
	As    string
	Blobs wire.BlobForm
}

// Input returns the column that gives an expression one of its Columns.
func Input(path []string) Column {
	field, form := sql.CutForm(path)
	parts := slices.Clone(field)
	for i, part := range parts {
		if len(parts) > 1 && strings.Contains(part, ".") {
			parts[i] = "`" + part + "`"
		}
	}
	return Column{Name: strings.Join(parts, "."), As: sql.FlatName(path), Blobs: form}
}

// Forms that only a Column can have. Neither reads a payload.
const (
	// BlobSizes gives the length of each value of a blob field, as an int64.
	BlobSizes = sql.BlobSizes
	// BlobsAsStored gives descriptors, and is never made portable.
	BlobsAsStored wire.BlobForm = "stored"
)

// Payloads, if Column is set, starts the result with the columns of read_blobs.
type Payloads struct {
	Column string
	// Ranges has an offset and a length for each listed row, or is nil.
	Ranges [][2]uint64
	// ChunkBytes is the size at which a payload is cut into rows, or zero.
	ChunkBytes int64
}

// Range returns the part of a blob of some size that is wanted of the row at a place in the selection.
func (p *Payloads) Range(place, size int64) (offset, length int64, err error) {
	if p.Ranges == nil {
		return 0, size, nil
	}
	start, count := p.Ranges[place][0], p.Ranges[place][1]
	if start > uint64(size) || count > uint64(size)-start {
		return 0, 0, wire.Errorf(wire.RangeOutOfBounds,
			"range %d, [%d, %d], does not fit the blob's %d bytes", place, start, count, size)
	}
	return int64(start), int64(count), nil
}

// WantsURLs reports whether the plan needs URLs to be signed.
func (p *Plan) WantsURLs() bool {
	isURL := func(c Column) bool { return c.Blobs == wire.BlobURLs }
	filter := p.Rows.Filter
	return p.Blobs == wire.BlobURLs || slices.ContainsFunc(p.Columns, isURL) ||
		filter != nil && slices.ContainsFunc(filter.Inputs, isURL)
}

// MemorySize estimates what a running read holds of the plan.
func (p *Plan) MemorySize() int64 {
	// Listed rows are packed, and a number of a vector is kept in two precisions.
	const rowBytes, rangeBytes, columnBytes, numberBytes = 4, 16, 1 << 10, 20
	size := rowBytes*len(p.Rows.List) + rangeBytes*len(p.Payloads.Ranges) + columnBytes*len(p.Columns)
	if p.Rows.Nearest != nil {
		for _, query := range p.Rows.Nearest.Queries() {
			size += numberBytes * len(query)
		}
	}
	if p.Rows.Filter != nil {
		return int64(size) + sql.MemorySize(p.Rows.Filter.Text)
	}
	return int64(size) + sql.MemorySize(p.SQL)
}

// FirstIndex returns the request_index of the first row.
func (p *Plan) FirstIndex() int64 {
	if p.Rows.Part == nil {
		return 0
	}
	return bounded(&p.Rows.Part.FirstIndex)
}

// bounded returns a setting, or zero, within what sums of such numbers can hold.
func bounded(setting *uint64) int64 {
	if setting == nil {
		return 0
	}
	return int64(min(*setting, 1<<50))
}
