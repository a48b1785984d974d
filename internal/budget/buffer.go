package budget

import (
	"context"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lance-flight/lance-flight/wire"
)

const (
	// Sizes are rounded up to one of four classes per doubling, between these two.
	minClassShift = 9
	maxClassShift = 26
	classCount    = 4*(maxClassShift-minClassShift) + 1

	// maxBufferBytes is past any message, so only a corrupt size reaches it.
	maxBufferBytes = 4 << 30

	// An idle buffer is dropped after one or two of these.
	trimInterval = 5 * time.Second
)

// Buffer is pooled memory that an account has paid for. It starts out holding
// whatever its last user left, so write all of it before sending any.
type Buffer struct {
	data     []byte
	account  *Account // nil for memory that the garbage collector owns
	released atomic.Bool
}

// NewBuffer waits for n bytes of the budget, and returns a buffer of that length.
func (a *Account) NewBuffer(ctx context.Context, n int64) (*Buffer, error) {
	if err := CheckSize(n); err != nil {
		return nil, err
	}
	if err := a.Acquire(ctx, Cost(n)); err != nil {
		return nil, err
	}
	return a.PaidBuffer(n), nil
}

// CheckSize refuses a length that no buffer may have.
func CheckSize(n int64) error {
	if n < 0 || n > maxBufferBytes {
		return wire.Errorf(wire.TooLarge,
			"cannot hold %d bytes in memory at once; the most is %d", uint64(n), int64(maxBufferBytes))
	}
	return nil
}

// PaidBuffer is NewBuffer once Cost(n) is acquired. A nil account gives memory that no budget counts.
func (a *Account) PaidBuffer(n int64) *Buffer {
	if a == nil || n == 0 {
		return &Buffer{data: make([]byte, n)}
	}
	return &Buffer{data: a.budget.takeBuffer(n), account: a}
}

// takeBuffer returns n bytes that have been paid for, and putBuffer takes them back before that is released.
func (b *Budget) takeBuffer(n int64) []byte {
	class, size := sizeClass(n)
	data := b.pool.take(class)
	if data == nil {
		b.pool.shrink(b.limit - b.Used())
		data = make([]byte, size)
	}
	return data[:n]
}

func (b *Budget) putBuffer(data []byte) {
	class, size := sizeClass(int64(len(data)))
	b.pool.put(class, data[:size], b.limit-b.Used()+size)
}

// Bytes returns the buffer's memory, which is valid until Release.
func (b *Buffer) Bytes() []byte { return b.data[:len(b.data):len(b.data)] }

// Release returns the memory and its share of the budget. It may be called from
// any goroutine, more than once, and after the account is closed.
func (b *Buffer) Release() {
	if b == nil || b.account == nil || b.released.Swap(true) {
		return
	}
	// Pooled first, so that the waiter whom this wakes finds it there.
	b.account.budget.putBuffer(b.data)
	b.account.Release(Cost(int64(len(b.data))))
}

// Cost is what a buffer of n bytes takes of the budget.
func Cost(n int64) int64 {
	if n == 0 {
		return 0
	}
	_, size := sizeClass(n)
	return size
}

// sizeClass returns the class that holds n bytes and its size, or classCount and
// n for a buffer too large to pool.
func sizeClass(n int64) (class int, size int64) {
	if n <= 1<<minClassShift {
		return 0, 1 << minClassShift
	}
	if n > 1<<maxClassShift {
		return classCount, n
	}
	shift := bits.Len64(uint64(n-1)) - 1 // 1<<shift < n <= 2<<shift
	quarters := (n-1)>>(shift-2) + 1     // 5 to 8
	return 4*(shift-minClassShift) + int(quarters) - 4, quarters << (shift - 2)
}

// bufferPool keeps idle buffers. Unlike sync.Pool it knows how much it holds.
type bufferPool struct {
	mu      sync.Mutex
	classes [classCount]struct {
		idle   [][]byte // the most recently used last
		unused int      // how many have lain idle since the last trim
	}
	bytes   int64
	trimmer *time.Timer // runs while anything is idle
}

func (p *bufferPool) idleBytes() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bytes
}

func (p *bufferPool) take(class int) []byte {
	if class == classCount {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.pop(class)
}

func (p *bufferPool) pop(class int) []byte {
	c := &p.classes[class]
	last := len(c.idle) - 1
	if last < 0 {
		return nil
	}
	data := c.idle[last]
	c.idle = slices.Delete(c.idle, last, last+1)
	c.unused = min(c.unused, last)
	p.bytes -= int64(len(data))
	return data
}

// put keeps data unless the pool would then hold more than room.
func (p *bufferPool) put(class int, data []byte, room int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if class == classCount || p.bytes+int64(len(data)) > room {
		return
	}
	p.classes[class].idle = append(p.classes[class].idle, data)
	p.bytes += int64(len(data))
	if p.trimmer == nil {
		p.trimmer = time.AfterFunc(trimInterval, p.trim)
	}
}

// shrink drops buffers, the largest first, until the pool holds at most room.
func (p *bufferPool) shrink(room int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for class := classCount - 1; class >= 0 && p.bytes > room; {
		if p.pop(class) == nil {
			class--
		}
	}
}

func (p *bufferPool) trim() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for class := range p.classes {
		c := &p.classes[class]
		for range c.unused {
			p.pop(class)
		}
		c.unused = len(c.idle)
	}
	if p.bytes == 0 {
		p.trimmer = nil
	} else {
		p.trimmer.Reset(trimInterval)
	}
}
