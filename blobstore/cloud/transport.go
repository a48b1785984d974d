package cloud

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// idleConnections is as many as the scheduler has requests in flight, so that a
// burst of reads finds its connections open.
const idleConnections = 512

// transport is one bucket's connection pool. It tells the attempt in a request's
// context whenever bytes move.
type transport struct {
	pool   *http.Transport
	hedger *hedger
}

func newTransport(hedges prometheus.Counter) *transport {
	pool := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second, KeepAlive: 30 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConns:        idleConnections,
		MaxIdleConnsPerHost: idleConnections,
		IdleConnTimeout:     50 * time.Second,
		DisableCompression:  true,
		// HTTP/2 stays off: it would put every request on one connection, and stores limit each.
	}
	return &transport{pool, newHedger(pool, hedges)}
}

// trust takes the certificate authorities of an SDK's own configuration.
func (t *transport) trust(config *tls.Config) {
	if config != nil && config.RootCAs != nil {
		t.pool.TLSClientConfig = &tls.Config{RootCAs: config.RootCAs, MinVersion: tls.VersionTLS12}
	}
}

// client returns a client that sends through a wrapper of t, or for nil through t itself.
func (t *transport) client(through http.RoundTripper) *http.Client {
	if through == nil {
		through = t
	}
	return &http.Client{Transport: through, CheckRedirect: func(*http.Request, []*http.Request) error {
		return http.ErrUseLastResponse
	}}
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	a := attemptOf(request.Context())
	if a == nil {
		return t.pool.RoundTrip(request)
	}
	a.sent.Store(true)
	if request.Body != nil && request.Body != http.NoBody {
		watched := *request
		watched.Body = &watchedBody{request.Body, a}
		request = &watched
	}
	response, err := t.hedger.RoundTrip(request)
	if err == nil {
		response.Body = &watchedBody{response.Body, a}
	}
	return response, err
}

type watchedBody struct {
	io.ReadCloser
	attempt *attempt
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		b.attempt.moved()
	}
	return n, err
}
