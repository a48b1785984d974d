package edit

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/set"
)

// indexesAfter returns the indexes that are still true after a change. An index stops covering the fragments whose
// values changed or whose rows moved, and Lance scans those instead. One whose field was dropped goes.
func indexesAfter(m *lance.Manifest, c *Change) (indexes []lance.Index) {
	live := m.Schema.IDs()
	modified := enclosingAndEnclosed(m.Schema, set.Of(c.FieldsModified))
	for _, index := range m.Indexes {
		stale := slices.ContainsFunc(index.Fields, func(id lance.FieldID) bool { return modified[id] })
		switch {
		case len(index.Fields) == 0:
		case slices.ContainsFunc(index.Fields, func(id lance.FieldID) bool { return !live[id] }):
			continue
		case stale && (index.Fragments == nil || m.DefersRemap()):
			index.Fragments = roaring.New() // There is no telling which fragments it covers.
		case index.Fragments != nil:
			index.Fragments = index.Fragments.Clone()
			for id := range c.Touched {
				if stale {
					index.Fragments.Remove(uint32(id))
				}
			}
			for _, rewrite := range c.Rewrites {
				for _, old := range rewrite.Old {
					index.Fragments.Remove(uint32(old))
				}
			}
		}
		indexes = append(indexes, index)
	}
	return indexes
}

// replaceIndexes drops and adds those that a change names.
func (v *Version) replaceIndexes(c *Change) {
	m := v.Manifest
	var kept, dropped []lance.Index
	for _, index := range m.Indexes {
		if slices.ContainsFunc(c.DroppedIndexes, func(x lance.Index) bool { return x.UUID == index.UUID }) {
			dropped = append(dropped, index)
		} else {
			kept = append(kept, index)
		}
	}
	m.Indexes = slices.Concat(kept, c.NewIndexes)
	if c.IndexesAddresses && m.WriterFlags.Has(lance.FlagStableRowIDs) {
		m.WriterFlags |= lance.FlagAddressIndexes
	}
	if c.Operation == lance.OpCreateIndex {
		v.Transaction.NewIndexes = c.NewIndexes
		v.Transaction.DroppedIndexes = dropped
	}
}

// enclosingAndEnclosed returns some fields, with all that they hold and all that hold them.
func enclosingAndEnclosed(schema *lance.Schema, ids map[lance.FieldID]bool) map[lance.FieldID]bool {
	related := map[lance.FieldID]bool{}
	for outer := range schema.Walk() {
		for inner := range outer.Walk() {
			if ids[outer.ID] || ids[inner.ID] {
				related[outer.ID], related[inner.ID] = true, true
			}
		}
	}
	return related
}
