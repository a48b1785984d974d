package progress

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWorkOfAnEarlierRunCountsForTheShareAndNotForTheRate(t *testing.T) {
	bar := &Bar{label: "put", totalRows: 8, totalBytes: 8 << 20}
	bar.Skip(2, 2<<20)
	bar.Add(2, 2<<20)
	require.Equal(t, "put [==========          ]  50%  4/8 rows  4.0 MiB  1.0 MiB/s  4s left", bar.line(80, 2*time.Second))
	require.Len(t, bar.line(20, time.Second), 20)
	require.Equal(t, "get  0 rows", (&Bar{label: "get"}).line(80, 0))
}

func TestBytes(t *testing.T) {
	for size, want := range map[uint64]string{0: "0 B", 1023: "1023 B", 1536: "1.5 KiB", 1<<20 - 1: "1.0 MiB", 1<<64 - 1: "16.0 EiB"} {
		require.Equal(t, want, Bytes(size))
	}
}
