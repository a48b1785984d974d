package client

import (
	"context"
	"time"

	"github.com/lance-flight/lance-flight/wire"
)

// SignOptions holds the settings of a signed URL.
type SignOptions struct {
	// ExpiresIn is an hour by default, and at most a week.
	ExpiresIn time.Duration
	// Inexact allows a URL that opens the blob's whole object, with the other rows and columns in it.
	Inexact bool
	// Exact overrules Inexact. A URL serves its blob alone by default.
	Exact bool
	// ContentType is what the URL is served as. For an exact URL the default comes from the blob's first bytes.
	ContentType string
	// Thumbnail, unless 0, has the URL serve an image scaled to fit a square of that many pixels, from 16 to 2048.
	Thumbnail uint64
}

// SignedURLs returns a URL that needs no token for each selected row's blob. An entry is nil where there is none.
func (d *Dataset) SignedURLs(ctx context.Context, column string, rows wire.Selector, options SignOptions) (*wire.URLsResult, error) {
	expiry, err := wholeSeconds("expires_in_seconds", options.ExpiresIn)
	if err != nil {
		return nil, err
	}
	return act[wire.URLsResult](ctx, d.client, "signed_url", wire.SignedURLRequest{
		URLRequest:       wire.URLRequest{At: d.at, Column: column, Selector: rows},
		ExpiresInSeconds: unlessZero(expiry),
		Exact:            new(options.Exact || !options.Inexact),
		ContentType:      options.ContentType,
		LinkOptions:      wire.LinkOptions{Thumbnail: unlessZero(options.Thumbnail)},
	})
}

// PublicURLs returns a lasting URL for each selected row's blob. An entry is nil unless the blob is under one of the
// server's public bases.
func (d *Dataset) PublicURLs(ctx context.Context, column string, rows wire.Selector) (*wire.URLsResult, error) {
	return act[wire.URLsResult](ctx, d.client, "public_url", wire.URLRequest{At: d.at, Column: column, Selector: rows})
}

// ObjectURLs returns the address in its store of each selected row's blob. An entry is nil for a null blob.
func (d *Dataset) ObjectURLs(ctx context.Context, column string, rows wire.Selector) (*wire.URLsResult, error) {
	return act[wire.URLsResult](ctx, d.client, "object_url", wire.URLRequest{At: d.at, Column: column, Selector: rows})
}
