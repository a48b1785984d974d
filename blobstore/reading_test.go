package blobstore_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/storetest"
)

// These tests run on synctest's clock, so their times are exact.
const roundTrip = 25 * time.Millisecond

// slowBucket answers each read after a round trip, through hook if that is set.
type slowBucket struct {
	*rig
	object            blobstore.Object
	hook              storetest.Hook
	requests, bytes   atomic.Int64
	inFlight, busiest atomic.Int64
}

func newSlowBucket(t *testing.T, size int) *slowBucket {
	b := &slowBucket{rig: newRig(t, 256*mib)}
	b.object = b.add(t, storetest.WrapRemote(blobstore.OpenMemory(), b.serve), "object", size)
	return b
}

func (b *slowBucket) serve(ctx context.Context, call storetest.Call, do func() error) error {
	if call.Op != storetest.Read {
		return do()
	}
	b.requests.Add(1)
	b.bytes.Add(call.Length)
	now := b.inFlight.Add(1)
	defer b.inFlight.Add(-1)
	for most := b.busiest.Load(); now > most && !b.busiest.CompareAndSwap(most, now); {
		most = b.busiest.Load()
	}
	if b.hook == nil {
		return storetest.Delay(roundTrip)(ctx, call, do)
	}
	return storetest.Delay(roundTrip)(ctx, call, func() error { return b.hook(ctx, call, do) })
}

// start reads one range in the background, and returns once that waits.
func (b *slowBucket) start(ctx context.Context, offset, length int64) chan error {
	result := make(chan error, 1)
	go func() {
		result <- b.read(ctx, [][]blobstore.Extent{{{Object: b.object, Offset: offset, Length: length}}}, blobstore.ReadOptions{})
	}()
	synctest.Wait()
	return result
}

func TestScatteredRemoteReadsTakeOneRoundTrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, start := newSlowBucket(t, 4*mib), time.Now()
		groups := strided(b.object, 256, 16, 16*kib, 8*kib)
		require.NoError(t, b.read(t.Context(), groups, blobstore.ReadOptions{MaxGap: new(int64(0))}))
		require.EqualValues(t, 256, b.requests.Load())
		require.Equal(t, roundTrip, time.Since(start))

		require.NoError(t, b.read(t.Context(), groups, blobstore.ReadOptions{}))
		require.EqualValues(t, 257, b.requests.Load(), "by default such gaps are read through")
	})
}

func TestAReadingKeepsToItsBounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newSlowBucket(t, mib)
		groups := strided(b.object, 64, 1, 16*kib, 8*kib)
		require.NoError(t, b.read(t.Context(), groups, blobstore.ReadOptions{MaxGap: new(int64(0)), MaxConcurrency: 3}))
		require.EqualValues(t, 3, b.busiest.Swap(0))
		require.NoError(t, b.read(t.Context(), groups, blobstore.ReadOptions{MaxGap: new(int64(0)), BufferBytes: 40 * kib}))
		require.EqualValues(t, 5, b.busiest.Swap(0))
		require.NoError(t, b.read(t.Context(), groups, blobstore.ReadOptions{BufferBytes: 1}))
		require.EqualValues(t, 1, b.busiest.Swap(0))
	})
}

func TestUnorderedGroupsPassASlowOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newSlowBucket(t, 2*mib)
		b.hook = func(_ context.Context, call storetest.Call, do func() error) error {
			if call.Offset == 0 {
				time.Sleep(time.Second)
			}
			return do()
		}
		reading := b.Submit(t.Context(), b.budget.NewAccount(t.Context()), strided(b.object, 2, 1, mib, 10), blobstore.ReadOptions{Unordered: true})
		defer reading.Close()
		for _, want := range []int{1, 0} {
			delivery, err := reading.Next()
			require.NoError(t, err)
			require.Equal(t, want, delivery.Group)
		}
	})
}

func TestConcurrentReadersShareRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newSlowBucket(t, mib)
		results := []chan error{b.start(t.Context(), 1000, 1000)}
		for range 31 {
			results = append(results, b.start(t.Context(), 1000, 1000))
		}
		results = append(results, b.start(t.Context(), 1200, 100))
		require.EqualValues(t, 1, b.requests.Load())
		results = append(results, b.start(t.Context(), 1500, 1000), b.start(t.Context(), 500, 2000))
		for _, result := range results {
			require.NoError(t, <-result)
		}
		require.EqualValues(t, 3, b.requests.Load())
		require.EqualValues(t, 2000, b.bytes.Load(), "each byte is fetched once")
	})
}

func TestBorrowersOutliveTheirLender(t *testing.T) {
	for _, end := range []string{"cancelled", "panics", "fails"} {
		synctest.Test(t, func(t *testing.T) {
			b := newSlowBucket(t, mib)
			b.hook = func(_ context.Context, _ storetest.Call, do func() error) error {
				if first := b.requests.Load() == 1; first && end == "panics" {
					panic("in the driver")
				} else if first {
					return errors.New("a fault of this request")
				}
				return do()
			}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			lender := b.start(ctx, 0, 1000)
			borrowers := []chan error{b.start(t.Context(), 0, 1000), b.start(t.Context(), 0, 1000), b.start(t.Context(), 0, 1000)}
			if end == "cancelled" {
				cancel()
			}
			require.Error(t, <-lender, end)
			for _, borrower := range borrowers {
				require.NoError(t, <-borrower, end)
			}
			require.EqualValues(t, 2, b.requests.Load(), end)
			require.Zero(t, b.budget.Used())
		})
	}
}

func TestACancelledBorrowerLeavesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, start := newSlowBucket(t, mib), time.Now()
		ctx, cancel := context.WithCancel(t.Context())
		lender, borrower := b.start(t.Context(), 0, 1000), b.start(ctx, 0, 1000)
		cancel()
		require.ErrorIs(t, <-borrower, context.Canceled)
		require.Zero(t, time.Since(start))

		// The borrower's memory has gone to someone else, and the lender must not write to it.
		reused, err := b.budget.NewAccount(t.Context()).NewBuffer(t.Context(), 1000)
		require.NoError(t, err)
		clear(reused.Bytes())
		require.NoError(t, <-lender)
		require.Equal(t, make([]byte, 1000), reused.Bytes())
	})
}

func TestAnOutageIsWaitedForOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, start := newSlowBucket(t, mib), time.Now()
		b.hook = func(context.Context, storetest.Call, func() error) error { return storetest.ErrInjected }
		groups := strided(b.object, 64, 64, 16*kib, 10)
		err := b.read(t.Context(), groups, blobstore.ReadOptions{MaxGap: new(int64(0)), MaxConcurrency: 2})
		require.ErrorIs(t, err, storetest.ErrInjected)
		require.Equal(t, roundTrip, time.Since(start))
		b.hook = nil
		require.NoError(t, b.read(t.Context(), groups, blobstore.ReadOptions{}))
	})
}

func TestALocalReadingStaysOneGroupAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var recorder storetest.Recorder
		r := newRig(t, 256*mib)
		object := r.add(t, storetest.Wrap(openLocal(t, t.TempDir()), recorder.Hook), "object", mib)
		recorder.Take()
		reading := r.Submit(t.Context(), r.budget.NewAccount(t.Context()), strided(object, 16, 1, 64*kib, 64*kib), blobstore.ReadOptions{})
		delivery, err := reading.Next()
		require.NoError(t, err)
		synctest.Wait()
		require.Len(t, recorder.Take(), 2)
		require.EqualValues(t, 128*kib, r.budget.Used())
		reading.Close()
		delivery.Buffer.Release()
		require.Zero(t, r.budget.Used())
	})
}

func TestAnOverlappedCallerReadsThePageCacheItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 256*mib)
		object := r.add(t, blobstore.OpenMemory(), "object", mib)
		reading := r.Submit(t.Context(), r.budget.NewAccount(t.Context()), strided(object, 16, 1, 64*kib, 64*kib), blobstore.ReadOptions{Overlapped: true})
		defer reading.Close()
		delivery, err := reading.Next()
		require.NoError(t, err)
		defer delivery.Buffer.Release()
		synctest.Wait()
		require.EqualValues(t, 64*kib, r.budget.Used())
	})
}

func TestASlowDiskIsReadInParallel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 256*mib)
		object := r.add(t, storetest.Wrap(blobstore.OpenMemory(), storetest.Delay(time.Millisecond)), "object", 4*mib)
		start := time.Now()
		require.NoError(t, r.read(t.Context(), strided(object, 256, 256, 16*kib, 100), blobstore.ReadOptions{Overlapped: true}))
		require.Less(t, time.Since(start), 25*time.Millisecond)
	})
}

func TestStreamsHoldLittleMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newSlowBucket(t, 24*mib)
		account := b.budget.NewAccount(t.Context())
		stream := b.Stream(t.Context(), account, blobstore.Extent{Object: b.object, Offset: 5, Length: 1 << 60})
		head := make([]byte, 10)
		_, err := io.ReadFull(stream, head)
		require.NoError(t, err)
		require.LessOrEqual(t, b.budget.Used(), int64(18*mib))
		rest := bytes.NewBuffer(head)
		_, err = io.Copy(rest, stream)
		require.ErrorIs(t, err, blobstore.ErrShort)
		require.True(t, bytes.Equal(b.contents[b.object][5:][:22*mib], rest.Bytes()))
		require.NoError(t, stream.Close())
		require.Zero(t, b.budget.Used())
	})
}

func TestATinyTargetCannotMakeAHugePlan(t *testing.T) {
	object := blobstore.Object{Store: blobstore.OpenMemory(), Key: "object"}
	plan := newRig(t, mib).Explain([][]blobstore.Extent{{{Object: object, Length: 1 << 40}}}, blobstore.ReadOptions{TargetRequest: 1})
	require.EqualValues(t, 1<<40, plan.BytesRead)
	require.LessOrEqual(t, plan.Requests, int64(1<<18))
}

func randomReads(tb testing.TB, blobs, perGroup int, size int64) func() {
	r, store, random := newRig(tb, 256*mib), openLocal(tb, tb.TempDir()), rand.New(rand.NewPCG(1, 1))
	var objects []blobstore.Object
	for i := range 8 {
		objects = append(objects, r.add(tb, store, "dataset.lance/data/"+string(rune('a'+i)), int(256*size)))
	}
	groups := strided(objects[0], blobs, perGroup, 0, size)
	return func() {
		for _, group := range groups {
			for i := range group {
				group[i].Object, group[i].Offset = objects[random.IntN(len(objects))], random.Int64N(256)*size
			}
		}
		account := r.budget.NewAccount(tb.Context())
		reading := r.Submit(tb.Context(), account, groups, blobstore.ReadOptions{})
		for range groups {
			delivery, err := reading.Next()
			if err != nil || delivery.Failed != nil {
				tb.Fatal(err, delivery.Failed)
			}
			delivery.Buffer.Release()
		}
		reading.Close()
		account.Close()
	}
}

func TestReadsDoNotAllocatePerBlob(t *testing.T) {
	require.Less(t, testing.AllocsPerRun(20, randomReads(t, 256, 256, 64)), 64.0)
}

func BenchmarkRandomLocalReads(b *testing.B) {
	for name, blobs := range map[string]int{"1": 1, "256": 256} {
		b.Run(name, func(b *testing.B) {
			read := randomReads(b, blobs, 64, 16*kib)
			b.SetBytes(int64(blobs) * 16 * kib)
			b.ReportAllocs()
			for b.Loop() {
				read()
			}
		})
	}
}
