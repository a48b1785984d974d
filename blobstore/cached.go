package blobstore

import (
	"context"
	"slices"

	"github.com/lance-flight/lance-flight/internal/parallel"
)

// Cached pieces are read this many to a request, unless one is worth a request by itself.
const (
	cachedPiecesPerRequest = 32
	maxCachedPieceBytes    = 256 << 10
)

// Cache keeps ranges of a store's objects. Its own faults are misses. Spans are in order, and do not overlap.
type Cache interface {
	// Holds reports, without any I/O, whether Load is likely to find a range.
	Holds(ctx context.Context, key string, offset, length int64) bool
	// Load fills the spans that it can, and returns the others.
	Load(ctx context.Context, key string, spans []Span) (missing []Span)
	// Fill calls fetch, which fills spans from the store and returns the stamp of their object. It may keep them.
	Fill(ctx context.Context, key string, spans []Span, fetch func() (stamp string, err error)) error
}

func (e Extent) isCached(ctx context.Context) bool {
	cache := e.Object.Store.traits.Cache
	return cache != nil && cache.Holds(ctx, e.Object.Key, e.Offset, e.Length)
}

// takeCached makes requests of the sorted pieces that are cached, and returns the others. So a hit needs no goroutine
// of its own, and never bridges the gap between two misses.
func (w *window) takeCached(pieces []piece, isCached func(Extent) bool) []piece {
	return slices.DeleteFunc(pieces, func(p piece) bool {
		object := &w.objects[p.object]
		if p.length > maxCachedPieceBytes || !isCached(Extent{*object, p.offset, p.length}) {
			return false
		}
		if n := len(w.requests); n == 0 || !w.requests[n-1].hasRoomFor(object) {
			w.requests = append(w.requests, request{object: object, start: p.offset, cached: true})
		}
		r := &w.requests[len(w.requests)-1]
		r.pieces = append(r.pieces, p)
		r.end = max(r.end, p.end())
		r.lastGroup = max(r.lastGroup, p.group)
		return true
	})
}

func (r *request) hasRoomFor(object *Object) bool {
	return r.object == object && len(r.pieces) < cachedPiecesPerRequest
}

// readCached is read for spans that were cached when they were planned. They may lie far apart, so each one that the
// cache has lost since is asked for by itself.
func (t *transfer) readCached(ctx context.Context, object Object, spans []Span) (end int64, err error) {
	missing := object.Store.traits.Cache.Load(ctx, object.Key, spans)
	ends, errs := make([]int64, len(missing)), make([]error, len(missing))
	err = parallel.Each(ctx, len(missing), t.reading.policy.concurrency, func(ctx context.Context, i int) error {
		single := newTransfer(t.reading)
		defer single.close()
		ends[i], errs[i] = single.readShared(ctx, object, missing[i:i+1])
		return nil
	})
	if err != nil {
		return spans[0].Offset, err
	}
	for i, err := range errs {
		if err != nil {
			return ends[i], err
		}
	}
	return spans[len(spans)-1].End(), nil
}

// readThrough is read by way of the store's cache. It runs while its request can be shared, so that a later reader
// finds the bytes either in flight or in the cache.
func (t *transfer) readThrough(ctx context.Context, object Object, spans []Span) (end int64, err error) {
	cache := object.Store.traits.Cache
	if cache == nil {
		return t.read(ctx, object, spans)
	}
	if missing := cache.Load(ctx, object.Key, spans); len(missing) > 0 {
		err = cache.Fill(ctx, object.Key, missing, func() (stamp string, err error) {
			if end, err = t.read(ctx, object, missing); err != nil {
				return "", err
			}
			return StampOf(t.source.Source), nil
		})
	}
	if err != nil {
		return end, err
	}
	return spans[len(spans)-1].End(), nil
}
