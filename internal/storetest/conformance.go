package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/wire"
)

// AwkwardNames are object names that some layer of a store is apt to rewrite.
var AwkwardNames = []string{
	"a b", "a+b", "a#b", "100%", "a%20b", "a?b=c&d", "видео/猫 é.mp4", "a__0x2f__b", "dots../x", "x.attrs", `"quoted"`,
}

// Bytes returns n bytes that depend on seed alone.
func Bytes(seed uint64, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16), byte(seed >> 24)}).Read(data)
	return data
}

// Conformance tests what every store promises. open returns an empty store.
func Conformance(t *testing.T, open func(t *testing.T) *blobstore.Store) {
	for _, c := range []struct {
		name string
		test func(*testing.T, *blobstore.Store)
	}{
		{"PutAndGet", testPutAndGet},
		{"AbsentObjects", testAbsentObjects},
		{"BadKeys", testBadKeys},
		{"AwkwardNames", testAwkwardNames},
		{"RacingCreators", testRacingCreators},
		{"StreamedObjects", testStreamedObjects},
		{"AbortedStreams", testAbortedStreams},
		{"Listing", testListing},
		{"Deleting", testDeleting},
		{"RangedReads", testRangedReads},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(t, open(t)) })
	}
}

// RequireObject fails unless the store holds exactly want under key.
func RequireObject(t *testing.T, store *blobstore.Store, key string, want []byte) blobstore.Info {
	t.Helper()
	got, info, err := store.Get(t.Context(), key)
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got), "%s: got %d bytes that differ from the %d written", key, len(got), len(want))
	require.Equal(t, key, info.Key)
	require.EqualValues(t, len(want), info.Size)
	return info
}

// Keys lists a folder's keys.
func Keys(t testing.TB, store *blobstore.Store, dir string, options blobstore.ListOptions) []string {
	t.Helper()
	listing, err := store.List(t.Context(), dir, options)
	require.NoError(t, err)
	var keys []string
	for _, info := range listing {
		keys = append(keys, info.Key)
	}
	return keys
}

func putAll(t *testing.T, store *blobstore.Store, keys ...string) {
	for _, key := range keys {
		require.NoError(t, store.PutHint(t.Context(), key, []byte(key)))
	}
}

var recursive = blobstore.ListOptions{Recursive: true}

func testPutAndGet(t *testing.T, store *blobstore.Store) {
	stamps := map[string]bool{}
	for _, data := range [][]byte{[]byte("one"), []byte("two"), {}} {
		require.NoError(t, store.Put(t.Context(), "a/b/c", data))
		got := RequireObject(t, store, "a/b/c", data)
		stat, err := store.Stat(t.Context(), "a/b/c")
		require.NoError(t, err)
		require.EqualValues(t, len(data), stat.Size)
		require.WithinDuration(t, time.Now(), stat.Modified, time.Hour)
		require.Equal(t, got.Stamp, stat.Stamp)
		listing, err := store.List(t.Context(), "a/b", blobstore.ListOptions{})
		require.NoError(t, err)
		require.Equal(t, got.Stamp, listing[0].Stamp)
		stamps[stat.Stamp] = true
	}
	require.Len(t, stamps, 3)
	_, _, err := store.Driver().Get(t.Context(), "a/b/c", -1)
	require.Equal(t, wire.TooLarge, wire.ReasonOf(err))
}

func testAbsentObjects(t *testing.T, store *blobstore.Store) {
	putAll(t, store, "dir/file")
	for _, key := range []string{"absent", "dir/absent", "dir"} {
		_, _, err := store.Get(t.Context(), key)
		require.ErrorIs(t, err, blobstore.ErrNotFound, key)
		_, err = store.Stat(t.Context(), key)
		require.ErrorIs(t, err, blobstore.ErrNotFound, key)
	}
	require.ErrorIs(t, store.Copy(t.Context(), "absent", "copy"), blobstore.ErrNotFound)
	require.NoError(t, store.Delete(t.Context(), "absent"))
	require.NoError(t, store.DeleteTree(t.Context(), "absent"))
	require.NoError(t, store.SweepTemporary(t.Context(), "absent", time.Now()))
	require.Empty(t, Keys(t, store, "absent", recursive))
}

func testBadKeys(t *testing.T, store *blobstore.Store) {
	for _, key := range []string{"", "/a", "a//b", "..", "../a", "a/../b", "a/./b", "a\x00b"} {
		require.Equal(t, wire.Forbidden, wire.ReasonOf(store.Put(t.Context(), key, nil)), "%q", key)
		_, _, err := store.Get(t.Context(), key)
		require.Equal(t, wire.Forbidden, wire.ReasonOf(err), "%q", key)
		require.Equal(t, wire.Forbidden, wire.ReasonOf(store.DeleteTree(t.Context(), key)), "%q", key)
	}
	require.Empty(t, Keys(t, store, "", recursive))
}

func testAwkwardNames(t *testing.T, store *blobstore.Store) {
	scheduler := blobstore.NewScheduler(budget.New(1<<20, nil), nil)
	defer scheduler.Close()
	var keys []string
	for _, name := range AwkwardNames {
		keys = append(keys, "put/"+name, "copy/"+name)
		putAll(t, store, "put/"+name)
		require.NoError(t, store.Copy(t.Context(), "put/"+name, "copy/"+name))
		RequireObject(t, store, "copy/"+name, []byte("put/"+name))
		got, err := scheduler.ReadExtents(t.Context(), []blobstore.Extent{
			{Object: blobstore.Object{Store: store, Key: "copy/" + name}, Offset: int64(len("put/")), Length: int64(len(name))},
		})
		require.NoError(t, err)
		require.Equal(t, name, string(got[0]))
	}
	require.ElementsMatch(t, keys, Keys(t, store, "", recursive))
	require.NoError(t, store.DeleteTree(t.Context(), "put"))
	require.Len(t, Keys(t, store, "", recursive), len(AwkwardNames))
}

func testRacingCreators(t *testing.T, store *blobstore.Store) {
	for round := range 3 {
		key := fmt.Sprintf("race/%d/key", round)
		errs := make([]error, 12)
		var racers sync.WaitGroup
		for i := range errs {
			racers.Go(func() { errs[i] = store.PutIfAbsent(t.Context(), key, []byte{byte(i)}) })
		}
		racers.Wait()
		var winners []byte
		for i, err := range errs {
			if err == nil {
				winners = append(winners, byte(i))
			} else {
				require.ErrorIs(t, err, blobstore.ErrExists)
			}
		}
		require.Len(t, winners, 1)
		RequireObject(t, store, key, winners)
	}
	require.Len(t, Keys(t, store, "", recursive), 3)
}

// largeStream is more than one part of a multipart upload.
const largeStream = 9<<20 + 17

func testStreamedObjects(t *testing.T, store *blobstore.Store) {
	all := Bytes(1, largeStream)
	for _, size := range []int{0, 1, 300_000, largeStream} {
		key, data := fmt.Sprintf("data/%d", size), all[:size]
		w, err := store.Create(t.Context(), key)
		require.NoError(t, err)
		steps := []int{1, 50_000, 7, 60_000, 60_000, 60_000, 60_000, 3 << 20}
		for rest, i := data, 0; len(rest) > 0; i++ {
			n, err := w.Write(rest[:min(len(rest), steps[i%len(steps)])])
			require.NoError(t, err)
			rest = rest[n:]
		}
		require.NoError(t, w.Close())
		w.Abort()
		require.EqualValues(t, size, w.Size())
		require.Equal(t, crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)), w.CRC32C())
		require.NoError(t, store.Copy(t.Context(), key, key+".copy"))
		require.NoError(t, store.Delete(t.Context(), key))
		RequireObject(t, store, key+".copy", data)
	}
}

func testAbortedStreams(t *testing.T, store *blobstore.Store) {
	for _, size := range []int{10, largeStream} {
		ctx, cancel := context.WithCancel(t.Context())
		w, err := store.Create(ctx, "new/folder/object")
		require.NoError(t, err)
		_, err = w.Write(make([]byte, size))
		require.NoError(t, err)
		cancel()
		if size == largeStream {
			w.Abort()
		}
		require.Error(t, w.Close())
		require.Empty(t, Keys(t, store, "", blobstore.ListOptions{}))
	}
}

func testListing(t *testing.T, store *blobstore.Store) {
	putAll(t, store, "d/a/2", "d/a-b", "d/a.lance/x", "d/a/1", "d/a/deep/3", "d/a0", "d2/other")
	all := []string{"d/a-b", "d/a.lance/x", "d/a/1", "d/a/2", "d/a/deep/3", "d/a0"}
	require.Equal(t, all, Keys(t, store, "d", recursive))
	require.Equal(t, all, Keys(t, store, "d/", blobstore.ListOptions{Recursive: true, NamesOnly: true}))
	require.Equal(t, all[:3], Keys(t, store, "d", blobstore.ListOptions{Recursive: true, Limit: 3}))
	require.Equal(t, []string{"d/a-b", "d/a.lance/", "d/a/", "d/a0"}, Keys(t, store, "d", blobstore.ListOptions{}))
	require.Equal(t, []string{"d/", "d2/"}, Keys(t, store, "", blobstore.ListOptions{}))
	require.Equal(t, []string{"d/a/1"}, Keys(t, store, "d/a", blobstore.ListOptions{Limit: 1, NamesOnly: true}))
	listing, err := store.List(t.Context(), "d2", blobstore.ListOptions{})
	require.NoError(t, err)
	require.EqualValues(t, len("d2/other"), listing[0].Size)
	require.WithinDuration(t, time.Now(), listing[0].Modified, time.Hour)
}

func testDeleting(t *testing.T, store *blobstore.Store) {
	putAll(t, store, "a/1", "a/b/2", "ab/3", "c/d/4")
	require.NoError(t, store.DeleteTree(t.Context(), "a"))
	require.NoError(t, store.Delete(t.Context(), "c/d/4"))
	require.Equal(t, []string{"ab/"}, Keys(t, store, "", blobstore.ListOptions{}))
	require.NoError(t, store.PutIfAbsent(t.Context(), "c/d/4", nil))
}

func testRangedReads(t *testing.T, store *blobstore.Store) {
	data := Bytes(2, 100_000)
	require.NoError(t, store.Put(t.Context(), "object", data))
	require.NoError(t, store.Put(t.Context(), "empty", nil))
	memory := budget.New(64<<20, nil)
	scheduler, account := blobstore.NewScheduler(memory, nil), memory.NewAccount(t.Context())
	defer scheduler.Close()
	defer account.Close()
	extent := func(key string, offset, length int64) blobstore.Extent {
		return blobstore.Extent{Object: blobstore.Object{Store: store, Key: key}, Offset: offset, Length: length}
	}

	got, err := scheduler.ReadExtents(t.Context(), []blobstore.Extent{
		extent("object", 99_000, 1000), extent("object", 5, 10), extent("object", 100_000, 0), extent("object", 0, 20),
	})
	require.NoError(t, err)
	require.Equal(t, [][]byte{data[99_000:], data[5:15], {}, data[:20]}, got)

	for _, short := range []blobstore.Extent{
		extent("object", 99_999, 2), extent("object", 100_000, 1), extent("object", 1<<40, 1), extent("empty", 0, 1),
		extent("object", 0, 1<<40), extent("object", -1, 1), extent("object", 1<<63-2, 5),
	} {
		_, err = scheduler.ReadExtents(t.Context(), []blobstore.Extent{short})
		require.ErrorIs(t, err, blobstore.ErrShort, "%d+%d", short.Offset, short.Length)
	}
	_, err = scheduler.ReadExtents(t.Context(), []blobstore.Extent{extent("absent", 0, 1)})
	require.ErrorIs(t, err, blobstore.ErrNotFound)

	source, err := store.Driver().Open(t.Context(), "object")
	require.NoError(t, err)
	defer source.Close()
	if stamped, ok := source.(blobstore.Stamped); ok {
		_, err = source.ReadAt(t.Context(), [][]byte{make([]byte, 5)}, 5)
		require.NoError(t, err)
		info, err := store.Stat(t.Context(), "object")
		require.NoError(t, err)
		require.Equal(t, info.Stamp, stamped.Stamp())
	}

	stream := scheduler.Stream(t.Context(), account, extent("object", 10, 99_990))
	streamed, err := io.ReadAll(stream)
	require.NoError(t, errors.Join(err, stream.Close()))
	require.Equal(t, data[10:], streamed)
}
