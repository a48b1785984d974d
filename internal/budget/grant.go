package budget

import "time"

const (
	// The reserve is 1/reserveShare of the budget, and an account may hold up to
	// 1/reserveBite of what is left of it. So calls of one size never use it up,
	// and a smaller one always gets past them.
	reserveShare = 8
	reserveBite  = 8

	// An account of up to 1/smallShare of the budget grows without the lead.
	smallShare = 32
	// leadTime is how long a leader may go without growing before another can take over.
	leadTime = 250 * time.Millisecond
	// stepWait is how long a large account waits for others to make room for a small step.
	stepWait = time.Second

	// Calls that hold up to 1/slowShare between them are not waited for by a request
	// that cannot be met in the ordinary way: they may be stalled for long.
	slowShare = 4

	drainBytesPerSecond = 64 << 20
	maxDrainWait        = 3 * time.Second
)

// fits admits a request for more than there is when little is held.
func (b *Budget) fits(n int64) bool {
	return min(n, b.main-b.main/slowShare) <= b.main-b.ledger.Used()
}

func (b *Budget) fitsReserve(a *Account, n int64) bool {
	return n <= (b.reserve-b.reserveUsed)/reserveBite-a.main-a.reserve
}

// needsLead does not count taking again what an account has held before, as a stream does for each batch.
func (b *Budget) needsLead(a *Account, n int64) bool {
	return a.main+n > max(a.peak, b.limit/smallShare) && b.ledger.Used()+n > b.limit/2
}

// grant serves the waiters that can be served now.
func (b *Budget) grant() {
	for !b.ledger.Idle() && (b.grantInTurn() || b.overdraw()) {
	}
}

// grantInTurn serves the first waiter that it can. One that lacks room keeps those behind it from taking any.
func (b *Budget) grantInTurn() bool {
	leadIsFree, crowded := b.leadIsFree(), false
	for caller, waiters := range b.ledger.Waiting() {
		first := true
		for _, w := range waiters {
			a := w.account
			if leadIsFree || a == b.leader || !b.needsLead(a, w.bytes) {
				if (!crowded || a == b.leader) && b.fits(w.bytes) || first && b.ledger.Owes(caller, w.bytes) {
					b.serve(w)
					return true
				}
				crowded = true
				first = false
			}
			if b.fitsReserve(a, w.bytes) {
				b.dequeue(w)
				b.chargeReserve(a, w.bytes)
				w.done <- nil
				return true
			}
		}
	}
	return false
}

func (b *Budget) serve(w *waiter) {
	b.dequeue(w)
	if b.needsLead(w.account, w.bytes) {
		b.leader = w.account
		b.leadEnds = time.Now().Add(leadTime)
	}
	b.chargeMain(w.account, w.bytes)
	w.done <- nil
}

// overdraw serves a request that there is no room for, if waiting is unlikely to make any.
func (b *Budget) overdraw() bool {
	a := b.nextDebtor()
	if a == nil || len(a.waiters) == 0 || !b.mayOverdraw(a.waiters[0]) {
		return false
	}
	b.serve(a.waiters[0])
	if b.ledger.Used() > b.main {
		b.debtor = a
	}
	return true
}

func (b *Budget) mayOverdraw(w *waiter) bool {
	a, small, slow := w.account, b.limit/smallShare, b.main/slowShare
	if b.ledger.Used()-b.stuckBytes > slow || b.debtor != nil && b.debtor != a {
		// The others may be waiting for clients that wait for this call, so one that is well under way goes on.
		underWay := a.main > small && w.bytes <= small
		return underWay && (a == b.debtor || b.reached(w.since.Add(stepWait)))
	}
	// Before a large overdraft, what the account holds gets time to reach its client or the store.
	drain := min(time.Duration(a.main/(drainBytesPerSecond/1000))*time.Millisecond, maxDrainWait)
	return w.bytes <= max(b.limit-b.ledger.Used(), slow) || b.reached(w.since.Add(drain))
}

// nextDebtor keeps to one account, so that overdrafts add up to no more than one call's need. Only a slight
// debt can pass to another.
func (b *Budget) nextDebtor() *Account {
	if b.debtor != nil && (len(b.debtor.waiters) > 0 || b.ledger.Used() > b.limit) {
		return b.debtor
	}
	if !b.leadIsFree() || b.leader != nil && len(b.leader.waiters) > 0 {
		return b.leader
	}
	for _, waiters := range b.ledger.Waiting() {
		for _, w := range waiters {
			if w.account.main > 0 {
				return w.account
			}
		}
	}
	return nil
}

func (b *Budget) leadIsFree() bool { return b.leader == nil || b.reached(b.leadEnds) }

// reached reports whether a time has come, and otherwise sees that grant runs by then.
func (b *Budget) reached(when time.Time) bool {
	now := time.Now()
	if !now.Before(when) {
		return true
	}
	if now.Before(b.alarmAt) && !when.Before(b.alarmAt) {
		return false
	}
	if b.alarm != nil {
		b.alarm.Stop()
	}
	b.alarmAt = when
	b.alarm = time.AfterFunc(when.Sub(now), func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.grant()
	})
	return false
}
