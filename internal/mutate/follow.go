package mutate

import (
	"cmp"
	"context"
	"maps"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/wire"
)

// follow returns a set of rows as it is in a later version: those deleted since have left it, and those that compaction
// moved have their new addresses. Where a row's fate cannot be told, it is a conflict and never a guess.
func (d *Dataset) follow(ctx context.Context, chosen *rowSet, head *scan.Table) (*rowSet, error) {
	if err := d.Log.History.CheckUnreplaced(ctx, chosen.table.Snapshot, head.Snapshot); err != nil {
		return nil, err
	}
	// A plan that fails is made again, and must not then start from rows that are half moved.
	rows := &rowSet{table: chosen.table, offsets: maps.Clone(chosen.offsets), moved: chosen.moved}
	for {
		gone, err := rows.goneFrom(ctx, head)
		if err != nil {
			return nil, err
		}
		if len(gone) == 0 {
			rows.table = head
			return rows, nil
		}
		next, err := d.Table(ctx, wire.At{Version: new(rows.table.Manifest.Version + 1)})
		if wire.ReasonOf(err) == wire.VersionNotFound {
			return nil, wire.Errorf(wire.CommitConflict, "rows of %s have moved, and cleanup has removed the record of where", rows.table)
		}
		if err == nil {
			err = d.step(ctx, rows, next)
		}
		if err != nil {
			return nil, err
		}
	}
}

// goneFrom returns those of the rows that are not live at the same address in a later version.
func (s *rowSet) goneFrom(ctx context.Context, later *scan.Table) (map[lance.FragmentID]*roaring.Bitmap, error) {
	gone := map[lance.FragmentID]*roaring.Bitmap{}
	for id, offsets := range s.offsets {
		fragment := fragmentOf(later, id)
		if fragment == nil {
			gone[id] = offsets
			continue
		}
		deleted, err := later.Fragment(fragment).Deleted(ctx)
		if err != nil {
			return nil, err
		}
		if deleted != nil && deleted.Intersects(offsets) {
			gone[id] = roaring.And(deleted, offsets)
		}
	}
	return gone, nil
}

// step moves the rows to the very next version.
func (d *Dataset) step(ctx context.Context, rows *rowSet, next *scan.Table) error {
	gone, err := rows.goneFrom(ctx, next)
	if err != nil || len(gone) == 0 {
		rows.table = next
		return err
	}
	transaction, err := d.Log.History.Transaction(ctx, next.Snapshot)
	if err != nil {
		return err
	}
	conflict := wire.Errorf(wire.CommitConflict, "%s rewrote rows that this request names; select them again", next)
	if transaction == nil || (transaction.Operation != lance.OpDelete && transaction.Operation != lance.OpRewrite) {
		return conflict
	}
	for id, offsets := range gone {
		rows.offsets[id] = roaring.AndNot(rows.offsets[id], offsets)
		if rows.offsets[id].IsEmpty() {
			delete(rows.offsets, id)
		}
	}
	for _, group := range transaction.Groups {
		if fits, err := rows.addMoved(ctx, group, gone, next); err != nil || !fits {
			return cmp.Or(err, conflict)
		}
	}
	if transaction.Operation == lance.OpRewrite && len(gone) > 0 {
		return conflict
	}
	rows.table = next
	return nil
}

// addMoved adds the new addresses of a group's rows, which it takes out of gone. Compaction keeps the order of live
// rows, so a row's rank among the old fragments is its rank among the new. fits is false if their counts differ.
func (s *rowSet) addMoved(ctx context.Context, group lance.RewriteGroup, gone map[lance.FragmentID]*roaring.Bitmap,
	next *scan.Table,
) (fits bool, err error) {
	var oldRows, newRows uint64
	for _, fragment := range group.New {
		if fragmentOf(next, fragment.ID) == nil || fragmentOf(s.table, fragment.ID) != nil {
			return false, nil
		}
		newRows += fragment.PhysicalRows
	}
	if isRenumbering(group) {
		s.addRenumbered(group.Old[0].ID, group.New[0].ID, gone)
		return true, nil
	}
	targets, targetsBefore := group.New, uint64(0)
	for _, listed := range group.Old {
		old := fragmentOf(s.table, listed.ID)
		if old == nil || oldRows+old.LiveRows() > newRows {
			return false, nil
		}
		if offsets := gone[old.ID]; offsets != nil {
			deleted, err := s.table.Fragment(old).Deleted(ctx)
			if err != nil {
				return false, err
			}
			for offset := range roaring.Values(offsets) {
				rank := oldRows + uint64(offset)
				if deleted != nil {
					rank -= deleted.Rank(offset)
				}
				for rank >= targetsBefore+targets[0].PhysicalRows {
					targets, targetsBefore = targets[1:], targetsBefore+targets[0].PhysicalRows
				}
				to := lance.Address(targets[0].ID, uint32(rank-targetsBefore))
				s.of(to.Fragment()).Add(to.Offset())
				if s.moved != nil {
					s.moved(lance.Address(old.ID, offset), to)
				}
			}
			delete(gone, old.ID)
		}
		oldRows += old.LiveRows()
	}
	return oldRows == newRows, nil
}

func isRenumbering(group lance.RewriteGroup) bool {
	return len(group.Old) == 1 && len(group.New) == 1 && group.Old[0].PhysicalRows == group.New[0].PhysicalRows &&
		group.Old[0].DeletedRows() == group.New[0].DeletedRows()
}

func (s *rowSet) addRenumbered(from, to lance.FragmentID, gone map[lance.FragmentID]*roaring.Bitmap) {
	offsets := gone[from]
	if offsets == nil {
		return
	}
	s.of(to).Or(offsets)
	delete(gone, from)
	if s.moved != nil {
		for offset := range roaring.Values(offsets) {
			s.moved(lance.Address(from, offset), lance.Address(to, offset))
		}
	}
}
