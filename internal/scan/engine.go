package scan

import (
	"cmp"
	"context"
	"runtime"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/cache"
	"github.com/lance-flight/lance-flight/internal/external"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/index"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/datafile"
	"github.com/lance-flight/lance-flight/internal/parallel"
)

// Config is what reads run on.
type Config struct {
	Store     *blobstore.Store
	Externals *external.AllowList
	Scheduler *blobstore.Scheduler
	Budget    *budget.Budget
	// CacheBytes bounds the cached page tables, descriptors, deleted rows and indexes. Payloads are never cached.
	CacheBytes int64
	Registerer prometheus.Registerer
}

// Engine holds what all reads share. Its caches are keyed by object: those never change, while a version or fragment
// number can come back with other contents.
type Engine struct {
	Config
	files       *cache.Cache[fileKey, *datafile.File]
	descriptors *cache.Cache[blockKey, *descriptorBlock]
	deletions   *cache.Cache[blobstore.Object, deletedRows]
	weights     *cache.Cache[weightKey, weight]
	indexes     *index.Cache
}

type fileKey struct {
	blobstore.Object
	size uint64
}

// NewEngine returns an engine with empty caches.
func NewEngine(config Config) *Engine {
	eighth := config.CacheBytes / 8
	return &Engine{
		Config:      config,
		files:       cache.New[fileKey, *datafile.File]("page_tables", 2*eighth, config.Registerer),
		descriptors: cache.New[blockKey, *descriptorBlock]("descriptors", 3*eighth, config.Registerer),
		deletions:   cache.New[blobstore.Object, deletedRows]("deletions", eighth-eighth/4, config.Registerer),
		weights:     cache.New[weightKey, weight]("weights", eighth/4, config.Registerer),
		indexes:     cache.New[index.Key, cache.Sized]("indexes", 2*eighth, config.Registerer),
	}
}

// Table returns a snapshot of the named dataset, ready to read.
func (e *Engine) Table(h *history.History, snapshot *history.Snapshot) (*Table, error) {
	if err := snapshot.Manifest.CheckReadable(); err != nil {
		return nil, err
	}
	return &Table{Snapshot: snapshot, Name: h.Name, engine: e, history: h}, nil
}

// Forget drops all that is cached or held open of a dataset's files.
func (e *Engine) Forget(name string) {
	prefix := name + lance.DatasetSuffix + "/"
	inside := func(o blobstore.Object) bool { return o.Store == e.Store && strings.HasPrefix(o.Key, prefix) }
	e.files.Forget(func(key fileKey) bool { return inside(key.Object) })
	e.descriptors.Forget(func(key blockKey) bool { return inside(key.Object) })
	e.deletions.Forget(inside)
	e.weights.Forget(func(key weightKey) bool { return key.dataset == name })
	e.indexes.Forget(func(key index.Key) bool { return inside(key.Object) })
	e.Scheduler.Forget(e.Store, prefix)
}

// each runs store-bound work.
func (e *Engine) each(ctx context.Context, n int, work func(ctx context.Context, i int) error) error {
	return parallel.Each(ctx, n, e.workers(n, 1), work)
}

// workers is how many goroutines share n items, of which some are heavy. On disk, a few light ones are quicker done
// than handed over.
func (e *Engine) workers(n, heavy int) int {
	return cmp.Or(e.Store.Profile().ScanWorkers, min(max(n/32, heavy), runtime.GOMAXPROCS(0)))
}
