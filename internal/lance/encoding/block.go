package encoding

import (
	"errors"

	"github.com/lance-flight/lance-flight/internal/lance/encoding/fsst"
)

// block is a view of consecutive values with every codec undone but FSST, which is cheaper to undo for a part.
// Whoever makes one has checked that its buffers hold count values.
type block struct {
	count int
	data  []byte

	// itemBits is the width of a fixed-width value, or of one item if the values are fixed-size lists.
	// It is 0 if every item is null, and then there is no data.
	itemBits int
	// firstBit is where booleans start in data.
	firstBit int
	// lists describes the fixed-size lists around the items, outermost first.
	lists []blockList

	// A variable-width block has count+1 offsets into data, in one of these.
	offsets     []int32
	wideOffsets []int64
	symbols     *fsst.Table

	// fields holds the children of a packed struct.
	fields []block
}

type blockList struct {
	size int
	// validity is that of the list's items. It has no bytes if all are valid.
	validity bitmap
}

func (b *block) isVariable() bool { return b.offsets != nil || b.wideOffsets != nil }

// items returns how many items make one value.
func (b *block) items() int {
	items := 1
	for _, list := range b.lists {
		items = product(items, list.size)
	}
	return items
}

var booleanBytes = [2]byte{0, 1}

// at returns the bytes of a value that is no list. A boolean is one byte.
func (b *block) at(i int) []byte {
	switch {
	case b.offsets != nil:
		return b.data[b.offsets[i]:b.offsets[i+1]]
	case b.wideOffsets != nil:
		return b.data[b.wideOffsets[i]:b.wideOffsets[i+1]]
	case b.itemBits != 1:
		return b.data[i*b.itemBits/8 : (i+1)*b.itemBits/8]
	case bitmap{b.data, b.firstBit}.isSet(i):
		return booleanBytes[1:]
	}
	return booleanBytes[:1]
}

type offset interface{ int32 | int64 }

var (
	errTruncated  = errors.New("truncated")
	errBadOffsets = errors.New("offsets are out of order or out of bounds")
)

// variableBlock checks count+1 stored offsets against the data that they point into.
func variableBlock(offsets []byte, offsetBits, count int, data []byte) (block, error) {
	if len(offsets)/(offsetBits/8) <= count {
		return block{}, errTruncated
	}
	b := block{count: count, data: data}
	if offsetBits == 32 {
		b.offsets = view[int32](offsets)[:count+1]
		return b, checkOffsets(b.offsets, len(data))
	}
	b.wideOffsets = view[int64](offsets)[:count+1]
	return b, checkOffsets(b.wideOffsets, len(data))
}

func checkOffsets[T offset](offsets []T, limit int) error {
	previous := T(0)
	for _, next := range offsets {
		if next < previous {
			return errBadOffsets
		}
		previous = next
	}
	if int64(previous) > int64(limit) {
		return errBadOffsets
	}
	return nil
}

// flatBlock checks that data holds count values of that width.
func flatBlock(data []byte, bits, count int) (block, error) {
	size := bytesForBits(product(count, bits))
	if len(data) < size {
		return block{}, errTruncated
	}
	return block{count: count, data: data[:size], itemBits: bits}, nil
}
