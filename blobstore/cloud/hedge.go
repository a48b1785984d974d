package cloud

import (
	"context"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	// A read is late after twice the time in which nine of ten recent ones were answered, but never before minHedgeDelay.
	latencyWindow  = 256
	latencyRefresh = 16
	minHedgeDelay  = 75 * time.Millisecond
	// lateChecks is how often in each further delay a late read is considered again.
	lateChecks = 8
	// loneHedgeDelay is for a read that has no others to be compared with.
	loneHedgeDelay = 250 * time.Millisecond
	// firstHedgeDelay applies until enough reads have been answered.
	firstHedgeDelay = time.Second

	// Each hedge is paid for by hedgeCost reads, and hedgeBurst of them can be saved up.
	hedgeCost  = 25
	hedgeBurst = 8
)

// hedger sends a late read a second time, on another connection, within a budget.
type hedger struct {
	next   http.RoundTripper
	hedges prometheus.Counter

	mu          sync.Mutex
	latencies   [latencyWindow]time.Duration
	answered    int
	waiting     int
	delay       time.Duration
	lastAnswer  time.Time
	lastLatency time.Duration
	credit      int
}

func newHedger(next http.RoundTripper, hedges prometheus.Counter) *hedger {
	return &hedger{next: next, hedges: hedges, delay: firstHedgeDelay, credit: hedgeCost * hedgeBurst}
}

// begin credits a new read, and returns when it will be late.
func (h *hedger) begin() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.credit = min(h.credit+1, hedgeCost*hedgeBurst)
	h.waiting++
	return h.delay
}

func (h *hedger) end() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.waiting--
}

func (h *hedger) observe(latency time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastAnswer = time.Now()
	h.lastLatency = latency
	h.latencies[h.answered%latencyWindow] = latency
	h.answered++
	if h.answered%latencyRefresh == 0 {
		recent := slices.Sorted(slices.Values(h.latencies[:min(h.answered, latencyWindow)]))
		h.delay = max(2*recent[len(recent)*9/10], minHedgeDelay)
	}
}

// straggles reports whether a late read that has waited since then is likely to be quicker on another connection. It
// is not if the others wait as long: then the bucket is slow as a whole, or works off a queue.
func (h *hedger) straggles(since time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	waited := time.Since(since)
	if h.lastAnswer.After(since) {
		return waited > h.lastLatency*3/2
	}
	return h.waiting == 1 && waited >= loneHedgeDelay
}

// spend pays for a hedge, if the budget has one.
func (h *hedger) spend() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.credit < hedgeCost {
		return false
	}
	h.credit -= hedgeCost
	h.hedges.Inc()
	return true
}

// reply is what one copy of a request got.
type reply struct {
	response *http.Response
	err      error
	cancel   context.CancelFunc
}

// RoundTrip returns the first answer. The winner's context ends with the request's own.
func (h *hedger) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet && request.Method != http.MethodHead {
		return h.next.RoundTrip(request)
	}
	started := time.Now()
	delay := h.begin()
	defer h.end()
	late := time.NewTicker(delay)
	defer late.Stop()
	race, decide := context.WithCancel(context.Background())
	defer decide()
	replies := make(chan reply)
	go h.send(race, request, replies)
	for {
		select {
		case <-late.C:
			late.Reset(delay / lateChecks)
			if h.straggles(started) && h.spend() {
				late.Stop()
				go h.send(race, request, replies)
			}
		case first := <-replies:
			if first.err != nil {
				return nil, first.err
			}
			h.observe(time.Since(started))
			if first.response.StatusCode == http.StatusPartialContent {
				first.response.Body = h.watch(first, delay)
			}
			return first.response, nil
		}
	}
}

// send makes one copy of a request, and gives it up if the race is decided without it.
func (h *hedger) send(race context.Context, request *http.Request, replies chan<- reply) {
	ctx, cancel := context.WithCancel(request.Context())
	leaveRace := context.AfterFunc(race, cancel)
	response, err := h.next.RoundTrip(request.WithContext(ctx))
	leaveRace()
	select {
	case replies <- reply{response, err, cancel}:
	case <-race.Done():
		if err == nil {
			_ = response.Body.Close()
		}
	}
}

// hedgedBody is cut short when it stalls, since its reader then asks for the rest.
type hedgedBody struct {
	io.ReadCloser
	delay   time.Duration
	stalled *time.Timer
}

func (h *hedger) watch(r reply, delay time.Duration) io.ReadCloser {
	stalled := time.AfterFunc(delay, func() {
		if h.spend() {
			r.cancel()
		}
	})
	stalled.Stop()
	return &hedgedBody{r.response.Body, delay, stalled}
}

func (b *hedgedBody) Read(p []byte) (int, error) {
	b.stalled.Reset(b.delay)
	defer b.stalled.Stop()
	return b.ReadCloser.Read(p)
}
