package links

import (
	"context"
	"errors"
	"mime"
	"strings"
	"time"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/mediatype"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/wire"
)

// A signing makes the signed URLs of one request. It is not safe for concurrent use.
type signing struct {
	*Minter
	dataset     string
	lifetime    time.Duration
	inexact     bool // a URL may open more than its blob
	contentType string
	thumbnail   int64 // 0 for the blob itself
	linksOnly   bool

	// These are looked up for the first link that needs them.
	signer  *auth.LinkSigner
	witness string
}

// mint prefers the store's own URLs, which keep the bytes off this server.
func (s *signing) mint(ctx context.Context, version uint64, blobs []scan.Blob) ([]*wire.URL, error) {
	// Stores count a URL's life from the whole second in which it was signed.
	presignedUntil := time.Now().UTC().Truncate(time.Second).Add(s.lifetime)
	urls, err := openObjects(ctx, blobs, &presignedUntil, s.presign)
	if err != nil || s.publicURL == "" {
		return urls, err
	}

	linkedUntil := time.Now().UTC().Add(s.lifetime).Truncate(time.Millisecond)
	if s.thumbnail != 0 {
		linkedUntil = thumbnailExpiry(time.Now().UTC(), s.lifetime)
	}
	for i := range blobs {
		if urls[i] != nil || !wantsURL(&blobs[i]) {
			continue
		}
		url, err := s.link(ctx, version, &blobs[i], linkedUntil)
		if err != nil {
			return nil, err
		}
		urls[i] = &wire.URL{URL: url, Length: uint64(blobs[i].Length), Whole: true, ExpiresAt: &linkedUntil}
	}
	return urls, nil
}

// presign leaves the URL empty where a server link has to do.
func (s *signing) presign(ctx context.Context, blob *scan.Blob) (opening, error) {
	// A store cannot scale an image, or add the headers that stop a page from running.
	if s.linksOnly || s.thumbnail != 0 || !blob.Object.Store.CanPresign() || mediatype.RunsAsPage(s.contentType) {
		return opening{}, nil
	}
	whole, err := s.isWhole(ctx, blob)
	if err != nil || (!whole && !s.inexact) {
		return opening{}, err
	}
	contentType := s.contentType
	if contentType == "" && !s.inexact {
		if contentType, err = s.sniffExtent(ctx, blob.Extent); err != nil {
			return opening{}, err
		}
	}
	url, err := blob.Object.Presign(ctx, s.lifetime, contentType)
	if errors.Is(err, blobstore.ErrCannotSign) {
		return opening{}, nil
	}
	return opening{url, whole}, err
}

func (s *signing) link(ctx context.Context, version uint64, blob *scan.Blob, expires time.Time) (string, error) {
	var err error
	if s.signer == nil {
		if s.signer, err = s.keys.signer(ctx); err != nil {
			return "", err
		}
	}
	link := auth.Link{
		Dataset: s.dataset, Object: blob.Object.Key, Offset: blob.Offset, Length: blob.Length,
		ContentType: s.contentType, Thumbnail: s.thumbnail, Expires: expires,
	}
	if blob.Object.Store != s.store {
		link.Object, link.External = blob.Object.URL(), true
	}
	if blob.Kind == lance.External {
		link.Version = version
	}
	if link.External || !strings.HasPrefix(link.Object, folderOf(s.dataset)) {
		if s.witness == "" {
			if s.witness, err = s.findWitness(ctx, s.dataset); err != nil {
				return "", err
			}
		}
		link.Witness = s.witness
	}
	return s.publicURL + LinkPath + s.signer.Sign(link), nil
}

const maxContentTypeBytes = 255

// checkContentType accepts one media type, which every client will read the same way.
func checkContentType(contentType string) error {
	kind, _, err := mime.ParseMediaType(contentType)
	odd := strings.ContainsFunc(contentType, func(r rune) bool { return r < ' ' || r > '~' || r == ',' || r == '*' })
	if err != nil || odd || !strings.Contains(kind, "/") || len(contentType) > maxContentTypeBytes {
		return wire.Errorf(wire.BadRequest,
			`"content_type" must be a media type such as "image/png", not %.80q`, contentType)
	}
	return nil
}
