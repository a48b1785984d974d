package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"github.com/lance-flight/lance-flight/wire"
)

// Config holds the optional settings of a Client.
type Config struct {
	// Token is sent with every call as a bearer token.
	Token string
	// TLS turns TLS on, with these roots and client certificates. A grpc+tls:// address alone trusts the system's roots.
	TLS *tls.Config
	// RetryFor bounds how long one call waits between attempts that make no progress. The default is 30 seconds, and a
	// negative value turns retries off. A server that has never answered is given at most two seconds.
	RetryFor time.Duration
}

// Client is a connection to one server, or to replicas behind one address. It is safe for concurrent use.
type Client struct {
	connection *grpc.ClientConn
	flight     flight.FlightServiceClient
	address    string
	retryFor   time.Duration
	heartbeat  time.Duration
	sizes      sizes
	answered   atomic.Bool
	closed     atomic.Bool
}

// sizes says where data is cut, in bytes.
type sizes struct {
	// piece is the size of a message that is sent, and of each piece of a blob that travels in several.
	piece int64
	// row is the most that one row carries before its blobs travel apart from it.
	row int64
	// message is the most that is accepted in one message.
	message int
}

// Connect returns a client of the server at grpc://HOST:PORT or grpc+tls://HOST:PORT. The first call opens the
// connection.
func Connect(address string, config Config) (*Client, error) {
	target, secure, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	transport := insecure.NewCredentials()
	if secure || config.TLS != nil {
		transport = credentials.NewTLS(config.TLS)
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithDisableServiceConfig(),
		grpc.WithWriteBufferSize(1 << 20),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 30 * time.Second, Timeout: 30 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: firstDelay, Multiplier: 1.6, Jitter: 0.2, MaxDelay: longestDelay},
			MinConnectTimeout: 10 * time.Second,
		}),
	}
	if token := strings.TrimSpace(config.Token); token != "" {
		if strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
			return nil, errors.New("the token holds a character that is not printable ASCII")
		}
		options = append(options, grpc.WithPerRPCCredentials(bearer(token)))
	}
	connection, err := grpc.NewClient("dns:///"+target, options...)
	if err != nil {
		return nil, fmt.Errorf("server address %q: %w", address, err)
	}
	return &Client{
		connection: connection, flight: flight.NewFlightServiceClient(connection), address: target,
		retryFor: cmp.Or(config.RetryFor, 30*time.Second), heartbeat: 10 * time.Second,
		sizes: sizes{piece: 4 << 20, row: 32 << 20, message: wire.MaxMessageBytes + wire.MaxSchemaBytes},
	}, nil
}

func parseAddress(address string) (target string, secure bool, err error) {
	scheme, target, found := strings.Cut(address, "://")
	if !found {
		scheme, target = "grpc", address
	}
	secure = scheme == "grpc+tls" || scheme == "grpcs"
	host, port, err := net.SplitHostPort(strings.TrimSuffix(target, "/"))
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil || host == "" || (!secure && scheme != "grpc" && scheme != "grpc+tcp") {
		return "", false, fmt.Errorf("server address %q is neither grpc://HOST:PORT nor grpc+tls://HOST:PORT", address)
	}
	return net.JoinHostPort(host, port), secure, nil
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return false }

// Close ends the connection and every call on it.
func (c *Client) Close() error {
	if c.closed.Swap(true) {
		return nil
	}
	return c.connection.Close()
}

// Dataset returns a handle on the latest version of a dataset, which need not exist yet.
func (c *Client) Dataset(name string) *Dataset {
	return &Dataset{client: c, at: wire.At{Dataset: name}}
}

// Datasets lists the names of the datasets that the caller may read.
func (c *Client) Datasets(ctx context.Context) ([]string, error) {
	return c.DatasetsWithPrefix(ctx, "")
}

// DatasetsWithPrefix lists those whose names start so, and costs the server nothing for the others.
func (c *Client) DatasetsWithPrefix(ctx context.Context, prefix string) ([]string, error) {
	listed, err := act[wire.DatasetsResult](ctx, c, "list_datasets", wire.DatasetsRequest{Prefix: prefix})
	if err != nil {
		return nil, err
	}
	return listed.Datasets, nil
}

// ServerInfo returns the server's version and limits.
func (c *Client) ServerInfo(ctx context.Context) (*wire.ServerInfo, error) {
	return act[wire.ServerInfo](ctx, c, "server_info", struct{}{})
}
