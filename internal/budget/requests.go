package budget

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lance-flight/lance-flight/internal/fair"
	"github.com/lance-flight/lance-flight/wire"
)

// SmallRequestBytes is the most that is received before it is weighed. The network's buffers hold as much anyway.
const SmallRequestBytes = 256 << 10

// What a request's bytes can become. In a list of numbers each is a part of one value; elsewhere one can be a column
// or an operator. The limits on columns and on SQL cap both, and past that only the numbers and the copies grow.
const (
	numberGrowth, textGrowth = 32, 512
	maxGrownBytes            = 256 << 20
	copyGrowth               = 4
	// A request of up to unweighedBytes costs less than its call does.
	unweighedBytes = 1 << 10
)

// Requests bounds the memory of the requests themselves: their bytes, and the lists, filters and plans made from them.
// A call pays here before it holds anything of the payloads' budget, so neither can stall the other.
type Requests struct {
	budget *Budget
	// unread has a place for each large request that waits, since the network buffers the start of it.
	unread *fair.Semaphore
}

// NewRequests returns a bound of limit bytes.
func NewRequests(limit int64, registerer prometheus.Registerer) *Requests {
	r := &Requests{budget: New(limit, nil), unread: fair.NewSemaphore(wire.MaxWaitingRequests)}
	promauto.With(registerer).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "lance_flight_request_bytes", Help: "Memory that is set aside for requests and their plans.",
	}, func() float64 { return float64(r.Used()) })
	return r
}

// Used is what all requests hold.
func (r *Requests) Used() int64 { return r.budget.Used() }

// Request is what one call holds. It is safe for concurrent use, and the nil Request is never kept waiting.
type Request struct {
	requests *Requests
	account  *Account
	growing  sync.Mutex
	held     atomic.Int64
}

type requestKey struct{}

// Open returns the request of a call, and a context by which Expect finds it. The caller closes the request.
func (r *Requests) Open(ctx context.Context) (context.Context, *Request) {
	if r == nil {
		return ctx, nil
	}
	request := &Request{requests: r, account: r.budget.NewAccount(ctx)}
	return context.WithValue(ctx, requestKey{}, request), request
}

// Receive admits a body of up to size bytes, which read fetches. A large one waits unread, with the weight of the
// worst that it could hold.
func (r *Request) Receive(ctx context.Context, size int64, read func() ([]byte, error)) ([]byte, error) {
	if size > SmallRequestBytes && r != nil {
		if err := r.awaitUnread(ctx, size); err != nil {
			return nil, err
		}
	}
	body, err := read()
	if err != nil || len(body) <= unweighedBytes {
		return body, err
	}
	needed := weigh(body)
	r.Keep(needed)
	return body, r.grow(ctx, needed)
}

func (r *Request) awaitUnread(ctx context.Context, size int64) error {
	if !r.requests.unread.TryAcquire(ctx) {
		return wire.Errorf(wire.Busy, "%d large requests wait for memory already; try again shortly", wire.MaxWaitingRequests)
	}
	defer r.requests.unread.Release(ctx)
	return r.grow(ctx, weight(0, size))
}

// Expect waits until the request of ctx's call, if it has one, holds n bytes. It is for a plan that will be much
// larger than the request that asks for it.
func Expect(ctx context.Context, n int64) error {
	request, _ := ctx.Value(requestKey{}).(*Request)
	return request.grow(ctx, n)
}

// grow stops at half, which with the reserve lets one of the heaviest in at a time, beside what streams keep.
func (r *Request) grow(ctx context.Context, to int64) error {
	if r == nil {
		return nil
	}
	r.growing.Lock()
	defer r.growing.Unlock()
	more := max(min(to, r.requests.budget.Limit()/2)-r.Held(), 0)
	if err := r.account.Acquire(ctx, more); err != nil {
		return err
	}
	r.held.Add(more)
	return nil
}

func weigh(body []byte) int64 {
	var numbers int64
	for _, c := range body {
		if '0' <= c && c <= '9' || c == ',' || c == ' ' {
			numbers++
		}
	}
	return weight(numbers, int64(len(body))-numbers)
}

func weight(numbers, text int64) int64 {
	return min(numberGrowth*numbers+textGrowth*text, maxGrownBytes) + copyGrowth*(numbers+text)
}

// Held is what the request holds.
func (r *Request) Held() int64 {
	if r == nil {
		return 0
	}
	return r.held.Load()
}

// Keep gives back all but n bytes, once the request is known to need no more.
func (r *Request) Keep(n int64) {
	if spare := r.Held() - n; spare > 0 {
		r.held.Add(-spare)
		r.account.Release(spare)
	}
}

// Close gives back everything, and lets nothing that outlives the call take more.
func (r *Request) Close() {
	if r != nil {
		r.held.Store(0)
		r.account.Close()
	}
}
