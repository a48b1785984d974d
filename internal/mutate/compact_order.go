package mutate

import (
	"cmp"
	"context"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/edit"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/internal/scan"
)

// Fragment ids are left to the appends that may come before a compaction whose files name its new ids. Ids are finite
// and upkeep is frequent, so a quick one first tries with few.
const (
	spareFragmentIDs = 4096
	fewSpareIDs      = 64
	quickRows        = 1 << 16
)

// keepingOrder gives new ids to the untouched fragments behind the first rewritten one too. Rows are read in the order
// of fragment ids, and new ids are the highest. An index that only Lance builds names ids, so one of those stops it.
func keepingOrder(manifest *lance.Manifest, rewrites []edit.Rewrite) []edit.Rewrite {
	var ordered []edit.Rewrite
	foreign := foreignIndexes(manifest)
	rest := rewrites
	at, _ := manifest.FragmentIndex(rest[0].Old[0])
	for at < len(manifest.Fragments) {
		fragment := &manifest.Fragments[at]
		switch {
		case len(rest) > 0 && rest[0].Old[0] == fragment.ID:
			ordered = append(ordered, rest[0])
			rest = rest[1:]
		case isIndexed(foreign, fragment.ID):
			return rewrites
		default:
			ordered = append(ordered, edit.Renumbering(fragment))
		}
		at += len(ordered[len(ordered)-1].Old)
	}
	return ordered
}

// fixFragmentIDs decides the ids of a compaction's new fragments ahead of its commit.
func (c *compaction) fixFragmentIDs(manifest *lance.Manifest, change *edit.Change) {
	if next := manifest.NextFragmentID(); c.firstFragmentID <= next {
		spare := lance.FragmentID(spareFragmentIDs)
		if c.firstFragmentID == 0 && rowsOf(change.NewFragments()) < quickRows {
			spare = fewSpareIDs
		}
		c.firstFragmentID = next + spare
	}
	change.FirstFragmentID = c.firstFragmentID
}

// moveDeletions writes the deletion files of renumbered fragments again, since such a file's name has the id in it.
func (c *compaction) moveDeletions(ctx context.Context, table *scan.Table, change *edit.Change) error {
	var moves []edit.Rewrite
	var before lance.FragmentID
	for _, rewrite := range change.Rewrites {
		if len(rewrite.New) == 1 && rewrite.New[0].Deletion != nil {
			c.fixFragmentIDs(table.Manifest, change)
			rewrite.New[0].ID = change.FirstFragmentID + before
			moves = append(moves, rewrite)
		}
		before += lance.FragmentID(len(rewrite.New))
	}
	return parallel.Each(ctx, len(moves), deletionWriters, func(ctx context.Context, i int) error {
		deleted, err := table.Fragment(fragmentOf(table, moves[i].Old[0])).Deleted(ctx)
		if err != nil {
			return err
		}
		return c.dataset.writeDeletions(ctx, table, &moves[i].New[0], cmp.Or(deleted, roaring.New()))
	})
}
