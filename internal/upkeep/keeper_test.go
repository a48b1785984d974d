package upkeep_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/budget"
	. "github.com/lance-flight/lance-flight/internal/committest"
	"github.com/lance-flight/lance-flight/internal/dataset"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/internal/storetest"
	"github.com/lance-flight/lance-flight/internal/upkeep"
	"github.com/lance-flight/lance-flight/wire"
)

// server is a replica whose store calls are recorded, and pass through a hook.
type server struct {
	*dataset.Catalog
	t        *testing.T
	calls    storetest.Recorder
	hook     atomic.Pointer[storetest.Hook]
	warnings warnings
}

type warnings struct{ atomic.Int64 }

func (w *warnings) Write(line []byte) (int, error) {
	w.Add(1)
	return len(line), nil
}

func newServer(t *testing.T, store *blobstore.Store) *server {
	s := &server{t: t}
	store = storetest.WrapRemote(store, func(ctx context.Context, call storetest.Call, do func() error) error {
		return s.calls.Hook(ctx, call, func() error {
			if hook := s.hook.Load(); hook != nil {
				return (*hook)(ctx, call, do)
			}
			return do()
		})
	})
	limit := budget.New(256<<20, nil)
	scheduler := blobstore.NewScheduler(limit, nil)
	t.Cleanup(scheduler.Close)
	logger := slog.New(slog.NewTextHandler(&s.warnings, nil))
	s.Catalog = dataset.NewCatalog(dataset.Config{Store: store, Scheduler: scheduler, Budget: limit, Logger: logger})
	return s
}

func (s *server) around(hook storetest.Hook) { s.hook.Store(&hook) }

// keep runs upkeep each second, until stop is called or the test ends.
func (s *server) keep() (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() { upkeep.New(s.Catalog, nil).Run(ctx, time.Second) })
	s.t.Cleanup(running.Wait)
	return func() {
		cancel()
		running.Wait()
	}
}

// append adds that many fragments of one row.
func (s *server) append(name string, fragments int) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}}, nil)
	for i := range fragments {
		text := strings.NewReader(fmt.Sprintf(`[{"id": %d}]`, i))
		batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, text)
		require.NoError(s.t, err)
		rows := Must(array.NewRecordReader(schema, []arrow.RecordBatch{batch}))(s.t)
		command := &wire.PutCommand{Dataset: name, Mode: wire.Append, Commit: true}
		Must(s.Put(s.t.Context(), auth.Anyone(), command, rows))(s.t)
	}
}

func (s *server) open(name string) *dataset.Dataset {
	return Must(s.Open(auth.Anyone(), name, auth.Admin))(s.t)
}

func (s *server) latest(name string) *scan.Table {
	return Must(s.Table(s.t.Context(), auth.Anyone(), wire.At{Dataset: name}))(s.t)
}

func (s *server) fragments(name string) int { return len(s.latest(name).Manifest.Fragments) }

func (s *server) versions(name string) int {
	return len(Must(s.open(name).Log.History.Files(s.t.Context()))(s.t))
}

// count returns how many calls since the last count were of a kind.
func (s *server) count(is func(storetest.Call) bool) int {
	return len(slices.DeleteFunc(s.calls.Take(), func(call storetest.Call) bool { return !is(call) }))
}

func takesLease(call storetest.Call) bool {
	return call.Op == storetest.PutIfAbsent && strings.HasSuffix(call.Key, "/upkeep.json")
}

// endsAFile reports whether a call is the last for a new data file.
func endsAFile(call storetest.Call) bool {
	return call.Op == storetest.Put && strings.Contains(call.Key, "/checksums/")
}

func inBubble(t *testing.T, test func(t *testing.T, store *blobstore.Store, writer *server)) {
	synctest.Test(t, func(t *testing.T) {
		store := blobstore.OpenMemory()
		test(t, store, newServer(t, store))
	})
}

func TestIdleDatasetsCostNextToNothingAndAreStillWatched(t *testing.T) {
	inBubble(t, func(t *testing.T, store *blobstore.Store, writer *server) {
		const datasets = 100
		for i := range datasets {
			writer.append(fmt.Sprint("d", i), 2)
		}
		time.Sleep(time.Hour)
		s := newServer(t, store)
		s.keep()
		time.Sleep(10 * time.Second)
		require.Less(t, len(s.calls.Take()), 6*datasets)
		time.Sleep(30 * time.Minute)
		require.Less(t, len(s.calls.Take()), 8*datasets, "in 1,800 passes")
		require.EqualValues(t, 2, writer.latest("d0").Version())

		s.append("d1", 6)
		writer.append("d2", 6)
		writer.append("new", 6)
		time.Sleep(10 * time.Second)
		require.Equal(t, 1, writer.fragments("d1"))
		require.Equal(t, 1, writer.fragments("new"))
		time.Sleep(10 * time.Minute)
		require.Equal(t, 1, writer.fragments("d2"))
	})
}

func TestATrickleIsRewrittenAFewTimes(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *blobstore.Store, s *server) {
		const appends = 1500
		s.keep()
		for range appends {
			s.append("d", 1)
			time.Sleep(time.Second)
		}
		require.LessOrEqual(t, s.fragments("d"), 40)
		h, written := s.open("d").Log.History, map[string]bool{}
		var rows uint64
		for version := range s.latest("d").Version() {
			for _, fragment := range Must(h.At(t.Context(), version+1))(t).Manifest.Fragments {
				if path := fragment.Files[0].Path; !written[path] {
					written[path] = true
					rows += fragment.PhysicalRows
				}
			}
		}
		t.Log(s.fragments("d"), "fragments;", rows, "rows written")
		require.Less(t, rows, uint64(appends*20))
	})
}

func TestOneReplicaWorksAndAnotherTakesOverIfItDies(t *testing.T) {
	inBubble(t, func(t *testing.T, store *blobstore.Store, writer *server) {
		writer.append("d", 8)
		first, second := newServer(t, store), newServer(t, store)
		var dead atomic.Bool
		first.around(func(ctx context.Context, call storetest.Call, do func() error) error {
			if endsAFile(call) {
				<-t.Context().Done()
			}
			if dead.Load() {
				return storetest.ErrInjected
			}
			return do()
		})
		first.keep()
		time.Sleep(2 * time.Second)
		second.keep()
		time.Sleep(time.Hour)
		require.Zero(t, second.count(endsAFile))

		dead.Store(true)
		time.Sleep(15 * time.Second)
		require.Equal(t, 1, writer.fragments("d"))
		require.EqualValues(t, 9, writer.latest("d").Version())
	})
}

func TestAShutdownOrADropInTheMiddleLeavesNothing(t *testing.T) {
	for _, end := range []string{"shutdown", "drop"} {
		inBubble(t, func(t *testing.T, store *blobstore.Store, writer *server) {
			writer.append("d", 8)
			files := func() []string { return storetest.Keys(t, store, "", blobstore.ListOptions{Recursive: true}) }
			want := files()
			s := newServer(t, store)
			s.around(func(ctx context.Context, call storetest.Call, do func() error) error {
				if endsAFile(call) {
					<-ctx.Done()
					return ctx.Err()
				}
				return do()
			})
			stop := s.keep()
			time.Sleep(5 * time.Second)
			require.Contains(t, files(), "d.lance/_flight/upkeep.json")
			if end == "drop" {
				Must(writer.open("d").Drop(t.Context(), wire.DropRequest{}))(t)
				time.Sleep(5 * time.Second)
				want = nil
			} else {
				stop()
			}
			require.ElementsMatch(t, want, files())
			require.Zero(t, s.warnings.Load())
		})
	}
}

func TestAFailingDatasetIsLoggedOnceAndStopsNoOther(t *testing.T) {
	inBubble(t, func(t *testing.T, store *blobstore.Store, writer *server) {
		writer.append("bad", 8)
		writer.append("good", 8)
		key := "bad.lance/data/" + writer.latest("bad").Manifest.Fragments[0].Files[0].Path
		data, _, err := store.Get(t.Context(), key)
		require.NoError(t, err)
		require.NoError(t, store.Put(t.Context(), key, make([]byte, len(data))))
		s := newServer(t, store)
		s.keep()
		time.Sleep(time.Hour)
		require.Equal(t, 1, writer.fragments("good"))
		require.EqualValues(t, 1, s.warnings.Load())
		require.Less(t, s.count(takesLease), 20)

		require.NoError(t, store.Put(t.Context(), key, data))
		time.Sleep(11 * time.Minute)
		require.Equal(t, 1, writer.fragments("bad"))
	})
}

func TestASlowWriterIsNotStarved(t *testing.T) {
	inBubble(t, func(t *testing.T, store *blobstore.Store, s *server) {
		s.append("d", 1)
		s.keep()
		slow := newServer(t, store)
		slow.around(func(_ context.Context, call storetest.Call, do func() error) error {
			if endsAFile(call) {
				time.Sleep(5 * time.Second)
			}
			return do()
		})
		var done atomic.Bool
		var trickle sync.WaitGroup
		trickle.Go(func() {
			for i := 0; i < 100 && !done.Load(); i++ {
				s.append("d", 4)
				time.Sleep(time.Second)
			}
		})
		time.Sleep(3 * time.Second)
		started := time.Now()
		request := wire.UpdateRequest{Set: map[string]string{"id": "id + 1"}, Filter: new("id = 0")}
		_, err := slow.open("d").Update(t.Context(), request)
		took := time.Since(started)
		done.Store(true)
		trickle.Wait()
		require.NoError(t, err)
		require.Less(t, took, 90*time.Second, "by the simulated clock, before the appends end")
		time.Sleep(5 * time.Second)
		require.Less(t, s.fragments("d"), 10, "upkeep goes on afterwards")
	})
}

func TestUpkeepPassesChangesToOtherFragmentsAndRedoesItsOwn(t *testing.T) {
	for _, c := range []struct {
		deleted string
		files   int
	}{{"id = 99", 1}, {"id = 2", 2}} {
		inBubble(t, func(t *testing.T, store *blobstore.Store, writer *server) {
			writer.append("d", 8)
			s := newServer(t, store)
			var once sync.Once
			s.around(func(_ context.Context, call storetest.Call, do func() error) error {
				if endsAFile(call) {
					once.Do(func() {
						writer.append("d", 100)
						request := wire.DeleteRequest{Selector: wire.Selector{Filter: &c.deleted}}
						Must(writer.open("d").Delete(t.Context(), request))(t)
					})
				}
				return do()
			})
			Must(s.open("d").MergeTiers(t.Context()))(t)
			require.Equal(t, c.files, s.count(endsAFile))
			require.EqualValues(t, 108-c.files, writer.latest("d").Rows())
		})
	}
}

func TestVersionsGoAfterTwoWeeksWithoutAnotherCommit(t *testing.T) {
	inBubble(t, func(t *testing.T, store *blobstore.Store, writer *server) {
		writer.append("d", 3)
		Must(writer.open("d").Tag(t.Context(), wire.TagRequest{Tag: "first", Version: new(uint64(1))}))(t)
		time.Sleep(14*24*time.Hour - time.Hour)
		s := newServer(t, store)
		s.keep()
		time.Sleep(59 * time.Minute)
		require.Equal(t, 3, writer.versions("d"))
		time.Sleep(2 * time.Minute)
		require.Equal(t, 2, writer.versions("d"))
		s.calls.Take()
		time.Sleep(3 * time.Hour)
		require.Zero(t, s.count(takesLease), "the tagged version is no work")
	})
}
