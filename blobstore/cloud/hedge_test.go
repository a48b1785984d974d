package cloud

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const roundTrip = 25 * time.Millisecond

// simulatedBucket answers the nth request after latency(n).
type simulatedBucket struct {
	latency  func(n int64) time.Duration
	requests atomic.Int64
}

func (b *simulatedBucket) RoundTrip(request *http.Request) (*http.Response, error) {
	select {
	case <-time.After(b.latency(b.requests.Add(1))):
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
	case <-request.Context().Done():
		return nil, request.Context().Err()
	}
}

// meanBatch sends batches of 64 requests, one batch after another.
func (b *simulatedBucket) meanBatch(t *testing.T, method string, batches int) time.Duration {
	h := newHedger(b, prometheus.NewCounter(prometheus.CounterOpts{Name: "hedges"}))
	started := time.Now()
	for range batches {
		var batch sync.WaitGroup
		for range 64 {
			batch.Go(func() {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				request, _ := http.NewRequestWithContext(ctx, method, "http://bucket/object", nil)
				response, err := h.RoundTrip(request)
				if assert.NoError(t, err) {
					assert.NoError(t, response.Body.Close())
				}
			})
		}
		batch.Wait()
	}
	return time.Since(started) / time.Duration(batches)
}

func stallingOneIn(every int64) *simulatedBucket {
	return &simulatedBucket{latency: func(n int64) time.Duration {
		if n%every == 0 {
			return 5 * time.Second
		}
		return roundTrip
	}}
}

func TestAStalledReadCostsItsBatchLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bucket := stallingOneIn(200)
		require.Less(t, bucket.meanBatch(t, http.MethodGet, 100), 3*roundTrip)
		require.EqualValues(t, 6400+32, bucket.requests.Load())
	})
}

func TestWritesAreNeverHedged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bucket := stallingOneIn(200)
		bucket.meanBatch(t, http.MethodPut, 10)
		require.EqualValues(t, 640, bucket.requests.Load())
	})
}

func TestABucketThatSlowsDownIsNotAskedTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bucket := &simulatedBucket{latency: func(n int64) time.Duration {
			if n > 640 {
				return 3 * time.Second
			}
			return roundTrip
		}}
		bucket.meanBatch(t, http.MethodGet, 20)
		require.EqualValues(t, 1280, bucket.requests.Load())
	})
}

func TestReadsThatWaitInAQueueAreNotHedged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bucket := &simulatedBucket{latency: func(n int64) time.Duration {
			return time.Duration(max(n-640, 1)) * 5 * time.Millisecond
		}}
		bucket.meanBatch(t, http.MethodGet, 11)
		require.EqualValues(t, 704, bucket.requests.Load())
	})
}

func TestHedgesStayWithinTheirBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bucket := stallingOneIn(12)
		bucket.meanBatch(t, http.MethodGet, 100)
		require.InDelta(t, 6400/hedgeCost, bucket.requests.Load()-6400, hedgeBurst)
	})
}
