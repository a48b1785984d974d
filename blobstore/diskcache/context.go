package diskcache

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// maxKnownStamps bounds what a long read remembers. Past it, objects are asked about again.
const maxKnownStamps = 1 << 15

type (
	bypassKey  struct{}
	readKey    struct{}
	warmingKey struct{}
)

// Bypass returns a context whose reads neither come from the cache nor go into it.
func Bypass(ctx context.Context) context.Context { return context.WithValue(ctx, bypassKey{}, true) }

// Read is one caller's read of one version. Only such a read uses the cache for objects that can be replaced, and it
// asks the store once about each.
type Read struct {
	// manifest is the witness of the external objects that the read brings in: they are forgotten with it.
	manifest, manifestStamp string
	began                   time.Time

	mu     sync.Mutex
	stamps map[name]func() string // as the store has given them since the read began
}

// NewRead begins a read of the version whose manifest has that key and stamp.
func NewRead(manifest, stamp string) *Read {
	return &Read{manifest: manifest, manifestStamp: stamp, began: time.Now()}
}

// Context returns a context whose requests belong to the read, or to none if that is nil.
func (r *Read) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, readKey{}, r)
}

func readOf(ctx context.Context) *Read {
	r, _ := ctx.Value(readKey{}).(*Read)
	return r
}

// stamp returns an object's stamp, from ask unless it is known.
func (r *Read) stamp(n name, ask func() string) string {
	r.mu.Lock()
	stamp := r.stamps[n]
	if stamp == nil {
		stamp = sync.OnceValue(ask)
		r.set(n, stamp)
	}
	r.mu.Unlock()
	return stamp()
}

func (r *Read) learn(n name, stamp string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.set(n, func() string { return stamp })
}

func (r *Read) set(n name, stamp func() string) {
	if r.stamps == nil || len(r.stamps) == maxKnownStamps {
		r.stamps = map[name]func() string{}
	}
	r.stamps[n] = stamp
}

type warming struct {
	began time.Time
	bytes atomic.Int64
}

// Warm runs work with a context whose reads displace older ones of their dataset. It returns how many of the bytes
// that were read are in the cache.
func Warm(ctx context.Context, work func(context.Context) error) (int64, error) {
	w := &warming{began: time.Now()}
	err := work(context.WithValue(ctx, warmingKey{}, w))
	return w.bytes.Load(), err
}

func warmingOf(ctx context.Context) *warming {
	w, _ := ctx.Value(warmingKey{}).(*warming)
	return w
}

func (w *warming) add(bytes int64) {
	if w != nil {
		w.bytes.Add(bytes)
	}
}
