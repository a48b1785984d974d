package scan

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/storetest"
)

func TestLargeBlocksAreOnlyForColumnsThatTheCacheHolds(t *testing.T) {
	engine := NewEngine(Config{Store: storetest.WrapRemote(blobstore.OpenMemory(), storetest.Delay(0)), CacheBytes: 128 << 20})
	require.EqualValues(t, largeBlockRows, engine.blockRows(1_000_000))
	require.EqualValues(t, smallBlockRows, engine.blockRows(100_000_000))
}
