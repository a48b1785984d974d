package blobstore_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/storetest"
)

// rig is a scheduler and the true contents of the objects that it reads.
type rig struct {
	*blobstore.Scheduler
	budget   *budget.Budget
	contents map[blobstore.Object][]byte
}

func newRig(t testing.TB, limit int64) *rig {
	memory := budget.New(limit, nil)
	r := &rig{blobstore.NewScheduler(memory, nil), memory, map[blobstore.Object][]byte{}}
	t.Cleanup(r.Close)
	return r
}

func (r *rig) add(t testing.TB, store *blobstore.Store, key string, size int) blobstore.Object {
	object := blobstore.Object{Store: store, Key: key}
	r.contents[object] = storetest.Bytes(uint64(len(r.contents)), size)
	require.NoError(t, store.PutHint(t.Context(), key, r.contents[object]))
	return object
}

// read reads groups to the end, and compares each with a plain read.
func (r *rig) read(ctx context.Context, groups [][]blobstore.Extent, options blobstore.ReadOptions) error {
	account := r.budget.NewAccount(ctx)
	defer account.Close()
	reading := r.Submit(ctx, account, groups, options)
	defer reading.Close()
	seen := map[int]bool{}
	for range groups {
		d, err := reading.Next()
		if err != nil {
			return err
		}
		if seen[d.Group] || !options.Unordered && d.Group != len(seen) {
			return fmt.Errorf("group %d came after %d others", d.Group, len(seen))
		}
		seen[d.Group] = true
		if err := r.check(groups[d.Group], d); err != nil {
			return fmt.Errorf("group %d: %w", d.Group, err)
		}
		d.Buffer.Release()
	}
	if _, err := reading.Next(); !errors.Is(err, io.EOF) {
		return fmt.Errorf("after the last group: %w", err)
	}
	return nil
}

func (r *rig) check(group []blobstore.Extent, d blobstore.Delivery) error {
	var want []byte
	for i, e := range group {
		var wantErr error
		switch data, exists := r.contents[e.Object]; {
		case e.Length == 0:
		case !exists:
			wantErr = blobstore.ErrNotFound
		case e.Offset+e.Length > int64(len(data)):
			wantErr = blobstore.ErrShort
		default:
			want = append(want, data[e.Offset:][:e.Length]...)
		}
		if !errors.Is(d.Failed[i], wantErr) {
			return fmt.Errorf("extent %d: got %w, want %w", i, d.Failed[i], wantErr)
		}
		if wantErr != nil {
			want = append(want, make([]byte, e.Length)...)
		}
	}
	if !bytes.Equal(want, d.Buffer.Bytes()) {
		return errors.New("wrong bytes")
	}
	return nil
}

// strided returns count extents of an object, perGroup to a group.
func strided(object blobstore.Object, count, perGroup int, stride, length int64) (groups [][]blobstore.Extent) {
	for i := range count {
		if i%perGroup == 0 {
			groups = append(groups, nil)
		}
		last := &groups[len(groups)-1]
		*last = append(*last, blobstore.Extent{Object: object, Offset: int64(i) * stride, Length: length})
	}
	return groups
}

const randomObjectBytes = 40_000

func randomGroups(random *rand.Rand, objects []blobstore.Object, faulty bool) [][]blobstore.Extent {
	groups := make([][]blobstore.Extent, random.IntN(10))
	objects = objects[random.IntN(len(objects)):]
	e := blobstore.Extent{Object: objects[0]}
	for g := range groups {
		for range random.IntN(10) {
			switch length := random.Int64N(1 << random.IntN(13)); random.IntN(4) {
			case 0: // a repeat
			case 1:
				e.Offset, e.Length = e.Offset+e.Length+random.Int64N(3), length
			default:
				e = blobstore.Extent{Object: objects[random.IntN(len(objects))], Offset: random.Int64N(randomObjectBytes), Length: length}
			}
			if !faulty {
				e.Offset = min(e.Offset, randomObjectBytes-e.Length)
			} else if random.IntN(20) == 0 {
				e.Object.Key = "absent"
			}
			groups[g] = append(groups[g], e)
		}
	}
	return groups
}

func randomOptions(random *rand.Rand) blobstore.ReadOptions {
	sometimes := func(bits int) int64 { return random.Int64N(2) * random.Int64N(64<<random.IntN(bits)) }
	options := blobstore.ReadOptions{
		TargetRequest: sometimes(10), BufferBytes: sometimes(14), MaxConcurrency: random.IntN(4), Unordered: random.IntN(3) == 0,
		Overlapped: random.IntN(2) == 0,
	}
	if random.IntN(2) == 0 {
		options.MaxGap = new(sometimes(10))
	}
	return options
}

// seeds is how many seeds a property test runs; STORE_SEEDS asks for more.
func seeds() int {
	if n, err := strconv.Atoi(os.Getenv("STORE_SEEDS")); err == nil {
		return n
	}
	return 150
}

func TestSchedulerMatchesAPlainRead(t *testing.T) {
	var recorder storetest.Recorder
	stores := []*blobstore.Store{
		storetest.WrapRemote(blobstore.OpenMemory(), recorder.Hook),
		storetest.Wrap(openLocal(t, t.TempDir()), recorder.Hook),
	}
	model := newRig(t, 1)
	var objects []blobstore.Object
	for i := range 12 {
		objects = append(objects, model.add(t, stores[i/6], strconv.Itoa(i), randomObjectBytes))
	}
	for seed := range seeds() {
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		r := newRig(t, 1+random.Int64N(1<<(8+random.IntN(18))))
		r.contents = model.contents
		some := objects[:1+random.IntN(len(objects))]

		// Alone, a reading makes the requests that Explain says, and keeps to its options.
		groups, options := randomGroups(random, some, false), randomOptions(random)
		recorder.Take()
		require.NoError(t, r.read(t.Context(), groups, options), "seed %d", seed)
		plan, read, calls := r.Explain(groups, options), int64(0), recorder.Take()
		for _, call := range calls {
			read += call.Length
			if options.TargetRequest > 0 {
				require.LessOrEqual(t, call.Length, options.TargetRequest, "seed %d", seed)
			}
		}
		require.EqualValues(t, plan.Requests, len(calls), "seed %d", seed)
		require.Equal(t, plan.BytesRead, read, "seed %d", seed)

		// Together, on one budget, readings share requests and meet faults.
		errs := make([]error, 4)
		var readers sync.WaitGroup
		for i := range errs {
			if i%2 == 0 {
				groups = randomGroups(random, some, true)
			}
			groups, options := groups, randomOptions(random)
			readers.Go(func() { errs[i] = r.read(t.Context(), groups, options) })
		}
		readers.Wait()
		require.NoError(t, errors.Join(errs...), "seed %d", seed)
		require.Zero(t, r.budget.Used())
		r.Close()
	}
}

func TestMergingFollowsTheOptionsAcrossGroups(t *testing.T) {
	for name, store := range map[string]*blobstore.Store{
		"disk":   openLocal(t, t.TempDir()),
		"bucket": storetest.WrapRemote(blobstore.OpenMemory(), storetest.Delay(0)),
	} {
		r := newRig(t, 256<<20)
		object := r.add(t, store, "object", 1<<20)
		for _, c := range []struct {
			stride, gap, target, buffer int64
			requests, read              int64
		}{
			{stride: 8 * kib, gap: 0, requests: 1, read: 512 * kib},
			{stride: 8 * kib, gap: 0, target: 100 * kib, requests: 6, read: 512 * kib},
			{stride: 8 * kib, gap: 0, target: kib, requests: 512, read: 512 * kib},
			{stride: 8 * kib, gap: 0, buffer: 128 * kib, requests: 4, read: 512 * kib},
			{stride: 10 * kib, gap: 2*kib - 1, requests: 64, read: 512 * kib},
			{stride: 10 * kib, gap: 2 * kib, requests: 1, read: 638 * kib},
			{stride: 0, gap: 0, requests: 1, read: 8 * kib},
		} {
			groups := strided(object, 64, 4, c.stride, 8*kib)
			options := blobstore.ReadOptions{MaxGap: &c.gap, TargetRequest: c.target, BufferBytes: c.buffer}
			want := blobstore.Plan{Objects: 1, Requests: c.requests, BytesRead: c.read, BytesReturned: 512 * kib}
			require.Equal(t, want, r.Explain(groups, options), "%s %+v", name, c)
			require.NoError(t, r.read(t.Context(), groups, options))
		}
	}
}
