// Package fastlanes packs blocks of 1,024 unsigned integers into fewer bits each, in the FastLanes order.
//
// A block of T-bit integers has 1024/T lanes. Word k of lane l is word k*lanes+l of the packed block. A lane's words,
// joined lowest first, hold T values, and rowStart says where each of them belongs.
package fastlanes

import "unsafe"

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

// rowStart returns the place in the block of lane 0's value number row; the other lanes follow it.
func rowStart(row int) int {
	order := [8]int{0, 4, 2, 6, 1, 5, 3, 7}
	return 16*order[row/8] + 128*(row%8)
}

// Unpack fills block, of BlockSize values, from PackedWords(width) words.
func Unpack[T Word](block, packed []T, width int) {
	if width == 0 {
		clear(block[:BlockSize])
		return
	}
	bits := Bits[T]()
	lanes := BlockSize / bits
	mask := ^T(0) >> (bits - width)
	for row := range bits {
		word, shift := row*width/bits, uint(row*width%bits)&63
		out := block[rowStart(row):][:lanes]
		low := packed[word*lanes:][:lanes]
		if int(shift)+width <= bits {
			for lane := range out {
				out[lane] = low[lane] >> shift & mask
			}
			continue
		}
		high := packed[(word+1)*lanes:][:lanes]
		rest := (uint(bits) - shift) & 63
		for lane := range out {
			out[lane] = (low[lane]>>shift | high[lane]<<rest) & mask
		}
	}
}

// Pack fills PackedWords(width) words from block, whose BlockSize values must fit width bits.
func Pack[T Word](packed, block []T, width int) {
	if width == 0 {
		return
	}
	clear(packed[:PackedWords[T](width)])
	bits := Bits[T]()
	lanes := BlockSize / bits
	for row := range bits {
		word, shift := row*width/bits, uint(row*width%bits)&63
		in := block[rowStart(row):][:lanes]
		low := packed[word*lanes:][:lanes]
		for lane, value := range in {
			low[lane] |= value << shift
		}
		if int(shift)+width > bits {
			high := packed[(word+1)*lanes:][:lanes]
			rest := (uint(bits) - shift) & 63
			for lane, value := range in {
				high[lane] |= value >> rest
			}
		}
	}
}
