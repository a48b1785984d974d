package blobstore

import (
	"context"
	"slices"
	"sync"

	"github.com/lance-flight/lance-flight/wire"
)

// sharedAttempts is how many times a request relies on others before it reads alone.
const sharedAttempts = 2

// flightTable knows the remote requests in flight, so that a reader who wants the
// same bytes borrows them instead of asking again. A request reads into its own
// reader's buffers and copies to the borrowers when it ends; so sharing takes no
// memory, and no request waits for a borrower or a client.
type flightTable struct {
	mu       sync.Mutex
	byObject map[Object][]*flight
	slots    map[*Store]chan struct{} // one for each request that may be in flight
}

type flight struct {
	owner *Reading
	spans []span
	loans []*loan // guarded by the table's lock until landed
	done  chan struct{}
	// landed is set when the flight leaves the table, and end and err before done closes.
	landed bool
	end    int64
	err    error
}

// loan is a span that another reader's flight fills.
type loan struct {
	span
	lender *flight
}

// readShared is read for a remote object.
func (t *transfer) readShared(ctx context.Context, object Object, spans []span) (int64, error) {
	table := &t.reading.scheduler.flights
	for attempt := 0; ; attempt++ {
		end, again, err := t.readOnce(ctx, table, object, spans, attempt < sharedAttempts)
		if !again {
			return end, err
		}
	}
}

// readOnce asks for another attempt if a lender was cancelled or failed for
// reasons of its own.
func (t *transfer) readOnce(ctx context.Context, table *flightTable, object Object, spans []span, borrow bool) (end int64, again bool, err error) {
	own, loans := table.join(t.reading, object, spans, borrow)
	defer table.withdraw(loans)
	start, end := spans[0].offset, spans[len(spans)-1].end()
	if own != nil {
		if t.fly(ctx, table, object, own); own.err != nil {
			end, err = own.end, own.err
		}
	}
	for _, l := range loans {
		if l.offset >= end {
			continue
		}
		select {
		case <-l.lender.done:
		case <-ctx.Done():
			return start, false, ctx.Err()
		}
		switch {
		case l.lender.end >= l.end():
			t.reading.scheduler.bytesShared.Add(float64(len(l.data)))
		case wire.ReasonOf(l.lender.err) == wire.StoreUnavailable:
			return start, false, l.lender.err
		default:
			return start, true, nil
		}
	}
	return end, false, err
}

// fly makes a flight's request. It lands the flight even if the driver panics.
func (t *transfer) fly(ctx context.Context, table *flightTable, object Object, f *flight) {
	defer table.land(object, f)
	slots := table.slotsOf(object.Store)
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
		f.end, f.err = t.read(ctx, object, f.spans)
	case <-ctx.Done():
		f.err = ctx.Err()
	}
}

func (table *flightTable) slotsOf(store *Store) chan struct{} {
	table.mu.Lock()
	defer table.mu.Unlock()
	if table.slots == nil {
		table.slots = map[*Store]chan struct{}{}
	}
	if table.slots[store] == nil {
		table.slots[store] = make(chan struct{}, maxRemoteRequests)
	}
	return table.slots[store]
}

// join borrows what it can from both ends of spans, and enters a flight for the
// rest, if any. The middle is never borrowed, since that would take two requests.
func (table *flightTable) join(owner *Reading, object Object, spans []span, borrow bool) (own *flight, loans []*loan) {
	spans = slices.Clone(spans)
	table.mu.Lock()
	defer table.mu.Unlock()
	flights := table.byObject[object]
	for borrow && len(spans) > 0 {
		edge, l := 0, borrowAround(flights, owner, spans[0], spans[0].offset)
		if l != nil {
			spans[0] = span{l.end(), spans[0].data[len(l.data):]}
		} else {
			edge = len(spans) - 1
			if l = borrowAround(flights, owner, spans[edge], spans[edge].end()-1); l == nil {
				break
			}
			spans[edge].data = spans[edge].data[:l.offset-spans[edge].offset]
		}
		loans = append(loans, l)
		if len(spans[edge].data) == 0 && edge == 0 {
			spans = spans[1:]
		} else if len(spans[edge].data) == 0 {
			spans = spans[:edge]
		}
	}
	if len(spans) == 0 {
		return nil, loans
	}
	own = &flight{owner: owner, spans: spans, done: make(chan struct{}), end: spans[0].offset}
	if table.byObject == nil {
		table.byObject = map[Object][]*flight{}
	}
	table.byObject[object] = append(flights, own)
	return own, loans
}

// borrowAround returns a loan for the part of wanted, around the byte at offset,
// that one flight is reading. A reading never borrows from itself, so that its
// requests are those of its plan.
func borrowAround(flights []*flight, borrower *Reading, wanted span, offset int64) *loan {
	for _, f := range flights {
		if i := findSpan(f.spans, offset); f.owner != borrower && i < len(f.spans) && f.spans[i].offset <= offset {
			from, to := max(wanted.offset, f.spans[i].offset), min(wanted.end(), f.spans[i].end())
			l := &loan{span{from, wanted.data[from-wanted.offset : to-wanted.offset]}, f}
			f.loans = append(f.loans, l)
			return l
		}
	}
	return nil
}

// land ends a flight, and hands its bytes to the borrowers.
func (table *flightTable) land(object Object, f *flight) {
	table.mu.Lock()
	f.landed = true
	if rest := slices.DeleteFunc(table.byObject[object], func(other *flight) bool { return other == f }); len(rest) > 0 {
		table.byObject[object] = rest
	} else {
		delete(table.byObject, object)
	}
	table.mu.Unlock()
	for _, l := range f.loans {
		if l.end() <= f.end {
			copyFromSpans(l.span, f.spans)
		}
	}
	close(f.done)
}

// withdraw returns once no lender will write to the loans' memory.
func (table *flightTable) withdraw(loans []*loan) {
	for _, l := range loans {
		table.mu.Lock()
		landed := l.lender.landed
		if !landed {
			l.data = nil
		}
		table.mu.Unlock()
		if landed {
			<-l.lender.done
		}
	}
}
