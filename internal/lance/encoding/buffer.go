package encoding

import (
	"math"
	"math/bits"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/wire"
)

const (
	// maxBufferBytes bounds every buffer. No Flight message could carry a larger one.
	maxBufferBytes = math.MaxInt32
	// maxSpareBytes bounds what a buffer takes beyond its need on the strength of an estimate.
	maxSpareBytes = 32 << 20
)

// errTooLarge is what a buffer panics with when it would pass its bound, so that appends need no error result.
// catchTooLarge turns it back into an error before it leaves the package.
var errTooLarge = wire.Errorf(wire.TooLarge, "one column of these rows takes more than 2 GiB")

func catchTooLarge(err *error) {
	switch caught := recover(); caught {
	case nil:
	case errTooLarge:
		*err = errTooLarge
	default:
		panic(caught)
	}
}

// product multiplies sizes that may come from a file, and gives up where the result could not be allocated.
func product(count, size int) int {
	high, low := bits.Mul64(uint64(count), uint64(size))
	if high != 0 || low > 8*maxBufferBytes {
		panic(errTooLarge)
	}
	return int(low)
}

func bytesForBits(count int) int { return (count + 7) / 8 }

func padTo(size, alignment int) int { return (size + alignment - 1) / alignment * alignment }

func sizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// view reinterprets bytes as little-endian integers, which is the order of every machine that we build for.
func view[T any](data []byte) []T {
	size := sizeOf[T]()
	if len(data) < size {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/size)
}

// bytesOf is the inverse of view.
func bytesOf[T any](items []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(items))), len(items)*sizeOf[T]())
}

// Arena hands out the buffers of one read. Arrays keep their own references, so Release always follows.
type Arena struct {
	mem     memory.Allocator
	buffers []*buffer
}

// NewArena returns an arena that allocates from mem.
func NewArena(mem memory.Allocator) *Arena { return &Arena{mem: mem} }

// Release drops the arena's references.
func (a *Arena) Release() {
	for _, b := range a.buffers {
		b.owner.Release()
	}
	a.buffers = nil
}

// buffer is a growing run of bytes that becomes an Arrow buffer without a copy. With no arena it lives on the Go heap.
type buffer struct {
	bytes []byte
	arena *Arena
	owner *memory.Buffer
}

// extend adds size bytes of undefined content and returns them. If it must grow, it aims at the expected total.
func (b *buffer) extend(size, expected int) []byte {
	start := len(b.bytes)
	if size > cap(b.bytes)-start {
		b.grow(size, expected)
	}
	b.bytes = b.bytes[:start+size]
	return b.bytes[start:]
}

func (b *buffer) grow(size, expected int) {
	length := len(b.bytes)
	if size > maxBufferBytes-length {
		panic(errTooLarge)
	}
	need := length + size
	capacity := min(max(need, min(expected, 2*need+maxSpareBytes), length+length/2), maxBufferBytes)
	if b.arena == nil {
		if capacity > maxReusedBytes {
			capacity += capacity / 64 // for zipInPlace
		}
		b.bytes = append(make([]byte, 0, max(capacity, 2*length)), b.bytes...)
		return
	}
	owner := memory.NewResizableBuffer(b.arena.mem)
	owner.Reserve(capacity)
	b.bytes = append(owner.Buf()[:0:owner.Cap()], b.bytes...)
	if b.owner == nil {
		b.arena.buffers = append(b.arena.buffers, b)
	} else {
		b.owner.Release()
	}
	b.owner = owner
}

// adopt makes data, which nobody will change, the content of an unused buffer. It reports whether it could.
func (b *buffer) adopt(data []byte) bool {
	if b.arena == nil || b.bytes != nil || uintptr(unsafe.Pointer(unsafe.SliceData(data)))%8 != 0 {
		return false
	}
	b.bytes = data[:len(data):len(data)]
	return true
}

func (b *buffer) truncate(length int) { b.bytes = b.bytes[:length] }

// appendBits copies count bits of source to bit number at, which is the end of the buffer's bits.
func (b *buffer) appendBits(at int, source bitmap, count, expected int) {
	clear(b.extend(bytesForBits(at+count)-len(b.bytes), expected))
	if count >= 64 {
		bitutil.CopyBitmap(source.bytes, source.offset, count, b.bytes, at)
		return
	}
	for i := range count {
		bitutil.SetBitTo(b.bytes, at+i, source.isSet(i))
	}
}

// arrow returns the buffer's content, for an array to retain. The arena holds the only other reference.
func (b *buffer) arrow() *memory.Buffer {
	if b.owner == nil {
		return memory.NewBufferBytes(b.bytes)
	}
	b.owner.ResizeNoShrink(len(b.bytes))
	return b.owner
}

// bitmap is a run of bits that need not start on a byte.
type bitmap struct {
	bytes  []byte
	offset int
}

func (b bitmap) isSet(i int) bool { return bitutil.BitIsSet(b.bytes, b.offset+i) }

func (b bitmap) skip(count int) bitmap { return bitmap{b.bytes, b.offset + count} }

// nullMask is a validity bitmap in which whatever was never mentioned is valid, so that data without nulls costs nothing.
type nullMask struct {
	buffer
	// expected is about how many bits there will be.
	expected int
}

// cover makes the first count bits exist.
func (m *nullMask) cover(count int) {
	if missing := bytesForBits(count) - len(m.bytes); missing > 0 {
		fill(m.extend(missing, bytesForBits(m.expected)), 0xff)
	}
}

func (m *nullMask) setNull(i int) {
	if i>>3 >= len(m.bytes) {
		m.cover(i + 1)
	}
	m.bytes[i>>3] &^= 1 << (i & 7)
}

func (m *nullMask) setNulls(start, count int) {
	if count > 0 {
		m.cover(start + count)
		bitutil.SetBitsTo(m.bytes, int64(start), int64(count), false)
	}
}

func (m *nullMask) isNull(i int) bool {
	return i>>3 < len(m.bytes) && m.bytes[i>>3]&(1<<(i&7)) == 0
}

// copyFrom takes count bits of validity for the places from start on.
func (m *nullMask) copyFrom(start int, validity bitmap, count int) {
	if validity.bytes == nil || bitutil.CountSetBits(validity.bytes, validity.offset, count) == count {
		return
	}
	m.cover(start + count)
	bitutil.CopyBitmap(validity.bytes, validity.offset, count, m.bytes, start)
}

// finish returns the validity buffer of count slots, which is nil if none is null, and the number of nulls.
func (m *nullMask) finish(count int) (*memory.Buffer, int) {
	if len(m.bytes) == 0 {
		return nil, 0
	}
	m.cover(count)
	nulls := count - bitutil.CountSetBits(m.bytes, 0, count)
	if nulls == 0 {
		return nil, 0
	}
	return m.arrow(), nulls
}
