package mutate

import (
	"context"

	"github.com/lance-flight/lance-flight/blobstore/diskcache"
	"github.com/lance-flight/lance-flight/commit"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/edit"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/wire"
)

// maxRewriteRounds bounds how often work is done again because another writer changed what it was made from.
const maxRewriteRounds = 8

// Compact merges small fragments, drops deleted rows from them, and keeps their indexes true. Fragments in an index
// that only Lance builds are left alone, unless they hold deleted, dropped or replaced values that are to be purged.
func (d *Dataset) Compact(ctx context.Context, request wire.CompactRequest) (*wire.CompactResult, error) {
	if request.PurgeOnly {
		return d.compact(ctx, request, mergeNone)
	}
	return d.compact(ctx, request, mergeAll)
}

// MergeTiers is upkeep's compaction. Unlike Compact, it may follow every append, since its cost is then still
// O(n log n). It leaves the indexes to [Dataset.ExtendIndexes]: a rewrite cannot tell Lance's writers of new segments,
// so one of theirs that is being built would come to cover the same rows.
func (d *Dataset) MergeTiers(ctx context.Context) (*wire.CompactResult, error) {
	return d.compact(ctx, wire.CompactRequest{}, mergeTiers)
}

func (d *Dataset) compact(ctx context.Context, request wire.CompactRequest, merge merging) (*wire.CompactResult, error) {
	ctx = diskcache.Bypass(ctx) // What it reads is about to be replaced.
	account := d.Engine.Budget.NewAccount(ctx)
	defer account.Close()
	files := d.Begin()
	defer files.End()
	c := &compaction{dataset: d, merge: merge, purge: request.PurgeDeleted || request.PurgeOnly}
	c.indexer = newIndexer(d, true)
	c.rewriter = rewriter{destination: d.Destination(files, account), done: map[fingerprint][]lance.Fragment{}}
	action := commit.Action{Named: request.Named, Note: request.Note, Body: request, Result: &c.result}
	plan := d.pastAppends(c.plan)
	if merge == mergeTiers {
		action.Upkeep = true
		plan = d.pastOtherRows(plan)
	}
	made, err := d.Log.Apply(ctx, files, action, plan)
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
	merge    merging
	purge    bool
	rewriter rewriter
	indexer  *indexer
	// firstFragmentID is that of the new fragments, once a file depends on it.
	firstFragmentID lance.FragmentID
	result          wire.CompactResult
}

func (c *compaction) plan(ctx context.Context, table *scan.Table) (*edit.Change, error) {
	loads, err := c.weigh(ctx, table)
	if err != nil {
		return nil, err
	}
	m := table.Manifest
	plan := planCompaction(m, loads, c.merge)
	c.result = wire.CompactResult{SkippedIndexed: plan.skipped}
	if len(plan.groups) == 0 {
		change := &edit.Change{Operation: lance.OpCreateIndex}
		if err := c.keepIndexes(ctx, table, change); err != nil || change.NewIndexes != nil {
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
	change.AppendedFrom = m.NextFragmentID()
	if err := c.moveDeletions(ctx, table, change); err != nil {
		return nil, err
	}
	return change, c.keepIndexes(ctx, table, change)
}

// weigh returns the load of each fragment. It reads descriptors only where blobs could change the plan.
func (c *compaction) weigh(ctx context.Context, table *scan.Table) (_ []load, err error) {
	fragments, workers := table.Manifest.Fragments, c.dataset.Log.Store.Workers()
	purged := make([]bool, len(fragments))
	if c.purge {
		if purged, err = table.FragmentsWithDeadValues(ctx, workers); err != nil {
			return nil, err
		}
	}
	loads := make([]load, len(fragments))
	return loads, parallel.Each(ctx, len(loads), workers, func(ctx context.Context, i int) (err error) {
		var blobBytes uint64
		if c.merge != mergeNone && loadOf(&fragments[i], 0, purged[i]).isCandidate() {
			blobBytes, err = table.Fragment(&fragments[i]).BlobFileBytes(ctx)
		}
		loads[i] = loadOf(&fragments[i], blobBytes, purged[i])
		return err
	})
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
