package commit

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/lance-flight/lance-flight/internal/draft"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/edit"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/internal/set"
	"github.com/lance-flight/lance-flight/wire"
)

// Change is an edit that was worked out against one snapshot.
type Change struct {
	edit.Change
	// StillRight is the change's own rule of conflict: whether it is as good for head, a later snapshot.
	StillRight func(ctx context.Context, head *history.Snapshot) (bool, error)
}

// Planner returns the change to make to the newest snapshot, or nil for none. It is called again if that change's rule
// says so, and may then return files that it wrote for an earlier call.
type Planner func(ctx context.Context, head *history.Snapshot) (*Change, error)

// Apply commits what a planner returns, at most once if the action has a name. It returns the version that holds the
// change, or the newest if there was none. Unless the outcome is unknown, it deletes the files of the draft, and the
// planned deletion files, that this version does not use.
func (l *Log) Apply(ctx context.Context, d *draft.Draft, a Action, plan Planner) (*wire.VersionResult, error) {
	if err := a.Check(); err != nil {
		return nil, err
	}
	var receipt string
	once := guard{
		label: label{operation: a.Operation, author: l.Author, message: a.Message, upkeep: a.Upkeep},
		check: func(ctx context.Context, head *history.Snapshot) error { return l.checkFirst(ctx, a, head) },
		addReceipts: func(next *nextVersion) {
			if a.Request != "" {
				receipt = next.addReceipt(a.key(), a.fate(committed))
			}
		},
	}
	made, err := l.apply(ctx, d, once, func(ctx context.Context, head *history.Snapshot) (*Change, error) {
		receipt = ""
		change, err := plan(ctx, head)
		if change == nil && err == nil {
			err = l.recordNoChange(ctx, a, head)
		}
		return change, err
	})
	if first, ok := errors.AsType[replayed](err); ok {
		return &wire.VersionResult{Version: first.version, Replay: wire.Replay{Replayed: true}}, nil
	}
	if err != nil {
		return nil, l.registry.metrics.counted(err)
	}
	if receipt != "" {
		ctx, cancel := parallel.Detach(ctx)
		defer cancel()
		l.BestEffort("copy a receipt", l.copyReceipt(ctx, a.key(), receipt))
	}
	return &wire.VersionResult{Version: made.Version()}, nil
}

// guard keeps a change from being made twice.
type guard struct {
	// check fails if a version up to head has the receipts.
	check       func(ctx context.Context, head *history.Snapshot) error
	addReceipts func(*nextVersion)
	label       label
	// creates is set if the planner is also given a dataset that does not exist.
	creates bool
}

// admit returns the newest snapshot, if the change may be planned for it.
func (g guard) admit(ctx context.Context, h *history.History) (*history.Snapshot, error) {
	head, err := h.Head(ctx)
	switch {
	case err != nil:
		return nil, err
	case head.Exists():
		return head, cmp.Or(g.check(ctx, head), head.Manifest.CheckWritable())
	case g.creates:
		return head, g.check(ctx, head)
	}
	return nil, h.NotFound()
}

var errOutdated = errors.New("the change was planned for an older version")

func (l *Log) apply(ctx context.Context, d *draft.Draft, g guard, plan Planner) (made *history.Snapshot, err error) {
	var deletions []string
	defer func() { tidy(ctx, d, deletions, made, err) }()
	for {
		head, err := g.admit(ctx, l.History)
		if err != nil {
			return nil, err
		}
		change, err := plan(ctx, head)
		if err != nil && head != nil {
			// A cleanup may have removed the version, and its files, from under the planner.
			there, lookErr := l.History.StillHas(ctx, head.File)
			if lookErr == nil && !there {
				continue
			}
			err = cmp.Or(lookErr, err)
		}
		if err != nil {
			return nil, err
		}
		if change == nil {
			return head, nil
		}
		if head != nil {
			deletions = append(deletions, change.NewDeletionFiles(head.Manifest)...)
		}
		if made, err := l.propose(ctx, change.proposal(head, d, g)); !errors.Is(err, errOutdated) {
			return made, err
		}
		l.BestEffort("hold off upkeep", l.holdOffUpkeep(ctx, d, head))
	}
}

// holdOffUpkeep makes upkeep wait for a change that it has outdated. One that takes long to plan could lose every time.
func (l *Log) holdOffUpkeep(ctx context.Context, d *draft.Draft, planned *history.Snapshot) error {
	head := l.History.LastSeen()
	if head == nil || planned == nil {
		return nil
	}
	events, err := l.History.EventsAfter(ctx, head, planned.Version())
	if !slices.ContainsFunc(events, func(e history.Event) bool { return e.Upkeep }) {
		return err
	}
	return d.GoBeforeUpkeep(ctx)
}

func (c *Change) proposal(planned *history.Snapshot, d *draft.Draft, g guard) *proposal {
	return &proposal{
		label: g.label,
		check: func(ctx context.Context, head *history.Snapshot) error {
			if !head.Is(planned) {
				if right, err := c.StillRight(ctx, head); err != nil || !right {
					return cmp.Or(err, errOutdated)
				}
			}
			if err := g.check(ctx, head); err != nil {
				return err
			}
			return d.Secure(ctx, lance.DataPaths(c.NewFragments()))
		},
		apply: func(next *nextVersion) error {
			if err := next.apply(&c.Change); err != nil {
				return err
			}
			g.addReceipts(next)
			return nil
		},
	}
}

// tidy deletes what was written for a change and is not in the version that was made, if any.
func tidy(ctx context.Context, d *draft.Draft, deletions []string, made *history.Snapshot, failure error) {
	if isUnknown(failure) {
		d.LeaveUndecided()
		return
	}
	var used []lance.Fragment
	if made != nil {
		used = made.Manifest.Fragments
	}
	d.Discard(ctx, used...)
	unused := set.Of(deletions)
	for i := range used {
		delete(unused, used[i].DeletionPath())
	}
	ctx, cancel := parallel.Detach(ctx)
	defer cancel()
	for path := range unused {
		d.BestEffort("delete a deletion file", d.Delete(ctx, path))
	}
}
