package budget

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	"github.com/lance-flight/lance-flight/internal/fair"
)

var errAccountClosed = errors.New("the call's memory account is closed")

// Account is what one call holds of the budget. It is safe for concurrent use.
// A call has only one: the budget could not see that it holds bytes in one account
// while it waits in another.
type Account struct {
	budget *Budget
	caller fair.Caller

	// Guarded by the budget's lock.
	main, reserve int64
	peak          int64 // of main
	waiters       []*waiter
	closed        bool
}

// NewAccount returns an empty account for the call that ctx belongs to. The caller must close it.
func (b *Budget) NewAccount(ctx context.Context) *Account {
	return &Account{budget: b, caller: fair.CallerOf(ctx)}
}

// Acquire waits until the account may hold n more bytes.
func (a *Account) Acquire(ctx context.Context, n int64) error {
	err := a.await(ctx, n)
	if err == nil && n > max(a.budget.limit/2, 1<<maxClassShift) {
		// What the last holder of this much has left is garbage, and the collector would find it only afterwards.
		debug.FreeOSMemory()
	}
	return err
}

func (a *Account) await(ctx context.Context, n int64) error {
	if n <= 0 {
		return nil
	}
	b := a.budget
	b.mu.Lock()
	if a.closed {
		b.mu.Unlock()
		return errAccountClosed
	}
	if b.ledger.Idle() && b.fits(n) && !b.needsLead(a, n) {
		b.chargeMain(a, n)
		b.mu.Unlock()
		return nil
	}
	w := &waiter{account: a, bytes: n, since: time.Now(), done: make(chan error, 1)}
	b.enqueue(w)
	b.grant()
	b.mu.Unlock()
	return b.wait(ctx, w)
}

// TryAcquire takes n bytes for work that can do without them, such as reading ahead. It succeeds while nobody waits
// and half the budget stays free, and for a small account of a caller that others crowd out.
func (a *Account) TryAcquire(n int64) bool {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	plentiful := b.ledger.Idle() && n <= b.limit/2-b.ledger.Used()
	owed := n <= b.limit/smallShare-a.main && b.ledger.Owes(a.caller, n)
	if a.closed || !plentiful && !owed {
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
	for len(a.waiters) > 0 {
		w := a.waiters[0]
		b.dequeue(w)
		w.done <- errAccountClosed
	}
	b.release(a, a.main+a.reserve)
}
