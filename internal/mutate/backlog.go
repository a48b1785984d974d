package mutate

import (
	"github.com/lance-flight/lance-flight/internal/scan"
)

// Backlog is what [Dataset.MergeTiers] and [Dataset.ExtendIndexes] have to do. The zero value is nothing.
type Backlog struct {
	// Fragments would be rewritten.
	Fragments int
	// UnindexedRows would be taken into an index. A row counts once for each that lacks it.
	UnindexedRows uint64
}

// BacklogOf does no I/O. A manifest does not say how large blob files are, so fragments that are well filled only by
// those count as small until a compaction in this process has weighed them.
func BacklogOf(table *scan.Table) (backlog Backlog) {
	m := table.Manifest
	loads := make([]load, len(m.Fragments))
	for i := range loads {
		blobBytes, _ := table.Fragment(&m.Fragments[i]).KnownBlobFileBytes()
		loads[i] = loadOf(&m.Fragments[i], blobBytes, false)
	}
	for _, group := range planCompaction(m, loads, mergeTiers).groups {
		backlog.Fragments += group.end - group.start
	}
	for _, spec := range buildableIndexes(m) {
		backlog.UnindexedRows += rowsOf(uncovered(segmentsOf(m, spec.name), m.Fragments))
	}
	return backlog
}
