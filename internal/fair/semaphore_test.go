package fair_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/internal/fair"
)

func as(t *testing.T, token string) context.Context {
	return fair.WithCaller(t.Context(), fair.Token(token))
}

func takeAll(ctx context.Context, places *fair.Semaphore) (taken int) {
	for places.TryAcquire(ctx) {
		taken++
	}
	return taken
}

func TestOneCallerGetsAllAndTwoGetHalfEach(t *testing.T) {
	places, a, b := fair.NewSemaphore(100), as(t, "a"), as(t, "b")
	require.Equal(t, 100, takeAll(a, places))
	require.Equal(t, 25, takeAll(b, places))
	var gained int
	for range 50 {
		places.Release(a)
		require.False(t, places.TryAcquire(a))
		gained += takeAll(b, places)
	}
	require.Equal(t, 25, gained)
	require.True(t, places.TryAcquire(t.Context()), "the server's own work is one more caller")
}

func TestWaitingCallersTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		places := fair.NewSemaphore(1)
		require.NoError(t, places.Acquire(t.Context()))
		served := make(chan rune, 6)
		for _, token := range "aaabbc" {
			go func() {
				if ctx := as(t, string(token)); places.Acquire(ctx) == nil {
					served <- token
					places.Release(ctx)
				}
			}()
			synctest.Wait()
		}
		gone, cancel := context.WithCancel(as(t, "d"))
		cancel()
		require.ErrorIs(t, places.Acquire(gone), context.Canceled)

		places.Release(t.Context())
		var order []rune
		for range cap(served) {
			order = append(order, <-served)
		}
		require.Equal(t, "abcaba", string(order))
	})
}
