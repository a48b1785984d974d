package encoding

import "sync"

const (
	scratchBytes = 64 << 10
	// maxPooledScratch keeps one huge value from pinning its memory in the pool.
	maxPooledScratch = 4 << 20
	// cellBatch is how many entries of a full-zip page are decoded together, so that their bytes stay in the CPU's cache.
	cellBatch = 512
)

// scratch is the short-lived memory of decoding one chunk. The zero value serves for results that are kept.
type scratch struct {
	slab []byte
}

var scratchPool = sync.Pool{New: func() any { return &scratch{slab: make([]byte, 0, scratchBytes)} }}

func borrowScratch() *scratch { return scratchPool.Get().(*scratch) }

func (s *scratch) giveBack() {
	if cap(s.slab) <= maxPooledScratch {
		s.reset()
		scratchPool.Put(s)
	}
}

// reset lets all that was taken be handed out again.
func (s *scratch) reset() { s.slab = s.slab[:0] }

// take returns size bytes of undefined content, aligned for any integer.
func (s *scratch) take(size int) []byte {
	if size > maxBufferBytes {
		panic(errTooLarge)
	}
	padded := padTo(size, 8)
	if s.slab == nil || padded > cap(s.slab)-len(s.slab) {
		s.slab = make([]byte, 0, max(padded, min(2*cap(s.slab), maxPooledScratch)))
	}
	start := len(s.slab)
	s.slab = s.slab[:start+padded]
	return s.slab[start : start+size : start+size]
}
