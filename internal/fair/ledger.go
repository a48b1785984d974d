package fair

import (
	"cmp"
	"iter"
	"slices"
)

// A caller within its share may pass the limit by 1/graceShare of it.
const graceShare = 4

// Ledger is what each caller holds of a limit, and the requests, of type R, that wait for it. Its owner locks it.
type Ledger[R comparable] struct {
	limit, used int64
	held        map[Caller]int64
	// lines has one for each caller that waits, with those served last at the end.
	lines []*line[R]
}

type line[R any] struct {
	caller   Caller
	requests []R
}

// NewLedger returns a ledger in which nothing is held.
func NewLedger[R comparable](limit int64) *Ledger[R] {
	return &Ledger[R]{limit: limit, held: map[Caller]int64{}}
}

// Used is what all callers hold.
func (l *Ledger[R]) Used() int64 { return l.used }

// Charge adds n, which may be negative, to what a caller holds.
func (l *Ledger[R]) Charge(caller Caller, n int64) {
	l.used += n
	l.held[caller] += n
	if l.held[caller] == 0 {
		delete(l.held, caller)
	}
}

// Owes reports whether a caller is to get n more whatever others hold or wait for: it has rivals, and stays within its
// share and the grace.
func (l *Ledger[R]) Owes(caller Caller, n int64) bool {
	held, holds := l.held[caller]
	callers := int64(len(l.held))
	if !holds {
		callers++
	}
	return callers > 1 && held+n <= l.limit/callers && l.used+n <= l.limit+l.limit/graceShare
}

// Idle reports whether no request waits.
func (l *Ledger[R]) Idle() bool { return len(l.lines) == 0 }

// Enqueue puts a request behind the others of its caller.
func (l *Ledger[R]) Enqueue(caller Caller, request R) {
	if i := l.lineOf(caller); i >= 0 {
		l.lines[i].requests = append(l.lines[i].requests, request)
	} else {
		l.lines = append(l.lines, &line[R]{caller, []R{request}})
	}
}

// Dequeue removes a request, and reports whether it was still waiting.
func (l *Ledger[R]) Dequeue(caller Caller, request R) bool {
	i := l.lineOf(caller)
	if i < 0 {
		return false
	}
	own := l.lines[i]
	place := slices.Index(own.requests, request)
	if place < 0 {
		return false
	}
	own.requests = slices.Delete(own.requests, place, place+1)
	l.lines = slices.Delete(l.lines, i, i+1)
	if len(own.requests) > 0 {
		l.lines = append(l.lines, own)
	}
	return true
}

// Waiting yields each waiting caller's requests, oldest first. The caller that holds least comes first, and equals
// take turns. Stop after changing the ledger.
func (l *Ledger[R]) Waiting() iter.Seq2[Caller, []R] {
	return func(yield func(Caller, []R) bool) {
		byHeld := func(a, b *line[R]) int { return cmp.Compare(l.held[a.caller], l.held[b.caller]) }
		for _, next := range slices.SortedStableFunc(slices.Values(l.lines), byHeld) {
			if !yield(next.caller, next.requests) {
				return
			}
		}
	}
}

func (l *Ledger[R]) lineOf(caller Caller) int {
	return slices.IndexFunc(l.lines, func(other *line[R]) bool { return other.caller == caller })
}
