package blobstore

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/lance-flight/lance-flight/internal/budget"
)

var errReadingClosed = errors.New("the reading is closed")

// Delivery is one group's bytes. The receiver must release Buffer.
type Delivery struct {
	Group  int
	Buffer *budget.Buffer
	// Failed gives, by index in the group, why an extent was not read: ErrNotFound,
	// ErrShort or a wire error. Such an extent keeps its place, filled with zeros.
	Failed map[int]error
}

// Reading delivers the groups of one submission. One goroutine uses it, and must
// close it.
//
// Groups get their buffers in output order, and a request starts once every group
// that it fills has one. Only Next takes from the budget, and it waits for no more
// than the next group needs, so a reading never waits on its own later groups.
type Reading struct {
	scheduler *Scheduler
	account   *budget.Account // nil when the garbage collector owns the buffers
	groups    [][]Extent
	policy    policy
	slots     []slot

	ctx       context.Context
	workerCtx context.Context // nil, like cancel and wake, until a worker starts
	cancel    context.CancelFunc
	err       error // ends the reading

	planned  int   // groups before this one are planned,
	buffered int   // have buffers,
	oldest   int   // and are delivered
	waiting  int64 // bytes of the groups that have a buffer and are not delivered

	workers sync.WaitGroup
	wake    chan struct{} // a group is complete

	mu       sync.Mutex
	queue    []request // planned, and not started
	runnable int       // how many at the head of queue have their buffers
	running  int       // goroutines that take requests, Next's caller included
	slow     bool      // a local request had to wait for the disk
	down     map[*Store]error
}

// slot is the state of one group. pending and failed are guarded by the reading's lock.
type slot struct {
	buffer    *budget.Buffer
	bytes     int64
	reach     int32 // the last group that shares a request with this one
	pending   int32 // pieces that are not read yet
	failed    map[int]error
	delivered bool
}

func newReading(ctx context.Context, s *Scheduler, account *budget.Account, groups [][]Extent, p policy) *Reading {
	if !p.inline {
		p.isCached = func(e Extent) bool { return e.isCached(ctx) }
	}
	return &Reading{scheduler: s, account: account, groups: groups, policy: p, slots: make([]slot, len(groups)), ctx: ctx}
}

// Next returns the next group, or io.EOF after the last. It leaves the groups
// after it being read while the caller sends this one.
func (r *Reading) Next() (Delivery, error) {
	if r.err != nil {
		return Delivery{}, r.err
	}
	if r.oldest == len(r.groups) {
		return Delivery{}, io.EOF
	}
	group, err := r.await()
	if err == nil {
		// A request that the context cut short is no fault of its extents.
		err = r.ctx.Err()
	}
	if err != nil {
		r.err = err
		return Delivery{}, err
	}
	delivery := r.deliver(group)
	if !r.leavesNextToCaller() {
		r.readAhead()
	}
	r.dispatch()
	return delivery, nil
}

func (r *Reading) leavesNextToCaller() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.policy.options.Overlapped && r.policy.inline && !r.slow
}

// Close stops the reading, and releases the buffers that it has not delivered.
func (r *Reading) Close() {
	r.err = errReadingClosed
	r.mu.Lock()
	r.queue, r.runnable = nil, 0
	r.mu.Unlock()
	if r.cancel != nil {
		r.cancel()
		r.workers.Wait()
	}
	for g := r.oldest; g < r.buffered; g++ {
		if !r.slots[g].delivered {
			r.slots[g].buffer.Release()
		}
	}
}

// await returns a complete group that may be delivered now.
func (r *Reading) await() (int, error) {
	if group, ok := r.ready(); ok {
		return group, nil
	}
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	if err := r.bufferOldest(); err != nil {
		return 0, err
	}
	if !r.policy.inline || r.account == nil {
		r.readAhead()
	}
	for {
		if r.policy.inline {
			r.workInline()
		}
		if group, ok := r.ready(); ok {
			return group, nil
		}
		r.dispatch()
		select {
		case <-r.wake:
		case <-r.ctx.Done():
			return 0, r.ctx.Err()
		}
	}
}

func (r *Reading) ready() (group int, ok bool) {
	end := min(r.oldest+1, r.buffered)
	if r.policy.options.Unordered {
		end = r.buffered
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for g := r.oldest; g < end; g++ {
		if r.slots[g].pending == 0 && !r.slots[g].delivered {
			return g, true
		}
	}
	return 0, false
}

func (r *Reading) deliver(group int) Delivery {
	s := &r.slots[group]
	s.delivered = true
	r.waiting -= s.bytes
	for r.oldest < r.buffered && r.slots[r.oldest].delivered {
		r.oldest++
	}
	if s.failed != nil {
		// A pooled buffer holds some other caller's bytes.
		rest := s.buffer.Bytes()
		for i, e := range r.groups[group] {
			length := max(e.Length, 0)
			if s.failed[i] != nil {
				clear(rest[:length])
			}
			rest = rest[length:]
		}
	}
	r.scheduler.extents.Add(float64(len(r.groups[group])))
	r.scheduler.bytesReturned.Add(float64(s.bytes))
	delivery := Delivery{Group: group, Buffer: s.buffer, Failed: s.failed}
	s.buffer = nil
	return delivery
}

// plan makes sure that a group, which is planned or the next to be, is planned.
func (r *Reading) plan(group int) {
	if group < r.planned {
		return
	}
	w := planWindow(r.groups, group, &r.policy)
	// No worker knows of these slots until their requests are queued.
	for g := group; g < w.end; g++ {
		s := &r.slots[g]
		s.bytes, s.reach = groupBytes(r.groups[g]), int32(g)
		for i, e := range r.groups[g] {
			if e.Length != 0 && !e.possible() {
				s.fail(i, errShort(e))
			}
		}
	}
	for i := range w.requests {
		for _, p := range w.requests[i].pieces {
			s := &r.slots[p.group]
			s.pending++
			s.reach = max(s.reach, w.requests[i].lastGroup)
		}
	}
	r.planned = w.end
	// The last window has all its buffers by now, so its requests are all runnable.
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.queue) == 0 {
		r.queue = w.requests
	} else {
		r.queue = append(r.queue, w.requests...)
	}
}

func (s *slot) fail(extent int, err error) {
	if s.failed == nil {
		s.failed = map[int]error{}
	}
	if s.failed[extent] == nil {
		s.failed[extent] = err
	}
}

// bufferOldest waits for the buffers without which the oldest group cannot be
// read. It asks for them at once, so as not to hold some while it waits.
func (r *Reading) bufferOldest() error {
	r.plan(r.oldest)
	end := int(r.slots[r.oldest].reach) + 1
	var cost int64
	for g := r.buffered; g < end; g++ {
		if err := budget.CheckSize(r.slots[g].bytes); err != nil {
			return err
		}
		cost += budget.Cost(r.slots[g].bytes)
	}
	if r.account != nil {
		if err := r.account.Acquire(r.ctx, cost); err != nil {
			return err
		}
	}
	for r.buffered < end {
		r.bufferNext()
	}
	return nil
}

// readAhead gives later groups their buffers, as far as the policy allows and the
// budget has bytes to spare.
func (r *Reading) readAhead() {
	for r.buffered < len(r.groups) {
		bytes := groupBytes(r.groups[r.buffered])
		switch {
		case r.buffered-r.oldest >= r.policy.aheadGroups,
			bytes > r.policy.aheadBytes-r.waiting,
			budget.CheckSize(bytes) != nil,
			r.account != nil && !r.account.TryAcquire(budget.Cost(bytes)):
			return
		}
		r.plan(r.buffered)
		r.bufferNext()
	}
}

// bufferNext gives the next group the buffer that has been paid for.
func (r *Reading) bufferNext() {
	s := &r.slots[r.buffered]
	s.buffer = r.account.PaidBuffer(s.bytes)
	r.waiting += s.bytes
	r.buffered++
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.runnable < len(r.queue) && int(r.queue[r.runnable].lastGroup) < r.buffered {
		r.runnable++
	}
}
