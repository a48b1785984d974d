// Package cache keeps the most recently used values within a bound on their bytes.
package cache

import (
	"container/list"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Sized is a value that knows its memory. It may grow while it is cached: every hit measures it again.
type Sized interface{ MemorySize() int64 }

// entryOverhead stands for an entry's key, list element and map slot.
const entryOverhead = 256

// Cache is safe for concurrent use.
type Cache[K comparable, V Sized] struct {
	limit        int64
	hits, misses prometheus.Counter
	bytes        prometheus.Gauge

	mu      sync.Mutex
	used    int64
	entries map[K]*list.Element
	recent  list.List // of *entry, newest first
}

type entry[K comparable, V Sized] struct {
	key   K
	value V
	size  int64
}

// New returns a cache of at most limit bytes, whose metrics carry its name.
func New[K comparable, V Sized](name string, limit int64, registerer prometheus.Registerer) *Cache[K, V] {
	metrics, labels := promauto.With(registerer), prometheus.Labels{"cache": name}
	return &Cache[K, V]{
		limit: limit, entries: map[K]*list.Element{},
		hits: metrics.NewCounter(prometheus.CounterOpts{
			Name: "lance_flight_cache_hits_total", Help: "Look-ups that a metadata cache answered.", ConstLabels: labels,
		}),
		misses: metrics.NewCounter(prometheus.CounterOpts{
			Name: "lance_flight_cache_misses_total", Help: "Look-ups that a metadata cache could not answer.", ConstLabels: labels,
		}),
		bytes: metrics.NewGauge(prometheus.GaugeOpts{
			Name: "lance_flight_cache_bytes", Help: "Bytes that a metadata cache holds.", ConstLabels: labels,
		}),
	}
}

// Limit returns the bound on the cache's bytes.
func (c *Cache[K, V]) Limit() int64 { return c.limit }

// Get returns the value under key.
func (c *Cache[K, V]) Get(key K) (value V, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element, ok := c.entries[key]
	if !ok {
		c.misses.Inc()
		return value, false
	}
	c.hits.Inc()
	c.touch(element)
	return element.Value.(*entry[K, V]).value, true
}

// Put stores a value. The newest is kept even if it is over the limit alone, since it is about to be used.
func (c *Cache[K, V]) Put(key K, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element, ok := c.entries[key]
	if !ok {
		element = c.recent.PushFront(&entry[K, V]{key: key})
		c.entries[key] = element
	}
	element.Value.(*entry[K, V]).value = value
	c.touch(element)
}

// Forget removes the entries whose keys match.
func (c *Cache[K, V]) Forget(match func(K) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, element := range c.entries {
		if match(key) {
			c.remove(element)
		}
	}
	c.bytes.Set(float64(c.used))
}

func (c *Cache[K, V]) touch(element *list.Element) {
	c.recent.MoveToFront(element)
	e := element.Value.(*entry[K, V])
	size := e.value.MemorySize() + entryOverhead
	if size == e.size {
		return
	}
	c.used += size - e.size
	e.size = size
	for c.used > c.limit && c.recent.Len() > 1 {
		c.remove(c.recent.Back())
	}
	c.bytes.Set(float64(c.used))
}

func (c *Cache[K, V]) remove(element *list.Element) {
	e := c.recent.Remove(element).(*entry[K, V])
	delete(c.entries, e.key)
	c.used -= e.size
}
