package flightserver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"runtime/debug"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/fair"
	"github.com/lance-flight/lance-flight/wire"
)

// call is one RPC from admission to its log line. Handlers see it as their
// stream, and find it in their context with callOf.
type call struct {
	grpc.ServerStream
	server        *Server
	method        string
	clientStreams bool

	ctx       context.Context
	transport transportStream
	number    uint64
	caller    auth.Caller
	// Handlers set these for the log. The action is also a metric's label, so it is never a client's own text.
	dataset, action string

	traffic *traffic
	stall   stallWatch
	request *budget.Request
	// planBytes is what a download keeps of its request's memory once its schema has left.
	planBytes int64
}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

// Context returns the call's context.
func (c *call) Context() context.Context { return c.ctx }

// run calls the handler, and turns its error into the status that the client gets.
func (c *call) run(ctx context.Context, handler func() error) error {
	started := time.Now()
	c.ctx = context.WithValue(ctx, callKey{}, c)
	c.number = c.server.requests.Add(1)
	c.traffic = newTraffic()

	err := c.serve(handler)
	if stalled := c.stall.failure.Load(); stalled != nil {
		err = stalled
	} else if err != nil && ctx.Err() != nil && wire.ReasonOf(err) != wire.OutcomeUnknown {
		c.record(started, outcomeCancelled, nil)
		return status.FromContextError(ctx.Err()).Err()
	}
	if err == nil {
		c.record(started, outcomeOK, nil)
		return nil
	}
	failure := classify(err)
	if failure.Reason == wire.Internal {
		failure.Message += " (request " + c.requestID() + ")"
	}
	c.record(started, string(failure.Reason), failure)
	return statusOf(failure).Err()
}

func (c *call) serve(handler func() error) (err error) {
	defer c.containPanic(&err)
	var ok bool
	if c.transport, ok = grpc.ServerTransportStreamFromContext(c.ctx).(transportStream); !ok {
		return errors.New("this build's gRPC transport cannot be read piece by piece")
	}
	// A handshake authenticates itself. It takes no place among the calls, which strangers could otherwise fill.
	if c.method != "Handshake" {
		if err := c.authenticate(c.authorization()); err != nil {
			return err
		}
		c.ctx = fair.WithCaller(c.ctx, fair.Token(c.caller.TokenName()))
		if !c.server.calls.TryAcquire(c.ctx) {
			return errAtLimit(wire.MaxConcurrentCalls, "calls")
		}
		defer c.server.calls.Release(c.ctx)
	}
	c.server.metrics.running.Inc()
	defer c.server.metrics.running.Dec()
	c.ctx, c.request = c.server.config.Requests.Open(c.ctx)
	defer c.request.Close()
	c.watchForStall()
	defer c.stall.stop()
	defer c.awaitDelivery()
	return handler()
}

// containPanic, when deferred, fails the call instead of the process.
func (c *call) containPanic(err *error) {
	if cause := recover(); cause != nil {
		c.server.config.Logger.Error("panic", "request_id", c.requestID(), "cause", fmt.Sprint(cause), "stack", string(debug.Stack()))
		*err = errors.New("the server failed while handling the call; its log has the details")
	}
}

func errAtLimit(limit int, what string) error {
	return wire.Errorf(wire.Busy, "the server is at its limit of %d concurrent %s; try again shortly", limit, what)
}

func (c *call) header(name string) string {
	if values := metadata.ValueFromIncomingContext(c.ctx, name); len(values) > 0 {
		return values[0]
	}
	return ""
}

func (c *call) authorization() string {
	if c.server.config.Authenticator == nil {
		return ""
	}
	if authorization := c.header("authorization"); authorization != "" {
		return authorization
	}
	// Clients that shook hands with a payload send its answer back in this header.
	if token := c.header("auth-token-bin"); token != "" {
		return "Bearer " + token
	}
	return ""
}

func (c *call) authenticate(authorization string) (err error) {
	c.caller, err = c.server.config.Authenticator.Authenticate(authorization)
	return err
}

var plainRequestID = regexp.MustCompile(`^[\w.:-]{1,64}$`)

// requestID is the client's or its proxy's x-request-id, or else one of the server's making.
func (c *call) requestID() string {
	if id := c.header("x-request-id"); plainRequestID.MatchString(id) {
		return id
	}
	return c.server.requestPrefix + "-" + strconv.FormatUint(c.number, 10)
}

func (c *call) record(started time.Time, outcome string, failure *wire.Error) {
	elapsed := time.Since(started)
	c.server.metrics.calls.WithLabelValues(c.method, c.action, outcome).Inc()
	c.server.metrics.duration.WithLabelValues(c.method, c.action).Observe(elapsed.Seconds())

	logger, level := c.server.config.Logger, c.logLevel(failure)
	if !logger.Enabled(c.ctx, level) {
		return
	}
	attributes := []slog.Attr{
		slog.String("request_id", c.requestID()),
		slog.String("caller", c.caller.Name),
		slog.String("method", c.method),
	}
	if c.action != "" {
		attributes = append(attributes, slog.String("action", c.action))
	}
	if c.dataset != "" && wire.CheckDatasetName(c.dataset) == nil {
		attributes = append(attributes, slog.String("dataset", c.dataset))
	}
	if client, ok := peer.FromContext(c.ctx); ok {
		attributes = append(attributes, slog.String("peer", client.Addr.String()))
	}
	attributes = append(attributes, slog.String("outcome", outcome), slog.Duration("took", elapsed))
	if failure != nil {
		attributes = append(attributes, slog.String("error", failure.Message))
	}
	logger.LogAttrs(c.ctx, level, "call", attributes...)
}

// logLevel keeps successful reads out of the default log: a line would cost a good part of a small read.
func (c *call) logLevel(failure *wire.Error) slog.Level {
	switch {
	case failure == nil && c.method != "DoPut" && c.method != "DoAction":
		return slog.LevelDebug
	case failure == nil:
		return slog.LevelInfo
	case failure.Reason == wire.Internal || failure.Reason == wire.Corrupt:
		return slog.LevelError
	case failure.Reason.Retryable():
		return slog.LevelWarn
	}
	return slog.LevelInfo
}
