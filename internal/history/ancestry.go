package history

import (
	"context"
	"slices"
)

// Relation is how an earlier snapshot relates to the newest.
type Relation int

const (
	// Unrelated means that it belonged to a dataset that has been dropped.
	Unrelated Relation = iota
	// Ancestor means that the newest was built on it.
	Ancestor
	// Untraceable means that its version was cleaned up, or that there was none.
	Untraceable
)

// Relate relates an origin to head. snapshot is the origin's own, if it is at hand.
func (h *History) Relate(ctx context.Context, head *Snapshot, at Origin, snapshot *Snapshot) (Relation, error) {
	switch {
	case at.Version == 0:
		return Untraceable, nil
	case at.Version > head.Version():
		return Unrelated, nil
	case at.Snapshot == head.ID || snapshot != nil && snapshot.lineage == head.lineage:
		return Ancestor, nil
	case snapshot != nil:
		if there, err := h.StillHas(ctx, snapshot.File); err != nil || there {
			return Ancestor, err
		}
	}
	found, err := h.Ancestor(ctx, head, at.Version)
	switch {
	case found == nil:
		return Untraceable, err
	case found.ID == at.Snapshot:
		return Ancestor, nil
	}
	return Unrelated, nil
}

// MayHaveHeld reports whether a snapshot is among the dataset's versions, or could have been before a cleanup.
func (h *History) MayHaveHeld(ctx context.Context, head *Snapshot, at Origin) (bool, error) {
	if at.Version > head.Version() {
		return false, nil
	}
	if relation, err := h.Relate(ctx, head, at, nil); err != nil || relation != Unrelated {
		return err == nil, err
	}
	// A stalled writer may have taken the number again, for a moment.
	removed, err := h.Removed(ctx, at.Version, at.Version)
	return removed[at.Version].Snapshot == at.Snapshot, err
}

// OnlyAppends reports whether head is known to be an earlier snapshot with nothing but rows appended.
func (h *History) OnlyAppends(ctx context.Context, earlier, head *Snapshot) (bool, error) {
	if relation, err := h.Relate(ctx, head, earlier.Origin(), earlier); err != nil || relation != Ancestor {
		return false, err
	}
	events, err := h.EventsAfter(ctx, head, earlier.Version())
	return len(events) == 0, err
}

// OnlyUpkeep reports whether head is the version of that number, but for those that upkeep has made since.
func (h *History) OnlyUpkeep(ctx context.Context, version uint64, head *Snapshot) (bool, error) {
	for at := head.Version(); at > version; at-- {
		events, err := h.EventsAfter(ctx, head, at-1)
		if err != nil || len(events) == 0 || events[0].Version != at || !events[0].Upkeep {
			return false, err
		}
	}
	return version <= head.Version(), nil
}

// CheckUnreplaced returns COMMIT_CONFLICT if the dataset was overwritten, restored or dropped between two of its
// snapshots, or if the versions between them can no longer be checked for that.
func (h *History) CheckUnreplaced(ctx context.Context, read, head *Snapshot) error {
	relation, err := h.Relate(ctx, head, read.Origin(), read)
	if err != nil {
		return err
	}
	if relation == Unrelated {
		return h.DroppedSince(read.Version())
	}
	events, err := h.EventsAfter(ctx, head, read.Version())
	if err != nil {
		return err
	}
	return h.CheckEvents(events, read.Version())
}

// CheckEvents applies Lance's rule for a change that adds to what its writer read.
func (h *History) CheckEvents(events []Event, read uint64) error {
	for _, e := range slices.Backward(events) {
		switch {
		case e.Version <= read:
		case e.Replaces():
			return h.Conflict("version %d, made by %s, replaced the version %d that this change worked from",
				e.Version, e.Operation, read)
		case e.Unknown():
			return h.Uncheckable(read, e.Version)
		}
	}
	return nil
}

// Uncheckable returns the conflict of a change that a missing version cuts off from the latest.
func (h *History) Uncheckable(read, missing uint64) error {
	return h.Conflict("its history since version %d can no longer be checked, as version %d was cleaned up or cannot "+
		`be read; if the change is still right, commit it with a newer "read_version"`, read, missing)
}

// DroppedSince returns the conflict of a change that was made for an earlier dataset of this name.
func (h *History) DroppedSince(read uint64) error {
	return h.Conflict("it was dropped after this change read its version %d", read)
}
