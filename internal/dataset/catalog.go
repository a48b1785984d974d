// Package dataset is the front door: it turns a name and a caller into an authorised dataset, and runs the work that
// needs both reading and committing, such as puts, deletes and compaction.
package dataset

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/commit"
	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/wire"
)

// Config is what a catalog runs on. The first four are required.
type Config struct {
	Store     *blobstore.Store
	Externals *blobstore.Externals
	Scheduler *blobstore.Scheduler
	Budget    *blobstore.Budget
	// CacheBytes bounds all cached metadata. The default is a quarter of the budget, on top of it.
	CacheBytes int64
	UploadTTL  time.Duration
	Now        func() time.Time
	Registerer prometheus.Registerer
	Logger     *slog.Logger
}

// Catalog is the datasets under one root.
type Catalog struct {
	Config
	logs   *commit.Registry
	engine *scan.Engine
	merges mergeTurns
}

// NewCatalog returns a catalog. It keeps no state that another replica would need.
func NewCatalog(config Config) *Catalog {
	if config.CacheBytes == 0 {
		config.CacheBytes = config.Budget.Limit() / 4
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	c := &Catalog{Config: config}
	snapshotBytes := config.CacheBytes / 4
	c.logs = commit.NewRegistry(commit.Config{
		Store: config.Store, UploadTTL: config.UploadTTL, CacheBytes: snapshotBytes,
		Merge: c.planMerge, ManagedBlobs: c.managedBlobs, Now: config.Now, Registerer: config.Registerer, Logger: config.Logger,
	})
	c.engine = scan.NewEngine(scan.Config{
		Store: config.Store, Externals: config.Externals, Scheduler: config.Scheduler, Budget: config.Budget,
		CacheBytes: config.CacheBytes - snapshotBytes, Registerer: config.Registerer,
	})
	return c
}

// Dataset is a name that its caller may use. It need not exist.
type Dataset struct {
	name    string
	log     *commit.Log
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
	return &Dataset{name: name, log: c.logs.Log(name), catalog: c}, nil
}

// Table opens the version that a reader asks for.
func (c *Catalog) Table(ctx context.Context, caller auth.Caller, at wire.At) (*scan.Table, error) {
	d, err := c.Open(caller, at.Dataset, auth.Read)
	if err != nil {
		return nil, err
	}
	return d.Table(ctx, at)
}

// Log returns the dataset's history.
func (d *Dataset) Log() *commit.Log { return d.log }

// Table opens a version of the dataset: by default, the latest. The name in at is not looked at.
func (d *Dataset) Table(ctx context.Context, at wire.At) (*scan.Table, error) {
	snapshot, err := d.snapshot(ctx, at)
	if err != nil {
		return nil, err
	}
	if at.Snapshot != "" && at.Snapshot != snapshot.ID {
		return nil, wire.Errorf(wire.VersionNotFound, "version %d of %q is not the snapshot asked for; the dataset was dropped and made again",
			snapshot.Manifest.Version, d.name)
	}
	return d.table(snapshot)
}

func (d *Dataset) table(snapshot *commit.Snapshot) (*scan.Table, error) {
	return d.catalog.engine.Table(d.name, d.log, snapshot)
}

func (d *Dataset) snapshot(ctx context.Context, at wire.At) (*commit.Snapshot, error) {
	switch {
	case at.Version != nil && at.Tag != nil:
		return nil, wire.Errorf(wire.BadRequest, `give "version" or "tag", not both`)
	case at.Version != nil:
		return d.log.At(ctx, *at.Version)
	case at.Tag != nil:
		return d.log.Tagged(ctx, *at.Tag)
	}
	return d.log.Latest(ctx)
}
