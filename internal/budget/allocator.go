package budget

// minPooledBytes is the size below which the heap is as quick as the pool.
const minPooledBytes = 16 << 10

// Allocator is an Arrow allocator on a budget's pool of buffers, for memory that its caller has paid for. What it
// hands out holds whatever the last user left.
type Allocator struct{ budget *Budget }

// Allocator returns the allocator on the budget's pool.
func (b *Budget) Allocator() Allocator { return Allocator{b} }

// Allocate returns n bytes.
func (a Allocator) Allocate(n int) []byte {
	if n < minPooledBytes {
		return make([]byte, n)
	}
	return a.budget.takeBuffer(int64(n))
}

// Reallocate moves data to n bytes.
func (a Allocator) Reallocate(n int, data []byte) []byte {
	moved := a.Allocate(n)
	copy(moved, data)
	a.Free(data)
	return moved
}

// Free takes back what Allocate returned.
func (a Allocator) Free(data []byte) {
	if len(data) >= minPooledBytes {
		a.budget.putBuffer(data)
	}
}
