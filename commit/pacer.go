package commit

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/folder"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/lance"
)

// A server that always has appends waiting would always be first to the next version, and other writers, who need
// longer for an attempt and may give up, would never be. So it leaves gaps, in which its own next group grows.
const (
	// rivalryMemory is how long after a lost race a dataset counts as having other writers.
	rivalryMemory = 5 * time.Second
	// rivalGap is the longest gap while it does, in units of one attempt's time.
	rivalGap = 4
	// A writer that has never won may go unnoticed, so there is a gap now and then in any case.
	unbrokenAttempts = 8
	courtesyGap      = 3
	// A Lance writer gives up after lancePatience, which on a bucket is about six attempts, or after twenty. Until one
	// that was seen trying has got through, or has been silent for longer than it backs off, the gaps are wide.
	lancePatience = 30 * time.Second
	yieldingGap   = 8
	// lanceAttempt is the least that it needs for an attempt, and lanceBackoff the most attempts' time that it backs off.
	lanceAttempt = 4 * time.Millisecond
	lanceBackoff = 512
	longestGap   = 2 * time.Second

	// ownTransactionPrefix makes our transaction files list after Lance's, whose names start with a digit.
	ownTransactionPrefix = "lf-"
	// maxWatchedFiles is one page of a listing.
	maxWatchedFiles = 1000
	spareFiles      = 8
	// A disk lists every file at each look, so looks there take at most one part in this many of the time.
	lookShare = 16
)

// pacer decides when this server may next commit to a dataset. Only the dataset's queue uses it.
type pacer struct {
	// used is guarded by the registry's lock.
	used      time.Time
	lastRival time.Time
	nextLook  time.Time
	// head is the newest snapshot that it has been shown.
	head history.Origin
	streak
	lanceWatch
}

// streak is a series of versions that this server made one after another.
type streak struct {
	turn time.Time
	// backlog is set if the last attempt ended with more appends waiting; unbroken counts those since the last gap.
	backlog  bool
	unbroken int
}

// lanceWatch is what is known of a Lance writer that is trying to commit.
type lanceWatch struct {
	// lanceFiles are the transaction files of Lance's at the last look, or nil before the first.
	lanceFiles []string
	// sightings counts its attempts that were seen. The gaps widen with each.
	sightings int
	lastSeen  time.Time
}

// pacer returns the dataset's pacer. A new one clears away those that have nothing left to remember.
func (l *Log) pacer() *pacer {
	r := l.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pacers[l.Name] == nil {
		maps.DeleteFunc(r.pacers, func(_ string, p *pacer) bool { return time.Since(p.used) > lancePatience })
		r.pacers[l.Name] = &pacer{}
	}
	r.pacers[l.Name].used = time.Now()
	return r.pacers[l.Name]
}

func (p *pacer) noteRival() { p.lastRival = time.Now() }

func (p *pacer) hasRivals() bool { return time.Since(p.lastRival) < rivalryMemory }

// see ends the streak at another writer's commit, and the watch too unless that is another replica.
func (p *pacer) see(head *history.Snapshot) {
	if head.Origin() == p.head {
		return
	}
	p.head = head.Origin()
	p.streak = streak{}
	if head == nil || !strings.HasPrefix(head.Manifest.TransactionFile, ownTransactionPrefix) {
		p.lanceWatch = lanceWatch{}
	}
}

func (p *pacer) untilTurn(head *history.Snapshot) time.Duration {
	p.see(head)
	return time.Until(p.turn)
}

// took notes a successful attempt, and decides when the next may start.
func (p *pacer) took(parent, made *history.Snapshot, attempt time.Duration, backlog bool) {
	p.see(parent)
	p.head = made.Origin()
	p.backlog = backlog
	p.unbroken++
	if !backlog {
		p.unbroken = 0
	}
	theirs := max(attempt, lanceAttempt)
	if time.Since(p.lastSeen) > min(lanceBackoff*theirs, lancePatience) {
		p.sightings = 0
	}
	var gap time.Duration
	switch {
	case p.sightings > 0:
		gap = yieldingGap * theirs * time.Duration(p.sightings)
	case p.hasRivals():
		gap = rand.N(rivalGap*attempt + 1)
	case p.unbroken >= unbrokenAttempts:
		gap = courtesyGap * attempt
		p.unbroken = 0
	}
	p.turn = time.Now().Add(min(gap, longestGap))
}

// watchForLance notices a Lance writer that is losing to a busy server, by the transaction file that it keeps for
// the length of each attempt.
func (p *pacer) watchForLance(ctx context.Context, f *folder.Folder) error {
	known := p.lanceFiles
	started := time.Now()
	if !p.backlog && !p.hasRivals() || len(known) >= maxWatchedFiles || started.Before(p.nextLook) {
		return nil
	}
	files, err := listLanceTransactions(ctx, f, len(known))
	if err != nil {
		return err
	}
	if f.Store.IsLocal() {
		p.nextLook = started.Add(lookShare * time.Since(started))
	}
	p.lanceFiles = files
	if known != nil && len(files) >= len(known) && !slices.Equal(files, known) {
		p.sightings++
		p.lastSeen = time.Now()
	}
	return nil
}

// listLanceTransactions lists little more than it must, going by how many there were before.
func listLanceTransactions(ctx context.Context, f *folder.Folder, before int) ([]string, error) {
	for limit := min(before+spareFiles, maxWatchedFiles); ; limit = maxWatchedFiles {
		listing, err := f.List(ctx, lance.TransactionsDir, blobstore.ListOptions{NamesOnly: true, Limit: limit})
		files := []string{}
		for _, info := range listing {
			if !strings.HasPrefix(info.Key, lance.TransactionsDir+"/"+ownTransactionPrefix) {
				files = append(files, info.Key)
			}
		}
		if err != nil || len(files) < limit || limit == maxWatchedFiles {
			return files, err
		}
	}
}
