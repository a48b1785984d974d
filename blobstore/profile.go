package blobstore

import (
	"context"
	"math"

	"github.com/lance-flight/lance-flight/internal/parallel"
)

// Profile holds the figures that suit a kind of store. Callers read the one that they need, and never ask the kind.
type Profile struct {
	// ScanWorkers is how many fragments or objects a scan opens at once to hide latency; 0 if there is none to hide.
	ScanWorkers int
	// TailBytes is how much of a data file's end is read first, and SlabBytes how much of a scan's columns at once.
	TailBytes, SlabBytes int64
	// Prefetch is set if a request costs more than reading, and keeping, tens of kilobytes that may not be needed.
	Prefetch bool
	// Retries is set if a request fails only after a long wait, which each further request would repeat.
	Retries bool
	// FreeCopies is set if a copy of an object is a link, which takes no space and the same time at any size.
	FreeCopies bool

	presigns    bool
	workers     int
	gap, target int64 // the defaults of ReadOptions
	streamChunk int64
	// sharedReads bounds the reads in progress over all callers, who share their bytes; 0 is no bound and no sharing.
	sharedReads int
	pacing
}

// pacing is how far, and how many at once, the requests of one reading run ahead of its caller.
type pacing struct {
	// windowBytes is how much output is planned, and so merged, together; 0 is one group.
	windowBytes int64
	// Reading ahead stops when this many groups, or bytes, await delivery.
	aheadGroups int
	aheadBytes  int64
	concurrency int
	// inline reads on the caller's goroutine, for as long as the bytes come from the page cache.
	inline bool
}

var (
	// On disk a request costs about as much as copying a page.
	localProfile = Profile{
		TailBytes: 2 << 10, SlabBytes: 2 << 20, FreeCopies: true,
		workers: 1, gap: 4 << 10, target: 64 << 20, streamChunk: 512 << 10,
		pacing: pacing{aheadGroups: 1, aheadBytes: math.MaxInt64, concurrency: 16, inline: true},
	}
	// In a bucket it costs a round trip, and one connection is slow. The tail holds the metadata of most files, and all
	// of a small file.
	remoteProfile = Profile{
		ScanWorkers: 64, TailBytes: 64 << 10, SlabBytes: 8 << 20, Prefetch: true, Retries: true, presigns: true,
		workers: parallel.MaxRequests, gap: 256 << 10, target: 4 << 20, streamChunk: 2 << 20, sharedReads: maxRequests,
		pacing: pacing{windowBytes: 16 << 20, aheadGroups: math.MaxInt, aheadBytes: 64 << 20, concurrency: 256},
	}
)

func profileOf(traits Traits) Profile {
	if traits.Remote {
		return remoteProfile
	}
	return localProfile
}

// Profile returns the store's figures, which the caller must not change.
func (s *Store) Profile() *Profile { return &s.profile }

// Workers is how many independent requests are worth making at once.
func (s *Store) Workers() int { return s.profile.workers }

// Together runs independent steps: at once where each is a round trip, and else in order until one fails.
func (s *Store) Together(steps ...func() error) error {
	return parallel.Each(context.Background(), len(steps), s.Workers(), func(_ context.Context, i int) error {
		return steps[i]()
	})
}
