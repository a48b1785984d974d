package dataset

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/lance-flight/lance-flight/internal/parallel"
)

// firstSweepWithin makes sure that a server that is often restarted still sweeps.
const firstSweepWithin = 10 * time.Minute

// Sweep removes, from every dataset, the uploads that have expired and the files of puts that crashed.
func (c *Catalog) Sweep(ctx context.Context) error {
	names, err := c.folders(ctx)
	if err != nil {
		return err
	}
	return c.logs.Sweep(ctx, names)
}

// RunSweeper sweeps on a timer until ctx ends. Replicas need not agree on who does.
func (c *Catalog) RunSweeper(ctx context.Context) {
	interval := c.logs.SweepInterval()
	for wait := min(interval, firstSweepWithin); ; wait = interval {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait/2 + rand.N(wait/2)):
		}
		if err := parallel.Contain(func() error { return c.Sweep(ctx) }); err != nil && ctx.Err() == nil {
			c.Logger.Warn("a sweep failed, and will be tried again", "error", err)
		}
	}
}
