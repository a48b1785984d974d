package blobstore

import (
	"context"
	"io"
	"time"
)

// Driver is what differs between kinds of store. Each method does what the
// [Store] method of its name promises, for keys that are valid already. A dir
// has no trailing slash, and is empty for the whole store.
type Driver interface {
	Traits() Traits
	Open(ctx context.Context, key string) (Source, error)
	// Get refuses an object of more than limit bytes with TOO_LARGE.
	Get(ctx context.Context, key string, limit int64) ([]byte, Info, error)
	Stat(ctx context.Context, key string) (Info, error)
	Put(ctx context.Context, key string, data []byte, mode PutMode) error
	Create(ctx context.Context, key string) (Sink, error)
	Copy(ctx context.Context, from, to string) error
	List(ctx context.Context, dir string, options ListOptions) ([]Info, error)
	Delete(ctx context.Context, key string) error
	DeleteTree(ctx context.Context, dir string) error
	SweepTemporary(ctx context.Context, dir string, olderThan time.Time) error
	Presign(ctx context.Context, key string, ttl time.Duration, contentType string) (string, error)
	Close() error
}

// Traits are the facts about a store that never change.
type Traits struct {
	// URL is the address of the store's top, percent-encoded and ending in a slash.
	URL string
	// Settings is the query of the URL that a bucket was opened with.
	Settings string
	// Directories is set for a file system.
	Directories Directories
	// Remote is set where each request is a network round trip.
	Remote bool
	// Cache is set for a remote store whose ranges are kept on a local disk.
	Cache Cache
}

// Directories is what a file system has, and a bucket lacks.
type Directories interface {
	// StatDir tells when a folder's entries last changed, if that is known for sure.
	StatDir(dir string) (Info, bool)
	SyncDir(dir string) error
}

// PutMode says how a whole object is written.
type PutMode int

const (
	// Replace writes atomically and durably.
	Replace PutMode = iota
	// Hint writes atomically, but a crash may lose the write.
	Hint
	// IfAbsent is Replace, unless the key is taken.
	IfAbsent
)

// Source is one object, open for ranged reads from any number of goroutines.
type Source interface {
	// ReadAt fills the buffers, end to end, with one request for the bytes from
	// offset on. It returns how many it read, with ErrShort if the object ended
	// first. No buffer is empty, and ReadAt may change the outer slice.
	ReadAt(ctx context.Context, buffers [][]byte, offset int64) (int64, error)
	// Reusable reports whether a later read may use this source instead of
	// opening the key again.
	Reusable() bool
	Close() error
}

// Stamped is a Source that knows which object its bytes came from.
type Stamped interface {
	// Stamp is the Info.Stamp that every answer so far bore, or empty if they differed.
	Stamp() string
}

// StampOf returns a source's stamp, or "" if it has none.
func StampOf(source Source) string {
	if stamped, ok := source.(Stamped); ok {
		return stamped.Stamp()
	}
	return ""
}

// Sink takes the bytes of one new object. It ends with either Commit or Abort,
// and with Abort after a Commit that failed.
type Sink interface {
	io.Writer
	Commit() error
	Abort()
}
