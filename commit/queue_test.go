package commit

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/internal/storetest"
	"github.com/lance-flight/lance-flight/wire"
)

func (r *replica) awaitWaiting(count int) {
	require.Eventually(r.t, func() bool {
		r.registry.mu.Lock()
		defer r.registry.mu.Unlock()
		return len(r.registry.queues[r.name].waiting) == count
	}, time.Minute, time.Millisecond)
}

func TestWaitingAppendsShareAVersionButNotTheirFailures(t *testing.T) {
	w := inMemory(t)
	r := w.replica()
	misfitDraft, misfit := r.write("", wire.Append, 100, "unknown")
	r.append(1)
	r.stage("twice", 10)
	r.stage("if", 1000)
	leaving, leave := context.WithCancel(t.Context())
	leaverDraft, leaver := r.write("", wire.Append, 100)

	var calls sync.WaitGroup
	errs := make([]error, 10)
	r.beforeManifest(func() {
		calls.Go(func() { errs[0] = failure(r.Publish(t.Context(), misfitDraft, misfit)) })
		calls.Go(func() { errs[1] = failure(r.Publish(leaving, leaverDraft, leaver)) })
		calls.Go(func() {
			errs[2] = failure(r.Commit(t.Context(), wire.CommitRequest{Uploads: []string{"if"}, IfVersion: new(uint64(1))}))
		})
		for i := 3; i < 5; i++ {
			calls.Go(func() { errs[i] = failure(r.tryCommit("twice")) })
		}
		for i := 5; i < 10; i++ {
			calls.Go(func() { errs[i] = failure(r.tryPut(fmt.Sprint(i), wire.Append, 1)) })
		}
		r.awaitWaiting(10)
		leave()
		r.awaitWaiting(9)
	})
	r.append(1)
	calls.Wait()
	requireReason(t, wire.SchemaMismatch, errs[0])
	require.ErrorIs(t, errs[1], context.Canceled)
	requireReason(t, wire.CommitConflict, errs[2])
	require.Equal(t, make([]error, 7), errs[3:])
	require.EqualValues(t, 3, r.latest().version())
	r.requireWhole(17)
	require.Len(t, w.files("data"), 9)
}

func TestACallerThatLeavesDuringAnAttemptDoesNotUndoIt(t *testing.T) {
	r := inMemory(t).replica()
	ctx, leave := context.WithCancel(t.Context())
	r.beforeManifest(leave)
	draft, upload := r.write("a", wire.Append, 2)
	must(r.Publish(ctx, draft, upload))(t)
	r.requireWhole(2)
}

func TestReplicasRacingToCreateAllSucceed(t *testing.T) {
	onEachStore(t, func(t *testing.T, w *world) {
		replicas := []*replica{w.replica(), w.replica(), w.replica()}
		errs := make([]error, 30)
		var puts []func()
		for i := range errs {
			r := replicas[i%3]
			draft, upload := r.write([]string{"", fmt.Sprint(i)}[i%2], wire.Append, 1, [][]string{{"x", "y:string"}, {"y:string", "x"}}[i/3%2]...)
			puts = append(puts, func() { errs[i] = failure(r.Publish(t.Context(), draft, upload)) })
		}
		var racers sync.WaitGroup
		for _, put := range puts {
			racers.Go(put)
		}
		racers.Wait()
		require.Equal(t, make([]error, 30), errs)
		replicas[0].requireWhole(30)
		require.Len(t, w.files("_transactions"), int(replicas[0].latest().version()))
	})
}

func TestAWarmAppendToABucketMakesFewRequests(t *testing.T) {
	w := inMemory(t)
	var recorder storetest.Recorder
	w.store = storetest.WrapRemote(w.store, recorder.Hook)
	r := w.replica()
	r.append(1)
	for name, most := range map[string]int{"": 5, "named": 9} {
		draft, upload := r.write(name, wire.Append, 1)
		recorder.Take()
		must(r.Publish(t.Context(), draft, upload))(t)
		calls := recorder.Take()
		require.LessOrEqual(t, len(calls), most, "%v", calls)
		r.latest()
		require.Len(t, recorder.Take(), 1)
	}
}
