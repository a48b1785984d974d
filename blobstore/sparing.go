package blobstore

import (
	"cmp"
	"context"
	"slices"
)

// ReadSparingly is ReadExtents for extents of one object. It reads through the smallest gaps between them only, as far
// as they come to spare bytes beyond a few of the store's usual size.
func (s *Scheduler) ReadSparingly(ctx context.Context, extents []Extent, spare int64) ([][]byte, error) {
	const freeGaps = 4
	if len(extents) <= freeGaps+1 {
		return s.ReadExtents(ctx, extents)
	}
	profile := extents[0].Object.Store.Profile()
	spare += freeGaps * profile.gap
	for _, gap := range sortedGaps(extents) {
		if gap > profile.gap {
			break
		}
		spare -= gap
		if spare < 0 {
			return s.readExtents(ctx, extents, ReadOptions{MaxGap: new(gap - 1), TargetRequest: profile.target})
		}
	}
	return s.ReadExtents(ctx, extents)
}

// sortedGaps leaves out those that are no more than padding.
func sortedGaps(extents []Extent) (gaps []int64) {
	const padding = 128
	extents = slices.Clone(extents)
	slices.SortFunc(extents, func(a, b Extent) int { return cmp.Compare(a.Offset, b.Offset) })
	end := extents[0].Offset
	for _, e := range extents {
		if e.Offset-end > padding {
			gaps = append(gaps, e.Offset-end)
		}
		end = max(end, e.Offset+e.Length)
	}
	slices.Sort(gaps)
	return gaps
}
