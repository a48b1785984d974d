package mutate

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/wire"
)

// unknownFragment is the refusal of an address whose fragment the table lacks.
type unknownFragment struct {
	id      lance.FragmentID
	refusal error
}

func (e unknownFragment) Error() string { return e.refusal.Error() }
func (e unknownFragment) Unwrap() error { return e.refusal }

// matchMoved returns the rows of head that staged rows name by their addresses in read. A writer cannot know that
// upkeep moved them between its scan and its put, so they may also be those of a version before that.
func (d *Dataset) matchMoved(ctx context.Context, staged *stagedRows, read, head *scan.Table) (matches, error) {
	for {
		found, err := staged.matchAddresses(ctx, read)
		if err == nil {
			return d.followMatches(ctx, found, read, head)
		}
		unknown, ok := errors.AsType[unknownFragment](err)
		if !ok {
			return nil, err
		}
		read, err = d.beforeUpkeepMoved(ctx, read, unknown.id)
		if read == nil {
			return nil, cmp.Or(err, unknown.refusal)
		}
	}
}

// beforeUpkeepMoved returns the last version that had a fragment which a table lacks, or nil unless upkeep rewrote it.
func (d *Dataset) beforeUpkeepMoved(ctx context.Context, table *scan.Table, id lance.FragmentID) (*scan.Table, error) {
	for table.Version() > 1 && id < table.Manifest.NextFragmentID() {
		earlier, err := d.Table(ctx, wire.At{Version: new(table.Version() - 1)})
		if wire.ReasonOf(err) == wire.VersionNotFound {
			break
		}
		if err != nil {
			return nil, err
		}
		if fragmentOf(earlier, id) == nil {
			table = earlier
			continue
		}
		if moved, err := d.Log.History.OnlyUpkeep(ctx, earlier.Version(), table.Snapshot); err != nil || !moved {
			return nil, err
		}
		return earlier, nil
	}
	return nil, nil
}

// matchAddresses returns the rows of a table that staged rows name by address. Each must be live, and named once.
func (s *stagedRows) matchAddresses(ctx context.Context, table *scan.Table) (matches, error) {
	found := matches{}
	err := s.eachKey(ctx, table, func(keys *keyBatch, first uint64) error {
		for i := range keys.Len() {
			row, address := first+uint64(i), lance.RowAddr(binary.LittleEndian.Uint64(keys.Columns[0].Bytes(i)))
			fragment := fragmentOf(table, address.Fragment())
			if !keys.isNull(i) && fragment == nil {
				return unknownFragment{address.Fragment(), s.badKey(ctx, table, row, unknownKey+" of "+table.String())}
			}
			if keys.isNull(i) || uint64(address.Offset()) >= fragment.PhysicalRows {
				return s.badKey(ctx, table, row, unknownKey+" of "+table.String())
			}
			found[fragment.ID] = append(found[fragment.ID], match{address.Offset(), row})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for id, inFragment := range found {
		slices.SortFunc(inFragment, func(a, b match) int {
			return cmp.Or(cmp.Compare(a.offset, b.offset), cmp.Compare(a.patchRow, b.patchRow))
		})
		deleted, err := table.Fragment(fragmentOf(table, id)).Deleted(ctx)
		if err != nil {
			return nil, err
		}
		for i, m := range inFragment {
			if deleted != nil && deleted.Contains(m.offset) {
				return nil, s.badKey(ctx, table, m.patchRow, unknownKey+" of "+table.String())
			}
			if i > 0 && inFragment[i-1].offset == m.offset {
				return nil, s.repeatedKey(ctx, table, m.patchRow, inFragment[i-1].patchRow)
			}
		}
	}
	return found, nil
}

// followMatches returns the matches of one version as they are in a later one.
func (d *Dataset) followMatches(ctx context.Context, found matches, read, head *scan.Table) (matches, error) {
	if read.Is(head.Snapshot) {
		return found, nil
	}
	patchRows := map[lance.RowAddr]uint64{}
	rows := newRowSet(read)
	rows.moved = func(from, to lance.RowAddr) { patchRows[to] = patchRows[from] }
	for id, inFragment := range found {
		for _, m := range inFragment {
			rows.of(id).Add(m.offset)
			patchRows[lance.Address(id, m.offset)] = m.patchRow
		}
	}
	rows, err := d.follow(ctx, rows, head)
	if err != nil {
		return nil, err
	}
	now := matches{}
	for id, offsets := range rows.offsets {
		for offset := range roaring.Values(offsets) {
			now[id] = append(now[id], match{offset, patchRows[lance.Address(id, offset)]})
		}
	}
	return now, nil
}
