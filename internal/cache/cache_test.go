package cache_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/internal/cache"
)

type block struct{ size int64 }

func (b *block) MemorySize() int64 { return b.size }

func TestTheLeastRecentlyUsedGoesFirstAndGrowthCounts(t *testing.T) {
	c := cache.New[string, *block]("test", 25_000, nil)
	has := func(key string) bool { _, ok := c.Get(key); return ok }
	a := &block{10_000}
	c.Put("a", a)
	c.Put("b", &block{10_000})
	require.True(t, has("a"))
	c.Put("c", &block{10_000})
	require.False(t, has("b"))
	require.True(t, has("c"))

	a.size = 20_000
	require.True(t, has("a"))
	require.False(t, has("c"))

	c.Forget(func(key string) bool { return key == "a" })
	require.False(t, has("a"))
}
