package mutate

import (
	"slices"

	"github.com/lance-flight/lance-flight/internal/lance"
)

const (
	// Neighbours are merged up to these sizes, and a fragment with half of either is well filled. The bytes count blobs,
	// and bound what erasing a row of a merged fragment has to write.
	compactedRows  = 1 << 20
	compactedBytes = 32 << 20
	// A fragment is worth rewriting alone once one row in this many is deleted.
	deletedShare = 10
	// Fragments within this factor of each other's size are a tier, which is merged once it has this many.
	tierFactor = 4
)

// merging says which neighbours a compaction merges.
type merging int

const (
	mergeAll merging = iota
	// mergeTiers waits for fragments of like size, so that a row is rewritten O(log n) times however often it runs.
	mergeTiers
	mergeNone
)

// load is what a fragment would bring to a new one.
type load struct {
	rows, bytes uint64
	// stale is set if the fragment is to be rewritten even alone, and purged if nothing may stop that.
	stale, purged bool
}

// loadOf is told what a fragment's blobs take outside its data files, and whether it must be rewritten.
func loadOf(fragment *lance.Fragment, blobBytes uint64, purged bool) load {
	l := load{rows: fragment.LiveRows(), bytes: blobBytes, stale: purged, purged: purged}
	for _, file := range fragment.Files {
		l.bytes += file.Size
	}
	if deleted := fragment.DeletedRows(); deleted > 0 && deleted*deletedShare >= fragment.PhysicalRows {
		l.stale = true
		l.bytes = uint64(float64(l.bytes) * float64(l.rows) / float64(l.rows+deleted))
	}
	return l
}

// size is in bytes, with rows counted as the share of a merged fragment that they fill.
func (l load) size() uint64 { return max(l.bytes, l.rows*(compactedBytes/compactedRows)) }

func (l load) isCandidate() bool { return l.stale || l.size() < compactedBytes/2 }

// fragmentRun is neighbouring fragments, by their places in a manifest.
type fragmentRun struct{ start, end int }

type compactionPlan struct {
	// groups each become one fragment.
	groups  []fragmentRun
	skipped int
}

// planCompaction is given the load of each fragment.
func planCompaction(manifest *lance.Manifest, loads []load, merge merging) (plan compactionPlan) {
	foreign := foreignIndexes(manifest)
	start := 0
	for i, l := range loads {
		fragment := &manifest.Fragments[i]
		if merge != mergeNone && l.isCandidate() && !isIndexed(foreign, fragment.ID) {
			if structsDiffer(manifest, &manifest.Fragments[start], fragment) {
				plan.pack(loads, fragmentRun{start, i})
				start = i
			}
			continue
		}
		// This one stays apart, so those before it have no more neighbours to wait for.
		plan.pack(loads, fragmentRun{start, i})
		start = i + 1
		if l.purged {
			plan.groups = append(plan.groups, fragmentRun{i, i + 1})
		} else if merge != mergeNone && l.isCandidate() {
			plan.skipped++
		}
	}
	if last := (fragmentRun{start, len(loads)}); merge == mergeTiers {
		plan.packTiers(loads, last)
		plan.dropUnorderable(manifest, loads)
	} else {
		plan.pack(loads, last)
	}
	return plan
}

// pack divides a run into groups that are as full as they may be.
func (p *compactionPlan) pack(loads []load, run fragmentRun) {
	for run.start < run.end {
		sum, end := loads[run.start], run.start+1
		for ; end < run.end; end++ {
			next := loads[end]
			if sum.rows+next.rows > compactedRows || sum.bytes+next.bytes > compactedBytes {
				break
			}
			sum = load{rows: sum.rows + next.rows, bytes: sum.bytes + next.bytes, stale: sum.stale || next.stale}
		}
		if end-run.start > 1 || sum.stale {
			p.groups = append(p.groups, fragmentRun{run.start, end})
		}
		run.start = end
	}
}

// packTiers packs the tiers of a run that are full. A tier reaches to the last fragment that is about as large as the
// largest, and so takes in the smaller ones between: only neighbours can be merged.
func (p *compactionPlan) packTiers(loads []load, run fragmentRun) {
	for run.start < run.end {
		var largest uint64
		tier := fragmentRun{start: run.start}
		for i := run.start; i < run.end; i++ {
			largest = max(largest, loads[i].size())
			if loads[i].size()*tierFactor >= largest {
				tier.end = i + 1
			}
		}
		if tier.end-tier.start >= tierFactor {
			p.pack(loads, tier)
		} else {
			for i := tier.start; i < tier.end; i++ {
				p.pack(loads, fragmentRun{i, i + 1})
			}
		}
		run.start = tier.end
	}
}

// dropUnorderable gives up the groups behind which the rows cannot keep their order, or only at a cost out of
// proportion: each of those fragments needs a new id, and so has to be indexed again.
func (p *compactionPlan) dropUnorderable(manifest *lance.Manifest, loads []load) {
	foreign := foreignIndexes(manifest)
	var worth, cost uint64
	first, next := len(p.groups), len(p.groups)-1
	for i := len(loads) - 1; next >= 0 && !isIndexed(foreign, manifest.Fragments[i].ID); i-- {
		if i < p.groups[next].end {
			worth += loads[i].size()
		} else if isIndexed(manifest.Indexes, manifest.Fragments[i].ID) {
			cost += load{rows: loads[i].rows}.size()
		}
		if i > p.groups[next].start {
			continue
		}
		if cost <= compactedBytes+tierFactor*worth {
			first = next
		}
		next--
	}
	p.groups = append([]fragmentRun(nil), p.groups[first:]...)
}

// structsDiffer reports whether only one of two fragments has some struct column, in a format without null structs.
func structsDiffer(manifest *lance.Manifest, a, b *lance.Fragment) bool {
	if manifest.FormatFor(manifest.Schema) != lance.Format20 {
		return false
	}
	return slices.ContainsFunc(manifest.Schema.Fields, func(field *lance.Field) bool {
		return field.Shape() == lance.Struct && (a.FileWith(field.ID) == nil) != (b.FileWith(field.ID) == nil)
	})
}
