package scan

import (
	"slices"

	"github.com/lance-flight/lance-flight/internal/lance"
)

// run is consecutive rows of a piece, and of the result.
type run struct {
	piece      *piece
	start, end int
	// place, which counts the read's selected rows, is that of the first row.
	place int64
}

func (r run) rows() int { return r.end - r.start }

func (r run) precedes(next run) bool { return r.piece == next.piece && r.end == next.start }

func (r run) cut(rows int) (head, tail run) {
	head = r
	head.end = r.start + rows
	return head, run{r.piece, head.end, r.end, r.place + int64(rows)}
}

// addresses yields the place in the piece's arrays and the address of each row.
func (r run) addresses(yield func(int, lance.RowAddr) bool) {
	p := r.piece
	span, _ := slices.BinarySearch(p.ends, r.start+1)
	for row := r.start; row < r.end; row++ {
		if row == p.ends[span] {
			span++
		}
		if !yield(row, lance.Address(p.fragment.ID, p.spans[span].End-uint32(p.ends[span]-row))) {
			return
		}
	}
}

func (r run) address() (first lance.RowAddr) {
	for _, first = range r.addresses {
		break
	}
	return first
}

func appendRun(runs []run, next run) []run {
	if last := len(runs) - 1; last >= 0 && runs[last].precedes(next) {
		runs[last].end = next.end
		return runs
	}
	return append(runs, next)
}
