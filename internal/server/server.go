// Package server puts a running lance-flight together from its configuration:
// the store, the service on top of it, and the two ports in front.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/lance-flight/lance-flight/flightserver"
	"github.com/lance-flight/lance-flight/internal/web"
)

// Server is a running lance-flight.
type Server struct {
	config  Config
	secrets secrets
	metrics *prometheus.Registry

	flightListener, httpListener net.Listener // the second is nil with HTTP off
	flightURL                    string
	flight                       *flightserver.Server
	http                         *http.Server

	stopping atomic.Bool
	failed   chan error
	serving  sync.WaitGroup
	// closers undo what Start did, last first.
	closers []func()
}

// Start returns once both ports serve. The context bounds only the start.
func Start(ctx context.Context, config Config) (*Server, error) {
	s := &Server{config: config.withDefaults(), metrics: prometheus.NewRegistry(), failed: make(chan error, 2)}
	s.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if err := s.assemble(ctx); err != nil {
		s.close()
		return nil, err
	}
	s.serve("Flight", s.flight.Serve, s.flightListener)
	if s.http != nil {
		listener := s.httpListener
		if s.secrets.tls != nil {
			listener = tls.NewListener(listener, s.secrets.tls)
		}
		s.serve("HTTP", s.http.Serve, listener)
	}
	s.config.Logger.Info("serving", "flight", s.FlightAddr(), "http", s.HTTPAddr(), "root", s.config.Root,
		"tls", s.secrets.tls != nil, "auth", s.secrets.authenticator != nil, "memory_limit", s.config.MemoryLimit)
	return s, nil
}

func (s *Server) assemble(ctx context.Context) (err error) {
	if s.config.MemoryLimit < leastMemory {
		return fmt.Errorf("--memory-limit is %d bytes; give a unit, as in 512MiB", s.config.MemoryLimit)
	}
	if s.secrets, err = s.config.loadSecrets(); err != nil {
		return err
	}
	if err := s.bind(); err != nil {
		return err
	}
	core, err := s.openService(ctx)
	if err != nil {
		return err
	}
	if s.httpListener != nil {
		if s.http, err = s.newHTTPServer(core); err != nil {
			return err
		}
	}
	s.flight = flightserver.New(flightserver.Config{
		Service:       core.service,
		Budget:        core.budget,
		Requests:      core.requests,
		Authenticator: s.secrets.authenticator,
		TLS:           s.secrets.tls,
		StallTimeout:  s.config.StallTimeout,
		Registerer:    s.metrics,
		Logger:        s.config.Logger,
	})
	return nil
}

func (s *Server) bind() (err error) {
	if s.flightListener, err = s.config.listen("--listen", s.config.Listen); err != nil {
		return err
	}
	s.onClose(s.flightListener.Close)
	s.flightURL = "grpc://" + s.FlightAddr()
	if s.secrets.tls != nil {
		s.flightURL = "grpc+tls://" + s.FlightAddr()
	}
	if s.config.HTTPListen == Off {
		s.config.PublicURL = ""
		return nil
	}
	if s.httpListener, err = s.config.listen("--http-listen", s.config.HTTPListen); err != nil {
		return err
	}
	s.onClose(s.httpListener.Close)
	if s.config.PublicURL == "" {
		scheme := "http://"
		if s.secrets.tls != nil {
			scheme = "https://"
		}
		s.config.PublicURL = scheme + s.HTTPAddr()
		if s.httpListener.Addr().(*net.TCPAddr).IP.IsUnspecified() {
			s.config.Logger.Warn("without --public-url, server links work only on this machine", "public_url", s.config.PublicURL)
		}
	}
	return nil
}

func (s *Server) newHTTPServer(core core) (*http.Server, error) {
	handler, err := web.New(web.Config{
		Service:       core.service,
		Minter:        core.minter,
		Requests:      core.requests,
		Authenticator: s.secrets.authenticator,
		AllowOrigins:  s.config.AllowOrigins,
		PublicURL:     s.config.PublicURL,
		ListenAddress: s.config.HTTPListen,
		Gatherer:      s.metrics,
		Registerer:    s.metrics,
		Healthy:       func() bool { return !s.stopping.Load() },
		Pprof:         s.config.Pprof,
		StallTimeout:  s.config.StallTimeout,
		Logger:        s.config.Logger,
	})
	if err != nil {
		return nil, err
	}
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 20 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		// Bodies that wait unread must not use up the window of their connection, which an admitted one needs.
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: 250, MaxReceiveBufferPerStream: 256 << 10, MaxReceiveBufferPerConnection: 64 << 20,
		},
		// These are nearly all failed TLS handshakes, which every port scanner and TCP probe causes.
		ErrorLog: slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelDebug),
	}, nil
}

func (s *Server) serve(name string, serve func(net.Listener) error, listener net.Listener) {
	s.serving.Go(func() {
		if err := serve(listener); !s.stopping.Load() {
			s.failed <- fmt.Errorf("the %s port stopped serving: %w", name, err)
		}
	})
}

// FlightAddr is the HOST:PORT at which this machine reaches Flight.
func (s *Server) FlightAddr() string { return reachableAddress(s.config.Listen, s.flightListener) }

// FlightURL is FlightAddr with its scheme, as clients take it.
func (s *Server) FlightURL() string { return s.flightURL }

// HTTPAddr is the HOST:PORT at which this machine reaches HTTP, or Off.
func (s *Server) HTTPAddr() string {
	if s.httpListener == nil {
		return Off
	}
	return reachableAddress(s.config.HTTPListen, s.httpListener)
}

// PublicURL is how clients reach the HTTP port, or "" if it is off.
func (s *Server) PublicURL() string { return s.config.PublicURL }

// Failed delivers the reason when a port stops serving by itself.
func (s *Server) Failed() <-chan error { return s.failed }

// Shutdown stops accepting calls and lets the running ones finish. If ctx ends
// first, it cancels them and returns ctx's error. Either way the server has stopped.
func (s *Server) Shutdown(ctx context.Context) error {
	if s.stopping.Swap(true) {
		return nil
	}
	var httpErr error
	if s.http != nil {
		s.serving.Go(func() {
			if httpErr = s.http.Shutdown(ctx); httpErr != nil {
				httpErr = errors.Join(httpErr, s.http.Close())
			}
		})
	}
	err := s.flight.Shutdown(ctx)
	s.serving.Wait()
	s.close()
	if err != nil {
		return err
	}
	return httpErr
}

func (s *Server) onClose(closer func() error) {
	s.closers = append(s.closers, func() {
		if err := closer(); err != nil && !errors.Is(err, net.ErrClosed) {
			s.config.Logger.Warn("could not close", "error", err)
		}
	})
}

func (s *Server) close() {
	for _, closer := range slices.Backward(s.closers) {
		closer()
	}
}
