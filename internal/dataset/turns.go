package dataset

import (
	"context"
	"sync"

	"github.com/lance-flight/lance-flight/internal/fair"
	"github.com/lance-flight/lance-flight/wire"
)

// turns lets one merge or upsert of a dataset commit at a time, and callers take turns. Those that ran together would
// all write their files, and all but one would lose and write them again.
type turns struct {
	mu        sync.Mutex
	byDataset map[string]*turn
}

// turn lasts while any call has it or waits for it.
type turn struct {
	*fair.Semaphore
	calls int
}

func (t *turns) join(dataset string) *turn {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byDataset == nil {
		t.byDataset = map[string]*turn{}
	}
	if t.byDataset[dataset] == nil {
		t.byDataset[dataset] = &turn{Semaphore: fair.NewSemaphore(1)}
	}
	t.byDataset[dataset].calls++
	return t.byDataset[dataset]
}

func (t *turns) leave(dataset string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byDataset[dataset].calls--
	if t.byDataset[dataset].calls == 0 {
		delete(t.byDataset, dataset)
	}
}

// awaitTurn waits only for the commit of keyed uploads.
func (d *Dataset) awaitTurn(ctx context.Context, mode wire.Mode, committing bool) (end func(), err error) {
	if !mode.Rule().Keyed || !committing {
		return func() {}, nil
	}
	merges := &d.catalog.merges
	turn := merges.join(d.Log.Name)
	if err := turn.Acquire(ctx); err != nil {
		merges.leave(d.Log.Name)
		return nil, err
	}
	return func() {
		turn.Release(ctx)
		merges.leave(d.Log.Name)
	}, nil
}
