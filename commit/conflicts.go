package commit

import (
	"cmp"
	"context"
	"sync"

	"github.com/lance-flight/lance-flight/internal/draft"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/internal/set"
	"github.com/lance-flight/lance-flight/wire"
)

// check says whether the uploads may follow head. A fate is a better reason than any other.
func (r *request) check(ctx context.Context, head *history.Snapshot) error {
	var allowed error
	unsettled := r.log.Store.Together(
		func() error { return r.checkUnsettled(ctx, head) },
		func() error {
			allowed = r.checkAllowed(ctx, head)
			return nil
		},
	)
	return cmp.Or(unsettled, allowed)
}

// checkAllowed applies the request's conditions, and Lance's rules of conflict.
func (r *request) checkAllowed(ctx context.Context, head *history.Snapshot) error {
	l, latest := r.log, uint64(0)
	if head.Exists() {
		latest = head.Version()
	}
	if r.mode.Rule().Exclusive && head.Exists() {
		return wire.Errorf(wire.DatasetExists, `dataset %q exists already; "append" or "overwrite" it`, l.Name)
	}
	if asked := r.asked.IfVersion; asked != nil && *asked != latest {
		if only, err := l.History.OnlyUpkeep(ctx, *asked, head); err != nil || !only || !head.Exists() {
			return cmp.Or(err, l.Conflict(`"if_version" is %d, and the latest version is %d`, *asked, latest))
		}
	}
	if r.asked.ReadVersion != nil && *r.asked.ReadVersion > latest {
		return wire.Errorf(wire.VersionNotFound, `"read_version" is %d, and the latest version of %q is %d`,
			*r.asked.ReadVersion, l.Name, latest)
	}
	if r.draft != nil {
		if err := r.draft.Secure(ctx, r.uploads[0].SampleFiles()); err != nil {
			return err
		}
	}
	if err := r.trace(ctx, head); err != nil {
		return err
	}
	read := r.read()
	if !r.mode.Rule().Replaces {
		return l.History.CheckEvents(r.events, read)
	}
	for _, e := range r.events {
		if e.Version > read && e.Operation == lance.OpOverwrite {
			return l.Conflict("version %d overwrote it after this overwrite read version %d", e.Version, read)
		}
	}
	return nil
}

// read returns the version that the writer worked from.
func (r *request) read() uint64 {
	if r.asked.ReadVersion != nil {
		return *r.asked.ReadVersion
	}
	return oldestRead(r.uploads, r.uploads[0].Origin.Version)
}

func oldestRead(uploads []*staged, atMost uint64) uint64 {
	for _, s := range uploads {
		if s != nil {
			atMost = min(atMost, s.Origin.Version)
		}
	}
	return atMost
}

// trace brings events up to head.
func (r *request) trace(ctx context.Context, head *history.Snapshot) error {
	h, after := r.log.History, r.traced.Version()
	relation, err := h.Relate(ctx, head, r.traced.Origin(), r.traced)
	if err == nil && relation != history.Ancestor {
		r.events, r.traced = nil, nil
		after = oldestRead(r.uploads, r.read())
		err = r.checkOrigins(ctx, head)
	}
	if err != nil || head == nil {
		return err
	}
	events, err := h.EventsAfter(ctx, head, after)
	if err != nil {
		return err
	}
	if err := r.checkLostReceipts(ctx, head, events); err != nil {
		return err
	}
	r.events = append(r.events, events...)
	r.traced = head
	return nil
}

// checkLostReceipts fails with errSettled if one of the events threw out a receipt of an upload before it was copied.
func (r *request) checkLostReceipts(ctx context.Context, head *history.Snapshot, events []history.Event) error {
	return parallel.Requests(events, func(_ int, e history.Event) error {
		if r.keys == nil || e.Operation != lance.OpUpdateConfig && e.Operation != lance.OpRestore {
			return nil
		}
		before, err := r.log.History.Ancestor(ctx, head, e.Version-1)
		if err != nil || len(r.log.receiptsAmong(before, r.keys)) == 0 {
			return err
		}
		return cmp.Or(r.log.copyReceipts(ctx, before, r.keys), errSettled)
	})
}

// checkOrigins makes sure that the uploads were made for this dataset, and not for one that has been dropped, and that
// their files are still there.
func (r *request) checkOrigins(ctx context.Context, head *history.Snapshot) error {
	l := r.log
	if !head.Exists() {
		if err := l.History.AwaitDrop(ctx); err != nil {
			return err
		}
	}
	origins := make([]history.Origin, len(r.uploads))
	for i, s := range r.uploads {
		origins[i] = s.Origin
	}
	relations, err := askOnce(l.History, origins, func(at history.Origin) (history.Relation, error) {
		// Only a put that commits its own upload still has the snapshot that it read.
		return l.History.Relate(ctx, head, at, r.uploads[0].Read)
	})
	if err != nil {
		return err
	}
	var files []string
	for _, s := range r.uploads {
		if relations[s.Origin] == history.Unrelated && !r.mode.Rule().Replaces {
			return l.History.DroppedSince(s.Origin.Version)
		}
		if relations[s.Origin] != history.Ancestor || r.draft == nil {
			files = append(files, s.SampleFiles()...)
		}
	}
	return l.Store.Together(
		func() error { return draft.RequireFiles(ctx, l.Folder, files) },
		func() error { return r.checkNoGap(ctx, head) },
	)
}

// checkNoGap refuses a staged append once a cleanup has cut it off from the latest version. What this server remembers
// might excuse that, but every replica must answer alike. Upkeep leaves a gap only if the put was still running.
func (r *request) checkNoGap(ctx context.Context, head *history.Snapshot) error {
	next := max(r.read(), 1) + 1
	if r.draft != nil || r.mode.Rule().Replaces || next >= head.Version() {
		return nil
	}
	if there, err := r.log.History.Has(ctx, head.File.Naming, next); err != nil || there {
		return err
	}
	if removed, err := r.log.History.Removed(ctx, next, next); err != nil || removed[next].Expired {
		return err
	}
	return r.log.History.Uncheckable(r.read(), next)
}

// askOnce asks about each distinct origin, which may take the reading of a manifest.
func askOnce[T any](h *history.History, origins []history.Origin, ask func(history.Origin) (T, error),
) (map[history.Origin]T, error) {
	origins = set.Distinct(origins)
	answers := make(map[history.Origin]T, len(origins))
	var mu sync.Mutex
	return answers, h.Each(len(origins), func(i int) error {
		answer, err := ask(origins[i])
		mu.Lock()
		defer mu.Unlock()
		answers[origins[i]] = answer
		return err
	})
}
