package commit

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/lance"
)

// A server that always has appends waiting would always be first to the next version, and other writers, who need longer
// for an attempt and may give up, would never be. So it leaves gaps, in which its own next group grows.
const (
	// rivalryMemory is how long after a lost race a dataset counts as having other writers.
	rivalryMemory = 5 * time.Second
	// rivalGap is the longest gap while it does, in units of one attempt's time.
	rivalGap = 4
	// A writer that has never won may go unnoticed, so there is a gap now and then in any case.
	unbrokenAttempts = 8
	courtesyGap      = 3
	// A Lance writer gives up after lancePatience, which on a bucket is about six attempts. Until one that was seen trying
	// has got through, the gaps are wide.
	lancePatience = 30 * time.Second
	yieldingGap   = 8
	longestGap    = 2 * time.Second
)

// run is a series of versions that this server made one after another.
type run struct {
	mu   sync.Mutex
	turn time.Time
	// backlog is set if the last attempt ended with more appends waiting; unbroken counts those since the last gap.
	backlog  bool
	unbroken int
	lanceWatch
}

// lanceWatch is what is known of a Lance writer that is trying to commit.
type lanceWatch struct {
	// lanceFiles are the transaction files of Lance's at the last look, or nil before the first.
	lanceFiles []string
	// sightings counts its attempts that were seen. The gaps widen with each.
	sightings  int
	yieldUntil time.Time
}

// inheritWatch keeps up the watch across another replica's commit, which is not the one that Lance was waiting to make.
func (s *Snapshot) inheritWatch(earlier *Snapshot) {
	if earlier == nil || s.run == earlier.run || !strings.HasPrefix(s.Manifest.TransactionFile, ownTransactionPrefix) {
		return
	}
	earlier.run.mu.Lock()
	watch := earlier.run.lanceWatch
	earlier.run.mu.Unlock()
	s.run.mu.Lock()
	defer s.run.mu.Unlock()
	s.run.lanceWatch = watch
}

// took notes a successful attempt, and decides when the next may start.
func (r *run) took(attempt time.Duration, backlog, rivals bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.backlog, r.unbroken = backlog, r.unbroken+1; !backlog {
		r.unbroken = 0
	}
	var gap time.Duration
	switch {
	case time.Now().Before(r.yieldUntil):
		gap = yieldingGap * attempt * time.Duration(r.sightings)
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

// ownTransactionPrefix makes our transaction files on a bucket list after Lance's, whose names start with a digit.
const ownTransactionPrefix = "lf-"

const (
	// maxWatchedFiles is one page of a listing.
	maxWatchedFiles = 1000
	spareFiles      = 8
)

// watchForLance notices a Lance writer that is losing to a busy server on a bucket, by the transaction file that it
// keeps there for the length of each attempt.
func (l *Log) watchForLance(ctx context.Context, r *run) error {
	r.mu.Lock()
	known, busy := r.lanceFiles, r.backlog
	r.mu.Unlock()
	if !l.store.IsRemote() || !busy && !l.registry.rivalry.recent(l.name) || len(known) >= maxWatchedFiles {
		return nil
	}
	files, err := l.listLanceTransactions(ctx, known)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lanceFiles = files; known != nil && len(files) >= len(known) && !slices.Equal(files, known) {
		if time.Now().After(r.yieldUntil) {
			r.sightings = 0
		}
		r.sightings, r.yieldUntil = r.sightings+1, time.Now().Add(lancePatience)
	}
	return nil
}

// listLanceTransactions lists little more than it must, going by the files that were there before.
func (l *Log) listLanceTransactions(ctx context.Context, known []string) ([]string, error) {
	for limit := min(len(known)+spareFiles, maxWatchedFiles); ; limit = maxWatchedFiles {
		listing, err := l.store.List(ctx, l.Key(lance.TransactionsDir), blobstore.ListOptions{NamesOnly: true, Limit: limit})
		files := []string{}
		for _, info := range listing {
			if !strings.HasPrefix(info.Key, l.Key(lance.TransactionsDir+"/"+ownTransactionPrefix)) {
				files = append(files, info.Key)
			}
		}
		if err != nil || len(files) < limit || limit == maxWatchedFiles {
			return files, err
		}
	}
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
