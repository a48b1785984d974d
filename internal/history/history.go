// Package history reads the versions of a Lance dataset: the latest, older ones, their tags, and what each changed.
//
// Nothing here is taken on trust from the cache. Anyone can delete a dataset and make it again, so a cached snapshot is
// served only while the store shows the very file that it came from.
package history

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/singleflight"

	"github.com/lance-flight/lance-flight/internal/cache"
	"github.com/lance-flight/lance-flight/internal/folder"
)

// Cache keeps one server's snapshots.
type Cache struct {
	snapshots *cache.Cache[cacheKey, cached]
	// notes keeps what lists of versions need of manifests and tags.
	notes *cache.Cache[noteKey, note]
	loads singleflight.Group
	// pending holds, for each dataset, the manifest that this server is creating.
	pending sync.Map
	// changed holds names until they are taken.
	changed sync.Map
}

// NewCache returns a cache of that many bytes.
func NewCache(bytes int64, registerer prometheus.Registerer) *Cache {
	noteBytes := bytes / 8
	return &Cache{
		snapshots: cache.New[cacheKey, cached]("snapshots", bytes-noteBytes, registerer),
		notes:     cache.New[noteKey, note]("versions", noteBytes, registerer),
	}
}

// History is the versions of one dataset.
type History struct {
	*folder.Folder
	cache *Cache
}

// Of returns the history of the dataset in a folder.
func (c *Cache) Of(f *folder.Folder) *History { return &History{Folder: f, cache: c} }

// newest stands for whichever version was the newest when last seen.
const newest = 0

type cacheKey struct {
	dataset string
	version uint64
}

// cached is a snapshot that may have been removed or replaced since. Its file's stamp tells.
type cached struct {
	snapshot *Snapshot
	// folderStamp, unless empty, is a settled stamp of the versions folder under which the snapshot was the newest.
	folderStamp string
}

// MemorySize estimates the file, and what is decoded from it.
func (c cached) MemorySize() int64 {
	const overhead, perFragment = 2048, 320
	return overhead + 2*c.snapshot.File.Size + perFragment*int64(len(c.snapshot.Manifest.Fragments))
}

func (h *History) cached(version uint64) cached {
	entry, _ := h.cache.snapshots.Get(cacheKey{h.Name, version})
	return entry
}

// LastSeen returns the snapshot that was the newest when this server last looked, or nil.
func (h *History) LastSeen() *Snapshot { return h.cached(newest).snapshot }

// remember replaces the newest snapshot that the caller knew of, unless a quicker caller has found a newer one.
func (h *History) remember(head cached, knew *Snapshot) {
	if held := h.LastSeen(); held == knew || held == head.snapshot || held.Version() < head.snapshot.Version() {
		h.cache.snapshots.Put(cacheKey{h.Name, newest}, head)
		if held != head.snapshot {
			h.noteChange()
		}
	}
}

// Forget empties the cache of this dataset.
func (h *History) Forget() {
	h.cache.snapshots.Forget(func(key cacheKey) bool { return key.dataset == h.Name })
	h.noteChange()
}

// pendingManifest is the bytes of a manifest that is being created, and what they decode to.
type pendingManifest struct {
	snapshot *Snapshot
	data     []byte
}

// Expect spares a reader who finds these bytes the work of decoding them, until done is called.
func (h *History) Expect(snapshot *Snapshot, data []byte) (done func()) {
	h.cache.pending.Store(h.Name, pendingManifest{snapshot, data})
	return func() { h.cache.pending.Delete(h.Name) }
}

// Adopt makes a snapshot that this server has built on parent, and found in a file, the newest that it knows.
func (h *History) Adopt(made, parent *Snapshot, file File) *Snapshot {
	made = made.foundAt(file)
	h.remember(cached{snapshot: made}, parent)
	return made
}
