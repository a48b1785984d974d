package gc

import (
	"cmp"
	"context"

	"golang.org/x/time/rate"

	"github.com/lance-flight/lance-flight/internal/parallel"
)

// pace bounds how fast a collection deletes. A zero is no bound.
type pace struct{ perSecond, atOnce uint64 }

// each makes n deletions. An error stops none that has begun.
func (p pace) each(ctx context.Context, n int, remove func(i int) error) error {
	limiter := rate.NewLimiter(cmp.Or(rate.Limit(p.perSecond), rate.Inf), 1)
	workers := min(cmp.Or(p.atOnce, parallel.MaxRequests), parallel.MaxRequests)
	return parallel.Each(ctx, n, int(workers), func(ctx context.Context, i int) error {
		if err := limiter.Wait(ctx); err != nil {
			return err
		}
		return remove(i)
	})
}
