package upkeep

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lance-flight/lance-flight/internal/mutate"
)

type metrics struct{ fragments, versions prometheus.Counter }

// newMetrics sums over the datasets, since any token may read the metrics and none may learn a name from them.
func newMetrics(k *Keeper, registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	gauge := func(name, help string, value func(summary) float64) {
		options := prometheus.GaugeOpts{Name: "lance_flight_upkeep_" + name, Help: help}
		factory.NewGaugeFunc(options, func() float64 { return value(k.summarize()) })
	}
	gauge("due_datasets", "Datasets that need upkeep, as this replica last saw them.",
		func(s summary) float64 { return s.due })
	gauge("due_fragments", "Fragments that upkeep would compact in them.",
		func(s summary) float64 { return s.fragments })
	gauge("due_seconds", "How long the one that has waited longest has needed it.",
		func(s summary) float64 { return s.seconds })
	gauge("failing_datasets", "Datasets whose last upkeep on this replica failed. The log names them.",
		func(s summary) float64 { return s.failing })
	return &metrics{
		fragments: factory.NewCounter(prometheus.CounterOpts{
			Name: "lance_flight_upkeep_compacted_fragments_total", Help: "Fragments that upkeep has rewritten.",
		}),
		versions: factory.NewCounter(prometheus.CounterOpts{
			Name: "lance_flight_upkeep_removed_versions_total", Help: "Versions that upkeep has cleaned up.",
		}),
	}
}

type summary struct{ due, fragments, seconds, failing float64 }

func (k *Keeper) summarize() (s summary) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.takeNews()
	now := k.catalog.Now()
	for _, t := range k.datasets {
		if t.backlog != (mutate.Backlog{}) {
			s.due++
			s.fragments += float64(t.backlog.Fragments)
			s.seconds = max(s.seconds, now.Sub(t.dueSince).Seconds())
		}
		if t.failures > 0 {
			s.failing++
		}
	}
	return s
}
