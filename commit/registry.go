package commit

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/singleflight"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/cache"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	defaultUploadTTL  = 72 * time.Hour
	defaultCacheBytes = 64 << 20
	// detachedTimeout bounds work that must go on when its caller has left.
	detachedTimeout = 5 * time.Minute
	// parallelRequests bounds the store requests of one step.
	parallelRequests = 32
)

// Config is what a Registry needs. Only Store is required.
type Config struct {
	Store *blobstore.Store
	// UploadTTL is how long a staged upload waits for its commit. The default is 72 hours.
	UploadTTL time.Duration
	// CacheBytes bounds the snapshots kept in memory. The default is 64 MiB.
	CacheBytes int64
	// Merge returns the planner that commits uploads of mode merge. It names the files that it writes through the draft.
	Merge func(ctx context.Context, log *Log, draft *Draft, uploads []*Upload) (Planner, error)
	// ManagedBlobs returns the paths, relative to the dataset, that the descriptors of managed blobs name in some of a
	// snapshot's fragments, given by their places. Without it, cleanup keeps every blob file of such a table.
	ManagedBlobs func(ctx context.Context, log *Log, snapshot *Snapshot, fragments []int) ([]string, error)
	Now          func() time.Time
	Registerer   prometheus.Registerer
	Logger       *slog.Logger
}

// Registry is one server's view of the datasets in a store. Any number of them may share the store.
type Registry struct {
	config  Config
	metrics *metrics
	cache   *snapshotCache
	loads   singleflight.Group
	// copied holds the receipts of recent manifests whose fates are known to be written.
	copied  receiptSet
	rivalry rivalry

	mu     sync.Mutex
	queues map[string]*queue
	// drafts are the ids of those that run here, which this server's sweeps need no lease to spare.
	drafts map[string]bool
	// swept holds, for each dataset, the time up to which its dead drafts have been looked for.
	swept map[string]time.Time
}

// NewRegistry returns a registry, which runs nothing in the background while it is not being called.
func NewRegistry(config Config) *Registry {
	config.UploadTTL = cmp.Or(config.UploadTTL, defaultUploadTTL)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if config.Now == nil {
		config.Now = time.Now
	}
	return &Registry{
		config: config, metrics: newMetrics(config.Registerer), queues: map[string]*queue{}, drafts: map[string]bool{},
		cache: cache.New[cacheKey, cached]("snapshots", cmp.Or(config.CacheBytes, defaultCacheBytes), config.Registerer),
	}
}

// Log is the history of one dataset.
type Log struct {
	registry *Registry
	store    *blobstore.Store
	name     string
	prefix   string
}

// Log returns the history of a dataset, which need not exist. The name must be valid.
func (r *Registry) Log(name string) *Log {
	return &Log{registry: r, store: r.config.Store, name: name, prefix: name + lance.DatasetSuffix + "/"}
}

// Name returns the dataset's name.
func (l *Log) Name() string { return l.name }

// Key returns the store's key for a path inside the dataset.
func (l *Log) Key(path string) string { return l.prefix + path }

func (l *Log) now() time.Time { return l.registry.config.Now().UTC() }

func (l *Log) conflict(format string, args ...any) error {
	return wire.Errorf(wire.CommitConflict, "dataset %q: %s", l.name, fmt.Sprintf(format, args...))
}

// shrug logs the failure of a step that a later sweep makes up for.
func (l *Log) shrug(step string, err error) {
	if err != nil {
		l.registry.config.Logger.Warn("left for a later sweep", "step", step, "dataset", l.name, "error", err)
	}
}

func detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), detachedTimeout)
}

// forEach visits the items in parallel, and returns the first error once every visit that began has ended.
func forEach[T any](items []T, visit func(i int, item T) error) error {
	return parallel.Each(context.Background(), len(items), parallelRequests, func(_ context.Context, i int) error {
		return visit(i, items[i])
	})
}

// together runs independent steps: at once where each is a round trip, and else in order.
func (l *Log) together(steps ...func() error) error {
	if l.store.IsRemote() {
		return forEach(steps, func(_ int, step func() error) error { return step() })
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func sleep(ctx context.Context, duration time.Duration) error {
	timer := time.NewTimer(duration)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
