package scan

import (
	"cmp"
	"context"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/datafile"
)

// Span is consecutive physical rows of one fragment.
type Span struct {
	// Fragment is a place in the manifest's list, not an id.
	Fragment   int32
	Start, End uint32
}

// Rows returns the span's length.
func (s Span) Rows() int64 { return int64(s.End - s.Start) }

// compare orders spans by their first rows.
func (s Span) compare(other Span) int {
	return cmp.Compare(int64(s.Fragment)<<32|int64(s.Start), int64(other.Fragment)<<32|int64(other.Start))
}

// FileRows returns the span as Fragment.Read takes it.
func (s Span) FileRows() datafile.Rows {
	return datafile.Rows{Start: uint64(s.Start), End: uint64(s.End)}
}

func (t *Table) whole(fragment int) Span {
	return Span{Fragment: int32(fragment), End: uint32(t.Manifest.Fragments[fragment].PhysicalRows)}
}

// Address returns the address of a span's first row.
func (t *Table) Address(s Span) lance.RowAddr {
	return lance.Address(t.Manifest.Fragments[s.Fragment].ID, s.Start)
}

func appendSpan(spans []Span, next Span) []Span {
	if last := len(spans) - 1; last >= 0 && spans[last].Fragment == next.Fragment && spans[last].End == next.Start {
		spans[last].End = next.End
		return spans
	}
	return append(spans, next)
}

func countRows(spans []Span) (rows int64) {
	for _, span := range spans {
		rows += span.Rows()
	}
	return rows
}

// spanQueue is the source of rows that are known already. It owns, and changes, the slice it was made from.
type spanQueue []Span

func (q *spanQueue) next(_ context.Context, maxRows int64) ([]Span, error) {
	return q.take(maxRows), nil
}

func (q *spanQueue) exhausted() bool { return len(*q) == 0 }

// take removes and returns the first rows, or all if there are fewer.
func (q *spanQueue) take(rows int64) []Span {
	spans, n := *q, 0
	for n < len(spans) && spans[n].Rows() <= rows {
		rows -= spans[n].Rows()
		n++
	}
	taken := spans[:n:n]
	*q = spans[n:]
	if n < len(spans) && rows > 0 {
		cut := spans[n].Start + uint32(rows)
		taken = append(taken, Span{spans[n].Fragment, spans[n].Start, cut})
		spans[n].Start = cut
	}
	return taken
}
