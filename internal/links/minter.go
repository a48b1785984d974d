// Package links mints the URLs of blobs, and opens those that lead to this server.
package links

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/dataset"
	"github.com/lance-flight/lance-flight/internal/external"
	"github.com/lance-flight/lance-flight/internal/thumbnail"
)

// MinterConfig says where blobs are, and how others can reach them.
type MinterConfig struct {
	Catalog   *dataset.Catalog
	Store     *blobstore.Store
	Externals *external.AllowList
	Scheduler *blobstore.Scheduler
	Budget    *budget.Budget
	// PublicURL is how clients reach the HTTP port. Without one there are no server links.
	PublicURL string
	// PublicBases are STORE_PREFIX=HTTP_PREFIX pairs.
	PublicBases []string
	// SigningKey is the secret for server links. If it is nil, one is kept under the root.
	SigningKey []byte
	Registerer prometheus.Registerer
	Logger     *slog.Logger
}

// A Minter makes the URLs of blobs, and opens those that lead to this server.
type Minter struct {
	catalog     *dataset.Catalog
	store       *blobstore.Store
	externals   *external.AllowList
	scheduler   *blobstore.Scheduler
	budget      *budget.Budget
	publicURL   string
	publicBases publicBases
	keys        *linkKeys
	references  knownReferences
	thumbnails  *thumbnail.Maker
}

// NewMinter checks its configuration without touching the store.
func NewMinter(config MinterConfig) (m *Minter, err error) {
	m = &Minter{
		catalog: config.Catalog, store: config.Store, externals: config.Externals,
		scheduler: config.Scheduler, budget: config.Budget,
		thumbnails: thumbnail.NewMaker(config.Budget, config.Registerer),
		keys:       &linkKeys{root: config.Store, logger: cmp.Or(config.Logger, slog.New(slog.DiscardHandler))},
	}
	if m.publicBases, err = parsePublicBases(config.PublicBases); err != nil {
		return nil, err
	}
	if config.PublicURL != "" {
		if m.publicURL, err = httpPrefix(config.PublicURL); err != nil {
			return nil, fmt.Errorf("--public-url: %w", err)
		}
	}
	if config.SigningKey != nil {
		if m.keys.shared, err = auth.NewLinkSigner(config.SigningKey); err != nil {
			return nil, fmt.Errorf("--signing-key-file: %w", err)
		}
	} else if m.publicURL != "" && m.publicBases.expose(m.store, linkKeyPath) {
		return nil, errors.New("the root lies under a --public-base, where anyone could read the key that signs links; " +
			"give one with --signing-key-file")
	}
	return m, nil
}

// PublicURL returns how clients reach the HTTP port, or "" if that is off.
func (m *Minter) PublicURL() string { return m.publicURL }
