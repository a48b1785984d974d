package commit

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/internal/storetest"
	"github.com/lance-flight/lance-flight/wire"
)

func TestAPutUnderAKnownNameIsARetry(t *testing.T) {
	onEachStore(t, func(t *testing.T, w *world) {
		r := w.replica()
		const name = "../a/b \u732b?#%"
		first := r.stage(name, 3)
		require.Equal(t, wire.Staged, first.State)
		require.True(t, must(r.Lookup(t.Context(), name, ""))(t))
		requireReason(t, wire.UploadMismatch, failure(r.Lookup(t.Context(), name, "other")))

		again := w.replica().stage(name, 3)
		require.True(t, again.Replayed)
		require.True(t, first.ExpiresAt.Equal(*again.ExpiresAt))
		requireReason(t, wire.UploadMismatch, failure(r.tryStage(name, wire.Append, 4)))
		requireReason(t, wire.UploadMismatch, failure(r.tryStage(name, wire.Append, 3, "other")))
		requireReason(t, wire.UploadMismatch, failure(r.tryPut(name, wire.Overwrite, 3)))
		require.Len(t, w.files("data"), 1)

		for range 2 {
			put := must(r.tryPut(name, wire.Append, 3))(t)
			require.Equal(t, wire.PutResult{
				Dataset: "d", Upload: name, State: wire.Committed, Rows: 3, Fragments: 1, Version: new(uint64(1)), Replayed: true,
			}, *put)
		}
		require.Equal(t, wire.Committed, r.stage(name, 3).State)
		require.True(t, must(r.tryCommit(name))(t).Replayed)
		r.requireWhole(3)
		require.Len(t, w.files("data"), 1)
		require.Empty(t, w.liveRecords())
	})
}

func TestOfRacingPutsUnderOneNameOneCounts(t *testing.T) {
	onEachStore(t, func(t *testing.T, w *world) {
		replicas := []*replica{w.replica(), w.replica()}
		results, errs := make([]*wire.PutResult, 12), make([]error, 12)
		var racers sync.WaitGroup
		for i := range results {
			r := replicas[i%2]
			draft, upload := r.write("one", wire.Append, 2)
			finish := r.Publish
			if i%3 == 0 {
				finish = r.Stage
			}
			racers.Go(func() { results[i], errs[i] = finish(t.Context(), draft, upload) })
		}
		racers.Wait()
		firsts := 0
		for i, result := range results {
			if require.NoError(t, errs[i]); !result.Replayed {
				firsts++
			}
		}
		require.Equal(t, 1, firsts)
		replicas[0].requireWhole(2)
		require.Len(t, w.files("data"), 1)
	})
}

func TestARefusedPutLeavesNoFilesAndItsNameFree(t *testing.T) {
	onEachStore(t, func(t *testing.T, w *world) {
		r := w.replica()
		r.append(1)
		for _, name := range []string{"", "named"} {
			requireReason(t, wire.DatasetExists, failure(r.tryPut(name, wire.Create, 5)))
		}
		require.Len(t, w.files("data"), 1)
		require.Empty(t, w.files(recordsDir))
		require.False(t, must(r.tryPut("named", wire.Append, 7))(t).Replayed)
	})
}

func TestARecordWhoseReplyIsLostIsStillOurs(t *testing.T) {
	w := inMemory(t)
	r := w.replica()
	r.around(func(_ context.Context, call storetest.Call, do func() error) error {
		if call.Op == storetest.PutIfAbsent {
			require.NoError(t, do())
		}
		return do() // As an SDK does, it tries again and finds the name taken.
	})
	require.False(t, r.stage("a", 1).Replayed)
	require.False(t, must(r.tryCommit("a"))(t).Replayed)
	r.append(1)
	r.requireWhole(2)
}

func TestAnUploadExpires(t *testing.T) {
	w := inMemory(t)
	r := w.replica()
	r.stage("committed", 1)
	r.stage("swept", 1)
	r.stage("retried", 1)
	w.advance(defaultUploadTTL / 2)
	r.stage("young", 1)
	require.Len(t, must(r.ListUploads(t.Context()))(t).Uploads, 4)
	w.advance(defaultUploadTTL/2 + time.Second)
	require.Len(t, must(r.ListUploads(t.Context()))(t).Uploads, 1)

	requireReason(t, wire.UploadAborted, failure(r.tryCommit("young", "committed")))
	requireReason(t, wire.UploadAborted, failure(r.tryStage("retried", wire.Append, 1)))
	require.NoError(t, r.registry.Sweep(t.Context(), []string{"d"}))
	require.Len(t, w.files("data"), 1)
	_, err := r.tryCommit("swept")
	requireReason(t, wire.UploadAborted, err)
	require.ErrorContains(t, err, "expired")
	must(r.tryCommit("young"))(t)
}

func TestARecordOfANewerFormatIsRefused(t *testing.T) {
	w := inMemory(t)
	r := w.replica()
	r.stage("a", 1)
	key := r.Key(uploadKind.path(keyOf("a")))
	record, _, err := w.store.Get(t.Context(), key)
	require.NoError(t, err)
	require.NoError(t, w.store.Put(t.Context(), key, []byte(strings.Replace(string(record), `"format":1`, `"format":2`, 1))))
	requireReason(t, wire.Unsupported, failure(r.tryCommit("a")))
	w.advance(time.Hour)
	requireReason(t, wire.Unsupported, failure(r.Cleanup(t.Context(), wire.CleanupRequest{})))
	require.Len(t, w.files("data"), 1)
}

func TestBlobsAreStagedOnceAndExpire(t *testing.T) {
	w := inMemory(t)
	r := w.replica()
	send := func(sum uint32) (*wire.PutBlobResult, error) {
		draft := r.Begin()
		defer draft.End()
		stem := draft.NewStem()
		require.NoError(t, w.store.Put(t.Context(), r.BlobKey(stem), []byte("abc")))
		return r.StageBlob(t.Context(), draft, Blob{Name: "film", Stem: stem, Size: 3, CRC32C: sum})
	}
	require.Equal(t, "upload://film", must(send(1))(t).URI)
	require.True(t, must(send(1))(t).Replayed)
	requireReason(t, wire.UploadMismatch, failure(send(2)))
	w.advance(time.Hour)
	r.cleanAll()
	require.Equal(t, []string{r.BlobKey(must(r.Blob(t.Context(), "film"))(t).Stem)}, w.files(blobsDir))

	w.advance(defaultUploadTTL)
	requireReason(t, wire.UploadAborted, failure(r.Blob(t.Context(), "film")))
	require.False(t, must(send(2))(t).Replayed)
	w.advance(2 * defaultUploadTTL)
	require.Equal(t, 1, r.cleanAll().UploadsExpired)
	require.Empty(t, w.files(""))

	must(send(3))(t)
	must(r.Abort(t.Context(), []string{"film"}))(t)
	requireReason(t, wire.UploadNotFound, failure(r.Blob(t.Context(), "film")))
	require.Empty(t, w.files(blobsDir))
}
