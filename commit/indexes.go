package commit

import (
	"slices"

	"github.com/lance-flight/lance-flight/internal/lance"
)

// fragmentReuseIndex is Lance's note of compactions that the coverage of its other indexes does not show yet.
const fragmentReuseIndex = "__lance_frag_reuse"

// indexesAfter returns the indexes that are still true after a change. An index stops covering the fragments whose
// values changed or whose rows moved, and Lance scans those instead. One whose field was dropped goes.
func (b *builder) indexesAfter(c *Change) []lance.Index {
	live, modified := fieldIDs(b.next.Schema), relatives(b.next.Schema, setOf(c.FieldsModified))
	lagging := slices.ContainsFunc(b.next.Indexes, func(x lance.Index) bool { return x.Name == fragmentReuseIndex })
	var indexes []lance.Index
	for _, index := range b.next.Indexes {
		stale := slices.ContainsFunc(index.Fields, func(id lance.FieldID) bool { return modified[id] })
		switch {
		case len(index.Fields) == 0:
		case !isSubset(setOf(index.Fields), live):
			continue
		case stale && (index.Fragments == nil || lagging):
			continue // There is no telling which fragments it covers.
		case index.Fragments != nil:
			index.Fragments = index.Fragments.Clone()
			for i := 0; stale && i < len(c.Updated); i++ {
				index.Fragments.Remove(uint32(c.Updated[i].ID))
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

// relatives returns some fields, with all that they hold and all that hold them.
func relatives(schema *lance.Schema, ids map[lance.FieldID]bool) map[lance.FieldID]bool {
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
