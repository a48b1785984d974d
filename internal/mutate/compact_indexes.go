package mutate

import (
	"context"
	"slices"

	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/edit"
	"github.com/lance-flight/lance-flight/internal/scan"
)

// spareFragmentIDs are left to the appends that may come before a compaction whose indexes hold its new addresses.
const spareFragmentIDs = 4096

// foreignIndexes returns the segments that only Lance can build, and that would lose any fragment which is rewritten.
func foreignIndexes(m *lance.Manifest) []lance.Index {
	return slices.DeleteFunc(slices.Clone(m.Indexes), func(segment lance.Index) bool {
		_, buildable := specOf(m.Schema, &segment)
		return buildable || segment.IsInternal()
	})
}

// rebuildIndexes adds to a compaction, which may rewrite nothing, the indexes that must be built again: those that cover
// a fragment which goes, and for a purge those that may hold values which are gone.
func (c *compaction) rebuildIndexes(ctx context.Context, table *scan.Table, change *edit.Change) error {
	var specs []indexSpec
	for _, spec := range buildableIndexes(table.Manifest) {
		segments := segmentsOf(table.Manifest, spec.name)
		stale := slices.ContainsFunc(change.Rewrites, func(rewrite edit.Rewrite) bool {
			return slices.ContainsFunc(rewrite.Old, func(id lance.FragmentID) bool { return isIndexed(segments, id) })
		})
		if !stale && c.purge {
			var err error
			if stale, err = c.mayHoldDeadValues(ctx, table.Snapshot, segments); err != nil {
				return err
			}
		}
		if stale || c.merge == mergeTiers && !coverAll(segments, table.Manifest.Fragments) {
			specs = append(specs, spec)
		}
	}
	if specs == nil {
		return nil
	}
	after, err := c.tableAfter(table, change)
	for i := 0; err == nil && i < len(specs); i++ {
		err = c.indexer.addTo(ctx, change, after, specs[i])
	}
	return err
}

func (c *compaction) mayHoldDeadValues(ctx context.Context, head *history.Snapshot, segments []lance.Index) (bool, error) {
	entry, err := segments[0].Entry()
	if err != nil || len(segments) > 1 || segments[0].UUID.Version() != ownUUIDVersion {
		return true, nil
	}
	events, err := c.dataset.Log.History.EventsAfter(ctx, head, entry.DatasetVersion)
	return slices.ContainsFunc(events, func(e history.Event) bool {
		return e.Operation != lance.OpCreateIndex && e.Operation != lance.OpReserve
	}), err
}

// tableAfter fixes the ids of a compaction's new fragments, and returns the table that it will make.
func (c *compaction) tableAfter(table *scan.Table, change *edit.Change) (*scan.Table, error) {
	if len(change.Rewrites) == 0 {
		return table, nil
	}
	if next := table.Manifest.NextFragmentID(); c.firstFragmentID <= next {
		c.firstFragmentID = next + spareFragmentIDs
	}
	change.FirstFragmentID = c.firstFragmentID
	next := edit.Next(table.Manifest, c.dataset.Log.Now(), "")
	if err := next.Apply(change); err != nil {
		return nil, err
	}
	return c.dataset.Engine.Table(c.dataset.Log.History, &history.Snapshot{Manifest: next.Manifest, File: table.File})
}
