package sql

import (
	"iter"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// newBitmap returns a bit for each row, in whole words.
func newBitmap(rows int, set bool) []byte {
	bitmap := arrow.GetBytes(make([]uint64, (rows+63)/64))
	if set {
		memory.Set(bitmap, 0xff)
	}
	return bitmap
}

// markRows returns the bitmap of the rows that pass a test. It does not branch on the answers.
func markRows(rows int, passes func(row int) bool) []byte {
	words := make([]uint64, (rows+63)/64)
	for i := range words {
		var word uint64
		for row := min(64*i+64, rows) - 1; row >= 64*i; row-- {
			var bit uint64
			if passes(row) {
				bit = 1
			}
			word = word<<1 | bit
		}
		words[i] = word
	}
	return arrow.GetBytes(words)
}

// Marked yields the rows whose bits are set in a bitmap of this package's, such as that of Predicate.Passing.
func Marked(bitmap []byte, rows int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range arrow.GetData[uint64](bitmap) {
			for ; word != 0; word &= word - 1 {
				if row := 64*i + bits.TrailingZeros64(word); row >= rows || !yield(row) {
					return
				}
			}
		}
	}
}

// validRows marks the rows in which none of the arrays is null.
func validRows(rows int, arrays ...arrow.Array) []byte {
	valid := newBitmap(rows, true)
	for _, values := range arrays {
		switch {
		case values.NullN() == values.Len():
			return newBitmap(rows, false)
		case values.NullN() > 0:
			bitutil.BitmapAnd(valid, values.NullBitmapBytes(), 0, int64(values.Data().Offset()), valid, 0, int64(rows))
		}
	}
	return valid
}
