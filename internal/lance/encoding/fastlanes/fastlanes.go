// Package fastlanes packs blocks of 1,024 unsigned integers into fewer bits each, in the FastLanes order.
//
// A block of T-bit integers has 1024/T lanes. Word k of lane l is word k*lanes+l of the packed block. A lane's words,
// joined lowest first, hold T values, and rowStart says where each of them belongs. All lanes shift alike, so the code
// handles as many at once as fit 64 bits.
package fastlanes

import (
	"math"
	"unsafe"
)

// BlockSize is the number of integers in a block.
const BlockSize = 1024

// Word is an integer type that can be packed.
type Word interface {
	uint8 | uint16 | uint32 | uint64
}

// Bits returns the width of T.
func Bits[T Word]() int { return 8 * int(unsafe.Sizeof(T(0))) }

// PackedWords returns the length of a block that is packed at width bits a value.
func PackedWords[T Word](width int) int { return BlockSize * width / Bits[T]() }

// row holds one word of every lane.
type row [BlockSize / 64]uint64

func rowAt[T Word](words []T, start int) *row {
	return (*row)(unsafe.Pointer(unsafe.SliceData(words[start : start+BlockSize/Bits[T]()])))
}

var rowOrder = [8]int{0, 4, 2, 6, 1, 5, 3, 7}

// rowStart returns the place in the block of lane 0's value number i; the other lanes follow it.
func rowStart(i int) int { return 16*rowOrder[i>>3&7] + 128*(i&7) }

// split describes where value number i of every lane is: its first low bits at shift in one word, and the rest in the next.
type split struct {
	word              int
	shift, low        uint
	lowMask, highMask uint64
}

// everyLane has the lowest bit set of each T in 64 bits.
func everyLane[T Word]() uint64 { return math.MaxUint64 / uint64(^T(0)) }

func splitOf[T Word](i, width int) split {
	bits := Bits[T]()
	shift := i * width & (bits - 1)
	low := min(width, bits-shift)
	return split{
		word: i * width / bits * (BlockSize / bits), shift: uint(shift), low: uint(low),
		lowMask: (1<<low - 1) * everyLane[T](), highMask: (1<<(width-low) - 1) * everyLane[T](),
	}
}

// Unpack fills block, of BlockSize values, from PackedWords(width) words. The width is at most that of T.
func Unpack[T Word](block, packed []T, width int) {
	block, packed = block[:BlockSize], packed[:PackedWords[T](width)]
	switch {
	case width == 0:
		clear(block)
	case hasSIMD:
		unpackSIMD(rowAt(block, 0), rowAt(packed, 0), Bits[T](), width, everyLane[T]())
	default:
		unpackPlain(block, packed, width)
	}
}

func unpackPlain[T Word](block, packed []T, width int) {
	for i := range Bits[T]() {
		s := splitOf[T](i, width)
		out, low := rowAt(block, rowStart(i)), rowAt(packed, s.word)
		shift, rest, lowMask, highMask := s.shift&63, s.low&63, s.lowMask, s.highMask
		if highMask == 0 {
			for j := 0; j < len(out); j += 4 {
				out[j], out[j+1] = low[j]>>shift&lowMask, low[j+1]>>shift&lowMask
				out[j+2], out[j+3] = low[j+2]>>shift&lowMask, low[j+3]>>shift&lowMask
			}
			continue
		}
		high := rowAt(packed, s.word+BlockSize/Bits[T]())
		for j := range out {
			out[j] = low[j]>>shift&lowMask | (high[j]&highMask)<<rest
		}
	}
}

// Pack fills PackedWords(width) words from block, whose BlockSize values must fit width bits.
func Pack[T Word](packed, block []T, width int) {
	if width == 0 {
		return
	}
	clear(packed[:PackedWords[T](width)])
	for i := range Bits[T]() {
		s := splitOf[T](i, width)
		in, low := rowAt(block, rowStart(i)), rowAt(packed, s.word)
		for j := range in {
			low[j] |= (in[j] & s.lowMask) << (s.shift & 63)
		}
		if s.highMask != 0 {
			high := rowAt(packed, s.word+BlockSize/Bits[T]())
			for j := range in {
				high[j] |= in[j] >> (s.low & 63) & s.highMask
			}
		}
	}
}
