package diskcache

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
)

type metrics struct {
	hits, hitBytes, misses, missBytes, evictions, evictedBytes, errors prometheus.Counter
	bytes, limit                                                       prometheus.Gauge
	warnings                                                           *rate.Sometimes
}

func newMetrics(registerer prometheus.Registerer) metrics {
	const prefix = "lance_flight_disk_cache_"
	counter := func(name, help string) prometheus.Counter {
		return promauto.With(registerer).NewCounter(prometheus.CounterOpts{Name: prefix + name, Help: help})
	}
	gauge := func(name, help string) prometheus.Gauge {
		return promauto.With(registerer).NewGauge(prometheus.GaugeOpts{Name: prefix + name, Help: help})
	}
	return metrics{
		hits:         counter("hits_total", "Ranges that were read from the disk cache."),
		hitBytes:     counter("hit_bytes_total", "Bytes that were read from the disk cache."),
		misses:       counter("misses_total", "Ranges that the disk cache had to fetch."),
		missBytes:    counter("miss_bytes_total", "Bytes that the disk cache had to fetch."),
		evictions:    counter("evictions_total", "Segments that were deleted to make room."),
		evictedBytes: counter("evicted_bytes_total", "Disk space of the segments that were deleted to make room."),
		errors:       counter("errors_total", "Damaged segments, and failures of the cache's disk."),
		bytes:        gauge("bytes", "Disk space that the cache takes."),
		limit:        gauge("limit_bytes", "Disk space that the cache may take."),
		warnings:     &rate.Sometimes{Interval: time.Minute},
	}
}
