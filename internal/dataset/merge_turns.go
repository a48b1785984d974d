package dataset

import (
	"context"
	"sync"

	"github.com/lance-flight/lance-flight/wire"
)

// mergeTurns lets one merge of a dataset commit at a time. Merges that ran together would all write their files, and all
// but one would lose and write them again.
type mergeTurns struct {
	mutex sync.Mutex
	// running has a channel for each dataset whose turn is taken, which closes when the turn ends.
	running map[string]chan struct{}
}

func (t *mergeTurns) take(ctx context.Context, name string) (end func(), err error) {
	for {
		t.mutex.Lock()
		ended, taken := t.running[name]
		if !taken {
			if t.running == nil {
				t.running = map[string]chan struct{}{}
			}
			ended = make(chan struct{})
			t.running[name] = ended
		}
		t.mutex.Unlock()
		if !taken {
			return func() {
				t.mutex.Lock()
				defer t.mutex.Unlock()
				delete(t.running, name)
				close(ended)
			}, nil
		}
		select {
		case <-ended:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// awaitTurn waits only for the commit of a merge.
func (d *Dataset) awaitTurn(ctx context.Context, mode wire.Mode, committing bool) (end func(), err error) {
	if mode != wire.Merge || !committing {
		return func() {}, nil
	}
	return d.catalog.merges.take(ctx, d.name)
}

// Commit publishes staged uploads.
func (d *Dataset) Commit(ctx context.Context, request wire.CommitRequest) (*wire.CommitResult, error) {
	endTurn, err := d.awaitTurn(ctx, request.Mode, true)
	if err != nil {
		return nil, err
	}
	defer endTurn()
	return d.log.Commit(ctx, request)
}
