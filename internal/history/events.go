package history

import (
	"context"
	"slices"
	"sort"
	"sync"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/parallel"
)

// Transaction properties of the versions made here.
const (
	// ParentProperty holds the ID of the snapshot that the version was built on.
	ParentProperty = "lance_flight.parent"
	// CreatesProperty marks an overwrite that creates the dataset.
	CreatesProperty = "lance_flight.creates"
	// OperationProperty names what Lance's operations do not tell apart: an upsert, a merge and an update, and an
	// overwrite from another put that creates the dataset.
	OperationProperty = "lance_flight.operation"
	// AuthorProperty holds the name of the caller's token.
	AuthorProperty = "lance_flight.author"
	// UpkeepProperty marks a version that upkeep made. Its author does not tell, since a token can have any name.
	UpkeepProperty = "lance_flight.upkeep"
	// MessageProperty is where Lance keeps a commit message.
	MessageProperty = "__lance_commit_message"
)

// Event is a version that did more than append, as far as a late writer cares.
type Event struct {
	Version uint64
	// Operation is zero if the version, or its transaction, can no longer be read.
	Operation lance.Operation
	// Schema is set if the version may have added or dropped fields.
	Schema *lance.Schema
	// Upkeep is set if upkeep made the version, which then has the rows of the one before, in their order.
	Upkeep bool
}

// EventOf returns what a version did. The transaction may be nil.
func EventOf(manifest *lance.Manifest, transaction *lance.Transaction) Event {
	e := Event{Version: manifest.Version}
	switch {
	case manifest.Version == 1 || transaction != nil && transaction.Properties[CreatesProperty] != "":
		e.Operation = lance.OpAppend // Whoever worked from no version at all was racing to do the same.
	case transaction != nil:
		e.Operation = transaction.Operation
		e.Upkeep = transaction.Properties[UpkeepProperty] != ""
	}
	if e.changesFields() {
		e.Schema = manifest.Schema
	}
	return e
}

// Replaces reports whether the version threw away what was there.
func (e Event) Replaces() bool {
	return e.Operation == lance.OpOverwrite || e.Operation == lance.OpRestore
}

// Unknown reports whether there is no telling what the version did.
func (e Event) Unknown() bool {
	op := e.Operation
	return op == 0 || op == lance.OpUpdateMemWAL || op == lance.OpClone || op > lance.OpAddBases
}

func (e Event) changesFields() bool {
	return e.Operation == lance.OpMerge || e.Operation == lance.OpProject
}

// maxRememberedEvents bounds what a snapshot hands on of its past.
const maxRememberedEvents = 256

// past is what is known of the versions up to a snapshot's own: all the events after since, oldest first.
type past struct {
	mu     sync.Mutex
	since  uint64
	events []Event
}

func (p *past) known() (since uint64, events []Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.since, p.events
}

// followedBy returns the past of the next version.
func (p *past) followedBy(e Event) *past {
	since, events := p.known()
	if e.Operation != lance.OpAppend {
		events = append(slices.Clip(events), e)
	}
	if extra := len(events) - maxRememberedEvents; extra > 0 {
		return &past{since: events[extra-1].Version, events: events[extra:]}
	}
	return &past{since: since, events: events}
}

// EventsAfter returns the events after a version and up to head, oldest first. They may stop short at an unknown one.
func (h *History) EventsAfter(ctx context.Context, head *Snapshot, after uint64) ([]Event, error) {
	after = max(after, 1)
	for {
		since, events := head.past.known()
		if since <= after || len(events) > 0 && events[0].Unknown() {
			return events[sort.Search(len(events), func(i int) bool { return events[i].Version > after }):], nil
		}
		const stride = 4 * parallel.MaxRequests
		from := max(after, since-min(since, stride))
		earlier, err := h.readEvents(ctx, head, from, since)
		if err != nil {
			return nil, err
		}
		head.past.mu.Lock()
		if head.past.since == since {
			head.past.since = from
			head.past.events = slices.Concat(earlier, events)
		}
		head.past.mu.Unlock()
	}
}

// readEvents returns the events after one version and up to another.
func (h *History) readEvents(ctx context.Context, head *Snapshot, after, last uint64) ([]Event, error) {
	events := make([]Event, last-after)
	err := h.Each(len(events), func(i int) error {
		events[i].Version = after + 1 + uint64(i)
		snapshot, err := h.Ancestor(ctx, head, events[i].Version)
		if snapshot == nil {
			return err
		}
		transaction, err := h.Transaction(ctx, snapshot)
		events[i] = EventOf(snapshot.Manifest, transaction)
		return err
	})
	if err == nil && slices.ContainsFunc(events, Event.Unknown) {
		var removed map[uint64]RemovedVersion
		removed, err = h.Removed(ctx, after+1, last)
		for i, e := range events {
			was := removed[e.Version]
			recalled := Event{Version: e.Version, Operation: was.Operation, Upkeep: was.Upkeep}
			if e.Operation == 0 && !recalled.changesFields() {
				events[i] = recalled
			}
		}
	}
	return slices.DeleteFunc(events, func(e Event) bool { return e.Operation == lance.OpAppend }), err
}

// Transaction returns what a version changed, or nil if that is not recorded.
func (h *History) Transaction(ctx context.Context, snapshot *Snapshot) (*lance.Transaction, error) {
	m := snapshot.Manifest
	if m.Transaction != nil {
		return lance.UnmarshalTransaction(h.Key(snapshot.File.Path()), m.Transaction)
	}
	if !lance.IsInside(m.TransactionFile) {
		return nil, nil
	}
	data, err := h.Get(ctx, m.TransactionPath())
	if data == nil {
		return nil, err
	}
	return lance.UnmarshalTransaction(h.Key(m.TransactionPath()), data)
}
