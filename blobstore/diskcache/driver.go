package diskcache

import (
	"context"
	"errors"
	"time"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/wire"
)

// driver is a store by way of the cache. A local root has one too, since its deletions end cached external objects.
type driver struct {
	blobstore.Driver
	cache *Cache
	store string
}

func (d *driver) Traits() blobstore.Traits {
	traits := d.Driver.Traits()
	if traits.Remote {
		traits.Cache = d
	}
	return traits
}

func (d *driver) Retention(ctx context.Context, dir string) ([]wire.Retention, error) {
	if retainer, ok := d.Driver.(blobstore.Retainer); ok {
		return retainer.Retention(ctx, dir)
	}
	return nil, nil
}

// place returns the dataset that an object is cached for, or "" if it is not to be cached.
func (d *driver) place(ctx context.Context, key string) (string, name) {
	n := name{d.store, key}
	if ctx.Value(bypassKey{}) != nil {
		return "", n
	}
	if d.store == "" {
		return datasetOf(key), n
	}
	if r := readOf(ctx); r != nil {
		return datasetOf(r.manifest), n
	}
	return "", n
}

func (d *driver) Holds(ctx context.Context, key string, offset, length int64) bool {
	folder, n := d.place(ctx, key)
	d.cache.mu.Lock()
	defer d.cache.mu.Unlock()
	o := d.cache.datasets[folder].object(n)
	return o != nil && (o.stamp == "" || readOf(ctx) != nil) && o.pieces.cover(offset, offset+length)
}

func (d *driver) Load(ctx context.Context, key string, spans []blobstore.Span) []blobstore.Span {
	folder, n := d.place(ctx, key)
	o, hits := d.cache.locate(folder, n, spans)
	if len(hits) == 0 || o.stamp != "" && o.stamp != d.currentStamp(ctx, n) {
		return spans
	}
	return d.cache.load(o, spans, hits, warmingOf(ctx))
}

// currentStamp is empty if the store does not say. The read that follows then finds out why.
func (d *driver) currentStamp(ctx context.Context, n name) string {
	r := readOf(ctx)
	if r == nil {
		return ""
	}
	return r.stamp(n, func() string {
		info, _ := d.stat(ctx, n.key)
		return info.Stamp
	})
}

func (d *driver) Fill(ctx context.Context, key string, spans []blobstore.Span, fetch func() (string, error)) error {
	f := fill{spans: spans, began: time.Now(), warming: warmingOf(ctx)}
	stamp, err := fetch()
	f.folder, f.name = d.place(ctx, key)
	if err != nil || f.folder == "" {
		return err
	}
	if !f.name.isWriteOnce() {
		f.stamp = stamp
		f.read = readOf(ctx)
		if f.read == nil || stamp == "" {
			return nil
		}
		f.read.learn(f.name, stamp)
	}
	d.cache.keep(ctx, &f)
	return nil
}

func (d *driver) Stat(ctx context.Context, key string) (blobstore.Info, error) {
	info, err := d.stat(ctx, key)
	if r := readOf(ctx); r != nil && err == nil && d.Driver.Traits().Remote {
		r.learn(name{d.store, key}, info.Stamp)
	}
	return info, err
}

func (d *driver) stat(ctx context.Context, key string) (blobstore.Info, error) {
	info, err := d.Driver.Stat(ctx, key)
	if errors.Is(err, blobstore.ErrNotFound) {
		d.cache.forgetAbsent(d.place(ctx, key))
	}
	return info, err
}

// Delete forgets afterwards, when no new read can succeed, and also after an error, which may be a lost reply.
func (d *driver) Delete(ctx context.Context, key string) error {
	defer d.cache.forgetDeleted(key)
	return d.Driver.Delete(ctx, key)
}

func (d *driver) DeleteTree(ctx context.Context, dir string) error {
	defer d.cache.forgetDeleted(dir + "/")
	return d.Driver.DeleteTree(ctx, dir)
}
