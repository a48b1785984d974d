package blobstore

import (
	"context"
	"fmt"
	"math"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lance-flight/lance-flight/internal/budget"
)

// maxRequests bounds the reads in progress on one bucket. Callers share them fairly.
const maxRequests = 512

// checkedReadBytes is the size from which ReadExtents asks whether an object holds
// a range before it allocates for it: such a length may come from a corrupt file.
const checkedReadBytes = 16 << 20

// Extent is a range of an object's bytes.
type Extent struct {
	Object         Object
	Offset, Length int64
}

// Scheduler does all of a server's ranged reads. It is safe for concurrent use.
type Scheduler struct {
	budget  *budget.Budget
	sources *sourceCache
	pending pendingReads

	extents, requests, bytesRead, bytesReturned, bytesShared prometheus.Counter
}

// NewScheduler returns a scheduler whose buffers come from memory.
func NewScheduler(memory *budget.Budget, registerer prometheus.Registerer) *Scheduler {
	return &Scheduler{
		budget:        memory,
		sources:       newSourceCache(registerer),
		pending:       pendingReads{byObject: map[Object][]*pendingRead{}},
		extents:       newCounter(registerer, "scheduler_ranges_total", "Ranges that were asked for, before merging."),
		requests:      newCounter(registerer, "scheduler_requests_total", "Ranged requests to any store, after merging and sharing."),
		bytesRead:     newCounter(registerer, "scheduler_read_bytes_total", "Bytes read from stores, gaps included."),
		bytesReturned: newCounter(registerer, "scheduler_returned_bytes_total", "Bytes delivered to readers, repeats included."),
		bytesShared:   newCounter(registerer, "scheduler_shared_bytes_total", "Bytes taken from another reader's request."),
	}
}

// Close closes the cached sources; those in use close when their reads end.
func (s *Scheduler) Close() { s.sources.close() }

// Forget closes the cached sources whose keys start with keyPrefix, so that the
// disk space of deleted files is free at once.
func (s *Scheduler) Forget(store *Store, keyPrefix string) { s.sources.forget(store, keyPrefix) }

// Submit prepares to read groups, each of which arrives end to end in one buffer
// paid from account. Extents may repeat, overlap, be empty (their Object is then
// ignored) and name many objects. groups must not change until the reading is closed.
func (s *Scheduler) Submit(
	ctx context.Context, account *budget.Account, groups [][]Extent, options ReadOptions,
) *Reading {
	return newReading(ctx, s, account, groups, newPolicy(groups, options, s.budget))
}

// Plan is what a reading costs.
type Plan struct {
	Objects, Requests int64
	// BytesRead counts gaps, and counts once what one request reads for several extents.
	BytesRead     int64
	BytesReturned int64
}

// Explain returns what Submit would ask of the stores, with no other reader about.
func (s *Scheduler) Explain(groups [][]Extent, options ReadOptions) Plan {
	var plan Plan
	for _, group := range groups {
		plan.BytesReturned = saturatingAdd(plan.BytesReturned, groupBytes(group))
	}
	p := newPolicy(groups, options, s.budget)
	objects := map[Object]struct{}{}
	for next := 0; next < len(groups); {
		w := planWindow(groups, next, &p)
		next = w.end
		for _, object := range w.objects {
			objects[object] = struct{}{}
		}
		plan.Requests += int64(len(w.requests))
		for _, r := range w.requests {
			plan.BytesRead = saturatingAdd(plan.BytesRead, r.end-r.start)
		}
	}
	plan.Objects = int64(len(objects))
	return plan
}

// ReadExtents reads pages and metadata, which the caller keeps and the budget does
// not count. It merges and shares as Submit does, and fails if any extent does.
func (s *Scheduler) ReadExtents(ctx context.Context, extents []Extent) ([][]byte, error) {
	return s.readExtents(ctx, extents, ReadOptions{})
}

func (s *Scheduler) readExtents(ctx context.Context, extents []Extent, options ReadOptions) ([][]byte, error) {
	if err := s.checkLargeRead(ctx, extents); err != nil {
		return nil, err
	}
	groups := make([][]Extent, len(extents))
	for i := range extents {
		groups[i] = extents[i : i+1]
	}
	p := newPolicy(groups, options, s.budget)
	p.windowBytes, p.aheadBytes, p.aheadGroups = math.MaxInt64, math.MaxInt64, math.MaxInt
	reading := newReading(ctx, s, nil, groups, p)
	defer reading.Close()
	results := make([][]byte, len(extents))
	for i := range results {
		delivery, err := reading.Next()
		if err == nil {
			err = delivery.Failed[0]
		}
		if err != nil {
			return nil, err
		}
		results[i] = delivery.Buffer.Bytes()
	}
	return results, nil
}

func (s *Scheduler) checkLargeRead(ctx context.Context, extents []Extent) error {
	total := groupBytes(extents)
	if total < checkedReadBytes {
		return nil
	}
	sizes := map[Object]int64{}
	for _, e := range extents {
		if e.Length == 0 {
			continue
		}
		size, known := sizes[e.Object]
		if !known {
			var err error
			if size, err = s.Size(ctx, e.Object); err != nil {
				return err
			}
			sizes[e.Object] = size
		}
		if !e.possible() || e.Offset+e.Length > size {
			return errShort(e)
		}
	}
	return budget.CheckSize(total)
}

func errShort(e Extent) error {
	return fmt.Errorf("%s: %d bytes at offset %d: %w", e.Object.Key, uint64(e.Length), uint64(e.Offset), ErrShort)
}

// Size returns an object's size, as it is now.
func (s *Scheduler) Size(ctx context.Context, object Object) (int64, error) {
	info, err := object.Store.Stat(ctx, object.Key)
	return info.Size, err
}

func newCounter(registerer prometheus.Registerer, name, help string) prometheus.Counter {
	return promauto.With(registerer).NewCounter(prometheus.CounterOpts{Name: "lance_flight_" + name, Help: help})
}
