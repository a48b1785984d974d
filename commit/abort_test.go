package commit

import (
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/wire"
)

func TestAbortFreesWhatIsNotCommitted(t *testing.T) {
	onEachStore(t, func(t *testing.T, w *world) {
		r := w.replica()
		r.stage("kept", 1)
		r.stage("given up", 2)
		must(r.tryCommit("kept"))(t)
		draft, running := r.write("running", wire.Append, 4)
		for range 2 {
			require.Equal(t, wire.AbortResult{Aborted: []string{"given up", "running"}, Committed: map[string]uint64{"kept": 1}},
				*must(r.Abort(t.Context(), []string{"kept", "given up", "running", "given up"}))(t))
		}
		requireReason(t, wire.UploadAborted, failure(r.Publish(t.Context(), draft, running)))
		requireReason(t, wire.UploadAborted, failure(r.tryCommit("given up")))
		requireReason(t, wire.UploadAborted, failure(r.Lookup(t.Context(), "given up", "")))
		requireReason(t, wire.UploadAborted, failure(r.tryStage("given up", wire.Append, 2)))
		require.EqualValues(t, 1, r.latest().version())
		require.Len(t, w.files("data"), 1)
		require.Empty(t, w.liveRecords())
	})
}

func TestAbortOverrulesAStalledCommit(t *testing.T) {
	for _, direct := range []bool{false, true} {
		w := inMemory(t)
		r, other := w.replica(), w.replica()
		r.append(1)
		r.beforeManifest(func() {
			w.advance(sealPatience)
			require.Equal(t, []string{"a"}, must(other.Abort(t.Context(), []string{"a"}))(t).Aborted)
		})
		if direct {
			requireReason(t, wire.UploadAborted, failure(r.tryPut("a", wire.Append, 2)))
		} else {
			r.stage("a", 2)
			requireReason(t, wire.UploadAborted, failure(r.tryCommit("a")))
		}
		r.requireWhole(1)
		require.Len(t, w.files("data"), 1)
		require.Empty(t, w.liveRecords())
	}
}

func TestAbortingAnInterruptedCreationCreatesNothing(t *testing.T) {
	w := inMemory(t)
	r := w.replica()
	r.stage("first", 2)
	r.stage("racer", 3)
	r.crashAtManifest(false)
	require.Error(t, failure(r.tryCommit("first")))
	w.advance(sealPatience)
	r = w.replica()
	require.Equal(t, []string{"first"}, must(r.Abort(t.Context(), []string{"first"}))(t).Aborted)
	requireReason(t, wire.DatasetNotFound, failure(r.Latest(t.Context())))
	requireReason(t, wire.DatasetNotFound, failure(r.Versions(t.Context())))
	must(r.tryPut("", wire.Create, 1))(t)
	must(w.replica().tryCommit("racer"))(t)
	r.requireWhole(4)
	require.Len(t, must(r.Versions(t.Context()))(t), 2)
}

func TestACommitAndAnAbortAgree(t *testing.T) {
	onEachStore(t, func(t *testing.T, w *world) {
		committer, aborter := w.replica(), w.replica()
		committer.append(1)
		rows := uint64(1)
		for i := range 25 {
			name := committer.stage(fmt.Sprint(i), 1).Upload
			var result *wire.CommitResult
			var err error
			var racer sync.WaitGroup
			racer.Go(func() { result, err = committer.tryCommit(name) })
			for range i {
				aborter.latest() // The abort starts later each time.
			}
			abort := must(aborter.Abort(t.Context(), []string{name}))(t)
			racer.Wait()
			if err == nil {
				require.Equal(t, result.Version, abort.Committed[name])
				rows++
			} else {
				requireReason(t, wire.UploadAborted, err)
				require.Equal(t, []string{name}, abort.Aborted)
			}
		}
		aborter.requireWhole(rows)
		require.Len(t, w.files("data"), int(rows))
	})
}
