package blobstore

import (
	"cmp"
	"math"
	"slices"
)

const (
	// A window is planned at once, so these bound the memory of a plan. Past
	// maxWindowRequests, a tiny target is raised.
	maxWindowExtents  = 1 << 17
	maxWindowRequests = 1 << 18
)

// piece is an extent, or the part of one that a single request reads.
type piece struct {
	offset, length int64
	at             int64 // its place in its group's buffer
	object         int32 // index in the window's objects
	group, extent  int32
}

func (p piece) end() int64 { return p.offset + p.length }

// request is one read of one object, and the pieces that it fills.
type request struct {
	object     *Object
	start, end int64
	pieces     []piece // by offset; they may overlap and leave gaps
	lastGroup  int32
	cached     bool // the store's cache holds every piece
}

// window is the plan for consecutive groups, within which ranges are merged.
type window struct {
	end      int // the group after its last
	objects  []Object
	requests []request // in the order in which their buffers come to exist
}

// possible reports whether any object could hold the extent.
func (e Extent) possible() bool {
	return e.Offset >= 0 && e.Length >= 0 && e.Length <= math.MaxInt64-e.Offset
}

// groupBytes is the size of a group's buffer.
func groupBytes(group []Extent) int64 {
	var total int64
	for _, e := range group {
		total = saturatingAdd(total, max(e.Length, 0))
	}
	return total
}

func saturatingAdd(a, b int64) int64 { return a + min(b, math.MaxInt64-a) }

// planWindow plans groups[first], and as many groups after it as the policy lets
// it merge with.
func planWindow(groups [][]Extent, first int, p *policy) window {
	w := window{end: first + 1}
	bytes, extents := groupBytes(groups[first]), len(groups[first])
	for ; w.end < len(groups) && p.windowBytes > 0; w.end++ {
		moreBytes, moreExtents := saturatingAdd(bytes, groupBytes(groups[w.end])), extents+len(groups[w.end])
		if moreBytes > p.windowBytes || moreExtents > maxWindowExtents {
			break
		}
		bytes, extents = moreBytes, moreExtents
	}
	pieces := w.collect(groups, first, extents)
	slices.SortFunc(pieces, func(a, b piece) int {
		if a.object != b.object {
			return int(a.object - b.object)
		}
		return cmp.Compare(a.offset, b.offset)
	})
	w.requests = make([]request, 0, len(pieces))
	if p.isCached != nil {
		pieces = w.takeCached(pieces, p.isCached)
	}
	w.cut(pieces, p, bytes/maxWindowRequests)
	if w.end > first+1 {
		slices.SortStableFunc(w.requests, func(a, b request) int { return int(a.lastGroup - b.lastGroup) })
	}
	return w
}

// collect returns a piece for each extent that needs reading.
func (w *window) collect(groups [][]Extent, first, count int) []piece {
	pieces := make([]piece, 0, count)
	var numbers map[Object]int32
	for g := first; g < w.end; g++ {
		var at int64
		for i, e := range groups[g] {
			if e.Length > 0 && e.possible() {
				pieces = append(pieces, piece{e.Offset, e.Length, at, w.number(e.Object, &numbers), int32(g), int32(i)})
			}
			at += max(e.Length, 0)
		}
	}
	return pieces
}

// number returns an object's index, and makes a map only for many objects.
func (w *window) number(object Object, numbers *map[Object]int32) int32 {
	const few = 8
	if i := slices.Index(w.objects[:min(len(w.objects), few)], object); i >= 0 {
		return int32(i)
	}
	if i, ok := (*numbers)[object]; ok {
		return i
	}
	i := int32(len(w.objects))
	w.objects = append(w.objects, object)
	if i >= few {
		if *numbers == nil {
			*numbers = map[Object]int32{}
		}
		(*numbers)[object] = i
	}
	return i
}

// cut turns sorted pieces into requests. A request starts at a wanted byte, takes
// each piece that begins within the gap of its end, and stops at the target; a
// piece that crosses that line carries on in the next request.
func (w *window) cut(pieces []piece, p *policy, minTarget int64) {
	placed := make([]piece, 0, len(pieces))
	var carried, carrying []piece
	for len(pieces) > 0 || len(carried) > 0 {
		var head piece
		if len(carried) > 0 {
			head = carried[0]
		} else {
			head = pieces[0]
		}
		r := request{object: &w.objects[head.object], start: head.offset, end: head.offset}
		gap, target := p.merging(r.object.Store)
		line, from := saturatingAdd(r.start, max(target, minTarget)), len(placed)
		place := func(c piece) {
			if kept := line - c.offset; c.length > kept {
				carrying = append(carrying, piece{line, c.length - kept, c.at + kept, c.object, c.group, c.extent})
				c.length = kept
			}
			placed = append(placed, c)
			r.end, r.lastGroup = max(r.end, c.end()), max(r.lastGroup, c.group)
		}
		for _, c := range carried {
			place(c)
		}
		for len(pieces) > 0 && pieces[0].object == head.object && pieces[0].offset < line && pieces[0].offset-r.end <= gap {
			place(pieces[0])
			pieces = pieces[1:]
		}
		r.pieces = placed[from:]
		w.requests = append(w.requests, r)
		carried, carrying = carrying, carried[:0]
	}
}
