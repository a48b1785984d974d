// Package flightserver serves the actions over Arrow Flight. It owns what is
// particular to gRPC: who is calling, how much may be in flight, and moving
// batches to and from the wire with as few copies as gRPC allows.
package flightserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"log/slog"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	flightpb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"github.com/lance-flight/lance-flight/actions"
	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/cache"
	"github.com/lance-flight/lance-flight/internal/fair"
	"github.com/lance-flight/lance-flight/wire"
)

// DefaultStallTimeout leaves a training loop time to pause between batches.
const DefaultStallTimeout = 5 * time.Minute

// Config is what a Server needs. The first two are required.
type Config struct {
	Service *actions.Service
	// Budget pays for the messages of puts, and sizes the windows in front of them.
	Budget *budget.Budget
	// Requests pays for the messages of all other calls.
	Requests *budget.Requests
	// Authenticator is nil to let everyone do everything.
	Authenticator *auth.Authenticator
	// TLS is nil for plain text.
	TLS *tls.Config
	// StallTimeout ends a call whose client neither sends nor reads for this long.
	StallTimeout time.Duration
	Registerer   prometheus.Registerer
	Logger       *slog.Logger
}

// Server is a gRPC server for Flight, health checks and reflection.
type Server struct {
	config  Config
	grpc    *grpc.Server
	metrics *metrics

	calls, puts *fair.Semaphore
	abandoned   abandonedStreams
	schemas     *cache.Cache[*arrow.Schema, schemaMessage]

	requestPrefix string
	requests      atomic.Uint64

	draining  chan struct{}
	drainOnce sync.Once
}

// New returns a server that is ready to Serve.
func New(config Config) *Server {
	return newServer(config, newFlightService(config.Service, config.Budget))
}

func newServer(config Config, service flightpb.FlightServiceServer) *Server {
	config.StallTimeout = cmp.Or(config.StallTimeout, DefaultStallTimeout)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	s := &Server{
		config:        config,
		metrics:       newMetrics(config.Registerer),
		calls:         fair.NewSemaphore(wire.MaxConcurrentCalls),
		puts:          fair.NewSemaphore(wire.MaxConcurrentPuts),
		abandoned:     abandonedStreams{limit: config.Budget.Limit() / 4},
		schemas:       cache.New[*arrow.Schema, schemaMessage]("schemas", schemaCacheBytes, config.Registerer),
		requestPrefix: rand.Text()[:6],
		draining:      make(chan struct{}),
	}
	s.grpc = grpc.NewServer(s.options()...)
	healthpb.RegisterHealthServer(s.grpc, &healthService{draining: s.draining})
	guarded := guardedRegistrar{Server: s.grpc, owner: s}
	flightpb.RegisterFlightServiceServer(guarded, service)
	reflection.Register(guarded)
	return s
}

func (s *Server) options() []grpc.ServerOption {
	// What a put may send ahead is outside the budget, so all puts' windows together get half as much again.
	window := min(max(s.config.Budget.Limit()/2/wire.MaxConcurrentPuts, 128<<10), 8<<20)
	return []grpc.ServerOption{
		grpc.Creds(newConnectionCredentials(s.config.TLS)),
		grpc.ForceServerCodecV2(newCodec()),
		// gRPC's frames are 16 KiB. With this, a default batch and its framing leave in one system call.
		grpc.WriteBufferSize(1<<20 + 64<<10),
		grpc.ReadBufferSize(128 << 10),
		grpc.StaticStreamWindowSize(int32(window)),
		grpc.StaticConnWindowSize(32 << 20),
		// Workers keep their grown stacks, which a small read would otherwise spend time regrowing.
		grpc.NumStreamWorkers(uint32(4 * runtime.GOMAXPROCS(0))),
		// Above the server's own limit, so that a client hears BUSY instead of queueing in silence.
		grpc.MaxConcurrentStreams(2 * wire.MaxConcurrentCalls),
		// For health checks alone: every other call reads its own messages.
		grpc.MaxRecvMsgSize(smallRequestBytes),
		grpc.MaxHeaderListSize(64 << 10),
		grpc.ConnectionTimeout(20 * time.Second),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: time.Minute}),
		// By default gRPC hangs up on a client that pings while a long action says nothing.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Nanosecond, PermitWithoutStream: true}),
	}
}

// Serve answers calls on the listener until Shutdown.
func (s *Server) Serve(listener net.Listener) error { return s.grpc.Serve(listener) }

// cleanupGrace is how long cancelled calls get to remove what they wrote.
const cleanupGrace = 3 * time.Second

// Shutdown refuses new calls and waits for the running ones. If ctx ends first,
// it cancels them and returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error {
	s.drainOnce.Do(func() { close(s.draining) })
	drained := make(chan struct{})
	go func() {
		s.grpc.GracefulStop()
		close(drained)
	}()
	select {
	case <-drained:
		return nil
	case <-ctx.Done():
	}
	// Stop can itself wait, for a connection that is still in its handshake.
	go s.grpc.Stop()
	select {
	case <-drained:
	case <-time.After(cleanupGrace):
	}
	return ctx.Err()
}
