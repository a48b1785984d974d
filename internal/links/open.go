package links

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/blobstore/diskcache"
	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/mediatype"
	"github.com/lance-flight/lance-flight/wire"
)

// LinkPath is the path, on the HTTP port, that a link's token follows.
const LinkPath = "/v1/blobs/"

// A LinkedBlob is what a valid server link opens.
type LinkedBlob struct {
	Dataset string
	Length  int64
	// ETag is a strong validator, the same for every link to these bytes on every replica.
	ETag string
	// ThumbnailETag is that of the thumbnail, if the link asks for one. It is known before the thumbnail is made.
	ThumbnailETag string

	minter *Minter
	link   auth.Link
	object blobstore.Object
	read   *diskcache.Read // set for an external blob

	thumbnail []byte // set by Served
}

// OpenLink checks a link's token, and that its blob is still there and still allowed.
func (m *Minter) OpenLink(ctx context.Context, token string) (*LinkedBlob, error) {
	link, err := m.keys.verify(ctx, token)
	if err != nil {
		return nil, err
	}
	if link.Witness != "" {
		if _, err := m.store.Stat(ctx, folderOf(link.Dataset)+link.Witness); errors.Is(err, blobstore.ErrNotFound) {
			return nil, wire.Errorf(wire.DatasetNotFound, "this link's dataset has been dropped")
		} else if err != nil {
			return nil, err
		}
	}
	blob := &LinkedBlob{Dataset: link.Dataset, Length: link.Length, minter: m, link: link}
	blob.object = blobstore.Object{Store: m.store, Key: link.Object}
	if link.External {
		if blob.object, err = m.externals.Resolve(ctx, link.Object); err != nil {
			return nil, err
		}
	}
	if link.Version != 0 {
		table, err := m.requireReference(ctx, link, blob.extent(0, link.Length))
		if err != nil {
			return nil, err
		}
		blob.read = table.NewRead()
	}

	// Ask the store itself: a file that is cached or held open stays readable after it is deleted.
	info, err := blob.object.Store.Stat(blob.read.Context(ctx), blob.object.Key)
	if err == nil && link.Length > 0 && link.Length > info.Size-link.Offset {
		err = blobstore.ErrShort
	}
	if err != nil {
		return nil, blob.classify(ctx, err)
	}
	identity := fmt.Appendf(nil, "%d %d %s", link.Offset, link.Length, link.Object)
	if link.External { // it must not change, but if it does, caches should notice
		identity = fmt.Appendf(identity, " %d %d", info.Size, info.Modified.UnixNano())
	}
	blob.ETag = etagOf(identity)
	if link.Thumbnail != 0 {
		blob.ThumbnailETag = thumbnailETag(link, info)
	}
	return blob, nil
}

func etagOf(identity []byte) string {
	digest := sha256.Sum256(identity)
	return fmt.Sprintf(`"%x"`, digest[:16])
}

// ContentType returns the type that the link was minted with, or else that of the
// blob's first bytes. start holds those that the caller has read already, if any.
func (b *LinkedBlob) ContentType(ctx context.Context, start []byte) (string, error) {
	if b.link.ContentType != "" {
		return b.link.ContentType, nil
	}
	if int64(len(start)) >= min(b.Length, mediatype.SniffBytes) {
		return mediatype.ForBrowser(start), nil
	}
	contentType, err := b.minter.sniffExtent(b.read.Context(ctx), b.extent(0, b.Length))
	return contentType, b.classify(ctx, err)
}

// Open streams a range of the blob, which must lie within Length, in flat memory.
func (b *LinkedBlob) Open(ctx context.Context, offset, length int64) io.ReadCloser {
	account := b.minter.budget.NewAccount(ctx)
	if b.thumbnail != nil {
		return &thumbnailReader{ctx, account, b.Length, bytes.NewReader(b.thumbnail[offset : offset+length])}
	}
	return &linkReader{
		stream:   b.minter.scheduler.Stream(b.read.Context(ctx), account, b.extent(offset, length)),
		account:  account,
		classify: func(err error) error { return b.classify(ctx, err) },
	}
}

func (b *LinkedBlob) extent(offset, length int64) blobstore.Extent {
	return blobstore.Extent{Object: b.object, Offset: b.link.Offset + offset, Length: length}
}

// classify gives a missing or short object its reason.
func (b *LinkedBlob) classify(ctx context.Context, err error) error {
	switch reason := blobstore.ReasonIfLost(err, b.link.External); {
	case reason == "":
		return err
	case b.link.External:
		return wire.Errorf(reason, "this link's external object is missing or too short")
	case errors.Is(err, blobstore.ErrShort):
		return wire.Errorf(reason, "%s ends before this link's blob does", b.link.Object)
	}
	if _, err := b.minter.firstFileOrGone(ctx, b.Dataset, lance.VersionsDir); err != nil {
		return err
	}
	return wire.Errorf(wire.VersionNotFound, "this link's bytes have been removed from the dataset")
}

type linkReader struct {
	stream   io.ReadCloser
	account  *budget.Account
	classify func(error) error
}

func (r *linkReader) Read(p []byte) (int, error) {
	n, err := r.stream.Read(p)
	return n, r.classify(err)
}

// WriteTo hands the scheduler's buffers to w without another copy.
func (r *linkReader) WriteTo(w io.Writer) (int64, error) {
	n, err := io.Copy(w, r.stream)
	return n, r.classify(err)
}

func (r *linkReader) Close() error {
	defer r.account.Close()
	return r.stream.Close()
}

func (m *Minter) sniffExtent(ctx context.Context, blob blobstore.Extent) (string, error) {
	blob.Length = min(blob.Length, mediatype.SniffBytes)
	heads, err := m.scheduler.ReadExtents(ctx, []blobstore.Extent{blob})
	if err != nil {
		return "", err
	}
	return mediatype.ForBrowser(heads[0]), nil
}
