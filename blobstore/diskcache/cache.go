// Package diskcache keeps ranges that were read from buckets in a local folder.
//
// The ranges of one fragment are appended to a segment, which is also what is evicted and forgotten. Nothing is synced:
// every byte has a checksum, and whatever fails is a miss.
package diskcache

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lance-flight/lance-flight/blobstore"
)

// MinSize is the least that a cache can work with.
const MinSize = 64 << 10

// firstAuditWithin bounds how long a slow store can hold up the start.
const firstAuditWithin = 5 * time.Second

// Config is what a cache runs on.
type Config struct {
	// Dir is created if absent. The cache keeps to a folder of its own inside.
	Dir string
	// Size bounds the disk space. Zero is half of what is free.
	Size int64
	// Memory bounds the index.
	Memory     int64
	Registerer prometheus.Registerer
	Logger     *slog.Logger
}

// Cache is safe for concurrent use.
type Cache struct {
	config  Config
	root    *blobstore.Store
	rootID  string
	metrics metrics

	// writing is held to change any file or the index. So once an object is forgotten, no write of it is under way.
	writing chan struct{}
	folder  *os.Root // nil while the folder cannot be used
	lock    *os.File
	lastID  uint64
	buffer  []byte
	limit   usage // less than configured while the disk refuses more
	used    usage
	missed  int64 // bytes so far; also guarded by mu

	// mu is also held to change the index, so either lock is enough to read it.
	mu       sync.Mutex
	datasets map[string]*dataset
}

// usage is an amount of both things that a cache can run out of.
type usage struct{ disk, memory int64 }

func (u usage) plus(v usage) usage   { return usage{u.disk + v.disk, u.memory + v.memory} }
func (u usage) minus(v usage) usage  { return usage{u.disk - v.disk, u.memory - v.memory} }
func (u usage) exceeds(v usage) bool { return u.disk > v.disk || u.memory > v.memory }

// Open takes over what an earlier server left in the folder, and forgets what the root has lost since. If another
// server has the folder, or the disk is full, the cache holds nothing until that ends.
func Open(ctx context.Context, config Config, root *blobstore.Store) (*Cache, error) {
	c := &Cache{
		config: config, rootID: identify(root), metrics: newMetrics(config.Registerer),
		writing: make(chan struct{}, 1), datasets: map[string]*dataset{},
	}
	c.root = blobstore.New(&driver{Driver: root.Driver(), cache: c})
	switch err := c.claim(); {
	case errors.Is(err, errTaken), errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		c.report(err)
	case err != nil:
		return nil, fmt.Errorf("cannot keep a cache in %s: %w", config.Dir, err)
	}
	ctx, cancel := context.WithTimeout(ctx, firstAuditWithin)
	defer cancel()
	c.audit(ctx)
	return c, nil
}

// Root returns the root that Open was given, by way of the cache.
func (c *Cache) Root() *blobstore.Store { return c.root }

// External returns an opener of the buckets of external objects, by way of the cache.
func (c *Cache) External(open blobstore.Opener) blobstore.Opener {
	if open == nil {
		return nil
	}
	return func(ctx context.Context, url string) (*blobstore.Store, error) {
		bucket, err := open(ctx, url)
		if err != nil {
			return nil, err
		}
		return blobstore.New(&driver{Driver: bucket.Driver(), cache: c, store: identify(bucket)}), nil
	}
}

// Close leaves the folder to the next server.
func (c *Cache) Close() error {
	defer c.beginWriting()()
	return c.release()
}

func (c *Cache) beginWriting() (end func()) {
	c.writing <- struct{}{}
	return c.endWriting
}

func (c *Cache) endWriting() { <-c.writing }

func (c *Cache) use(total usage) {
	c.used = total
	c.metrics.bytes.Set(float64(total.disk))
}

func (c *Cache) report(err error) {
	c.metrics.errors.Inc()
	c.metrics.warnings.Do(func() {
		c.config.Logger.Warn("the disk cache has a fault, and reads go to the store", "dir", c.config.Dir, "error", err)
	})
}
