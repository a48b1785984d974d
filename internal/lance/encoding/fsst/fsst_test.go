package fsst

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDecodeAgreesWithOneCodeAtATime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var table Table
	for code := range escape {
		table.symbols[code] = random.Uint64()
		table.lengths[code] = uint8(1 + random.IntN(symbolBytes))
	}
	for range 2000 {
		var codes, text []byte
		starts := map[int]uint32{}
		escapeOdds := 1 + random.IntN(30)
		for range random.IntN(50) {
			starts[len(codes)] = uint32(len(text))
			if random.IntN(escapeOdds) == 0 {
				literal := byte(escape - random.IntN(2))
				codes = append(codes, escape, literal)
				text = append(text, literal)
				continue
			}
			code := byte(random.IntN(escape))
			codes = append(codes, code)
			for i := range table.lengths[code] {
				text = append(text, byte(table.symbols[code]>>(8*i)))
			}
		}
		starts[len(codes)] = uint32(len(text))

		out, found := make([]byte, MaxDecodedLen(len(codes))), make([]uint32, len(codes)+1)
		require.Equal(t, string(text), string(out[:table.Decode(out, found, codes)]))
		for code, start := range starts {
			require.Equal(t, start, found[code])
		}
	}
}
