package server

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/lance-flight/lance-flight/actions"
	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/blobstore/diskcache"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/dataset"
	"github.com/lance-flight/lance-flight/internal/external"
	"github.com/lance-flight/lance-flight/internal/links"
	"github.com/lance-flight/lance-flight/internal/query"
	"github.com/lance-flight/lance-flight/internal/upkeep"
)

// core is what the two ports share.
type core struct {
	service  *actions.Service
	minter   *links.Minter
	budget   *budget.Budget
	requests *budget.Requests
}

func (s *Server) openService(ctx context.Context) (core, error) {
	config := s.config
	var opener blobstore.Opener
	if config.NewOpener != nil {
		opener = config.NewOpener(s.metrics)
	}
	root, err := blobstore.Open(ctx, config.Root, opener)
	if err != nil {
		return core{}, fmt.Errorf("--root: %w", err)
	}
	s.onClose(root.Close)
	cache, err := s.openCache(ctx, root)
	if err != nil {
		return core{}, err
	}
	if cache != nil {
		root = cache.Root()
		opener = cache.External(opener)
	}
	root.RegisterMetrics(s.metrics)
	externals, err := external.NewAllowList(root, config.AllowExternal, opener)
	if err != nil {
		return core{}, fmt.Errorf("--allow-external: %w", err)
	}
	s.onClose(externals.Close)

	// The other half is for requests, caches, network buffers and the garbage collector's slack.
	memory := budget.New(config.MemoryLimit/2, s.metrics)
	scheduler := blobstore.NewScheduler(memory, s.metrics)
	s.closers = append(s.closers, scheduler.Close)

	catalog := dataset.NewCatalog(dataset.Config{
		Store: root, Externals: externals, Scheduler: scheduler, Budget: memory,
		UploadTTL: config.UploadTTL, Registerer: s.metrics, Logger: config.Logger,
	})
	minter, err := links.NewMinter(links.MinterConfig{
		Catalog: catalog, Store: root, Externals: externals, Scheduler: scheduler, Budget: memory,
		PublicURL: config.PublicURL, PublicBases: config.PublicBases, SigningKey: s.secrets.signingKey,
		Registerer: s.metrics, Logger: config.Logger,
	})
	if err != nil {
		return core{}, err
	}
	s.runInBackground(catalog.RunSweeper)
	keeper := upkeep.New(catalog, s.metrics)
	if config.UpkeepEvery > 0 {
		s.runInBackground(func(ctx context.Context) { keeper.Run(ctx, config.UpkeepEvery) })
	}
	limits := map[string]int64{
		"memory_limit_bytes":    config.MemoryLimit,
		"max_sort_bytes":        query.WorkingBytes(memory),
		"max_group_bytes":       query.WorkingBytes(memory),
		"stall_timeout_seconds": int64(config.StallTimeout.Seconds()),
		"upload_ttl_seconds":    int64(config.UploadTTL.Seconds()),
	}
	service := actions.New(actions.Config{
		Catalog: catalog, Minter: minter, FlightURL: s.flightURL, Cached: cache != nil, Limits: limits,
	})
	requests := budget.NewRequests(config.MemoryLimit/8*3, s.metrics)
	return core{service: service, minter: minter, budget: memory, requests: requests}, nil
}

// openCache returns nil for a server without one.
func (s *Server) openCache(ctx context.Context, root *blobstore.Store) (*diskcache.Cache, error) {
	switch size := s.config.CacheSize; {
	case s.config.CacheDir == "" && size != 0:
		return nil, errors.New("--cache-size needs --cache-dir")
	case s.config.CacheDir == "":
		return nil, nil
	case size != 0 && size < diskcache.MinSize:
		return nil, fmt.Errorf("--cache-size is %d bytes; give at least 64KiB, with a unit, as in 200GiB", size)
	}
	cache, err := diskcache.Open(ctx, diskcache.Config{
		Dir: s.config.CacheDir, Size: s.config.CacheSize, Memory: s.config.MemoryLimit / 8,
		Registerer: s.metrics, Logger: s.config.Logger,
	}, root)
	if err != nil {
		return nil, fmt.Errorf("--cache-dir: %w", err)
	}
	s.onClose(cache.Close)
	s.runInBackground(cache.Run)
	return cache, nil
}

// runInBackground runs work until the server closes.
func (s *Server) runInBackground(work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	s.closers = append(s.closers, running.Wait, cancel)
}
