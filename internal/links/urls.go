package links

import (
	"cmp"
	"context"
	"time"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	defaultURLLifetime = time.Hour
	// maxURLSeconds is the longest that S3 and GCS honour a presigned URL.
	maxURLSeconds = 7 * 24 * 60 * 60
)

// A Mint returns an entry for each blob of a version, or nil, and leaves a fault of one blob in its Err.
type Mint func(ctx context.Context, version uint64, blobs []scan.Blob) ([]*wire.URL, error)

// Addresses mints the store's own addresses.
func (m *Minter) Addresses() Mint { return m.addresses(blobstore.Object.URL) }

// Public mints the addresses under the public bases.
func (m *Minter) Public() Mint {
	return m.addresses(func(object blobstore.Object) string { return m.publicBases.url(object.URL()) })
}

// Signed mints the URLs of one request, which expire.
func (m *Minter) Signed(request wire.SignedURLRequest) (Mint, error) {
	signed, err := m.newSigning(request.Dataset, request.ExpiresInSeconds, request.LinkOptions)
	if err == nil && request.ContentType != "" {
		err = checkContentType(request.ContentType)
	}
	if err != nil {
		return nil, err
	}
	signed.contentType = request.ContentType
	signed.inexact = request.Exact != nil && !*request.Exact
	return signed.mint, nil
}

func (m *Minter) newSigning(dataset string, seconds *uint64, options wire.LinkOptions) (*signing, error) {
	lifetime, err := urlLifetime(seconds)
	if err := cmp.Or(err, options.Check()); err != nil {
		return nil, err
	}
	signed := &signing{Minter: m, dataset: dataset, lifetime: lifetime}
	signed.linksOnly = options.Presign != nil && !*options.Presign
	if options.Thumbnail != nil {
		signed.thumbnail = int64(*options.Thumbnail)
	}
	return signed, nil
}

func urlLifetime(seconds *uint64) (time.Duration, error) {
	switch {
	case seconds == nil:
		return defaultURLLifetime, nil
	case *seconds < 1 || *seconds > maxURLSeconds:
		return 0, wire.Errorf(wire.BadRequest, `"expires_in_seconds" must be from 1 to %d, not %d`, maxURLSeconds, *seconds)
	}
	return time.Duration(*seconds) * time.Second, nil
}

// mintIn gives the faults that minting finds the reasons that a read of those blobs would have.
func mintIn(ctx context.Context, table *scan.Table, blobs []scan.Blob, mint Mint) ([]*wire.URL, error) {
	sound := make([]bool, len(blobs))
	for i := range blobs {
		sound[i] = blobs[i].Err == nil
	}
	urls, err := mint(ctx, table.Manifest.Version, blobs)
	for i := range blobs {
		if blob := &blobs[i]; sound[i] && blob.Err != nil {
			blob.Err = table.Unreadable(ctx, blob, blob.Err)
		}
	}
	return urls, err
}

// Read starts to run a plan, with signed URLs where it asks for them. The caller closes the stream.
func (m *Minter) Read(ctx context.Context, table *scan.Table, plan *ticket.Plan, options scan.Options) (*scan.Stream, error) {
	signed, err := m.newSigning(table.Name, plan.URLSeconds, plan.Links)
	if err != nil {
		return nil, err
	}
	if plan.WantsURLs() {
		options.Mint = signed.forScan()
	}
	return table.Read(table.NewRead().Context(ctx), plan, options)
}

func (s *signing) forScan() scan.Minter {
	return func(ctx context.Context, table *scan.Table, blobs []scan.Blob) ([]string, error) {
		entries, err := mintIn(ctx, table, blobs, s.mint)
		urls := make([]string, len(entries))
		for i, entry := range entries {
			if entry != nil {
				urls[i] = entry.URL
			}
		}
		return urls, err
	}
}
