package commit

import (
	"container/list"
	"sync"
)

// newestVersion stands for whichever version was the newest when last seen.
const newestVersion = 0

type cacheKey struct {
	dataset string
	version uint64
}

// cached is a snapshot that may have been removed or replaced since. Its file's stamp tells.
type cached struct {
	key      cacheKey
	snapshot *Snapshot
	// folderStamp, unless empty, is a settled stamp of the versions folder under which the snapshot was the newest.
	folderStamp string
}

// snapshotCache keeps the snapshots used last, within a bound that only the very last may pass.
type snapshotCache struct {
	mu          sync.Mutex
	limit, size int64
	entries     map[cacheKey]*list.Element
	recency     list.List
}

func newSnapshotCache(limit int64) *snapshotCache {
	return &snapshotCache{limit: limit, entries: map[cacheKey]*list.Element{}}
}

func (c *snapshotCache) get(key cacheKey) cached {
	c.mu.Lock()
	defer c.mu.Unlock()
	element, ok := c.entries[key]
	if !ok {
		return cached{}
	}
	c.recency.MoveToFront(element)
	return element.Value.(cached)
}

// put replaces the entry that the caller saw. If another has taken its place meanwhile, the higher version stays.
func (c *snapshotCache) put(entry cached, saw *Snapshot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if element, ok := c.entries[entry.key]; ok {
		held := element.Value.(cached).snapshot
		if held != saw && held != entry.snapshot && held.version() >= entry.snapshot.version() {
			return
		}
		c.remove(element)
	}
	c.entries[entry.key] = c.recency.PushFront(entry)
	c.size += entry.snapshot.memorySize()
	for c.size > c.limit && c.recency.Len() > 1 {
		c.remove(c.recency.Back())
	}
}

func (c *snapshotCache) forget(key cacheKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if element, ok := c.entries[key]; ok {
		c.remove(element)
	}
}

func (c *snapshotCache) remove(element *list.Element) {
	entry := c.recency.Remove(element).(cached)
	delete(c.entries, entry.key)
	c.size -= entry.snapshot.memorySize()
}
