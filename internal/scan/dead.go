package scan

import (
	"cmp"
	"context"
	"slices"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/parallel"
)

// FragmentsWithDeadValues returns the fragments whose files hold what this version cannot read: deleted rows, dropped
// columns or replaced values. It reads footers and descriptors, and no payload.
func (t *Table) FragmentsWithDeadValues(ctx context.Context, workers int) ([]bool, error) {
	live := map[lance.FieldID]*lance.Field{}
	for field := range t.Manifest.Schema.Walk() {
		live[field.ID] = field
	}
	dead := make([]bool, len(t.Manifest.Fragments))
	return dead, parallel.Each(ctx, len(dead), workers, func(ctx context.Context, i int) (err error) {
		dead[i], err = t.fragmentAt(int32(i)).holdsDeadValues(ctx, live)
		return err
	})
}

func (f Fragment) holdsDeadValues(ctx context.Context, live map[lance.FieldID]*lance.Field) (bool, error) {
	if f.DeletedRows() > 0 {
		return true, nil
	}
	for i := range f.Files {
		part, err := f.openFile(ctx, &f.Files[i])
		if err != nil {
			return false, err
		}
		if dead, err := part.HoldsDeadFields(ctx, live); dead || err != nil {
			return dead, err
		}
	}
	// A pack can outlive the file that it was written for, through a link or a managed descriptor.
	packs, err := f.Packs(ctx)
	return slices.ContainsFunc(packs, func(pack Pack) bool { return !pack.Full }), err
}

// Pack is an object that may hold several blobs.
type Pack struct {
	blobstore.Object
	Size int64
	// Full is true if it holds nothing but the blobs of one fragment's live rows.
	Full bool
}

// Packs returns those that the fragment's live rows use.
func (f Fragment) Packs(ctx context.Context) (used []Pack, err error) {
	packs, err := f.packedRanges(ctx)
	if err != nil {
		return nil, err
	}
	for pack, ranges := range packs {
		size, err := f.table.engine.Scheduler.Size(ctx, pack)
		if err != nil {
			return nil, f.table.lost(ctx, pack, 0, err)
		}
		used = append(used, Pack{pack, size, firstGap(ranges) >= size})
	}
	return used, nil
}

type byteRange struct{ start, end int64 }

// packedRanges returns what a fragment's live rows name of each object that may hold several blobs.
func (f Fragment) packedRanges(ctx context.Context) (map[blobstore.Object][]byteRange, error) {
	deleted, err := f.Deleted(ctx)
	if err != nil {
		return nil, err
	}
	packs := map[blobstore.Object][]byteRange{}
	return packs, f.EachDescriptor(ctx, func(locator *Locator, row uint32, d lance.Descriptor) error {
		if d.Kind == lance.Inline || d.Kind == lance.Dedicated || d.Kind == lance.External || d.Size == 0 {
			return nil
		}
		if deleted != nil && deleted.Contains(row) {
			return nil
		}
		blob := locator.Locate(ctx, d)
		if blob.Err != nil {
			return blob.Err
		}
		ranges := packs[blob.Object]
		if last := len(ranges) - 1; last >= 0 && ranges[last].end == blob.Offset {
			ranges[last].end += blob.Length
		} else {
			packs[blob.Object] = append(ranges, byteRange{blob.Offset, blob.Offset + blob.Length})
		}
		return nil
	})
}

// firstGap returns the lowest offset that none of the ranges holds.
func firstGap(ranges []byteRange) (offset int64) {
	slices.SortFunc(ranges, func(a, b byteRange) int { return cmp.Compare(a.start, b.start) })
	for _, r := range ranges {
		if r.start <= offset {
			offset = max(offset, r.end)
		}
	}
	return offset
}
