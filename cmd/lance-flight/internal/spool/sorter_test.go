package spool

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRecordsComeBackInOrder(t *testing.T) {
	for _, count := range []int{0, 5, runRecords, 2*runRecords + 3} {
		var sorter Sorter
		var want, got []Record
		for range count {
			want = append(want, Record{rand.Uint64N(9), rand.Uint64(), 1, 2})
			sorter.Add(want[len(want)-1])
		}
		for record, err := range sorter.Sorted() {
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, record)
		}
		sorter.Close()
		slices.SortFunc(want, compare)
		require.True(t, slices.Equal(want, got), count)
	}
}
