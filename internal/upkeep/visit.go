package upkeep

import (
	"context"
	"errors"
	"time"

	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/dataset"
	"github.com/lance-flight/lance-flight/internal/draft"
	"github.com/lance-flight/lance-flight/internal/gc"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/mutate"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/wire"
)

// author is that of the versions that upkeep makes.
const author = "upkeep"

// expiryMemory is how long it is trusted that no version can go, as a tag or an upload may end without a commit.
const expiryMemory = time.Hour

// errWriterFirst means that a writer has lost to upkeep once, and is still at work.
var errWriterFirst = errors.New("a writer goes first")

// BacklogOf returns what upkeep would rewrite or index in a version. It is nothing for a nil table, and for one that
// cannot be written here.
func BacklogOf(table *scan.Table) mutate.Backlog {
	if table == nil || table.Manifest.CheckWritable() != nil {
		return mutate.Backlog{}
	}
	return mutate.BacklogOf(table)
}

// memory is what a visit leaves for the next, to spare it requests.
type memory struct {
	// settled is the last version that was left with no backlog, and changed is when that was made.
	settled history.File
	changed time.Time
	// No version goes under that retention before nextExpiry or, if commitExpires is set, before another commit.
	retention     gc.Retention
	nextExpiry    time.Time
	commitExpires bool
	rival         sighting
}

// visit is one look at a dataset, with the work that it finds.
type visit struct {
	*dataset.Dataset
	*memory
	keeper *Keeper
	// backlog is what is left, if the visit got as far as to know.
	backlog *mutate.Backlog
	// worked is how long the lease was held.
	worked time.Duration
}

// visit looks after one dataset, and decides when to come back.
func (k *Keeper) visit(ctx context.Context, name string, every time.Duration) {
	k.mu.Lock()
	t := k.datasets[name]
	k.mu.Unlock()
	v := &visit{memory: &t.memory, keeper: k}
	err := parallel.Contain(func() error { return v.run(ctx, name) })

	k.mu.Lock()
	defer k.mu.Unlock()
	t.visiting = false
	now := k.catalog.Now()
	// Work that takes long gets no more than half of the time.
	t.restUntil = now.Add(min(v.worked, longestWait))
	if v.backlog != nil {
		t.setBacklog(*v.backlog, now)
	}
	switch {
	case ctx.Err() != nil || mustWait(err):
	case err != nil:
		if t.failures == 0 {
			k.catalog.Logger.Warn("upkeep failed, and will be tried again", "dataset", name, "error", err)
		}
		t.failures++
		t.restUntil = now.Add(min(min(every, longestWait)<<min(t.failures, 20), longestWait))
	default:
		t.failures = 0
		if !t.nextVisit.IsZero() { // Otherwise there was news meanwhile.
			// The longer a dataset has been idle, the less often it is looked at.
			t.nextVisit = now.Add(min(now.Sub(v.changed)/2, v.nextExpiry.Sub(now), longestWait))
		}
	}
}

// mustWait reports whether an error only says that others are at work on the dataset.
func mustWait(err error) bool {
	reason := wire.ReasonOf(err)
	return errors.Is(err, errLeased) || errors.Is(err, errWriterFirst) || reason == wire.CommitConflict ||
		reason == wire.DatasetNotFound || reason == wire.Busy
}

func (v *visit) run(ctx context.Context, name string) (err error) {
	if v.Dataset, err = v.keeper.catalog.Open(auth.Anyone(), name, auth.Admin); err != nil {
		return err
	}
	v.Log.Author = author
	newest, err := v.Log.History.FindNewest(ctx, v.Log.History.LastSeen())
	if err == nil && newest == v.settled && v.Log.Now().Before(v.nextExpiry) {
		return nil
	}
	table, err := v.Table(ctx, wire.At{})
	if err == nil {
		err = table.Manifest.CheckWritable()
	}
	if reason := wire.ReasonOf(err); reason == wire.DatasetNotFound || reason == wire.Unsupported {
		v.leaveAlone(newest)
		return nil
	}
	if err != nil {
		return err
	}
	return v.tend(ctx, table)
}

// leaveAlone settles a folder that has no version, or none that can be written here.
func (v *visit) leaveAlone(newest history.File) {
	if v.changed.IsZero() {
		v.changed = v.Log.Now()
	}
	v.settled = newest
	v.backlog = &mutate.Backlog{}
	v.retention = gc.Retention{}
	v.nextExpiry = v.Log.Now().Add(expiryMemory)
}

// tend does the work that a version has. A failure of one task does not stop the other.
func (v *visit) tend(ctx context.Context, table *scan.Table) error {
	v.backlog = new(BacklogOf(table))
	behind := *v.backlog != mutate.Backlog{}
	expires, err := v.expires(ctx, table.Snapshot)
	if behind || expires {
		err = errors.Join(err, withLease(ctx, v.Log.Folder, &v.rival, func(ctx context.Context) (err error) {
			defer func(started time.Time) { v.worked = v.Log.Now().Sub(started) }(v.Log.Now())
			if behind {
				err = v.catchUp(ctx)
			}
			if expires {
				err = errors.Join(v.expire(ctx), err)
			}
			return err
		}))
	}
	if err == nil {
		v.settled = table.File
		v.changed = table.Manifest.Timestamp
	}
	return err
}

// expires reports whether a cleanup is due. It asks the store only if what was last learnt may no longer hold.
func (v *visit) expires(ctx context.Context, head *history.Snapshot) (bool, error) {
	retention, err := gc.RetentionOf(head.Manifest)
	now := v.Log.Now()
	if err != nil || retention == v.retention && now.Before(v.nextExpiry) && !v.commitExpires {
		return false, err
	}
	due, err := v.NextExpiry(ctx, retention)
	if err != nil {
		return false, err
	}
	v.retention = retention
	v.commitExpires = due.IsZero()
	v.nextExpiry = now.Add(expiryMemory)
	if !due.IsZero() && due.Before(v.nextExpiry) {
		v.nextExpiry = due
	}
	return !v.nextExpiry.After(now), nil
}

func (v *visit) catchUp(ctx context.Context) error {
	leases, err := draft.Leases.All(ctx, v.Log.Folder)
	if err != nil {
		return err
	}
	for _, lease := range leases {
		if lease.BeforeUpkeep && lease.Expires.After(v.Log.Now()) {
			return errWriterFirst
		}
	}
	result, err := v.MergeTiers(ctx)
	if err != nil {
		return err
	}
	v.keeper.metrics.fragments.Add(float64(result.FragmentsRemoved))
	v.Log.Logger.Debug("upkeep compacted", "dataset", v.Log.Name, "version", result.Version,
		"fragments_removed", result.FragmentsRemoved, "fragments_added", result.FragmentsAdded)
	if err := v.ExtendIndexes(ctx); err != nil {
		return err
	}
	v.backlog = &mutate.Backlog{}
	return nil
}

func (v *visit) expire(ctx context.Context) error {
	// Another replica may have been first to the lease.
	if due, err := v.NextExpiry(ctx, v.retention); err != nil || due.IsZero() || due.After(v.Log.Now()) {
		return err
	}
	versions, err := v.Expire(ctx, v.retention)
	if err != nil {
		return err
	}
	if versions == 0 {
		v.nextExpiry = v.Log.Now().Add(longestWait) // The versions' times are out of order.
	}
	v.keeper.metrics.versions.Add(float64(versions))
	v.Log.Logger.Debug("upkeep cleaned up", "dataset", v.Log.Name, "versions_removed", versions)
	return nil
}
