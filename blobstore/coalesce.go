package blobstore

import (
	"context"
	"slices"
	"sync"

	"github.com/lance-flight/lance-flight/wire"
)

// sharedAttempts is how many times a request relies on others before it reads alone.
const sharedAttempts = 2

// pendingReads coalesces the requests in progress: a reader who wants the same bytes
// follows one instead of asking again. A request reads into its own reader's buffers
// and copies to its followers when it ends; so sharing takes no memory, and no
// request waits for a follower or a client.
type pendingReads struct {
	mu       sync.Mutex
	byObject map[Object][]*pendingRead
}

type pendingRead struct {
	owner     *Reading
	spans     []Span
	followers []*follower // guarded by the table's lock until completed
	done      chan struct{}
	// completed is set when the read leaves the table, and end and err before done closes.
	completed bool
	end       int64
	err       error
}

// follower is a span that another reader's request, its leader, fills.
type follower struct {
	Span
	leader *pendingRead
}

// readShared is read for a store whose readers share requests.
func (t *transfer) readShared(ctx context.Context, object Object, spans []Span) (int64, error) {
	for attempt := 0; ; attempt++ {
		end, again, err := t.readOnce(ctx, object, spans, attempt < sharedAttempts)
		if !again {
			return end, err
		}
	}
}

// readOnce asks for another attempt if a leader was cancelled or failed for
// reasons of its own.
func (t *transfer) readOnce(
	ctx context.Context, object Object, spans []Span, share bool,
) (end int64, again bool, err error) {
	start, end := spans[0].Offset, spans[len(spans)-1].End()
	// The slot comes first, so that nobody follows a read that waits behind another caller's.
	if err := object.Store.readSlots.Acquire(ctx); err != nil {
		return start, false, err
	}
	table := &t.reading.scheduler.pending
	own, followers := table.join(t.reading, object, spans, share)
	defer table.detach(followers)
	t.issue(ctx, object, own)
	if own != nil && own.err != nil {
		end, err = own.end, own.err
	}
	for _, f := range followers {
		if f.Offset >= end {
			continue
		}
		select {
		case <-f.leader.done:
		case <-ctx.Done():
			return start, false, ctx.Err()
		}
		switch {
		case f.leader.end >= f.End():
			t.reading.scheduler.bytesShared.Add(float64(len(f.Data)))
		case wire.ReasonOf(f.leader.err) == wire.StoreUnavailable:
			return start, false, f.leader.err
		default:
			return start, true, nil
		}
	}
	return end, false, err
}

// issue makes the request of a pending read, if there is one. It completes the read, and gives back its slot, even if
// the driver panics.
func (t *transfer) issue(ctx context.Context, object Object, read *pendingRead) {
	defer object.Store.readSlots.Release(ctx)
	if read != nil {
		defer t.reading.scheduler.pending.complete(object, read)
		read.end, read.err = t.readThrough(ctx, object, read.spans)
	}
}

// join follows other reads for what it can from both ends of spans, and enters a read for
// the rest, if any. The middle is never shared, since that would take two requests.
func (table *pendingReads) join(owner *Reading, object Object, spans []Span, share bool) (*pendingRead, []*follower) {
	var followers []*follower
	spans = slices.Clone(spans)
	table.mu.Lock()
	defer table.mu.Unlock()
	reads := table.byObject[object]
	for share && len(spans) > 0 {
		edge := 0
		f := follow(reads, owner, spans[0], spans[0].Offset)
		if f != nil {
			spans[0] = Span{f.End(), spans[0].Data[len(f.Data):]}
		} else {
			edge = len(spans) - 1
			f = follow(reads, owner, spans[edge], spans[edge].End()-1)
			if f == nil {
				break
			}
			spans[edge].Data = spans[edge].Data[:f.Offset-spans[edge].Offset]
		}
		followers = append(followers, f)
		if len(spans[edge].Data) == 0 && edge == 0 {
			spans = spans[1:]
		} else if len(spans[edge].Data) == 0 {
			spans = spans[:edge]
		}
	}
	if len(spans) == 0 {
		return nil, followers
	}
	own := &pendingRead{owner: owner, spans: spans, done: make(chan struct{}), end: spans[0].Offset}
	table.byObject[object] = append(reads, own)
	return own, followers
}

// follow returns a follower for the part of wanted, around the byte at offset,
// that one request is reading. A reading never follows itself, so that its
// requests are those of its plan.
func follow(reads []*pendingRead, reading *Reading, wanted Span, offset int64) *follower {
	for _, read := range reads {
		i := findSpan(read.spans, offset)
		if read.owner != reading && i < len(read.spans) && read.spans[i].Offset <= offset {
			from, to := max(wanted.Offset, read.spans[i].Offset), min(wanted.End(), read.spans[i].End())
			f := &follower{Span{from, wanted.Data[from-wanted.Offset : to-wanted.Offset]}, read}
			read.followers = append(read.followers, f)
			return f
		}
	}
	return nil
}

// complete ends a read, and hands its bytes to its followers.
func (table *pendingReads) complete(object Object, read *pendingRead) {
	table.mu.Lock()
	read.completed = true
	rest := slices.DeleteFunc(table.byObject[object], func(other *pendingRead) bool { return other == read })
	if len(rest) > 0 {
		table.byObject[object] = rest
	} else {
		delete(table.byObject, object)
	}
	table.mu.Unlock()
	for _, f := range read.followers {
		if f.End() <= read.end {
			copyFromSpans(f.Span, read.spans)
		}
	}
	close(read.done)
}

// detach returns once no leader will write to the followers' memory.
func (table *pendingReads) detach(followers []*follower) {
	for _, f := range followers {
		table.mu.Lock()
		completed := f.leader.completed
		if !completed {
			f.Data = nil
		}
		table.mu.Unlock()
		if completed {
			<-f.leader.done
		}
	}
}
