package mutate

import (
	"cmp"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/internal/index"
	"github.com/lance-flight/lance-flight/internal/lance"
)

// segmentFactor is how many times more rows than a new segment an older one needs, to stay apart from it.
const segmentFactor = 2

// segmentsToKeep returns the segments of an index that stay when it is extended. The new segment takes in those of
// like size, so an index has O(log n) of them, and a row is indexed O(log n) times.
func segmentsToKeep(m *lance.Manifest, spec indexSpec) []lance.Index {
	segments := segmentsOf(m, spec.name)
	if m.DefersRemap() || slices.ContainsFunc(segments, func(x lance.Index) bool { return !mixes(m, spec, &x) }) {
		return nil
	}
	rowsIn := func(segment lance.Index) uint64 {
		return rowsOf(m.Fragments) - rowsOf(uncovered([]lance.Index{segment}, m.Fragments))
	}
	slices.SortStableFunc(segments, func(a, b lance.Index) int { return cmp.Compare(rowsIn(b), rowsIn(a)) })
	for n := len(segments); n > 0; n-- {
		if rowsIn(segments[n-1]) > segmentFactor*rowsOf(uncovered(segments[:n], m.Fragments)) {
			return segments[:n]
		}
	}
	return nil
}

// mixes reports whether a segment can be in one index with those that are built here.
func mixes(m *lance.Manifest, spec indexSpec, segment *lance.Index) bool {
	entry, err := segment.Entry()
	stored := index.Segment{Index: segment, IndexEntry: entry}
	switch {
	case err != nil || segment.Fragments == nil:
		return false
	case !index.Builders[spec.kind].Vectors:
		return stored.IsScalar(spec.field) && (!stored.HoldsRowIDs() || !m.WriterFlags.Has(lance.FlagStableRowIDs))
	}
	// Centroids are held as float32, which would round those that Lance trained on doubles.
	doubles := spec.field.StoredType().(*arrow.FixedSizeListType).Elem().ID() == arrow.FLOAT64
	return stored.Searchable() && (!doubles || segment.UUID.Version() == ownUUIDVersion)
}

func segmentsOf(m *lance.Manifest, name string) (segments []lance.Index) {
	for _, segment := range m.Indexes {
		if segment.Name == name {
			segments = append(segments, segment)
		}
	}
	return segments
}

func isIndexed(segments []lance.Index, id lance.FragmentID) bool {
	return slices.ContainsFunc(segments, func(segment lance.Index) bool { return segment.Covers(id) })
}

func uncovered(segments []lance.Index, fragments []lance.Fragment) (rest []lance.Fragment) {
	for i := range fragments {
		if !isIndexed(segments, fragments[i].ID) {
			rest = append(rest, fragments[i])
		}
	}
	return rest
}

func coverAll(segments []lance.Index, fragments []lance.Fragment) bool {
	return uncovered(segments, fragments) == nil
}

func rowsOf(fragments []lance.Fragment) (rows uint64) {
	for i := range fragments {
		rows += fragments[i].LiveRows()
	}
	return rows
}
