package fastlanes

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// checkWidths holds Pack and Unpack against the layout as it is defined, one bit at a time.
func checkWidths[T Word](t *testing.T) {
	bits, random := Bits[T](), rand.New(rand.NewPCG(1, 2))
	lanes := BlockSize / bits
	for width := range bits + 1 {
		block, want := make([]T, BlockSize), make([]T, PackedWords[T](width))
		for lane := range lanes {
			for i := range bits {
				value := T(random.Uint64() >> (64 - width))
				block[16*[]int{0, 4, 2, 6, 1, 5, 3, 7}[i/8]+128*(i%8)+lane] = value
				for bit := range width {
					at := i*width + bit
					want[at/bits*lanes+lane] |= value >> bit & 1 << (at % bits)
				}
			}
		}
		packed, unpacked := make([]T, len(want)), make([]T, BlockSize)

		Pack(packed, block, width)
		Unpack(unpacked, want, width)

		require.Equal(t, want, packed, "%d of %d bits", width, bits)
		require.Equal(t, block, unpacked, "%d of %d bits", width, bits)
		if width > 0 {
			clear(unpacked)
			unpackPlain(unpacked, want, width)
			require.Equal(t, block, unpacked, "%d of %d bits, in plain Go", width, bits)
		}
	}
}

func TestEveryWidthOfEveryType(t *testing.T) {
	checkWidths[uint8](t)
	checkWidths[uint16](t)
	checkWidths[uint32](t)
	checkWidths[uint64](t)
}
