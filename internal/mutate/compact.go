package mutate

import (
	"context"
	"slices"

	"github.com/lance-flight/lance-flight/commit"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/edit"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	// Neighbours are merged up to these sizes, and a fragment with half of either is no longer small.
	compactedRows  = 1 << 20
	compactedBytes = 32 << 30
	// A fragment is worth rewriting alone once one row in this many is deleted.
	deletedShare = 10
	// maxRewriteRounds bounds how often work is done again because another writer changed what it was made from.
	maxRewriteRounds = 8
)

// Compact merges small fragments, drops deleted rows from them, and builds their indexes again. Fragments in an index that
// only Lance builds are left alone, unless they hold deleted, dropped or replaced values and those are to be purged.
func (d *Dataset) Compact(ctx context.Context, request wire.CompactRequest) (*wire.CompactResult, error) {
	account := d.Engine.Budget.NewAccount(ctx)
	defer account.Close()
	files := d.Begin()
	defer files.End()
	c := &compaction{dataset: d, purge: request.PurgeDeleted, indexer: newIndexer(d, true)}
	c.rewriter = rewriter{destination: d.Destination(files, account), done: map[fingerprint][]lance.Fragment{}}
	action := commit.Action{Named: request.Named, Note: request.Note, Body: request, Result: &c.result}
	made, err := d.Log.Apply(ctx, files, action, d.pastAppends(c.plan))
	c.indexer.tidy(ctx, made, err)
	if err != nil {
		return nil, err
	}
	c.result.Version = made.Version
	c.result.Replay = made.Replay
	return &c.result, nil
}

// compaction is one call of Compact, across its plans.
type compaction struct {
	dataset  *Dataset
	purge    bool
	rewriter rewriter
	indexer  *indexer
	// firstFragmentID is that of the new fragments, once an index has been built over them.
	firstFragmentID lance.FragmentID
	result          wire.CompactResult
}

func (c *compaction) plan(ctx context.Context, table *scan.Table) (_ *edit.Change, err error) {
	m := table.Manifest
	purge := make([]bool, len(m.Fragments))
	if c.purge {
		if purge, err = table.FragmentsWithDeadValues(ctx, c.dataset.Log.Store.Workers()); err != nil {
			return nil, err
		}
	}
	plan := planCompaction(m, purge)
	c.result = wire.CompactResult{SkippedIndexed: plan.skipped}
	if len(plan.groups) == 0 {
		change := &edit.Change{Operation: lance.OpCreateIndex}
		if err := c.rebuildIndexes(ctx, table, change); err != nil || change.NewIndexes != nil {
			return change, err
		}
		return c.supersedePredicate(ctx, table.Snapshot)
	}
	rewrites, err := c.rewriter.rewrite(ctx, table, plan.groups)
	if err != nil {
		return nil, err
	}
	for i, group := range plan.groups {
		c.result.FragmentsRemoved += group.end - group.start
		c.result.FragmentsAdded += len(rewrites[i].New)
		for at := group.start; at < group.end; at++ {
			c.result.RowsPurged += m.Fragments[at].DeletedRows()
		}
	}
	change := &edit.Change{Operation: lance.OpRewrite, Rewrites: keepingOrder(m, rewrites)}
	return change, c.rebuildIndexes(ctx, table, change)
}

// supersedePredicate gives a purge an empty change if the latest version quotes the filter of a delete, as Lance's do,
// so that cleanup can remove the values in it.
func (c *compaction) supersedePredicate(ctx context.Context, head *history.Snapshot) (*edit.Change, error) {
	if !c.purge {
		return nil, nil
	}
	transaction, err := c.dataset.Log.History.Transaction(ctx, head)
	if err != nil || transaction == nil || transaction.Predicate == "" {
		return nil, err
	}
	return &edit.Change{Operation: lance.OpReserve}, nil
}

// fragmentRun is neighbouring fragments, by their places in a manifest.
type fragmentRun struct{ start, end int }

type compactionPlan struct {
	// groups each become one fragment.
	groups  []fragmentRun
	skipped int
}

// planCompaction is told, for each fragment, whether it must be rewritten.
func planCompaction(manifest *lance.Manifest, purge []bool) (plan compactionPlan) {
	foreign := foreignIndexes(manifest)
	var run fragmentRun
	var runRows, runBytes uint64
	var worthAlone bool
	endRun := func(next int) {
		if run.end-run.start > 1 || worthAlone {
			plan.groups = append(plan.groups, run)
		}
		run, runRows, runBytes, worthAlone = fragmentRun{next, next}, 0, 0, false
	}
	for i := range manifest.Fragments {
		fragment := &manifest.Fragments[i]
		rows, bytes, deleted := fragment.LiveRows(), uint64(0), fragment.DeletedRows()
		for _, file := range fragment.Files {
			bytes += file.Size
		}
		stale := purge[i] || deleted > 0 && deleted*deletedShare >= fragment.PhysicalRows
		switch small := rows < compactedRows/2 && bytes < compactedBytes/2; {
		case !stale && !small:
			endRun(i + 1)
		case isIndexed(foreign, fragment.ID):
			// It stays apart from its neighbours, whose rows the same indexes may not hold.
			endRun(i + 1)
			if purge[i] {
				plan.groups = append(plan.groups, fragmentRun{i, i + 1})
			} else {
				plan.skipped++
			}
		default:
			if runRows+rows > compactedRows || runBytes+bytes > compactedBytes ||
				structsDiffer(manifest, &manifest.Fragments[run.start], fragment) {
				endRun(i)
			}
			run.end, runRows, runBytes, worthAlone = i+1, runRows+rows, runBytes+bytes, worthAlone || stale
		}
	}
	endRun(0)
	return plan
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

func isIndexed(segments []lance.Index, id lance.FragmentID) bool {
	return slices.ContainsFunc(segments, func(segment lance.Index) bool { return segment.Covers(id) })
}

// keepingOrder gives new ids to the untouched fragments behind the first rewritten one too. Rows are read in the order of
// fragment ids, and new ids are the highest. Deletion files and the indexes that only Lance builds name ids, so with
// either the order does change.
func keepingOrder(manifest *lance.Manifest, rewrites []edit.Rewrite) []edit.Rewrite {
	var ordered []edit.Rewrite
	foreign := foreignIndexes(manifest)
	rest := rewrites
	at, _ := manifest.FragmentIndex(rest[0].Old[0])
	for at < len(manifest.Fragments) {
		fragment := &manifest.Fragments[at]
		switch {
		case len(rest) > 0 && rest[0].Old[0] == fragment.ID:
			ordered, rest = append(ordered, rest[0]), rest[1:]
		case fragment.Deletion != nil || isIndexed(foreign, fragment.ID):
			return rewrites
		default:
			ordered = append(ordered, edit.Rewrite{Old: []lance.FragmentID{fragment.ID}, New: []lance.Fragment{fragment.Clone()}})
		}
		at += len(ordered[len(ordered)-1].Old)
	}
	return ordered
}
