package thumbnail

import (
	"context"
	"errors"
	"io"
	"runtime"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/cache"
	"github.com/lance-flight/lance-flight/internal/fair"
)

const (
	// The thumbnails that are kept take up to 1/keptShare as much as the budget.
	keptShare = 8
	// For each image that is decoded, others are read, so that a slow store leaves no core idle.
	admittedPerCore = 3
	// A header is looked for in a blob's first bytes, and then in headGrowth times as many, since metadata comes first.
	firstHeadBytes, headGrowth, maxHeadBytes = 32 << 10, 8, 16 << 20
)

// A Request asks for the thumbnail of a blob.
type Request struct {
	// Key is the same only for the same bytes and Square.
	Key    string
	Square int
	Length int64
	// Read returns the blob's first n bytes, which have been paid for.
	Read func(ctx context.Context, n int64) ([]byte, error)
}

// A Maker makes each thumbnail once, in the order of each caller's requests. It is safe for concurrent use.
type Maker struct {
	budget             *budget.Budget
	cache              *cache.Cache[string, *Thumbnail]
	admitted, decoding *fair.Semaphore
	made, kept, passed prometheus.Counter

	mu     sync.Mutex
	making map[string]chan struct{} // closed when the attempt ends
}

// NewMaker returns a maker that decodes as many images at once as there are cores, if memory allows.
func NewMaker(memory *budget.Budget, registerer prometheus.Registerer) *Maker {
	outcomes := promauto.With(registerer).NewCounterVec(prometheus.CounterOpts{
		Name: "lance_flight_thumbnails_total",
		Help: "Requests for thumbnails: made, answered with one that was kept, or passed through to the blob.",
	}, []string{"outcome"})
	cores := runtime.GOMAXPROCS(0)
	return &Maker{
		budget:   memory,
		cache:    cache.New[string, *Thumbnail]("thumbnails", memory.Limit()/keptShare, registerer),
		admitted: fair.NewSemaphore(admittedPerCore * cores),
		decoding: fair.NewSemaphore(cores),
		made:     outcomes.WithLabelValues("made"),
		kept:     outcomes.WithLabelValues("kept"),
		passed:   outcomes.WithLabelValues("passed"),
		making:   map[string]chan struct{}{},
	}
}

// Get returns nil for a blob that cannot be scaled. It fails only if Read does or ctx ends.
func (m *Maker) Get(ctx context.Context, request Request) (*Thumbnail, error) {
	release, err := m.claim(ctx, request.Key)
	if err != nil {
		return nil, err
	}
	defer release()

	outcome := m.kept
	thumbnail, known := m.cache.Get(request.Key)
	if !known {
		if thumbnail, err = m.produce(ctx, request); err != nil {
			return nil, err
		}
		m.cache.Put(request.Key, thumbnail)
		outcome = m.made
	}
	if thumbnail == nil {
		outcome = m.passed
	}
	outcome.Inc()
	return thumbnail, nil
}

// claim waits until no other request has the key. So each works in its own context, and if one is abandoned the next
// takes over.
func (m *Maker) claim(ctx context.Context, key string) (release func(), err error) {
	m.mu.Lock()
	for m.making[key] != nil {
		other := m.making[key]
		m.mu.Unlock()
		select {
		case <-other:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		m.mu.Lock()
	}
	defer m.mu.Unlock()
	done := make(chan struct{})
	m.making[key] = done
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.making, key)
		close(done)
	}, nil
}

func (m *Maker) produce(ctx context.Context, request Request) (*Thumbnail, error) {
	account := m.budget.NewAccount(ctx)
	defer account.Close()
	// This comes before the queue, so that a video does not wait for the photos around it.
	header, err := findHeader(ctx, account, request)
	if header == nil {
		return nil, err
	}
	needed := header.memory(request.Length, request.Square)
	if needed > m.budget.Limit() {
		return nil, nil
	}

	if err := m.admitted.Acquire(ctx); err != nil {
		return nil, err
	}
	defer m.admitted.Release(ctx)
	if err := account.Acquire(ctx, needed); err != nil {
		return nil, err
	}
	data, err := request.Read(ctx, request.Length)
	if err != nil {
		return nil, err
	}

	if err := m.decoding.Acquire(ctx); err != nil {
		return nil, err
	}
	defer m.decoding.Release(ctx)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	thumbnail, _ := header.render(data, request.Square) // A damaged image has none.
	return thumbnail, nil
}

// findHeader returns nil for a blob that is not to be decoded. It leaves the account empty.
func findHeader(ctx context.Context, account *budget.Account, request Request) (*header, error) {
	most := min(request.Length, maxHeadBytes)
	for n := min(firstHeadBytes, most); ; n = min(n*headGrowth, most) {
		if err := account.Acquire(ctx, n); err != nil {
			return nil, err
		}
		head, err := request.Read(ctx, n)
		if err != nil {
			return nil, err
		}
		header, err := readHeader(head)
		account.Release(n)
		if err == nil {
			return &header, nil
		}
		if n == most || !errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, nil
		}
	}
}
