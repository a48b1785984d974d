package web

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"regexp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/wire"
)

const requestIDHeader = "X-Request-Id"

var plainRequestID = regexp.MustCompile(`^[\w.-]{1,64}$`)

// requestID keeps the id that a proxy or client chose, if it is fit for a log.
func requestID(r *http.Request) string {
	if id := r.Header.Get(requestIDHeader); plainRequestID.MatchString(id) {
		return id
	}
	return fmt.Sprintf("%016x", rand.Uint64()) // a label, not a secret
}

type metrics struct {
	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
	sent     *prometheus.CounterVec
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	with := promauto.With(registerer)
	return &metrics{
		requests: with.NewCounterVec(prometheus.CounterOpts{
			Name: "lance_flight_http_requests_total",
			Help: "HTTP requests, by route and by how they ended: OK, CANCELLED or an error's reason.",
		}, []string{"route", "reason"}),
		seconds: with.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "lance_flight_http_request_duration_seconds",
			Help:    "Time from an HTTP request to the end of its answer.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 4, 10),
		}, []string{"route"}),
		sent: with.NewCounterVec(prometheus.CounterOpts{
			Name: "lance_flight_http_sent_bytes_total",
			Help: "Bytes in the bodies of HTTP answers.",
		}, []string{"route"}),
	}
}

// outcome names how a request ended, and how much an operator should care.
func outcome(x *exchange, route string, err error) (reason string, level slog.Level) {
	switch {
	case err == nil && route == "action":
		return "OK", slog.LevelInfo
	case err == nil:
		return "OK", slog.LevelDebug
	case errors.Is(err, errClientGone), errors.Is(err, context.Canceled) && x.request.Context().Err() != nil:
		// Players hang up on every seek.
		return "CANCELLED", slog.LevelDebug
	}
	classified := wire.Classify(err).Reason
	switch {
	case route == "health":
		level = slog.LevelDebug
	case statuses[classified] == http.StatusInternalServerError:
		level = slog.LevelError
	case classified.Retryable():
		level = slog.LevelWarn
	}
	return string(classified), level
}

// record counts and logs a finished request.
func (h *handler) record(x *exchange, route string, err error) {
	elapsed := time.Since(x.started)
	reason, level := outcome(x, route, err)
	h.metrics.requests.WithLabelValues(route, reason).Inc()
	h.metrics.seconds.WithLabelValues(route).Observe(elapsed.Seconds())
	h.metrics.sent.WithLabelValues(route).Add(float64(x.sent))

	ctx := x.request.Context()
	if !h.Logger.Enabled(ctx, level) {
		return
	}
	attributes := []slog.Attr{
		slog.String("request_id", x.id), slog.String("route", route), slog.String("peer", x.request.RemoteAddr),
		slog.Int("status", x.status), slog.Int64("bytes", x.sent), slog.Duration("elapsed", elapsed),
	}
	failure := ""
	if err != nil {
		failure = auth.Redact(wire.Describe(err))
	}
	for _, optional := range [][2]string{
		{"caller", x.caller.Name}, {"action", x.action}, {"dataset", x.dataset}, {"error", failure}, {"stack", string(x.stack)},
	} {
		if optional[1] != "" {
			attributes = append(attributes, slog.String(optional[0], optional[1]))
		}
	}
	h.Logger.LogAttrs(ctx, level, "http request", attributes...)
}
