package commit

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	commits, uploads          *prometheus.CounterVec
	groupSize                 prometheus.Histogram
	lostRaces, conflicts      prometheus.Counter
	removedFiles, removedSize prometheus.Counter
	staged                    prometheus.Gauge
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	counters := func(name, help, label string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	}
	m := &metrics{
		commits: counters("lance_flight_commits_total", "Versions that this server made.", "operation"),
		uploads: counters("lance_flight_uploads_total", "Uploads that this server moved to a state.", "state"),
		groupSize: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "lance_flight_commit_group_size", Help: "Requests that shared one version.",
			Buckets: prometheus.ExponentialBuckets(1, 2, 9),
		}),
		lostRaces:    counter("lance_flight_commit_retries_total", "Attempts that another writer beat to a version."),
		conflicts:    counter("lance_flight_commit_conflicts_total", "Commits refused with COMMIT_CONFLICT."),
		removedFiles: counter("lance_flight_cleanup_files_total", "Files that cleanups and sweeps removed."),
		removedSize:  counter("lance_flight_cleanup_bytes_total", "Bytes that cleanups and sweeps removed."),
		staged: factory.NewGauge(prometheus.GaugeOpts{
			Name: "lance_flight_staged_uploads", Help: "Uploads waiting for a commit under the root, at the last sweep.",
		}),
	}
	m.commits.WithLabelValues("append")
	for _, state := range []string{"staged", committed, aborted, "expired"} {
		m.uploads.WithLabelValues(state)
	}
	return m
}

func (m *metrics) countAbort(expired bool) {
	if expired {
		m.uploads.WithLabelValues("expired").Inc()
	} else {
		m.uploads.WithLabelValues(aborted).Inc()
	}
}
