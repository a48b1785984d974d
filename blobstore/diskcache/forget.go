package diskcache

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/parallel"
)

const (
	// Audits are this far apart, or further if they would make more than one request in each auditPace.
	auditInterval = 10 * time.Second
	auditPace     = 500 * time.Millisecond
	keysPerPage   = 1000
	// lossMemory is how long the deletions in a dataset that holds nothing are remembered, for fills under way.
	lossMemory = time.Hour
)

// forget deletes every segment that names one of the objects.
func (c *Cache) forget(objects ...*object) {
	var segments []*segment
	for _, o := range objects {
		for _, l := range o.links {
			segments = append(segments, l.segment)
		}
	}
	slices.SortFunc(segments, func(a, b *segment) int { return int(a.id) - int(b.id) })
	c.drop(slices.Compact(segments)...)
}

// forgetDeleted forgets an object of the root, or with a final slash a folder, which this server has deleted.
func (c *Cache) forgetDeleted(key string) {
	folder := datasetOf(key)
	if folder == "" {
		return
	}
	defer c.beginWriting()()
	c.mu.Lock()
	d := c.dataset(folder)
	c.mu.Unlock()
	d.lostFile = time.Now()
	if key == folder || strings.HasPrefix(key, folder+lance.VersionsDir+"/") {
		d.lostVersion = d.lostFile
	}
	var deleted []*object
	if o := d.objects[name{key: key}]; o != nil {
		deleted = append(deleted, o)
	} else if strings.HasSuffix(key, "/") {
		deleted = slices.DeleteFunc(d.ownObjects(), func(o *object) bool { return !strings.HasPrefix(o.key, key) })
	}
	c.forget(deleted...)
}

// forgetAbsent forgets an object that its store was seen to lack.
func (c *Cache) forgetAbsent(folder string, n name) {
	c.mu.Lock()
	o := c.datasets[folder].object(n)
	c.mu.Unlock()
	if o != nil {
		defer c.beginWriting()()
		c.forget(o)
	}
}

// ownObjects returns the objects of the root.
func (d *dataset) ownObjects() []*object {
	return slices.DeleteFunc(slices.Collect(maps.Values(d.objects)), func(o *object) bool { return o.store != "" })
}

// Run forgets what others delete, and recovers from faults of the disk, until ctx ends.
func (c *Cache) Run(ctx context.Context) {
	for pause := auditInterval; parallel.Sleep(ctx, pause) == nil; {
		c.writing <- struct{}{}
		c.tidy()
		c.endWriting()
		pause = max(auditInterval, time.Duration(c.audit(ctx))*auditPace)
	}
}

// audit lists the folders that cached objects came from, and forgets those that are not there. It returns about how
// many requests that took.
func (c *Cache) audit(ctx context.Context) int64 {
	byDir := c.ownObjectsByDir()
	var requests atomic.Int64
	_ = parallel.Requests(slices.Collect(maps.Keys(byDir)), func(_ int, dir string) error {
		listing, err := c.root.List(ctx, dir, blobstore.ListOptions{Recursive: true})
		requests.Add(int64(1 + len(listing)/keysPerPage))
		if err == nil {
			gone := slices.DeleteFunc(byDir[dir], func(o *object) bool { return o.isIn(listing) })
			defer c.beginWriting()()
			c.forget(gone...)
		} else if ctx.Err() == nil {
			c.config.Logger.Warn("the disk cache cannot tell what was deleted, and will ask again", "error", err)
		}
		return nil
	})
	return requests.Load()
}

// ownObjectsByDir groups the objects of the root by the folders at the top of their datasets.
func (c *Cache) ownObjectsByDir() map[string][]*object {
	defer c.beginWriting()()
	byDir := map[string][]*object{}
	for _, d := range c.datasets {
		for _, o := range d.ownObjects() {
			dir := o.key[:len(d.folder)+strings.IndexByte(o.key[len(d.folder):], '/')+1]
			byDir[dir] = append(byDir[dir], o)
		}
	}
	return byDir
}

// isIn reports whether a listing shows the very object. Even one with a write-once name may have been put back from a
// backup, after damage.
func (o *object) isIn(listing []blobstore.Info) bool {
	i, found := slices.BinarySearchFunc(listing, o.key, func(info blobstore.Info, key string) int {
		return strings.Compare(info.Key, key)
	})
	if !found || o.stamp != "" {
		return found && listing[i].Stamp == o.stamp
	}
	modified := listing[i].Modified
	return !modified.After(o.since) || modified.After(time.Now()) // a clock that is ahead shows nothing
}
