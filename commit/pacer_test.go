package commit_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/commit"
	. "github.com/lance-flight/lance-flight/internal/committest"
	"github.com/lance-flight/lance-flight/internal/folder"
	"github.com/lance-flight/lance-flight/internal/storetest"
	"github.com/lance-flight/lance-flight/wire"
)

func TestABusyServerYieldsToALanceWriterUntilItGetsThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := InMemory(t)
		w.Store = storetest.WrapRemote(w.Store, func(_ context.Context, _ storetest.Call, do func() error) error { return do() })
		r := w.Replica()
		r.Append(1)
		require.NoError(t, w.Store.Put(t.Context(), r.Log.Key("_transactions/0-committed.txn"), nil))
		const attempt = 25 * time.Millisecond
		gap := func() time.Duration { return Must(r.Log.GapAfter(t.Context(), r.Head(), attempt))(t) }
		require.Zero(t, gap())
		require.NoError(t, w.Store.Put(t.Context(), r.Log.Key("_transactions/1-trying.txn"), nil))
		require.Equal(t, commit.YieldingGap*attempt, gap())
		w.Replica().Append(1)
		require.Equal(t, commit.YieldingGap*attempt, gap(), "another replica's commit is not Lance's")
		w.CommitSilently(1)
		require.Zero(t, gap())
	})
}

// The clock is simulated, and only requests take time, so this counts round trips.
func TestSixteenWritersShareTheRoundTripsToABucket(t *testing.T) {
	const latency, span = 25 * time.Millisecond, 5 * time.Second
	for _, c := range []struct {
		replicas  int
		named     bool
		perSecond int
	}{{1, false, 60}, {1, true, 45}, {2, false, 20}} {
		synctest.Test(t, func(t *testing.T) {
			w := InMemory(t)
			w.Store = storetest.WrapRemote(w.Store, func(_ context.Context, _ storetest.Call, do func() error) error {
				time.Sleep(latency/2 - time.Millisecond + rand.N(2*time.Millisecond))
				defer time.Sleep(latency / 2)
				return do()
			})
			replicas := []*Replica{w.Replica(), w.Replica()}[:c.replicas]
			var writers sync.WaitGroup
			for i, end := 0, time.Now().Add(span); i < 16; i++ {
				writers.Go(func() {
					for name := ""; time.Now().Before(end); {
						if c.named {
							name = folder.NewID()
						}
						assert.NoError(t, Failure(replicas[i%c.replicas].TryPut(name, wire.Append, 1)))
					}
				})
			}
			writers.Wait()
			perSecond := int(replicas[0].Head().Rows()) / int(span.Seconds())
			t.Logf("%+v: %d", c, perSecond)
			require.GreaterOrEqual(t, perSecond, c.perSecond)
		})
	}
}

// Reading every fate again on each attempt would take this commit so long that the busy replica always came first.
func TestACommitOfManyUploadsGetsPastABusyReplica(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := InMemory(t)
		w.Store = storetest.WrapRemote(w.Store, storetest.Delay(0))
		coordinator, busy := w.Replica(), w.Replica()
		busy.Append(1)
		names := make([]string, 1000)
		for i := range names {
			names[i] = coordinator.Stage(fmt.Sprint(i), 1).Upload
		}
		coordinator.Around(storetest.Delay(25 * time.Millisecond))
		busy.Around(storetest.Delay(25 * time.Millisecond))
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		var writers sync.WaitGroup
		for range 4 {
			writers.Go(func() {
				for ctx.Err() == nil {
					assert.NoError(t, Failure(busy.TryPut("", wire.Append, 1)))
				}
			})
		}
		started := time.Now()
		_, err := coordinator.Commit(ctx, wire.CommitRequest{Uploads: names})
		t.Log("took", time.Since(started))
		stop()
		writers.Wait()
		require.NoError(t, err)
	})
}
