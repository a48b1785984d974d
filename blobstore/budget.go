package blobstore

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	// The reserve is 1/reserveShare of the budget, and an account may hold up to
	// 1/reserveBite of what is left of it. So callers of one size never use it up,
	// and a smaller one always gets past them.
	reserveShare = 8
	reserveBite  = 8

	// What a waiting account holds may be on its way to a client. It gets as long as
	// sending that would take at drainBytesPerSecond before it counts as stuck.
	drainBytesPerSecond = 64 << 20
	maxDrainWait        = 3 * time.Second
)

var errAccountClosed = errors.New("the call's memory account is closed")

// Budget is the server's one bound on payload bytes in memory. Calls draw on it
// through accounts, and wait in the order they asked.
//
// It cannot deadlock. A request for more than there is goes through once little
// else is held. When every account that holds bytes waits for more, one of them
// may overdraw until the budget is met again. A reserve serves small requests at
// once, whoever waits and however long others hold what they have.
type Budget struct {
	limit   int64
	main    int64 // limit, less the reserve
	reserve int64
	pool    bufferPool

	mu          sync.Mutex
	mainUsed    int64
	reserveUsed int64
	queue       []*waiter
	stuckBytes  int64       // the part of mainUsed whose accounts are in the queue
	debtor      *Account    // the one account that may overdraw
	overdraft   *time.Timer // runs while every holder waits

	waits, waitSeconds prometheus.Counter
}

type waiter struct {
	account *Account
	bytes   int64
	done    chan error
}

// NewBudget returns a budget of limit bytes. Idle pooled buffers count against
// it too, and give way to new requests.
func NewBudget(limit int64, registerer prometheus.Registerer) *Budget {
	limit = max(limit, 1)
	b := &Budget{
		limit:       limit,
		main:        limit - limit/reserveShare,
		reserve:     limit / reserveShare,
		waits:       newCounter(registerer, "budget_waits_total", "Times that a call waited for memory."),
		waitSeconds: newCounter(registerer, "budget_wait_seconds_total", "Time that calls waited for memory."),
	}
	newGauge(registerer, "budget_limit_bytes", "Payload bytes that may be in memory.", b.Limit)
	newGauge(registerer, "budget_used_bytes", "Payload bytes that calls hold.", b.Used)
	newGauge(registerer, "budget_pooled_bytes", "Bytes of idle buffers kept for reuse.", b.pool.idleBytes)
	return b
}

// Limit is the size of the budget.
func (b *Budget) Limit() int64 { return b.limit }

// Used is what all accounts hold.
func (b *Budget) Used() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.mainUsed + b.reserveUsed
}

// Account is what one call holds of the budget. It is safe for concurrent use.
type Account struct {
	budget *Budget

	// Guarded by the budget's lock.
	main, reserve int64
	waiting       int
	closed        bool
}

// NewAccount returns an empty account, which the caller must close.
func (b *Budget) NewAccount() *Account { return &Account{budget: b} }

// Acquire waits until the account may hold n more bytes.
func (a *Account) Acquire(ctx context.Context, n int64) error {
	if n <= 0 {
		return nil
	}
	b := a.budget
	b.mu.Lock()
	if a.closed {
		b.mu.Unlock()
		return errAccountClosed
	}
	if len(b.queue) == 0 && b.fits(n) {
		b.chargeMain(a, n)
	} else if b.fitsReserve(a, n) {
		b.chargeReserve(a, n)
	} else {
		w := &waiter{account: a, bytes: n, done: make(chan error, 1)}
		b.enqueue(w)
		b.mu.Unlock()
		return b.wait(ctx, w)
	}
	b.mu.Unlock()
	return nil
}

// TryAcquire takes n bytes for work that can do without them, such as reading
// ahead. It succeeds only while nobody waits and half the budget stays free.
func (a *Account) TryAcquire(n int64) bool {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if a.closed || len(b.queue) > 0 || n > b.limit/2-b.mainUsed {
		return false
	}
	b.chargeMain(a, max(n, 0))
	return true
}

// Release gives back n bytes, or all that the account holds if that is less.
func (a *Account) Release(n int64) {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.release(a, n)
}

// Close gives back whatever the account holds, and fails its waiting requests.
func (a *Account) Close() {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	a.closed = true
	for i := len(b.queue) - 1; i >= 0 && a.waiting > 0; i-- {
		if b.queue[i].account == a {
			b.dequeue(i).done <- errAccountClosed
		}
	}
	b.release(a, a.main+a.reserve)
}

// fits admits a huge request when three quarters are free, so that it does not
// have to outwait every slow reader.
func (b *Budget) fits(n int64) bool {
	return min(n, b.main-b.main/4) <= b.main-b.mainUsed
}

func (b *Budget) fitsReserve(a *Account, n int64) bool {
	return n <= (b.reserve-b.reserveUsed)/reserveBite-a.main-a.reserve
}

func (b *Budget) chargeMain(a *Account, n int64) {
	a.main += n
	b.mainUsed += n
	if a.waiting > 0 {
		b.stuckBytes += n
	}
}

func (b *Budget) chargeReserve(a *Account, n int64) {
	a.reserve += n
	b.reserveUsed += n
}

func (b *Budget) release(a *Account, n int64) {
	fromReserve := min(max(n, 0), a.reserve)
	b.chargeReserve(a, -fromReserve)
	b.chargeMain(a, -min(max(n, 0)-fromReserve, a.main))
	if b.mainUsed <= b.main || b.debtor != nil && b.debtor.main == 0 {
		b.debtor = nil
	}
	b.grant()
}

func (b *Budget) enqueue(w *waiter) {
	if w.account.waiting++; w.account.waiting == 1 {
		b.stuckBytes += w.account.main
	}
	b.queue = append(b.queue, w)
	b.grant()
}

func (b *Budget) dequeue(i int) *waiter {
	w := b.queue[i]
	b.queue = slices.Delete(b.queue, i, i+1)
	if w.account.waiting--; w.account.waiting == 0 {
		b.stuckBytes -= w.account.main
	}
	return w
}

func (b *Budget) wait(ctx context.Context, w *waiter) error {
	b.waits.Inc()
	defer func(start time.Time) { b.waitSeconds.Add(time.Since(start).Seconds()) }(time.Now())
	select {
	case err := <-w.done:
		return err
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.Index(b.queue, w); i >= 0 {
		b.dequeue(i)
		b.grant()
	} else if <-w.done == nil {
		b.release(w.account, w.bytes)
	}
	return ctx.Err()
}

// grant serves the waiters that can be served now.
func (b *Budget) grant() {
	for i := 0; i < len(b.queue); {
		switch w := b.queue[i]; {
		case i == 0 && b.fits(w.bytes):
			b.chargeMain(w.account, w.bytes)
		case b.fitsReserve(w.account, w.bytes):
			b.chargeReserve(w.account, w.bytes)
		default:
			i++
			continue
		}
		b.dequeue(i).done <- nil
	}
	if stuck := b.stuckWaiter(); stuck < 0 && b.overdraft != nil {
		b.overdraft.Stop()
		b.overdraft = nil
	} else if stuck >= 0 && b.overdraft == nil {
		drain := float64(b.queue[stuck].account.main) / drainBytesPerSecond * float64(time.Second)
		b.overdraft = time.AfterFunc(min(time.Duration(drain), maxDrainWait), b.overdraw)
	}
}

// stuckWaiter returns the place in the queue of the request to let through if
// every holder is waiting, and otherwise -1. It keeps to one account, so that the
// budget is passed by no more than one call's need.
func (b *Budget) stuckWaiter() int {
	if b.stuckBytes < b.mainUsed {
		return -1
	}
	return slices.IndexFunc(b.queue, func(w *waiter) bool {
		return w.account == b.debtor || b.debtor == nil && w.account.main > 0
	})
}

func (b *Budget) overdraw() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.overdraft = nil
	if i := b.stuckWaiter(); i >= 0 {
		w := b.dequeue(i)
		b.debtor = w.account
		b.chargeMain(w.account, w.bytes)
		w.done <- nil
	}
	b.grant()
}
