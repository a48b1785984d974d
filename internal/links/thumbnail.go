package links

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/thumbnail"
)

// expirySteps is how many times in a link's life its thumbnail gets a new one.
const expirySteps = 4

// thumbnailExpiry rounds down, so that links minted at about the same time are one URL, which browsers' caches go by.
func thumbnailExpiry(now time.Time, lifetime time.Duration) time.Time {
	return now.Add(lifetime).Truncate(lifetime / expirySteps)
}

// thumbnailETag also keys those that are kept. With the stamp, an object that takes another's name shares none.
func thumbnailETag(link auth.Link, object blobstore.Info) string {
	return etagOf(fmt.Appendf(nil, "%q %d %d %d %q %q %q %q", thumbnail.Recipe, link.Thumbnail,
		link.Offset, link.Length, link.Dataset, link.Witness, link.Object, object.Stamp))
}

// Served returns what the link serves: the thumbnail, if it asks for one and the blob can be scaled, or else the blob.
func (b *LinkedBlob) Served(ctx context.Context) (*LinkedBlob, error) {
	if b.link.Thumbnail == 0 {
		return b, nil
	}
	made, err := b.minter.thumbnails.Get(ctx, thumbnail.Request{
		Key: b.ThumbnailETag, Square: int(b.link.Thumbnail), Length: b.Length, Read: b.readStart,
	})
	if made == nil {
		return b, err
	}
	scaled := *b
	scaled.thumbnail = made.Data
	scaled.Length = int64(len(made.Data))
	scaled.ETag = b.ThumbnailETag
	scaled.link.ContentType = made.ContentType
	return &scaled, nil
}

func (b *LinkedBlob) readStart(ctx context.Context, n int64) ([]byte, error) {
	read, err := b.minter.scheduler.ReadExtents(b.read.Context(ctx), []blobstore.Extent{b.extent(0, n)})
	if err != nil {
		return nil, b.classify(ctx, err)
	}
	return read[0], nil
}

// thumbnailReader pays for the whole thumbnail as it starts, since a slow client can hold it longer than it is kept.
type thumbnailReader struct {
	ctx     context.Context
	account *budget.Account
	unpaid  int64
	rest    *bytes.Reader
}

func (r *thumbnailReader) Read(p []byte) (int, error) {
	if err := r.account.Acquire(r.ctx, r.unpaid); err != nil {
		return 0, err
	}
	r.unpaid = 0
	return r.rest.Read(p)
}

func (r *thumbnailReader) Close() error {
	r.account.Close()
	return nil
}
