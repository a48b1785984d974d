package mutate

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lance-flight/lance-flight/commit"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/edit"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

const deletionWriters = 16

// Delete removes the selected rows. Rows chosen at an older version are followed to where they are now.
func (d *Dataset) Delete(ctx context.Context, request wire.DeleteRequest) (*wire.DeleteResult, error) {
	pinned := request.Version != nil || request.Tag != nil
	switch listed := request.Listed() != nil; {
	case !listed && request.Filter == nil:
		return nil, wire.Errorf(wire.BadRequest, `delete needs one of "indices", "ids", "addresses" and "filter"`)
	case listed && !pinned:
		return nil, wire.Errorf(wire.BadRequest, `delete needs the "version" that its row numbers belong to`)
	}
	choose := sync.OnceValues(func() (*rowSet, error) {
		read, err := d.Table(ctx, request.At)
		if err != nil {
			return nil, err
		}
		return selectRowSet(ctx, read, request.Selector)
	})
	rowsIn := func(head *scan.Table) (*rowSet, error) {
		if !pinned {
			return selectRowSet(ctx, head, request.Selector)
		}
		chosen, err := choose()
		if err != nil {
			return nil, err
		}
		return d.follow(ctx, chosen, head)
	}
	var result wire.DeleteResult
	action := commit.Action{Named: request.Named, Note: request.Note, Body: request, Result: &result}
	files := d.Begin()
	defer files.End()
	plan := func(ctx context.Context, head *scan.Table) (*edit.Change, error) {
		rows, err := rowsIn(head)
		if err != nil {
			return nil, err
		}
		result.Rows = rows.count()
		if result.Rows == 0 {
			return nil, nil
		}
		// The filter is not recorded, since it may quote the very values that are to go.
		change := &edit.Change{Operation: lance.OpDelete}
		return change, d.deleteRows(ctx, rows, change)
	}
	made, err := d.Log.Apply(ctx, files, action, d.pastAppends(plan))
	if err != nil {
		return nil, err
	}
	result.Version, result.Replay = made.Version, made.Replay
	return &result, nil
}

// deleteRows adds the removal of rows to a change, with a new deletion file for each fragment that keeps some.
func (d *Dataset) deleteRows(ctx context.Context, rows *rowSet, change *edit.Change) error {
	updated := map[lance.FragmentID]bool{}
	for i := range change.Updated {
		updated[change.Updated[i].ID] = true
	}
	for _, id := range slices.Sorted(maps.Keys(rows.offsets)) {
		if fragment := fragmentOf(rows.table, id); rows.offsets[id].GetCardinality() == fragment.LiveRows() {
			change.Removed = append(change.Removed, id)
		} else if !updated[id] {
			change.Updated = append(change.Updated, fragment.Clone())
		}
	}
	return parallel.Each(ctx, len(change.Updated), deletionWriters, func(ctx context.Context, i int) error {
		fragment := &change.Updated[i]
		if rows.offsets[fragment.ID] == nil {
			return nil
		}
		deleted, err := rows.table.Fragment(fragment).Deleted(ctx)
		if err != nil {
			return err
		}
		all := rows.offsets[fragment.ID].Clone()
		if deleted != nil {
			all.Or(deleted)
		}
		return d.writeDeletions(ctx, rows.table, fragment, all)
	})
}

// writeDeletions gives a fragment a new deletion file.
func (d *Dataset) writeDeletions(
	ctx context.Context, read *scan.Table, fragment *lance.Fragment, deleted *roaring.Bitmap,
) error {
	fragment.Deletion = &lance.DeletionFile{
		Bitmap: true, ReadVersion: read.Manifest.Version, ID: rand.Uint64(), Count: deleted.GetCardinality(),
	}
	return d.Log.Store.Put(ctx, d.Log.Key(fragment.DeletionPath()), lance.MarshalBitmap(deleted))
}

// rowSet is live rows of one version.
type rowSet struct {
	table *scan.Table
	// offsets has no empty bitmap.
	offsets map[lance.FragmentID]*roaring.Bitmap
	// moved, if set, is told of each row that is followed to a new address.
	moved func(from, to lance.RowAddr)
}

func newRowSet(table *scan.Table) *rowSet {
	return &rowSet{table: table, offsets: map[lance.FragmentID]*roaring.Bitmap{}}
}

func selectRowSet(ctx context.Context, table *scan.Table, selector wire.Selector) (*rowSet, error) {
	selected, err := ticket.RowsOf(selector)
	if err != nil {
		return nil, err
	}
	return selectRows(ctx, table, selected)
}

func selectRows(ctx context.Context, table *scan.Table, selected ticket.Rows) (*rowSet, error) {
	rows := newRowSet(table)
	err := table.Select(ctx, &ticket.Plan{Rows: selected}, func(spans []scan.Span) {
		for _, span := range spans {
			rows.of(table.Address(span).Fragment()).AddRange(uint64(span.Start), uint64(span.End))
		}
	})
	return rows, err
}

// of returns a fragment's offsets, for adding to.
func (s *rowSet) of(id lance.FragmentID) *roaring.Bitmap {
	if s.offsets[id] == nil {
		s.offsets[id] = roaring.New()
	}
	return s.offsets[id]
}

func (s *rowSet) count() (rows uint64) {
	for _, offsets := range s.offsets {
		rows += offsets.GetCardinality()
	}
	return rows
}

// fragmentOf returns nil for a fragment that the table does not have.
func fragmentOf(table *scan.Table, id lance.FragmentID) *lance.Fragment {
	if i, found := table.Manifest.FragmentIndex(id); found {
		return &table.Manifest.Fragments[i]
	}
	return nil
}
