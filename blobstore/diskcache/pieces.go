package diskcache

import (
	"iter"
	"slices"
	"sort"
)

// A list of pieces is split at this length, which keeps inserts short.
const maxListPieces = 256

// piece is a range of an object, and where it lies.
type piece struct {
	segment          *segment
	offset           int64
	length, position uint32
}

func (p piece) end() int64 { return p.offset + int64(p.length) }

// pieces are in order and do not overlap. No list of them is empty.
type pieces [][]piece

// after returns the place of the first piece that ends after offset.
func (ps pieces) after(offset int64) (list, index int) {
	list = sort.Search(len(ps), func(i int) bool { return ps[i][len(ps[i])-1].end() > offset })
	if list < len(ps) {
		index = sort.Search(len(ps[list]), func(i int) bool { return ps[list][i].end() > offset })
	}
	return list, index
}

// within yields the pieces that have any byte of a range.
func (ps pieces) within(start, end int64) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		list, index := ps.after(start)
		for _, rest := range ps[list:] {
			for _, p := range rest[index:] {
				if p.offset >= end || !yield(p) {
					return
				}
			}
			index = 0
		}
	}
}

// firstGap returns the first stretch of a range that no piece has. It is empty if there is none.
func (ps pieces) firstGap(start, end int64) (from, to int64) {
	for p := range ps.within(start, end) {
		if p.offset > start {
			return start, p.offset
		}
		start = p.end()
	}
	return min(start, end), end
}

func (ps pieces) cover(start, end int64) bool {
	from, to := ps.firstGap(start, end)
	return from == to
}

// with adds a piece that lies in a gap.
func (ps pieces) with(p piece) pieces {
	if len(ps) == 0 {
		return pieces{{p}}
	}
	list, index := ps.after(p.offset)
	if list == len(ps) {
		list--
		index = len(ps[list])
	}
	longer := slices.Insert(ps[list], index, p)
	if len(longer) < maxListPieces {
		ps[list] = longer
		return ps
	}
	half := len(longer) / 2
	return slices.Replace(ps, list, list+1, slices.Clone(longer[:half]), slices.Clone(longer[half:]))
}

// withoutDropped frees the memory of the pieces whose segments are gone.
func (ps pieces) withoutDropped() pieces {
	for i, list := range ps {
		ps[i] = slices.DeleteFunc(list, func(p piece) bool { return p.segment.isDropped() })
		if len(ps[i]) <= cap(list)/2 {
			ps[i] = slices.Clone(ps[i])
		}
	}
	return slices.DeleteFunc(ps, func(list []piece) bool { return len(list) == 0 })
}
