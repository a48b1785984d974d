package mutate

import (
	"bytes"
	"context"
	"slices"

	"github.com/lance-flight/lance-flight/commit"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/edit"
)

// pastOtherRows widens the rule for upkeep: deletes, updates and upserts may come first too, if they leave its
// fragments alone. Otherwise it would never get through beside a trickle of upserts.
func (d *Dataset) pastOtherRows(plan commit.Planner) commit.Planner {
	return func(ctx context.Context, planned *history.Snapshot) (*commit.Change, error) {
		change, err := plan(ctx, planned)
		if err != nil || change == nil {
			return nil, err
		}
		h := d.Log.History
		change.StillRight = func(ctx context.Context, head *history.Snapshot) (bool, error) {
			relation, err := h.Relate(ctx, head, planned.Origin(), planned)
			if err != nil || relation != history.Ancestor {
				return false, err
			}
			events, err := h.EventsAfter(ctx, head, planned.Version())
			if err != nil || slices.ContainsFunc(events, changesMoreThanRows) {
				return false, err
			}
			return stillFits(&change.Change, planned.Manifest, head.Manifest), nil
		}
		return change, nil
	}
}

func changesMoreThanRows(e history.Event) bool {
	return e.Operation != lance.OpDelete && e.Operation != lance.OpUpdate
}

// stillFits reports whether all that a change has rewritten or indexed is as it was, and its ids are free.
func stillFits(change *edit.Change, before, now *lance.Manifest) bool {
	if change.FirstFragmentID > 0 && now.NextFragmentID() > change.FirstFragmentID {
		return false
	}
	rewritten := map[lance.FragmentID]bool{}
	for _, rewrite := range change.Rewrites {
		for _, id := range rewrite.Old {
			rewritten[id] = true
		}
	}
	for i := range before.Fragments {
		read := &before.Fragments[i]
		if !rewritten[read.ID] && !isIndexed(change.NewIndexes, read.ID) {
			continue
		}
		at, found := now.FragmentIndex(read.ID)
		if !found || !bytes.Equal(read.Append(nil), now.Fragments[at].Append(nil)) {
			return false
		}
	}
	// Those added since are renumbered at the commit, which a deletion file would not survive.
	added, _ := now.FragmentIndex(before.NextFragmentID())
	return !slices.ContainsFunc(now.Fragments[added:], func(f lance.Fragment) bool { return f.Deletion != nil })
}
