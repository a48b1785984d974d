package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/wire"
)

// mintConcurrency bounds the objects that one request asks the store about at once.
const mintConcurrency = 64

// MinterConfig says where blobs are, and how others can reach them.
type MinterConfig struct {
	Store     *blobstore.Store
	Externals *blobstore.Externals
	Scheduler *blobstore.Scheduler
	Budget    *blobstore.Budget
	// PublicURL is how clients reach the HTTP port. Without one there are no server links.
	PublicURL string
	// PublicBases are STORE_PREFIX=HTTP_PREFIX pairs.
	PublicBases []string
	// SigningKey is the secret for server links. If it is nil, one is kept under the root.
	SigningKey []byte
	Logger     *slog.Logger
}

// A Minter makes the URLs of blobs, and opens those that lead to this server.
type Minter struct {
	store       *blobstore.Store
	externals   *blobstore.Externals
	scheduler   *blobstore.Scheduler
	budget      *blobstore.Budget
	publicURL   string
	publicBases publicBases
	keys        *linkKeys
}

// NewMinter checks its configuration without touching the store.
func NewMinter(config MinterConfig) (m *Minter, err error) {
	m = &Minter{
		store: config.Store, externals: config.Externals, scheduler: config.Scheduler, budget: config.Budget,
		keys: &linkKeys{root: config.Store, logger: cmp.Or(config.Logger, slog.New(slog.DiscardHandler))},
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

// An opening is a URL that opens one whole object.
type opening struct {
	url   string // "" if there is none
	whole bool   // the object is exactly the blob
	err   error
}

// An opener finds the opening of a blob's object.
type opener func(ctx context.Context, blob blobstore.Extent) opening

// openAll opens each distinct object once, many at a time. A null blob has no Store, and gets no opening.
func openAll(ctx context.Context, blobs []blobstore.Extent, open opener) []*opening {
	openings := make([]*opening, len(blobs))
	known := map[blobstore.Extent]*opening{}
	var group errgroup.Group
	group.SetLimit(mintConcurrency)
	for i, blob := range blobs {
		if blob.Object.Store == nil {
			continue
		}
		if blob.Offset > 0 { // none of these is its whole object, so they are all alike
			blob.Offset, blob.Length = 1, 0
		}
		if openings[i] = known[blob]; openings[i] != nil {
			continue
		}
		found := &opening{}
		openings[i], known[blob] = found, found
		group.Go(func() error {
			*found = open(ctx, blob)
			return nil
		})
	}
	_ = group.Wait() // failures are in the openings
	return openings
}

func (m *Minter) isWhole(ctx context.Context, blob blobstore.Extent) (bool, error) {
	if blob.Offset > 0 {
		return false, nil
	}
	size, err := m.scheduler.Size(ctx, blob.Object)
	if err == nil && size < blob.Length {
		err = blobstore.ErrShort
	}
	return size == blob.Length, err
}

func (m *Minter) sniffExtent(ctx context.Context, blob blobstore.Extent) (string, error) {
	blob.Length = min(blob.Length, SniffBytes)
	heads, err := m.scheduler.ReadExtents(ctx, []blobstore.Extent{blob})
	if err != nil {
		return "", err
	}
	return sniff(heads[0]), nil
}

// minted holds one entry for each blob: nil where there is no URL, with the cause in failed if there should be.
type minted struct {
	urls   []*wire.URL
	failed map[int]error
}

func entries(blobs []blobstore.Extent, openings []*opening, expires *time.Time) minted {
	result := minted{urls: make([]*wire.URL, len(blobs)), failed: map[int]error{}}
	for i, found := range openings {
		switch {
		case found == nil:
		case found.err != nil:
			result.failed[i] = found.err
		case found.url != "":
			result.urls[i] = &wire.URL{
				URL: found.url, Offset: uint64(blobs[i].Offset), Length: uint64(blobs[i].Length),
				Whole: found.whole, ExpiresAt: expires,
			}
		}
	}
	return result
}

// addresses mints URLs that never expire.
func (m *Minter) addresses(ctx context.Context, blobs []blobstore.Extent, address func(blobstore.Object) string) minted {
	return entries(blobs, openAll(ctx, blobs, func(ctx context.Context, blob blobstore.Extent) (found opening) {
		if found.url = address(blob.Object); found.url != "" {
			found.whole, found.err = m.isWhole(ctx, blob)
		}
		return found
	}), nil)
}

// signing is what a request asks of its signed URLs.
type signing struct {
	dataset     string
	lifetime    time.Duration
	exact       bool
	contentType string
}

// A signedMint makes the signed URLs of one request. It is not safe for concurrent use.
type signedMint struct {
	signing
	links linkMint
}

func (m *Minter) newSignedMint(s signing) *signedMint {
	return &signedMint{signing: s, links: linkMint{Minter: m, template: auth.Link{Dataset: s.dataset, ContentType: s.contentType}}}
}

// mint prefers the store's own URLs, which keep the bytes off this server.
func (s *signedMint) mint(ctx context.Context, blobs []blobstore.Extent) (minted, error) {
	// Stores count a URL's life from the whole second in which it was signed.
	presignedUntil := time.Now().UTC().Truncate(time.Second).Add(s.lifetime)
	result := entries(blobs, openAll(ctx, blobs, s.presign), &presignedUntil)
	if s.links.publicURL == "" {
		return result, nil
	}

	linkedUntil := time.Now().UTC().Add(s.lifetime).Truncate(time.Millisecond)
	s.links.template.Expires = linkedUntil
	for i, blob := range blobs {
		if blob.Object.Store == nil || result.urls[i] != nil || result.failed[i] != nil {
			continue
		}
		url, err := s.links.url(ctx, blob)
		if err != nil {
			return minted{}, err
		}
		result.urls[i] = &wire.URL{URL: url, Length: uint64(blob.Length), Whole: true, ExpiresAt: &linkedUntil}
	}
	return result, nil
}

// presign leaves the URL empty where a server link has to do.
func (s *signedMint) presign(ctx context.Context, blob blobstore.Extent) (found opening) {
	// A store cannot add the headers that stop a page from running.
	if !blob.Object.Store.IsRemote() || runsAsPage(s.contentType) {
		return found
	}
	if found.whole, found.err = s.links.isWhole(ctx, blob); found.err != nil || (s.exact && !found.whole) {
		return found
	}
	contentType := s.contentType
	if contentType == "" && s.exact {
		if contentType, found.err = s.links.sniffExtent(ctx, blob); found.err != nil {
			return found
		}
	}
	if found.url, found.err = blob.Object.Presign(ctx, s.lifetime, contentType); errors.Is(found.err, blobstore.ErrCannotSign) {
		return opening{}
	}
	return found
}
