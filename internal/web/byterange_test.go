package web

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseRange(t *testing.T) {
	const huge = "99999999999999999999999"
	for header, want := range map[string]byteRange{
		"bytes=0-0": {0, 1}, "bytes=2-5": {2, 4}, "Bytes= 7-": {7, 3}, "bytes=9-" + huge: {9, 1},
		"bytes=-3": {7, 3}, "bytes=-" + huge: {0, 10},
	} {
		got, err := parseRange(header, 10)
		require.NoError(t, err, header)
		require.Equal(t, want, got, header)
	}
	for _, header := range []string{"bytes=10-", "bytes=10-20", "bytes=-0", "bytes=" + huge + "-"} {
		_, err := parseRange(header, 10)
		require.ErrorIs(t, err, errPastTheEnd, header)
	}
	for _, header := range []string{"", "bytes=", "bytes=-", "bytes=5-2", "bytes=0-1,3-4", "bytes=+1-2", "bytes=--1", "rows=0-1"} {
		_, err := parseRange(header, 10)
		require.ErrorIs(t, err, errNoRange, header)
	}
}

func TestRangesOfAnEmptyBlob(t *testing.T) {
	_, err := parseRange("bytes=0-", 0)
	require.ErrorIs(t, err, errNoRange)
	_, err = parseRange("bytes=1-", 0)
	require.ErrorIs(t, err, errPastTheEnd)
}
