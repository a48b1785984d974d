package budget_test

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/fair"
)

// sortTime is how long grow takes for a quarter of 256 MiB, when it never waits.
const sortTime = 64 * 10 * time.Millisecond

// grow does as a sort: it reads a slab, keeps a part of it, and reads the next. It returns the most that was in use.
func grow(t *testing.T, memory *budget.Budget, account *budget.Account, need int64) (peak int64) {
	for held := int64(0); held < need; held += mib {
		assert.NoError(t, account.Acquire(t.Context(), 2*mib))
		for range 4 {
			time.Sleep(10 * time.Millisecond / 4)
			assert.NoError(t, account.Acquire(t.Context(), mib/4))
		}
		peak = max(peak, memory.Used())
		account.Release(2 * mib)
	}
	return peak
}

func TestCallsThatGrowTakeNoLongerThanInTurn(t *testing.T) {
	for seed := range seeds() / 5 {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			memory := budget.New(256*mib, nil)
			count, tokens := []int{10, 10, 60}[seed%3], 1+seed%4
			start := time.Now()
			peaks := make([]int64, count)
			var calls sync.WaitGroup
			for i := range count {
				ctx := fair.WithCaller(t.Context(), fair.Token(strconv.Itoa(i%tokens)))
				delay, need := time.Duration(random.Int64N(int64(sortTime/8))), (32+random.Int64N(33))*mib
				calls.Go(func() {
					time.Sleep(delay)
					account := memory.NewAccount(ctx)
					defer account.Close()
					peaks[i] = grow(t, memory, account, need)
				})
			}
			calls.Wait()
			require.LessOrEqual(t, time.Since(start), time.Duration(count)*sortTime, "seed %d", seed)
			most := memory.Limit()
			if count > 10 {
				most += memory.Limit() / 2 // The small ones fill the budget, and the grace and one call pass it.
			}
			for _, peak := range peaks {
				require.LessOrEqual(t, peak, most, "seed %d", seed)
			}
			require.Zero(t, memory.Used())
		})
	}
}

func TestALeaderWhoseClientStopsHoldsUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := budget.New(256*mib, nil)
		var calls sync.WaitGroup
		for range 10 {
			calls.Go(func() {
				account := memory.NewAccount(t.Context())
				grow(t, memory, account, 60*mib)
				account.Release(39 * mib) // The rest is the result, which nobody reads.
			})
		}
		calls.Wait()
		require.EqualValues(t, 210*mib, memory.Used())
	})
}

func TestAnOverdraftIsNotPaidForAtEachStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := budget.New(256*mib, nil)
		start := time.Now()
		grow(t, memory, holding(t, memory, 300*mib), 64*mib)
		require.Equal(t, sortTime, time.Since(start))
	})
}

// flood starts readers that take a slab and a batch, and never give them back.
func flood(ctx context.Context, memory *budget.Budget, batch int64) (accounts []*budget.Account) {
	for range 200 {
		account := memory.NewAccount(ctx)
		accounts = append(accounts, account)
		go func() {
			if account.Acquire(ctx, batch/4) == nil {
				_ = account.Acquire(ctx, batch)
			}
		}()
	}
	time.Sleep(time.Hour)
	return accounts
}

func TestACallerGetsItsShareOfWhatAnotherHolds(t *testing.T) {
	for _, batch := range []int64{2 * mib, 4 * mib, 16 * mib} {
		synctest.Test(t, func(t *testing.T) {
			memory := budget.New(256*mib, nil)
			hogs := flood(fair.WithCaller(t.Context(), fair.Token("a")), memory, batch)
			require.Greater(t, memory.Used(), memory.Unreserved()-batch, "a caller alone gets everything")

			other := fair.WithCaller(t.Context(), fair.Token("b"))
			account := memory.NewAccount(other)
			require.True(t, account.TryAcquire(mib))
			require.Len(t, ask(other, account, 32*mib), 1, "batches of %d", batch)
			account.Close()

			// What comes free goes to the caller that holds least, although the other has waited longer.
			var requests []chan error
			for range 14 {
				requests = append(requests, ask(other, memory.NewAccount(other), 8*mib))
			}
			require.Empty(t, requests[13])
			for _, hog := range hogs {
				if len(requests[13]) == 0 {
					hog.Close()
					synctest.Wait()
				}
			}
			require.Greater(t, memory.Used(), int64(200*mib))
		})
	}
}
