package flightserver

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"slices"
	"sync"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/peer"
)

// connectionCredentials lets a call find its connection. Wrapping the
// connection instead would hide the socket from gRPC, which tunes it.
type connectionCredentials struct {
	credentials.TransportCredentials
}

type connectionInfo struct {
	credentials.AuthInfo
	connection net.Conn
}

func newConnectionCredentials(config *tls.Config) connectionCredentials {
	if config == nil {
		return connectionCredentials{insecure.NewCredentials()}
	}
	return connectionCredentials{credentials.NewTLS(config)}
}

func (c connectionCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	secured, info, err := c.TransportCredentials.ServerHandshake(raw)
	return secured, connectionInfo{AuthInfo: info, connection: raw}, err
}

func connectionOf(ctx context.Context) net.Conn {
	client, _ := peer.FromContext(ctx)
	return client.AuthInfo.(connectionInfo).connection
}

// abandonedStreams bounds the memory of reads that stalled. gRPC keeps such a
// stream's last batch until the client reads it, and only closing the whole
// connection makes it let go. That would end the client's other calls too, so
// it is done only when the batches add up to the limit, oldest first.
type abandonedStreams struct {
	limit int64

	mu      sync.Mutex
	streams []abandonedStream
}

type abandonedStream struct {
	traffic    *traffic
	connection io.Closer
}

func (a *abandonedStreams) add(t *traffic, connection io.Closer) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var held int64
	a.streams = slices.DeleteFunc(append(a.streams, abandonedStream{t, connection}), func(s abandonedStream) bool {
		unsent := s.traffic.unsent.Load()
		held += unsent
		return unsent == 0
	})
	for held > a.limit && len(a.streams) > 0 {
		oldest := a.streams[0]
		a.streams = a.streams[1:]
		held -= oldest.traffic.unsent.Load()
		_ = oldest.connection.Close() // It fails only if the connection is closed already.
	}
}
