package diskcache

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/storetest"
)

const kib, mib = 1 << 10, 1 << 20

// rig is a cache in front of a bucket in memory, whose reads it counts.
type rig struct {
	*Cache
	t         *testing.T
	random    *rand.ChaCha8
	bucket    *blobstore.Store // past the cache
	scheduler *blobstore.Scheduler
	contents  map[string][]byte

	requests, fetched atomic.Int64
	afterRead         func()
}

func newRig(t *testing.T, size int64) *rig {
	r := &rig{t: t, random: rand.NewChaCha8([32]byte{}), contents: map[string][]byte{}, afterRead: func() {}}
	count := func(_ context.Context, call storetest.Call, do func() error) error {
		if call.Op == storetest.Read {
			r.requests.Add(1)
			r.fetched.Add(call.Length)
			defer r.afterRead()
		}
		return do()
	}
	r.bucket = storetest.WrapRemote(blobstore.OpenMemory(), count)
	r.scheduler = blobstore.NewScheduler(budget.New(64*mib, nil), nil)
	t.Cleanup(r.scheduler.Close)
	r.Cache = r.open(Config{Dir: t.TempDir(), Size: size, Memory: 64 * mib, Logger: slog.New(slog.DiscardHandler)})
	return r
}

func (r *rig) open(config Config) *Cache {
	cache, err := Open(r.t.Context(), config, r.bucket)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { require.NoError(r.t, cache.Close()) })
	return cache
}

func (r *rig) restart() {
	require.NoError(r.t, r.Close())
	r.Cache = r.open(r.config)
}

// add stores a data file of random bytes.
func (r *rig) add(dataset string, size int) string {
	key := fmt.Sprintf("%s.lance/data/%020x-0-1-lf.lance", dataset, len(r.contents))
	r.contents[key] = make([]byte, size)
	_, _ = r.random.Read(r.contents[key])
	require.NoError(r.t, r.bucket.Put(r.t.Context(), key, r.contents[key]))
	return key
}

func (r *rig) extent(key string, offset, length int) blobstore.Extent {
	return blobstore.Extent{Object: blobstore.Object{Key: key}, Offset: int64(offset), Length: int64(length)}
}

// read checks every byte, and returns how many the bucket sent.
func (r *rig) read(ctx context.Context, extents ...blobstore.Extent) int64 {
	for i := range extents {
		extents[i].Object.Store = r.Root()
	}
	before := r.fetched.Load()
	got, err := r.scheduler.ReadExtents(ctx, extents)
	require.NoError(r.t, err)
	for i, e := range extents {
		require.True(r.t, bytes.Equal(r.contents[e.Object.Key][e.Offset:][:e.Length], got[i]), "%v", e)
	}
	return r.fetched.Load() - before
}

func (r *rig) readWhole(key string) int64 {
	return r.read(r.t.Context(), r.extent(key, 0, len(r.contents[key])))
}

// blobs stores a dataset of four fragments, and returns its blobs of 16 KiB.
func (r *rig) blobs(dataset string, size int) (blobs []blobstore.Extent) {
	for range 4 {
		key := r.add(dataset, size/4)
		for offset := 0; offset < size/4; offset += 16 * kib {
			blobs = append(blobs, r.extent(key, offset, 16*kib))
		}
	}
	return blobs
}

func (r *rig) shuffle(blobs []blobstore.Extent) []blobstore.Extent {
	rand.New(r.random).Shuffle(len(blobs), func(i, j int) { blobs[i], blobs[j] = blobs[j], blobs[i] })
	return blobs
}

// epoch reads each blob once, and returns the share that hit.
func (r *rig) epoch(blobs []blobstore.Extent) float64 {
	before := r.requests.Load()
	for _, blob := range blobs {
		r.read(r.t.Context(), blob)
	}
	require.LessOrEqual(r.t, r.onDisk(), r.config.Size)
	return 1 - float64(r.requests.Load()-before)/float64(len(blobs))
}

func (r *rig) paths() []string {
	paths, err := filepath.Glob(filepath.Join(r.path(), "*"))
	require.NoError(r.t, err)
	return paths
}

func (r *rig) onDisk() (total int64) {
	for _, path := range r.paths() {
		info, err := os.Stat(path)
		require.NoError(r.t, err)
		total += diskBytes(info.Size())
	}
	return total
}

// keeps reports whether any file has the first bytes of an object.
func (r *rig) keeps(key string) bool {
	for _, path := range r.paths() {
		if data, _ := os.ReadFile(path); bytes.Contains(data, r.contents[key][:32]) {
			return true
		}
	}
	return false
}

func TestAnyRangesComeBackRightWhateverIsHeld(t *testing.T) {
	for _, size := range []int64{mib, 64 * mib} {
		r := newRig(t, size)
		keys := []string{r.add("a", 6*mib), r.add("a", 100*kib), r.add("b", 3*mib)}
		random := rand.New(r.random)
		for round := range 300 {
			extents := make([]blobstore.Extent, 1+random.IntN(40))
			for i := range extents {
				key := keys[random.IntN(len(keys))]
				offset := random.IntN(len(r.contents[key]))
				extents[i] = r.extent(key, offset, min(random.IntN(1<<random.IntN(19)), len(r.contents[key])-offset))
			}
			r.read(t.Context(), extents...)
			if size > mib {
				require.Zero(t, r.read(t.Context(), extents...))
			}
			if round%50 == 0 {
				r.restart()
			}
		}
		require.LessOrEqual(t, r.onDisk(), size)
	}
}

func TestHitsNeverWidenARequest(t *testing.T) {
	r := newRig(t, 64*mib)
	key := r.add("a", mib)
	var all []blobstore.Extent
	for offset := 0; offset < mib; offset += 16 * kib {
		all = append(all, r.extent(key, offset, 16*kib))
	}
	r.read(t.Context(), all[1:len(all)-1]...)
	require.EqualValues(t, 32*kib, r.read(t.Context(), all...))
}

func TestReadersThatMissTogetherMakeOneRequest(t *testing.T) {
	r := newRig(t, 64*mib)
	key := r.add("a", mib)
	var readers sync.WaitGroup
	for range 32 {
		readers.Go(func() { r.read(t.Context(), r.extent(key, 5, 100*kib)) })
	}
	readers.Wait()
	require.EqualValues(t, 1, r.requests.Load())
}

func TestHalfOfEachEpochHitsInACacheOfHalfTheData(t *testing.T) {
	for _, order := range []string{"shuffled", "the same"} {
		r := newRig(t, 16*mib)
		blobs := r.blobs("a", 32*mib)
		for epoch := range 4 {
			if order == "shuffled" {
				r.shuffle(blobs)
			}
			if rate := r.epoch(blobs); epoch > 0 {
				require.Greater(t, rate, 0.45, order)
			}
		}
	}
}

func TestAnIdleDatasetGivesWayWithinOneEpoch(t *testing.T) {
	for size, least := range map[int]float64{2 * mib: 0.999, 6 * mib: 0.999, 16 * mib: 0.45} {
		r := newRig(t, 8*mib)
		r.epoch(r.shuffle(r.blobs("old", 16*mib)))
		blobs := r.blobs("new", size)
		r.epoch(r.shuffle(blobs))
		require.Greater(t, r.epoch(r.shuffle(blobs)), least, size)
	}
}

func TestTwoDatasetsInUseShareTheCache(t *testing.T) {
	r := newRig(t, 16*mib)
	first, second := r.blobs("first", 16*mib), r.blobs("second", 16*mib)
	r.epoch(r.shuffle(first))
	both := slices.Concat(first, second)
	r.epoch(r.shuffle(both))
	require.Greater(t, r.epoch(r.shuffle(both)), 0.45)
	require.InEpsilon(t, r.datasets["first.lance/"].bytes, r.datasets["second.lance/"].bytes, 0.2)
}

func TestWarmingDisplacesOlderRowsOfItsOwnDataset(t *testing.T) {
	r := newRig(t, 8*mib)
	r.epoch(r.blobs("a", 16*mib))
	wanted := r.blobs("a", 4*mib)
	for _, fetched := range []int64{4 * mib, 0} {
		held, err := Warm(t.Context(), func(ctx context.Context) error {
			require.Equal(t, fetched, r.read(ctx, wanted...))
			return nil
		})
		require.NoError(t, err)
		require.EqualValues(t, 4*mib, held)
	}
}

func TestBypassNeitherHitsNorFills(t *testing.T) {
	r := newRig(t, 8*mib)
	held, other := r.add("a", kib), r.add("a", kib)
	r.readWhole(held)
	require.EqualValues(t, 2*kib, r.read(Bypass(t.Context()), r.extent(held, 0, kib), r.extent(other, 0, kib)))
	require.False(t, r.keeps(other))
}

func TestNoDamageGivesAWrongByteOrOutlivesItsObject(t *testing.T) {
	damages := map[string]func(data []byte, at int) []byte{
		"flipped":   func(data []byte, at int) []byte { data[at] ^= 1; return data },
		"truncated": func(data []byte, at int) []byte { return data[:at] },
		"zeroed":    func(data []byte, at int) []byte { clear(data[at:]); return data },
		"doubled":   func(data []byte, at int) []byte { return append(data[:at:at], data...) },
	}
	r := newRig(t, 8*mib)
	random := rand.New(r.random)
	for name, damage := range damages {
		for round := range 24 {
			key := r.add("a", 64*kib)
			extents := []blobstore.Extent{r.extent(key, 0, 9000), r.extent(key, 20_000, 10), r.extent(key, 30_000, 9000)}
			r.read(t.Context(), extents...)
			path := r.paths()[round%2]
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(path, damage(data, random.IntN(len(data))), fileMode))
			if round%4 < 2 {
				r.restart()
			}
			r.read(t.Context(), extents...)
			r.read(t.Context(), extents...)
			require.Zero(t, r.read(t.Context(), extents...), name)
			require.NoError(t, r.Root().Delete(t.Context(), key))
			require.Empty(t, r.paths(), name)
		}
	}
}

func TestADeletionForgetsItsObjectAloneEvenDuringAFill(t *testing.T) {
	r := newRig(t, 8*mib)
	kept, deleted, racing := r.add("a", kib), r.add("a", kib), r.add("a", kib)
	r.readWhole(kept)
	r.readWhole(deleted)
	require.True(t, r.keeps(deleted))
	require.NoError(t, r.Root().Delete(t.Context(), deleted))
	r.afterRead = func() { require.NoError(t, r.Root().Delete(t.Context(), racing)) }
	r.readWhole(racing)
	require.False(t, r.keeps(deleted) || r.keeps(racing))
	require.Zero(t, r.readWhole(kept))
}

func TestAnAuditForgetsWhatOthersDeletedOrPutBack(t *testing.T) {
	r := newRig(t, 8*mib)
	kept, deleted, repaired := r.add("a", kib), r.add("a", kib), r.add("a", kib)
	for key := range r.contents {
		r.readWhole(key)
	}
	require.NoError(t, r.bucket.Delete(t.Context(), deleted))
	r.contents[repaired] = bytes.Repeat([]byte("sound"), 100)
	require.NoError(t, r.bucket.Put(t.Context(), repaired, r.contents[repaired]))
	require.EqualValues(t, 1, r.audit(t.Context()))
	require.False(t, r.keeps(deleted))
	require.NotZero(t, r.readWhole(repaired))
	require.Zero(t, r.readWhole(kept))
}

func TestASecondServerWaitsForTheFolder(t *testing.T) {
	r := newRig(t, 8*mib)
	key, first := r.add("a", kib), r.Cache
	r.readWhole(key)
	r.Cache = r.open(r.config)
	r.tidy()
	require.NotZero(t, r.readWhole(key))
	require.NotZero(t, r.readWhole(key))
	require.NoError(t, first.Close())
	r.tidy()
	require.Zero(t, r.readWhole(key))
}

func TestOnlyRandomNamesAreWriteOnce(t *testing.T) {
	const uuid = "0b9f6f0e-3c1d-4a57-9d0e-5a1f2b3c4d5e"
	lance := strings.Repeat("01", 12) + strings.Repeat("e7", 13)
	for key, want := range map[string]bool{
		"a.lance/data/" + lance + ".lance": true, "a.lance/data/" + lance + "/1.blob": true,
		"a.lance/_indices/" + uuid + "/page_data.lance": true, "a.lance/data/part-0.lance": false,
		"x/" + uuid + ".lance/data/0.lance": false, "a.lance/_versions/18446744073709551614.manifest": false,
	} {
		require.Equal(t, want, name{key: key}.isWriteOnce(), key)
		require.False(t, name{"external", key}.isWriteOnce())
	}
}

func TestTheIndexStaysWithinItsMemory(t *testing.T) {
	const pieces, batch = 100_000, 1000
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	r := newRig(t, 64*mib)
	key := r.add("a", 4*pieces)
	order := rand.New(r.random).Perm(pieces)
	r.config.Memory = 4 * mib
	r.restart()
	before := heap()
	for start := 0; start < pieces; start += batch {
		var extents []blobstore.Extent
		for _, i := range order[start : start+batch] {
			extents = append(extents, r.extent(key, 4*i, 2))
		}
		r.read(t.Context(), extents...)
	}
	require.Less(t, heap()-before, r.config.Memory)
	require.Greater(t, r.used.memory, r.config.Memory*9/10)
	require.Less(t, len(r.paths()), 200)
	runtime.KeepAlive(order)
}
