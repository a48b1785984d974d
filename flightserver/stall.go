package flightserver

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/lance-flight/lance-flight/wire"
)

// traffic is what a call is waiting on its client for. It outlives the call,
// because gRPC frees what it was given to send from its own goroutine.
type traffic struct {
	// unsent counts the bytes that gRPC holds for the client.
	unsent atomic.Int64
	// receiving is one of the states below.
	receiving atomic.Int32
	// progress moves whenever bytes do.
	progress atomic.Int64
	freed    chan struct{}
}

const (
	notReceiving = iota
	awaitingMessage
	insideMessage
)

func newTraffic() *traffic { return &traffic{freed: make(chan struct{}, 1)} }

// A call is looked at this often in one timeout. While memory is short, a call
// that holds some gets only a tenth of the timeout.
const looksPerTimeout, looksWhenMemoryIsShort = 20, 2

// stallWatch ends a call whose client has stopped. Time that the server itself
// takes, on a long action or waiting for memory, does not count.
type stallWatch struct {
	failure atomic.Pointer[wire.Error]

	mu         sync.Mutex
	timer      *time.Timer // nil once the call has ended
	progress   int64
	quietLooks int
}

func (c *call) watchForStall() {
	c.stall.mu.Lock()
	defer c.stall.mu.Unlock()
	c.stall.timer = time.AfterFunc(c.lookInterval(), c.lookForStall)
}

func (c *call) lookInterval() time.Duration { return c.server.config.StallTimeout / looksPerTimeout }

func (w *stallWatch) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	w.timer = nil
}

func (c *call) lookForStall() {
	w := &c.stall
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer == nil {
		return
	}
	unsent, receiving, progress := c.traffic.unsent.Load(), c.traffic.receiving.Load(), c.traffic.progress.Load()
	w.quietLooks++
	if progress != w.progress || unsent == 0 && receiving == notReceiving {
		w.progress, w.quietLooks = progress, 0
	}
	allowed := looksPerTimeout
	if budget := c.server.config.Budget; (unsent > 0 || receiving == insideMessage) && budget.Used() > budget.Limit()/4*3 {
		allowed = looksWhenMemoryIsShort
	}
	if receiving == insideMessage && c.request.Held() > 0 { // Other large requests may be waiting for this one.
		allowed = looksWhenMemoryIsShort
	}
	if w.quietLooks < allowed {
		w.timer.Reset(c.lookInterval())
		return
	}

	verb := "sent"
	if unsent > 0 {
		verb = "read"
	}
	quiet := (time.Duration(w.quietLooks) * c.lookInterval()).Round(time.Millisecond)
	failure := classify(wire.Errorf(wire.Busy, "the stream stalled: the client %s nothing for %s", verb, quiet))
	w.failure.Store(failure)
	c.server.metrics.stalls.Inc()
	// This also cancels the call's context. It fails only if the stream is gone already.
	_ = c.transport.WriteStatus(statusOf(failure))
	if unsent > 0 {
		c.server.abandoned.add(c.traffic, connectionOf(c.ctx))
	}
}
