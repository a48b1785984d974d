package budget

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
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
// A call pays here once, before it holds anything of the payloads' budget, so neither can stall the other.
// The nil Requests admits everything.
type Requests struct{ budget *Budget }

// NewRequests returns a bound of limit bytes.
func NewRequests(limit int64, registerer prometheus.Registerer) *Requests {
	r := &Requests{budget: New(limit, nil)}
	promauto.With(registerer).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "lance_flight_request_bytes", Help: "Memory that is set aside for requests and their plans.",
	}, func() float64 { return float64(r.Used()) })
	return r
}

// Used is what all requests hold.
func (r *Requests) Used() int64 { return r.budget.Used() }

// Request is what one request holds. Its owner closes it, also after an error.
type Request struct {
	account *Account
	held    int64
}

// Receive admits a request of up to size bytes, which read fetches. A large one waits unread, with the weight of the
// worst that it could hold.
func (r *Requests) Receive(ctx context.Context, into *Request, size int64, read func() ([]byte, error)) ([]byte, error) {
	if size > SmallRequestBytes {
		if err := r.admit(ctx, into, weight(0, size)); err != nil {
			return nil, err
		}
	}
	body, err := read()
	if err != nil {
		return nil, err
	}
	if size <= SmallRequestBytes && len(body) > unweighedBytes {
		return body, r.admit(ctx, into, weigh(body))
	}
	into.Keep(weigh(body))
	return body, nil
}

// admit takes at most half, which with the reserve lets one of the heaviest in at a time, beside what streams keep.
func (r *Requests) admit(ctx context.Context, into *Request, weight int64) error {
	if r == nil {
		return nil
	}
	into.account = r.budget.NewAccount(ctx)
	into.held = min(weight, r.budget.Limit()/2)
	return into.account.Acquire(ctx, into.held)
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

// Keep gives back all but n bytes, once the request is known to need no more.
func (r *Request) Keep(n int64) {
	if n < r.held {
		r.account.Release(r.held - n)
		r.held = n
	}
}

// Close gives back everything.
func (r *Request) Close() {
	if r.account != nil {
		r.account.Close()
	}
	*r = Request{}
}
