// Package dataset is the front door: it turns a name and a caller into an authorised dataset.
package dataset

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/commit"
	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/draft"
	"github.com/lance-flight/lance-flight/internal/external"
	"github.com/lance-flight/lance-flight/internal/folder"
	"github.com/lance-flight/lance-flight/internal/gc"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/mutate"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/internal/verify"
	"github.com/lance-flight/lance-flight/wire"
)

// Config is what a catalog runs on. The first four are required.
type Config struct {
	Store     *blobstore.Store
	Externals *external.AllowList
	Scheduler *blobstore.Scheduler
	Budget    *budget.Budget
	// CacheBytes bounds all cached metadata. The default is a quarter of the budget, on top of it.
	CacheBytes int64
	// UploadTTL is 72 hours by default.
	UploadTTL  time.Duration
	Now        func() time.Time
	Registerer prometheus.Registerer
	Logger     *slog.Logger
}

// Catalog is the datasets under one root.
type Catalog struct {
	Config
	root      *folder.Root
	snapshots *history.Cache
	engine    *scan.Engine
	drafts    draft.Running
	logs      *commit.Registry
	collector *gc.Collector
	merges    turns
}

// NewCatalog returns a catalog. It keeps no state that another replica would need.
func NewCatalog(config Config) *Catalog {
	config.CacheBytes = cmp.Or(config.CacheBytes, config.Budget.Limit()/4)
	config.UploadTTL = cmp.Or(config.UploadTTL, 72*time.Hour)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if config.Now == nil {
		config.Now = time.Now
	}
	snapshotBytes := config.CacheBytes / 4
	c := &Catalog{
		Config:    config,
		root:      &folder.Root{Store: config.Store, UploadTTL: config.UploadTTL, Clock: config.Now, Logger: config.Logger},
		snapshots: history.NewCache(snapshotBytes, config.Registerer),
		logs:      commit.NewRegistry(config.Registerer),
		engine: scan.NewEngine(scan.Config{
			Store: config.Store, Externals: config.Externals, Scheduler: config.Scheduler, Budget: config.Budget,
			CacheBytes: config.CacheBytes - snapshotBytes, Registerer: config.Registerer,
		}),
	}
	c.collector = gc.New(c.engine, &c.drafts, config.Registerer)
	return c
}

// Dataset is a name that its caller may use. It need not exist.
type Dataset struct {
	mutate.Dataset
	catalog *Catalog
}

// Open checks a name and the caller's grant on it. It touches no store, so access is checked before existence.
func (c *Catalog) Open(caller auth.Caller, name string, level auth.Level) (*Dataset, error) {
	if err := wire.CheckDatasetName(name); err != nil {
		return nil, err
	}
	if err := caller.Require(name, level); err != nil {
		return nil, err
	}
	log := c.log(name)
	log.Author = caller.TokenName()
	return &Dataset{mutate.Dataset{Log: log, Engine: c.engine, Drafts: &c.drafts}, c}, nil
}

func (c *Catalog) log(name string) *commit.Log {
	return c.logs.Log(c.snapshots.Of(c.root.Folder(name)))
}

// LevelFor returns the grant that it takes to put, commit or abort an upload of that mode.
func LevelFor(mode wire.Mode) auth.Level {
	if mode.Rule().Admin {
		return auth.Admin
	}
	return auth.Write
}

// Table opens the version that a reader asks for.
func (c *Catalog) Table(ctx context.Context, caller auth.Caller, at wire.At) (*scan.Table, error) {
	d, err := c.Open(caller, at.Dataset, auth.Read)
	if err != nil {
		return nil, err
	}
	return d.Table(ctx, at)
}

// Commit publishes staged uploads.
func (d *Dataset) Commit(ctx context.Context, request wire.CommitRequest) (*wire.CommitResult, error) {
	endTurn, err := d.awaitTurn(ctx, request.Mode, true)
	if err != nil {
		return nil, err
	}
	defer endTurn()
	result, err := d.Log.Commit(ctx, request, d.Join)
	return result, d.finishingDrop(ctx, err)
}

// finishingDrop returns err, having finished the interrupted drop that it may be about, so that a resend succeeds.
func (d *Dataset) finishingDrop(ctx context.Context, err error) error {
	if errors.Is(err, history.ErrDropInterrupted) {
		return cmp.Or(d.catalog.collector.AwaitDrop(ctx, d.Log), err)
	}
	return err
}

// Cleanup removes old versions and the files that nothing uses.
func (d *Dataset) Cleanup(ctx context.Context, request wire.CleanupRequest) (*wire.CleanupResult, error) {
	return d.catalog.collector.Cleanup(ctx, d.Log, request)
}

// Drop deletes the dataset.
func (d *Dataset) Drop(ctx context.Context, request wire.DropRequest) (*wire.DropResult, error) {
	return d.catalog.collector.Drop(ctx, d.Log, request)
}

// Verify checks a version's files.
func (d *Dataset) Verify(ctx context.Context, request wire.VerifyRequest) (*wire.VerifyResult, error) {
	return verify.Version(ctx, d.Engine, d.Log.History, request)
}
