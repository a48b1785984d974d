package mutate

import (
	"context"
	"slices"

	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/edit"
	"github.com/lance-flight/lance-flight/internal/scan"
)

// foreignIndexes returns the segments that only Lance can build, and that would lose any fragment which is rewritten.
func foreignIndexes(m *lance.Manifest) []lance.Index {
	return slices.DeleteFunc(slices.Clone(m.Indexes), func(segment lance.Index) bool {
		_, buildable := specOf(m.Schema, &segment)
		return buildable || segment.IsInternal()
	})
}

// keepIndexes adds to a compaction, which may rewrite nothing, a new segment for each index that loses a fragment.
// A purge builds those anew that may hold values which are gone.
func (c *compaction) keepIndexes(ctx context.Context, table *scan.Table, change *edit.Change) error {
	if c.merge == mergeTiers {
		return nil
	}
	var after *scan.Table
	for _, spec := range buildableIndexes(table.Manifest) {
		segments := segmentsOf(table.Manifest, spec.name)
		anew, err := c.mustPurge(ctx, table.Snapshot, segments, change)
		if err != nil {
			return err
		}
		loses := slices.ContainsFunc(change.Rewrites, func(rewrite edit.Rewrite) bool {
			return slices.ContainsFunc(rewrite.Old, func(id lance.FragmentID) bool { return isIndexed(segments, id) })
		})
		if !anew && !loses {
			continue
		}
		if after == nil {
			if after, err = c.tableAfter(table, change); err != nil {
				return err
			}
		}
		var kept []lance.Index
		if !anew {
			kept = segmentsToKeep(after.Manifest, spec)
		}
		if err := c.indexer.addTo(ctx, change, after, spec, kept); err != nil {
			return err
		}
	}
	return nil
}

// mustPurge reports whether this is a purge, and an index may hold dead values.
func (c *compaction) mustPurge(ctx context.Context, head *history.Snapshot, segments []lance.Index, change *edit.Change,
) (bool, error) {
	if !c.purge || len(change.Rewrites) > 0 {
		return c.purge, nil
	}
	oldest := head.Version()
	for _, segment := range segments {
		entry, err := segment.Entry()
		if err != nil || segment.UUID.Version() != ownUUIDVersion {
			return true, nil
		}
		oldest = min(oldest, entry.DatasetVersion)
	}
	events, err := c.dataset.Log.History.EventsAfter(ctx, head, oldest)
	return slices.ContainsFunc(events, func(e history.Event) bool {
		return e.Operation != lance.OpCreateIndex && e.Operation != lance.OpReserve
	}), err
}

// tableAfter fixes the ids of a compaction's new fragments, and returns the table that it will make.
func (c *compaction) tableAfter(table *scan.Table, change *edit.Change) (*scan.Table, error) {
	if len(change.Rewrites) == 0 {
		return table, nil
	}
	c.fixFragmentIDs(table.Manifest, change)
	next := edit.Next(table.Manifest, c.dataset.Log.Now(), "")
	if err := next.Apply(change); err != nil {
		return nil, err
	}
	return c.dataset.tableWith(table, next.Manifest)
}
