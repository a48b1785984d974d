package storetest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// OpenFilesIn counts this process's descriptors of files whose paths start with
// prefix, deleted ones included.
func OpenFilesIn(t *testing.T, prefix string) (count int) {
	descriptors, err := filepath.Glob("/proc/self/fd/*")
	require.NoError(t, err)
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); strings.HasPrefix(target, prefix) {
			count++
		}
	}
	return count
}
