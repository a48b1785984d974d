package commit

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/internal/storetest"
	"github.com/lance-flight/lance-flight/wire"
)

func TestABusyServerYieldsToALanceWriterUntilItGetsThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := inMemory(t)
		w.store = storetest.WrapRemote(w.store, func(_ context.Context, _ storetest.Call, do func() error) error { return do() })
		r := w.replica()
		r.append(1)
		require.NoError(t, w.store.Put(t.Context(), r.Key("_transactions/0-committed.txn"), nil))
		gap := func() time.Duration {
			run := r.latest().run
			for range 2 {
				require.NoError(t, r.watchForLance(t.Context(), run))
				run.took(time.Millisecond, true, false)
			}
			return run.untilTurn()
		}
		require.Zero(t, gap())
		require.NoError(t, w.store.Put(t.Context(), r.Key("_transactions/1-trying.txn"), nil))
		require.Equal(t, yieldingGap*time.Millisecond, gap())
		w.replica().append(1)
		require.Equal(t, yieldingGap*time.Millisecond, gap(), "another replica's commit is not Lance's")
		commitSilently(w, 1)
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
			w := inMemory(t)
			w.store = storetest.WrapRemote(w.store, func(_ context.Context, _ storetest.Call, do func() error) error {
				time.Sleep(latency/2 - time.Millisecond + rand.N(2*time.Millisecond))
				defer time.Sleep(latency / 2)
				return do()
			})
			replicas := []*replica{w.replica(), w.replica()}[:c.replicas]
			var writers sync.WaitGroup
			for i, end := 0, time.Now().Add(span); i < 16; i++ {
				writers.Go(func() {
					for name := ""; time.Now().Before(end); {
						if c.named {
							name = newID()
						}
						assert.NoError(t, failure(replicas[i%c.replicas].tryPut(name, wire.Append, 1)))
					}
				})
			}
			writers.Wait()
			perSecond := int(replicas[0].latest().Rows()) / int(span.Seconds())
			t.Logf("%+v: %d", c, perSecond)
			require.GreaterOrEqual(t, perSecond, c.perSecond)
		})
	}
}
