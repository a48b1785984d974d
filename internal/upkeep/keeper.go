// Package upkeep looks after the datasets under a root: it finds those that have work, at next to no cost for the
// others, and compacts them, extends their indexes and cleans them up, on one replica at a time.
package upkeep

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/lance-flight/lance-flight/internal/dataset"
	"github.com/lance-flight/lance-flight/internal/mutate"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/internal/set"
)

const (
	// workers is how many datasets are visited at once, so that a long compaction does not hold up the others.
	workers = 4
	// firstPassWithin makes sure that a server that is often restarted still gets to work.
	firstPassWithin = time.Minute
	// longestWait bounds how long a change made elsewhere goes unnoticed, and a failure is not tried again.
	longestWait = 10 * time.Minute
	// The root is listed less often the more it holds.
	listingWait           = time.Second
	listingWaitPerDataset = 50 * time.Millisecond
)

// Keeper is one server's upkeep. Until it is run, it only reports on the datasets that the server comes across.
type Keeper struct {
	catalog *dataset.Catalog
	metrics *metrics

	// nextListing and listingFails belong to Run.
	nextListing  time.Time
	listingFails bool

	mu       sync.Mutex
	datasets map[string]*tracked
}

// tracked is what is known of one dataset.
type tracked struct {
	// backlog is that of the newest version seen, and has not been empty or worked off since dueSince.
	backlog  mutate.Backlog
	dueSince time.Time
	// The next visit is at nextVisit, which news bring forward, but not before restUntil.
	nextVisit, restUntil time.Time
	visiting             bool
	// failures counts the visits that have failed in a row.
	failures int
	// memory belongs to the visit that is running.
	memory memory
}

// New returns a keeper, and registers its metrics.
func New(catalog *dataset.Catalog, registerer prometheus.Registerer) *Keeper {
	k := &Keeper{catalog: catalog, datasets: map[string]*tracked{}}
	k.metrics = newMetrics(k, registerer)
	return k
}

// Run makes a pass that often until ctx ends, and returns once its work has stopped.
func (k *Keeper) Run(ctx context.Context, every time.Duration) {
	var visits errgroup.Group
	visits.SetLimit(workers)
	defer func() { _ = visits.Wait() }()
	// Replicas that start together should not keep meeting.
	for wait := min(every, firstPassWithin); parallel.Sleep(ctx, wait-rand.N(wait/8+1)) == nil; wait = every {
		k.list(ctx)
		for _, name := range k.due() {
			if ctx.Err() != nil {
				return
			}
			visits.Go(func() error {
				k.visit(ctx, name, every)
				return nil
			})
		}
	}
}

// list finds the datasets that others have made or dropped.
func (k *Keeper) list(ctx context.Context) {
	if k.catalog.Now().Before(k.nextListing) {
		return
	}
	names, err := k.catalog.Folders(ctx)
	if err != nil && !k.listingFails && ctx.Err() == nil {
		k.catalog.Logger.Warn("upkeep cannot list the root, and will try again", "error", err)
	}
	k.listingFails = err != nil
	k.mu.Lock()
	defer k.mu.Unlock()
	if err == nil {
		listed := set.Of(names)
		maps.DeleteFunc(k.datasets, func(name string, t *tracked) bool { return !listed[name] && !t.visiting })
		for _, name := range names {
			k.track(name)
		}
	}
	wait := listingWait + listingWaitPerDataset*time.Duration(len(k.datasets))
	k.nextListing = k.catalog.Now().Add(min(wait, longestWait))
}

// track is called with the lock held.
func (k *Keeper) track(name string) *tracked {
	if k.datasets[name] == nil {
		k.datasets[name] = &tracked{}
	}
	return k.datasets[name]
}

// takeNews notes the versions that this server has made or come across, without a request to the store. It is called
// with the lock held.
func (k *Keeper) takeNews() {
	for name, table := range k.catalog.News() {
		switch t := k.track(name); {
		case !t.visiting && table == nil:
			delete(k.datasets, name)
		case t.visiting || table.File != t.memory.settled:
			t.nextVisit = time.Time{}
			t.setBacklog(BacklogOf(table), k.catalog.Now())
		}
	}
}

func (t *tracked) setBacklog(backlog mutate.Backlog, now time.Time) {
	if t.backlog == (mutate.Backlog{}) {
		t.dueSince = now
	}
	t.backlog = backlog
}

// due returns the datasets to visit, and marks them so. Those that are known to have work come first.
func (k *Keeper) due() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.takeNews()
	now := k.catalog.Now()
	var behind, others []string
	for name, t := range k.datasets {
		if t.visiting || now.Before(t.nextVisit) || now.Before(t.restUntil) {
			continue
		}
		t.visiting = true
		t.nextVisit = now
		if t.backlog == (mutate.Backlog{}) {
			others = append(others, name)
		} else {
			behind = append(behind, name)
		}
	}
	return slices.Concat(behind, others)
}
