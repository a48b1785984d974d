package flightserver

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// The outcomes of a call that are not a wire reason.
const outcomeOK, outcomeCancelled = "OK", "CANCELLED"

type metrics struct {
	calls                  *prometheus.CounterVec
	duration               *prometheus.HistogramVec
	running                prometheus.Gauge
	sent, received, stalls prometheus.Counter
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	m := &metrics{
		calls: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "lance_flight_calls_total",
			Help: "Flight calls that have ended, by OK, CANCELLED or the error's reason.",
		}, []string{"method", "action", "reason"}),
		duration: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "lance_flight_call_duration_seconds",
			Help:    "How long Flight calls took.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 3, 14),
		}, []string{"method", "action"}),
		running:  factory.NewGauge(prometheus.GaugeOpts{Name: "lance_flight_calls_running", Help: "Flight calls in progress."}),
		sent:     counter("lance_flight_sent_bytes_total", "Bytes of streamed Flight messages sent."),
		received: counter("lance_flight_received_bytes_total", "Bytes of Flight messages received."),
		stalls:   counter("lance_flight_stalled_calls_total", "Flight calls ended because their client stopped sending or reading."),
	}
	// A rate needs a first sample, so the main series start at zero.
	for _, method := range []string{"DoGet", "DoPut"} {
		m.calls.WithLabelValues(method, "", outcomeOK)
		m.duration.WithLabelValues(method, "")
	}
	return m
}
