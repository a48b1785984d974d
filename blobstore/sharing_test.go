package blobstore_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/fair"
)

func TestACallerDoesNotQueueBehindAnothersRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const readers, requests = 16, 256
		b := newSlowBucket(t, mib)
		apart := blobstore.ReadOptions{MaxGap: new(int64(0))}
		var flood sync.WaitGroup
		var last [][]blobstore.Extent
		for reader := range int64(readers) {
			groups := strided(b.object, requests, 1, 4*kib, 10)
			for _, group := range groups {
				group[0].Offset += 100 * reader
			}
			flood.Go(func() { assert.NoError(t, b.read(fair.WithCaller(t.Context(), fair.Token("a")), groups, apart)) })
			synctest.Wait()
			last = groups
		}
		require.EqualValues(t, 512, b.inFlight.Load(), "a caller alone gets every slot")

		start := time.Now()
		require.NoError(t, b.read(fair.WithCaller(t.Context(), fair.Token("b")), last[:64], apart))
		require.Equal(t, roundTrip, time.Since(start))
		flood.Wait()
	})
}
