package commit

import (
	"math/rand/v2"
	"sync"
	"time"
)

// A server that always has appends waiting would always be first to the next version, and other writers, who need longer
// for an attempt and may give up after twenty, would never be. So it leaves gaps, in which its own next group grows.
const (
	// rivalryMemory is how long after a lost race a dataset counts as having other writers.
	rivalryMemory = 5 * time.Second
	// rivalGap is the longest gap while it does, in units of one attempt's time.
	rivalGap = 4
	// A writer that has never won cannot be noticed, so there is a gap now and then in any case.
	unbrokenAttempts = 8
	courtesyGap      = 3
	longestGap       = 2 * time.Second
)

// run is a series of versions that this server made one after another.
type run struct {
	mu   sync.Mutex
	turn time.Time
	// unbroken counts the attempts in a row that ended with more appends waiting.
	unbroken int
}

// took notes a successful attempt, and decides when the next may start.
func (r *run) took(attempt time.Duration, backlog, rivals bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unbroken++; !backlog {
		r.unbroken = 0
	}
	var gap time.Duration
	switch {
	case rivals:
		gap = rand.N(rivalGap*attempt + 1)
	case r.unbroken >= unbrokenAttempts:
		gap, r.unbroken = courtesyGap*attempt, 0
	}
	r.turn = time.Now().Add(min(gap, longestGap))
}

func (r *run) untilTurn() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Until(r.turn)
}

// rivalry remembers when each dataset's other writers were last noticed.
type rivalry struct {
	mu   sync.Mutex
	last map[string]time.Time
}

func (r *rivalry) note(dataset string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.last[dataset]; !known {
		current := map[string]time.Time{}
		for name, at := range r.last {
			if time.Since(at) < rivalryMemory {
				current[name] = at
			}
		}
		r.last = current
	}
	r.last[dataset] = time.Now()
}

func (r *rivalry) recent(dataset string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Since(r.last[dataset]) < rivalryMemory
}
