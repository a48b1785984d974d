package budget

import (
	"context"
	"errors"
)

var errAccountClosed = errors.New("the call's memory account is closed")

// Account is what one call holds of the budget. It is safe for concurrent use.
// A call has only one: the budget could not see that it holds bytes in one account
// while it waits in another.
type Account struct {
	budget *Budget

	// Guarded by the budget's lock.
	main, reserve int64
	waiting       int
	closed        bool
}

// NewAccount returns an empty account for the call that ctx belongs to. The caller must close it.
func (b *Budget) NewAccount(context.Context) *Account { return &Account{budget: b} }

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
	switch {
	case len(b.queue) == 0 && b.fits(n):
		b.chargeMain(a, n)
	case b.fitsReserve(a, n):
		b.chargeReserve(a, n)
	default:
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
