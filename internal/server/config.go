package server

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/flightserver"
	"github.com/lance-flight/lance-flight/internal/auth"
)

// The defaults of a Config's zero times.
const (
	DefaultUploadTTL    = 72 * time.Hour
	DefaultStallTimeout = flightserver.DefaultStallTimeout
)

// A memory limit below this has lost its unit.
const leastMemory = 64 << 10

// Off as HTTPListen turns the HTTP port off.
const Off = "off"

// Config holds the flags of the serve command, which documents them. Its zero
// value serves from memory on free loopback ports, and logs nothing.
type Config struct {
	Root                                     string
	Listen, HTTPListen, PublicURL            string
	AllowExternal, PublicBases, AllowOrigins []string

	AuthFile                     string
	Insecure                     bool
	TLSCert, TLSKey, TLSClientCA string
	SigningKeyFile               string

	CacheDir                string
	CacheSize, MemoryLimit  int64
	UploadTTL, StallTimeout time.Duration
	UpkeepEvery             time.Duration
	Pprof                   bool

	// NewOpener supplies buckets, so that only programs that want them link the cloud SDKs.
	NewOpener func(prometheus.Registerer) blobstore.Opener
	Logger    *slog.Logger
}

func (c Config) withDefaults() Config {
	c.Root = cmp.Or(c.Root, "mem://")
	c.Listen, c.HTTPListen = cmp.Or(c.Listen, "127.0.0.1:0"), cmp.Or(c.HTTPListen, "127.0.0.1:0")
	c.UploadTTL, c.StallTimeout = cmp.Or(c.UploadTTL, DefaultUploadTTL), cmp.Or(c.StallTimeout, DefaultStallTimeout)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	if c.MemoryLimit == 0 {
		c.MemoryLimit = DefaultMemoryLimit()
	}
	return c
}

// secrets is what the configuration's files hold. Each part is nil without its flag.
type secrets struct {
	authenticator *auth.Authenticator
	tls           *tls.Config
	signingKey    []byte
}

func (c Config) loadSecrets() (s secrets, err error) {
	if c.AuthFile != "" {
		if s.authenticator, err = auth.NewAuthenticator(c.AuthFile, c.Logger); err != nil {
			return secrets{}, fmt.Errorf("--auth-file: %w", err)
		}
	}
	switch {
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return secrets{}, errors.New("--tls-cert and --tls-key go together")
	case c.TLSCert != "":
		if s.tls, err = auth.ServerTLS(c.TLSCert, c.TLSKey, c.TLSClientCA, c.Logger); err != nil {
			return secrets{}, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
	case c.TLSClientCA != "":
		return secrets{}, errors.New("--tls-client-ca needs --tls-cert and --tls-key")
	}
	if c.SigningKeyFile != "" {
		if s.signingKey, err = os.ReadFile(c.SigningKeyFile); err != nil {
			return secrets{}, fmt.Errorf("--signing-key-file: %w", err)
		}
	}
	return s, nil
}
