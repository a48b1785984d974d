package commit

import "github.com/lance-flight/lance-flight/internal/cache"

// newestVersion stands for whichever version was the newest when last seen.
const newestVersion = 0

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
	return overhead + 2*c.snapshot.file.size + perFragment*int64(len(c.snapshot.Manifest.Fragments))
}

type snapshotCache = cache.Cache[cacheKey, cached]

func (l *Log) cached(version uint64) cached {
	entry, _ := l.registry.cache.Get(cacheKey{l.name, version})
	return entry
}

// lastSeen returns the snapshot that was the newest when this server last looked, or nil.
func (l *Log) lastSeen() *Snapshot { return l.cached(newestVersion).snapshot }

// rememberHead replaces the newest snapshot that the caller knew of, unless a quicker caller has found a newer one.
func (l *Log) rememberHead(head cached, knew *Snapshot) {
	if held := l.lastSeen(); held == knew || held == head.snapshot || held.version() < head.snapshot.version() {
		l.registry.cache.Put(cacheKey{l.name, newestVersion}, head)
	}
}

func (l *Log) forgetSnapshots() {
	l.registry.cache.Forget(func(key cacheKey) bool { return key.dataset == l.name })
}
