package dataset

import (
	"context"
	"time"

	"github.com/lance-flight/lance-flight/internal/gc"
	"github.com/lance-flight/lance-flight/internal/scan"
)

// News returns the datasets that this server has seen change since the last call, each with its newest version. That
// is nil if the dataset is gone, cannot be read, or has left the cache. It touches no store.
func (c *Catalog) News() map[string]*scan.Table {
	news := map[string]*scan.Table{}
	for _, name := range c.snapshots.TakeChanged() {
		h := c.log(name).History
		news[name] = nil
		if head := h.LastSeen(); head.Exists() {
			news[name], _ = c.engine.Table(h, head)
		}
	}
	return news
}

// NextExpiry returns when Expire will be worth running, or the zero time if not before another commit.
func (d *Dataset) NextExpiry(ctx context.Context, r gc.Retention) (time.Time, error) {
	return d.catalog.collector.NextExpiry(ctx, d.Log, r)
}

// Expire is the cleanup that upkeep runs. It returns how many versions it removed.
func (d *Dataset) Expire(ctx context.Context, r gc.Retention) (int, error) {
	return d.catalog.collector.Expire(ctx, d.Log, r)
}
