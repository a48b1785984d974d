// Package budget bounds the payload bytes in memory, with an account for each call and a pool of buffers.
//
// Calls ask for more while they hold some, so they could all end up waiting with a part of what they need. One rule
// prevents that: once half the budget is in use, only one account at a time, the leader, grows past a small size. The
// rest of the budget is its room to finish, and if accounts that wait or stand still hold what it lacks, it overdraws.
// It leads for as long as it grows, so a call whose client has stopped holds up nobody.
//
// Otherwise a caller's requests are served in order, and callers share the budget as package fair says. A reserve
// serves small requests at once, whoever waits and however long others hold what they have.
package budget

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lance-flight/lance-flight/internal/fair"
)

// Budget is the server's one bound on payload bytes in memory. Calls draw on it through accounts.
type Budget struct {
	limit   int64
	main    int64 // limit, less the reserve
	reserve int64
	pool    bufferPool

	mu          sync.Mutex
	ledger      *fair.Ledger[*waiter] // of main
	reserveUsed int64
	stuckBytes  int64 // the part of main whose accounts wait
	leader      *Account
	leadEnds    time.Time   // unless the leader grows again
	debtor      *Account    // the account that has overdrawn last, until the budget is met again
	alarm       *time.Timer // grants what waits only for time to pass
	alarmAt     time.Time

	waits, waitSeconds prometheus.Counter
}

type waiter struct {
	account *Account
	bytes   int64
	since   time.Time
	done    chan error
}

// New returns a budget of limit bytes. Idle pooled buffers count against
// it too, and give way to new requests.
func New(limit int64, registerer prometheus.Registerer) *Budget {
	limit = max(limit, 1)
	metrics := promauto.With(registerer)
	b := &Budget{limit: limit, main: limit - limit/reserveShare, reserve: limit / reserveShare}
	b.ledger = fair.NewLedger[*waiter](b.main)
	b.waits = metrics.NewCounter(prometheus.CounterOpts{
		Name: "lance_flight_budget_waits_total", Help: "Times that a call waited for memory.",
	})
	b.waitSeconds = metrics.NewCounter(prometheus.CounterOpts{
		Name: "lance_flight_budget_wait_seconds_total", Help: "Time that calls waited for memory.",
	})
	gauge := func(name, help string, value func() int64) {
		options := prometheus.GaugeOpts{Name: "lance_flight_" + name, Help: help}
		metrics.NewGaugeFunc(options, func() float64 { return float64(value()) })
	}
	gauge("budget_limit_bytes", "Payload bytes that may be in memory.", b.Limit)
	gauge("budget_used_bytes", "Payload bytes that calls hold.", b.Used)
	gauge("budget_pooled_bytes", "Bytes of idle buffers kept for reuse.", b.pool.idleBytes)
	return b
}

// Limit is the size of the budget.
func (b *Budget) Limit() int64 { return b.limit }

// Unreserved is the part of the budget that is not kept for small requests.
func (b *Budget) Unreserved() int64 { return b.main }

// Used is what all accounts hold.
func (b *Budget) Used() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.ledger.Used() + b.reserveUsed
}

func (b *Budget) chargeMain(a *Account, n int64) {
	a.main += n
	b.ledger.Charge(a.caller, n)
	if len(a.waiters) > 0 {
		b.stuckBytes += n
	}
	a.peak = max(a.peak, a.main)
}

func (b *Budget) chargeReserve(a *Account, n int64) {
	a.reserve += n
	b.reserveUsed += n
}

func (b *Budget) release(a *Account, n int64) {
	fromReserve := min(max(n, 0), a.reserve)
	b.chargeReserve(a, -fromReserve)
	b.chargeMain(a, -min(max(n, 0)-fromReserve, a.main))
	if a == b.leader && a.main == 0 {
		b.leader = nil
	}
	if b.ledger.Used() <= b.main || a == b.debtor && a.main == 0 {
		b.debtor = nil
	}
	b.grant()
}

func (b *Budget) enqueue(w *waiter) {
	a := w.account
	if len(a.waiters) == 0 {
		b.stuckBytes += a.main
	}
	a.waiters = append(a.waiters, w)
	b.ledger.Enqueue(a.caller, w)
}

// dequeue reports whether the request was still waiting.
func (b *Budget) dequeue(w *waiter) bool {
	a := w.account
	if !b.ledger.Dequeue(a.caller, w) {
		return false
	}
	a.waiters = slices.DeleteFunc(a.waiters, func(other *waiter) bool { return other == w })
	if len(a.waiters) == 0 {
		b.stuckBytes -= a.main
	}
	return true
}

func (b *Budget) wait(ctx context.Context, w *waiter) error {
	if len(w.done) > 0 {
		return <-w.done
	}
	b.waits.Inc()
	defer func() { b.waitSeconds.Add(time.Since(w.since).Seconds()) }()
	select {
	case err := <-w.done:
		return err
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.dequeue(w) {
		b.grant()
	} else if <-w.done == nil {
		b.release(w.account, w.bytes)
	}
	return ctx.Err()
}
