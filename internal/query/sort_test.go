package query

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/wire"
)

const entryBytes = 2 + addressBytes + entryOverhead

func sortKeys(t *testing.T, keys []uint16, wanted int, maxBytes int64) ([]uint64, error) {
	memory := budget.New(1<<30, nil)
	s := &sorter{ctx: t.Context(), account: memory.NewAccount(t.Context()), wanted: wanted, maxBytes: maxBytes}
	defer s.account.Close()
	for address, key := range keys {
		if err := s.add(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint16(nil, key), uint64(address))); err != nil {
			return nil, err
		}
		require.LessOrEqual(t, memory.Used(), maxBytes+paymentBytes)
	}
	addresses := s.finish()
	require.Equal(t, int64(len(addresses))*addressBytes, memory.Used())
	return addresses, nil
}

func TestTheFirstRowsAreFoundInLittleMoreThanTheirOwnMemory(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	shapes := map[string]func(row int) uint16{
		"many ties":         func(int) uint16 { return uint16(random.IntN(50)) },
		"each row the best": func(row int) uint16 { return uint16(60_000 - row) },
	}
	for name, shape := range shapes {
		keys, want := make([]uint16, 5000), make([]uint64, 5000)
		for row := range keys {
			keys[row], want[row] = shape(row), uint64(row)
		}
		slices.SortStableFunc(want, func(a, b uint64) int { return cmp.Compare(keys[a], keys[b]) })
		for _, wanted := range []int{1, 10, 2000, 5000, 9000} {
			got, err := sortKeys(t, keys, wanted, int64(wanted+wanted/4+2)*entryBytes)
			require.NoError(t, err, name)
			require.Equal(t, want[:min(wanted, len(want))], got, name)
		}
	}
}

func TestASortBeyondItsShareIsTooLarge(t *testing.T) {
	_, err := sortKeys(t, make([]uint16, 1000), 1000, 999*entryBytes)
	require.Equal(t, wire.TooLarge, wire.ReasonOf(err))
}
