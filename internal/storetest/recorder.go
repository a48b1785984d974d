package storetest

import (
	"context"
	"sync"
)

// Recorder remembers a store's calls. Pass its Hook method to Wrap.
type Recorder struct {
	mu    sync.Mutex
	calls []Call
}

// Hook records a call and makes it.
func (r *Recorder) Hook(_ context.Context, call Call, do func() error) error {
	r.mu.Lock()
	r.calls = append(r.calls, call)
	r.mu.Unlock()
	return do()
}

// Take returns the calls since the last Take, in the order they began.
func (r *Recorder) Take() []Call {
	r.mu.Lock()
	defer r.mu.Unlock()
	calls := r.calls
	r.calls = nil
	return calls
}
