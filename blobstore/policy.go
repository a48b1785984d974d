package blobstore

import (
	"github.com/lance-flight/lance-flight/internal/budget"
)

// ReadOptions tune one reading. Zero values take the store's defaults.
type ReadOptions struct {
	// MaxGap is the most unwanted bytes between two ranges that one request reads through.
	MaxGap *int64
	// TargetRequest is the size at which requests are cut.
	TargetRequest int64
	// BufferBytes bounds the bytes that are being read or await delivery, and so
	// how far apart in the output two ranges may be and still merge. A group that
	// is larger goes through alone.
	BufferBytes int64
	// MaxConcurrency bounds the store requests in progress.
	MaxConcurrency int
	// Unordered delivers groups as they are ready.
	Unordered bool
	// Overlapped is for a caller that hands each group on and comes straight back. Its
	// own goroutine then reads what is in the page cache, which is cheaper than a worker.
	Overlapped bool
}

const (
	// tunedWindow is how far merging looks for a caller who has asked for it.
	tunedWindow = 256 << 20
	maxTarget   = 1 << 30
)

// policy is ReadOptions with the defaults filled in. It depends on the budget's
// size and never on its use, so that Explain and Submit agree.
type policy struct {
	options ReadOptions
	pacing
	// isCached is set for a reading of a bucket. Explain counts as if nothing were cached.
	isCached func(Extent) bool
}

func newPolicy(groups [][]Extent, options ReadOptions, memory *budget.Budget) policy {
	p := policy{options: options, pacing: slowestPacing(groups)}
	p.windowBytes = min(p.windowBytes, memory.Unreserved()/8)
	if options.MaxGap != nil || options.TargetRequest > 0 {
		p.windowBytes = min(max(tunedWindow, options.BufferBytes), memory.Unreserved()/2)
	}
	if options.BufferBytes > 0 {
		p.windowBytes, p.aheadBytes = min(p.windowBytes, options.BufferBytes), options.BufferBytes
	}
	if options.MaxConcurrency > 0 {
		p.concurrency = min(options.MaxConcurrency, maxRequests)
	}
	return p
}

// slowestPacing is that of the slowest store that groups read from.
func slowestPacing(groups [][]Extent) pacing {
	for _, group := range groups {
		for i := range group {
			if e := &group[i]; e.Length > 0 && !e.Object.Store.profile.inline {
				return e.Object.Store.profile.pacing
			}
		}
	}
	return localProfile.pacing
}

// merging returns the gap and the target for objects of a store.
func (p *policy) merging(store *Store) (gap, target int64) {
	gap, target = store.profile.gap, store.profile.target
	if p.options.MaxGap != nil {
		gap, target = max(*p.options.MaxGap, 0), max(target, localProfile.target)
	}
	if p.options.TargetRequest > 0 {
		target = min(p.options.TargetRequest, maxTarget)
	}
	return gap, target
}
