package budget_test

import (
	"context"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

// ask acquires in the background, and returns once the request is granted or waits.
func ask(ctx context.Context, account *budget.Account, n int64) chan error {
	result := make(chan error, 1)
	go func() { result <- account.Acquire(ctx, n) }()
	synctest.Wait()
	return result
}

func holding(t *testing.T, memory *budget.Budget, n int64) *budget.Account {
	account := memory.NewAccount(t.Context())
	require.NoError(t, account.Acquire(t.Context(), n))
	return account
}

func metric(t *testing.T, registry *prometheus.Registry, name string) float64 {
	families, err := registry.Gather()
	require.NoError(t, err)
	for _, family := range families {
		if family.GetName() == "lance_flight_"+name {
			return family.Metric[0].GetGauge().GetValue() + family.Metric[0].GetCounter().GetValue()
		}
	}
	require.Fail(t, "no such metric", name)
	return 0
}

func TestWaitersAreServedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := budget.New(80*mib, nil)
		holder := holding(t, memory, 50*mib)
		first, second := ask(t.Context(), memory.NewAccount(t.Context()), 40*mib), ask(t.Context(), memory.NewAccount(t.Context()), 10*mib)
		time.Sleep(time.Hour)
		require.Empty(t, first)
		require.Empty(t, second, "it would fit, but would starve the first")
		require.False(t, memory.NewAccount(t.Context()).TryAcquire(1))
		holder.Release(30 * mib)
		require.NoError(t, <-first)
		require.NoError(t, <-second)
		require.EqualValues(t, 70*mib, memory.Used())
	})
}

func TestAWaiterThatGivesUpLetsOthersPast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := budget.New(80*mib, nil)
		holding(t, memory, 50*mib)
		ctx, cancel := context.WithCancel(t.Context())
		closed := memory.NewAccount(t.Context())
		results := []chan error{ask(ctx, memory.NewAccount(t.Context()), 40*mib), ask(t.Context(), closed, 40*mib), ask(t.Context(), memory.NewAccount(t.Context()), 10*mib)}
		cancel()
		closed.Close()
		require.ErrorIs(t, <-results[0], context.Canceled)
		require.Error(t, <-results[1])
		require.NoError(t, <-results[2])
		require.EqualValues(t, 60*mib, memory.Used())
	})
}

func TestMoreThanTheBudgetGoesThroughOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := budget.New(80*mib, nil)
		holding(t, memory, 3*mib) // a stalled reader does not hold it up
		first := holding(t, memory, 500*mib)
		second := ask(t.Context(), memory.NewAccount(t.Context()), 500*mib)
		holding(t, memory, 16*kib)
		time.Sleep(time.Hour)
		require.Empty(t, second)
		first.Close()
		require.NoError(t, <-second)
	})
}

func TestStalledReadersNeverStarveASmallerOne(t *testing.T) {
	for _, batch := range []int64{64 * kib, mib, 8 * mib, 100 * mib} {
		synctest.Test(t, func(t *testing.T) {
			memory := budget.New(64*mib, nil)
			for range 640 {
				go func(account *budget.Account) {
					for i := 0; i < 3 && account.Acquire(t.Context(), batch) == nil; i++ {
					}
				}(memory.NewAccount(t.Context()))
			}
			time.Sleep(time.Hour)
			require.LessOrEqual(t, memory.Used(), memory.Limit()+3*batch)
			require.Len(t, ask(t.Context(), memory.NewAccount(t.Context()), min(batch/2, mib)), 1, "batches of %d", batch)
		})
	}
}

func TestHoldingWhileAskingNeverDeadlocks(t *testing.T) {
	const limit, steps, callers = 1000, 4, 12
	for seed := range seeds() {
		synctest.Test(t, func(t *testing.T) {
			memory := budget.New(limit, nil)
			largest := int64(10) << (seed % 9)
			holding(t, memory, 200) // a stalled reader
			var overdrawn atomic.Bool
			var calls sync.WaitGroup
			for caller := range callers {
				calls.Go(func() {
					random := rand.New(rand.NewPCG(uint64(seed), uint64(caller)))
					account := memory.NewAccount(t.Context())
					defer account.Close()
					ctx, cancel := context.WithCancel(t.Context())
					defer cancel()
					if caller == 0 {
						time.AfterFunc(time.Duration(random.IntN(100)), cancel)
					}
					for range steps {
						if account.Acquire(ctx, random.Int64N(largest)) != nil {
							return
						}
						if memory.Used() > limit+(steps+1)*largest {
							overdrawn.Store(true)
						}
						time.Sleep(time.Duration(random.IntN(20)))
						account.Release(random.Int64N(2) * random.Int64N(largest))
					}
				})
			}
			calls.Wait() // synctest fails on a deadlock
			require.False(t, overdrawn.Load(), "seed %d: passed by more than one call's need", seed)
			require.EqualValues(t, 200, memory.Used())
		})
	}
}

func TestBytesOnTheirWayOutGetTimeToLeave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := budget.New(256*mib, nil)
		sender := holding(t, memory, 200*mib)
		next := ask(t.Context(), sender, 200*mib)
		time.Sleep(time.Second)
		require.Empty(t, next)
		sender.Release(200 * mib)
		require.NoError(t, <-next)
		require.EqualValues(t, 200*mib, memory.Used())
	})
}

func TestBuffersAreReusedCountedAndDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry := prometheus.NewRegistry()
		memory := budget.New(8*mib, registry)
		account := memory.NewAccount(t.Context())
		take := func(n int64) *budget.Buffer {
			buffer, err := account.NewBuffer(t.Context(), n)
			require.NoError(t, err)
			require.Len(t, buffer.Bytes(), int(n))
			require.LessOrEqual(t, memory.Used(), n+n/4+512)
			require.LessOrEqual(t, int64(metric(t, registry, "budget_pooled_bytes"))+memory.Used(), memory.Limit())
			return buffer
		}
		first := take(mib)
		address := &first.Bytes()[0]
		first.Release()
		first.Release()
		second := take(mib - 1000)
		require.Same(t, address, &second.Bytes()[0])
		second.Release()
		for n := int64(0); n < 6*mib; n += n/7 + 1 {
			take(n).Release()
		}

		late := take(mib)
		account.Close()
		other := holding(t, memory, 100)
		late.Release()
		require.EqualValues(t, 100, memory.Used())
		_, err := other.NewBuffer(t.Context(), 1<<40)
		require.Equal(t, wire.TooLarge, wire.ReasonOf(err))

		time.Sleep(time.Minute)
		require.Zero(t, metric(t, registry, "budget_pooled_bytes"))
	})
}

// seeds is how many seeds a property test runs; STORE_SEEDS asks for more.
func seeds() int {
	if n, err := strconv.Atoi(os.Getenv("STORE_SEEDS")); err == nil {
		return n
	}
	return 150
}
