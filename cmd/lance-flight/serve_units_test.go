package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSizesTakeBinaryAndDecimalUnits(t *testing.T) {
	for text, want := range map[string]byteSize{
		"512MiB": 512 << 20, "512Mi": 512 << 20, "512m": 512 << 20, "1.5 GiB": 3 << 29, "2GB": 2e9, "1048576": 1 << 20,
		"": 0, "MiB": 0, "-1GiB": 0, "0": 0, "5 parsecs": 0, "1e30": 0, "NaN": 0, "NaN GiB": 0,
	} {
		var got byteSize
		err := got.Set(text)
		require.Equal(t, want, got, text)
		require.Equal(t, want == 0, err != nil, text)
	}
}
