package commit

import (
	"context"
	"maps"
	"slices"
	"sort"
	"sync"

	"github.com/lance-flight/lance-flight/internal/lance"
)

// event is a version that did more than append, as far as a late writer cares.
type event struct {
	version uint64
	// operation is zero if the version, or its transaction, can no longer be read.
	operation lance.Operation
	// schema is set if the version may have added or dropped fields.
	schema *lance.Schema
}

// replaces reports whether the version threw away what was there.
func (e event) replaces() bool {
	return e.operation == lance.OpOverwrite || e.operation == lance.OpRestore
}

// obscure reports whether there is no telling what the version did.
func (e event) obscure() bool {
	return e.operation == 0 || e.operation == lance.OpUpdateMemWAL || e.operation == lance.OpClone || e.operation > lance.OpAddBases
}

// Transaction properties of the versions made here.
const (
	// parentProperty holds the ID of the snapshot that the version was built on.
	parentProperty = "lance_flight.parent"
	// createsProperty marks an overwrite that creates the dataset.
	createsProperty = "lance_flight.creates"
)

func eventOf(manifest *lance.Manifest, transaction *lance.Transaction) event {
	e := event{version: manifest.Version}
	switch {
	case manifest.Version == 1 || transaction != nil && transaction.Properties[createsProperty] != "":
		e.operation = lance.OpAppend // Whoever worked from no version at all was racing to do the same.
	case transaction != nil:
		e.operation = transaction.Operation
	}
	if e.changesFields() {
		e.schema = manifest.Schema
	}
	return e
}

func (e event) changesFields() bool {
	return e.operation == lance.OpMerge || e.operation == lance.OpProject
}

// maxRememberedEvents bounds what a snapshot hands on of its past.
const maxRememberedEvents = 256

// past is what is known of the versions up to a snapshot's own: all the events after since, oldest first.
type past struct {
	mu     sync.Mutex
	since  uint64
	events []event
}

func (p *past) known() (since uint64, events []event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.since, p.events
}

// followedBy returns the past of the next version.
func (p *past) followedBy(e event) *past {
	since, events := p.known()
	if e.operation != lance.OpAppend {
		events = append(slices.Clip(events), e)
	}
	if extra := len(events) - maxRememberedEvents; extra > 0 {
		since, events = events[extra-1].version, events[extra:]
	}
	return &past{since: since, events: events}
}

// eventsAfter returns the events after a version and up to head, oldest first. They may stop short at an obscure one.
func (l *Log) eventsAfter(ctx context.Context, head *Snapshot, after uint64) ([]event, error) {
	after = max(after, 1)
	for {
		since, events := head.past.known()
		if since <= after || len(events) > 0 && events[0].obscure() {
			return events[sort.Search(len(events), func(i int) bool { return events[i].version > after }):], nil
		}
		const stride = 4 * parallelRequests
		from := max(after, since-min(since, stride))
		earlier, err := l.readEvents(ctx, head, from, since)
		if err != nil {
			return nil, err
		}
		head.past.mu.Lock()
		if head.past.since == since {
			head.past.since, head.past.events = from, slices.Concat(earlier, events)
		}
		head.past.mu.Unlock()
	}
}

// readEvents returns the events after one version and up to another.
func (l *Log) readEvents(ctx context.Context, head *Snapshot, after, last uint64) ([]event, error) {
	events := make([]event, last-after)
	err := forEachVersion(l, events, func(i int, _ event) error {
		version := after + 1 + uint64(i)
		events[i].version = version
		snapshot, err := l.ancestor(ctx, head, version)
		if snapshot == nil {
			return err
		}
		transaction, err := l.Transaction(ctx, snapshot)
		events[i] = eventOf(snapshot.Manifest, transaction)
		return err
	})
	if err == nil && slices.ContainsFunc(events, event.obscure) {
		var removed map[uint64]removedVersion
		removed, err = l.removedVersions(ctx, after+1, last)
		for i, e := range events {
			recalled := event{version: e.version, operation: removed[e.version].Operation}
			if e.operation == 0 && !recalled.changesFields() {
				events[i] = recalled
			}
		}
	}
	return slices.DeleteFunc(events, func(e event) bool { return e.operation == lance.OpAppend }), err
}

// ancestor returns at least the outline of a version up to head's own, or nil if it is gone.
func (l *Log) ancestor(ctx context.Context, head *Snapshot, version uint64) (*Snapshot, error) {
	if version == head.version() {
		return head, nil
	}
	return l.outline(ctx, head.file.naming, version)
}

// walk visits, in parallel, the outlines of the versions that exist after one and up to head.
func (l *Log) walk(ctx context.Context, head *Snapshot, after uint64, visit func(*Snapshot) error) error {
	if head.version() <= after {
		return nil
	}
	versions := []uint64{head.version()}
	if head.version()-after > 1 {
		files, err := l.listManifests(ctx)
		if err != nil {
			return err
		}
		for _, file := range files {
			if file.version > after && file.version < head.version() {
				versions = append(versions, file.version)
			}
		}
	}
	return forEachVersion(l, versions, func(_ int, version uint64) error {
		snapshot, err := l.ancestor(ctx, head, version)
		if snapshot == nil {
			return err
		}
		return visit(snapshot)
	})
}

// Transaction returns what a version changed, or nil if that is not recorded.
func (l *Log) Transaction(ctx context.Context, snapshot *Snapshot) (*lance.Transaction, error) {
	m := snapshot.Manifest
	if m.Transaction != nil {
		return lance.UnmarshalTransaction(l.Key(snapshot.file.path()), m.Transaction)
	}
	if !lance.IsInside(m.TransactionFile) {
		return nil, nil
	}
	key := l.Key(transactionPath(m))
	data, _, err := l.store.Get(ctx, key)
	if err != nil {
		return nil, ignoreAbsent(err)
	}
	return lance.UnmarshalTransaction(key, data)
}

func transactionPath(m *lance.Manifest) string {
	return lance.TransactionsDir + "/" + m.TransactionFile
}

// CheckUnreplaced returns COMMIT_CONFLICT if the dataset was overwritten, restored or dropped between two of its
// snapshots, or if the versions between them can no longer be checked for that.
func (l *Log) CheckUnreplaced(ctx context.Context, read, head *Snapshot) error {
	kin, err := l.kinship(ctx, head, origin{read.version(), read.ID}, read)
	if err != nil {
		return err
	}
	if kin == stranger {
		return l.droppedError(read.version())
	}
	events, err := l.eventsAfter(ctx, head, read.version())
	if err != nil {
		return err
	}
	return l.checkEvents(events, read.version())
}

// checkEvents applies Lance's rule for a change that adds to what its writer read.
func (l *Log) checkEvents(events []event, read uint64) error {
	for _, e := range slices.Backward(events) {
		switch {
		case e.version <= read:
		case e.replaces():
			return l.conflict("version %d, made by %s, replaced the version %d that this change worked from",
				e.version, e.operation, read)
		case e.obscure():
			return l.uncheckable(read, e.version)
		}
	}
	return nil
}

func (l *Log) uncheckable(read, version uint64) error {
	return l.conflict("its history since version %d can no longer be checked, as version %d was cleaned up or cannot be read; "+
		`if the change is still right, commit it with a newer "read_version"`, read, version)
}

func (l *Log) droppedError(read uint64) error {
	return l.conflict("it was dropped after this change read its version %d", read)
}

// kin is how an earlier snapshot relates to the newest.
type kin int

const (
	forebear kin = iota
	// forgotten means that its version was cleaned up, or that there was none.
	forgotten
	// stranger means that it belonged to a dataset that has been dropped.
	stranger
)

// relate asks about each distinct origin once.
func relate[T any](l *Log, origins []origin, ask func(origin) (T, error)) (map[origin]T, error) {
	origins = slices.Collect(maps.Keys(setOf(origins)))
	answers := make(map[origin]T, len(origins))
	var mu sync.Mutex
	return answers, forEachVersion(l, origins, func(_ int, at origin) error {
		answer, err := ask(at)
		mu.Lock()
		defer mu.Unlock()
		answers[at] = answer
		return err
	})
}

// kinship relates an origin to head. snapshot is the origin's own, if it is at hand.
func (l *Log) kinship(ctx context.Context, head *Snapshot, at origin, snapshot *Snapshot) (kin, error) {
	switch {
	case at.Version == 0:
		return forgotten, nil
	case at.Version > head.version():
		return stranger, nil
	case at.Snapshot == head.ID || snapshot != nil && snapshot.run == head.run:
		return forebear, nil
	case snapshot != nil:
		if there, err := l.stillThere(ctx, snapshot.file); err != nil || there {
			return forebear, err
		}
	}
	found, err := l.ancestor(ctx, head, at.Version)
	switch {
	case found == nil:
		return forgotten, err
	case found.ID == at.Snapshot:
		return forebear, nil
	}
	return stranger, nil
}
