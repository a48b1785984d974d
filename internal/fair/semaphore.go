package fair

import (
	"context"
	"sync"
)

// Semaphore shares a number of places between callers. Its methods find the caller in their context.
type Semaphore struct {
	mu     sync.Mutex
	ledger *Ledger[chan struct{}]
}

// NewSemaphore returns a semaphore whose places are all free.
func NewSemaphore(places int) *Semaphore {
	return &Semaphore{ledger: NewLedger[chan struct{}](int64(places))}
}

// TryAcquire takes a place if that needs no wait.
func (s *Semaphore) TryAcquire(ctx context.Context) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.take(CallerOf(ctx))
}

// Acquire waits for a place.
func (s *Semaphore) Acquire(ctx context.Context) error {
	caller := CallerOf(ctx)
	s.mu.Lock()
	if s.take(caller) {
		s.mu.Unlock()
		return nil
	}
	granted := make(chan struct{})
	s.ledger.Enqueue(caller, granted)
	s.mu.Unlock()

	select {
	case <-granted:
		return nil
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ledger.Dequeue(caller, granted) {
		s.release(caller)
	}
	return ctx.Err()
}

// Release gives back a place.
func (s *Semaphore) Release(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.release(CallerOf(ctx))
}

func (s *Semaphore) take(caller Caller) bool {
	if s.ledger.used >= s.ledger.limit && !s.ledger.Owes(caller, 1) {
		return false
	}
	s.ledger.Charge(caller, 1)
	return true
}

func (s *Semaphore) release(caller Caller) {
	s.ledger.Charge(caller, -1)
	for s.grantNext() {
	}
}

func (s *Semaphore) grantNext() bool {
	for caller, requests := range s.ledger.Waiting() {
		if granted := requests[0]; s.take(caller) {
			s.ledger.Dequeue(caller, granted)
			close(granted)
			return true
		}
	}
	return false
}
