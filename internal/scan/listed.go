package scan

import (
	"context"
	"slices"
	"sort"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

// selectStepRows is how many rows of a selection are looked up at once.
const selectStepRows = 1 << 16

// listedSource finds the rows of a list, in its order. All are checked before any is read.
func (t *Table) listedSource(ctx context.Context, rows ticket.Rows) (*packedSpans, error) {
	var packed packedSpans
	for numbers := range slices.Chunk(rows.List, selectStepRows) {
		spans, err := t.listedRows(ctx, numbers, rows.By)
		if err != nil {
			return nil, err
		}
		packed.add(spans)
	}
	return &packed, nil
}

func (t *Table) listedRows(ctx context.Context, numbers []uint64, by ticket.Numbering) (spanQueue, error) {
	find := t.findAddress
	byIndex := by == ticket.ByIndex
	switch {
	case byIndex:
		find = t.findIndex
	case by == ticket.ByID && t.Manifest.ReaderFlags.Has(lance.FlagStableRowIDs):
		index, err := t.idIndex(ctx)
		if err != nil {
			return nil, err
		}
		find = index.find
	}
	fragments, offsets := make([]int32, len(numbers)), make([]uint32, len(numbers))
	for i, number := range numbers {
		var found bool
		if fragments[i], offsets[i], found = find(number); found {
			continue
		}
		if byIndex {
			return nil, wire.Errorf(wire.RowNotFound, "index %d is past the %d rows of %s", number, t.Rows(), t)
		}
		return nil, wire.Errorf(wire.RowNotFound, "no row of %s has %s %d", t, by, number)
	}
	deleted, err := t.deletedOf(ctx, fragments)
	if err != nil {
		return nil, err
	}
	spans := make([]Span, 0, len(numbers))
	for i, offset := range offsets {
		if gone := deleted[fragments[i]]; byIndex {
			offset = liveOffset(gone, offset)
		} else if gone != nil && gone.Contains(offset) {
			return nil, wire.Errorf(wire.RowNotFound, "the row with %s %d is deleted in %s", by, numbers[i], t)
		}
		spans = appendSpan(spans, Span{fragments[i], offset, offset + 1})
	}
	return spans, nil
}

// findIndex returns an offset among the fragment's live rows.
func (t *Table) findIndex(index uint64) (fragment int32, offset uint32, found bool) {
	rows, fragments := t.Rows(), len(t.Manifest.Fragments)
	if index >= rows {
		return 0, 0, false
	}
	// Fragments are mostly of one size, and a ticket may list millions of rows.
	i := min(int(index/max(t.RowsBefore(1), 1)), fragments-1)
	if t.RowsBefore(i) > index || t.RowsBefore(i+1) <= index {
		i = sort.Search(fragments, func(i int) bool { return t.RowsBefore(i) > index }) - 1
	}
	return int32(i), uint32(index - t.RowsBefore(i)), true
}

func (t *Table) findAddress(number uint64) (fragment int32, offset uint32, found bool) {
	address := lance.RowAddr(number)
	i, found := t.Manifest.FragmentIndex(address.Fragment())
	return int32(i), address.Offset(), found && uint64(address.Offset()) < t.Manifest.Fragments[i].PhysicalRows
}
