package dataset

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/lance-flight/lance-flight/commit"
	"github.com/lance-flight/lance-flight/internal/draft"
	"github.com/lance-flight/lance-flight/internal/parallel"
)

// firstSweepWithin makes sure that a server that is often restarted still sweeps.
const firstSweepWithin = 10 * time.Minute

// Sweep removes, from every dataset, the uploads that have expired and the files of puts that crashed.
func (c *Catalog) Sweep(ctx context.Context) error {
	names, err := c.Folders(ctx)
	if err != nil {
		return err
	}
	logs := make([]*commit.Log, len(names))
	for i, name := range names {
		logs[i] = c.log(name)
	}
	return c.collector.Sweep(ctx, c.root, logs)
}

// RunSweeper sweeps on a timer until ctx ends, often enough for expired uploads to go soon after their time. Replicas
// need not agree on who does.
func (c *Catalog) RunSweeper(ctx context.Context) {
	interval := min(max(c.UploadTTL/2, draft.ShortestTerm), time.Hour)
	for wait := min(interval, firstSweepWithin); parallel.Sleep(ctx, wait/2+rand.N(wait/2)) == nil; wait = interval {
		if err := parallel.Contain(func() error { return c.Sweep(ctx) }); err != nil && ctx.Err() == nil {
			c.Logger.Warn("a sweep failed, and will be tried again", "error", err)
		}
	}
}
