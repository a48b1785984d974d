package diskcache

import "time"

// Training reads every row once before it reads any again, so what was read last is needed last, and a cache that
// evicts it for the next miss hardly ever hits. A full cache therefore keeps what it has, and makes room only at the
// cost of a dataset that is idle or has more than its share.
const (
	// A dataset is idle after this long without a read, or once others have missed that part of the cache's size.
	idleTime      = time.Minute
	idleSizeParts = 3
	// One in this many of the bytes that a dataset has no room for replaces its own, so that it can move on.
	turnover = 32

	segmentsWhenFull = 64
	minSegmentBytes  = 64 << 10
	maxSegmentBytes  = 64 << 20

	// newSegmentBytes bounds what a piece takes beyond its blocks: its records, and two files that it may begin.
	newSegmentBytes = 4 * diskBlockBytes
)

func (c *Cache) segmentBytes() int64 {
	return min(max(c.config.Size/segmentsWhenFull, minSegmentBytes), maxSegmentBytes)
}

func (c *Cache) noteRead(d *dataset, now time.Time) {
	d.lastRead = now
	d.missedWhenRead = c.missed
}

func (s *segment) touch(now time.Time) {
	s.lastUsed = now
	s.dataset.segments.MoveToBack(s.element)
}

// admit makes room for a piece, or refuses it.
func (c *Cache) admit(d *dataset, length int64, w *warming) bool {
	need := usage{storedBytes(length) + newSegmentBytes, pieceMemory}
	for c.used.plus(need).exceeds(c.limit) {
		victim := c.victim(d, w)
		if victim == nil {
			d.credit += need.disk - newSegmentBytes
			return false
		}
		c.evict(victim)
	}
	return true
}

// victim returns the segment that gives way to a dataset's piece, if any does.
func (c *Cache) victim(d *dataset, w *warming) *segment {
	c.mu.Lock()
	defer c.mu.Unlock()
	stalest, largest := c.rivals(d)
	own := d.oldest()
	switch {
	case stalest != nil && c.isIdle(stalest):
		return stalest.oldest()
	case largest != nil && largest.bytes > d.bytes+2*largest.oldest().used.disk:
		return largest.oldest()
	case own == nil:
		return largest.oldest()
	case w != nil && own.lastUsed.Before(w.began):
		return own
	case w == nil && d.credit >= turnover*own.used.disk:
		d.credit = 0
		return own
	}
	return nil
}

// rivals returns, of the other datasets that hold anything, the one that was read longest ago and the largest.
func (c *Cache) rivals(d *dataset) (stalest, largest *dataset) {
	for _, other := range c.datasets {
		if other == d || other.segments.Len() == 0 {
			continue
		}
		if stalest == nil || other.lastRead.Before(stalest.lastRead) {
			stalest = other
		}
		if largest == nil || other.bytes > largest.bytes {
			largest = other
		}
	}
	return stalest, largest
}

func (c *Cache) isIdle(d *dataset) bool {
	return c.missed-d.missedWhenRead > c.used.disk/idleSizeParts || time.Since(d.lastRead) > idleTime
}

func (d *dataset) oldest() *segment {
	if d == nil || d.segments.Len() == 0 {
		return nil
	}
	return d.segments.Front().Value.(*segment)
}

func (c *Cache) evict(s *segment) {
	c.metrics.evictions.Inc()
	c.metrics.evictedBytes.Add(float64(s.used.disk))
	c.drop(s)
}
