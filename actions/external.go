package actions

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/mediatype"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/wire"
)

// externalReads is how many objects one action reads at a time.
const externalReads = 16

// ListExternal lists a page of a bucket, for a caller who could refer to its objects.
func (s *Service) ListExternal(ctx context.Context, c auth.Caller, r wire.ListExternalRequest,
) (*wire.ListExternalResult, error) {
	if _, err := s.catalog.Open(c, r.Dataset, auth.Write); err != nil {
		return nil, err
	}
	page, err := s.catalog.Externals.List(ctx, r.Prefix, r.Cursor)
	if err != nil {
		return nil, err
	}
	err = parallel.Each(ctx, len(page.Objects), externalReads, func(ctx context.Context, i int) (err error) {
		if object := &page.Objects[i]; object.URI != "" {
			object.ContentType, err = s.externalType(ctx, object)
		}
		return err
	})
	return page, err
}

// externalType goes by an object's name, or else by its first bytes. One that cannot be read, as in an archive tier,
// can still be referred to.
func (s *Service) externalType(ctx context.Context, listed *wire.ExternalObject) (string, error) {
	if kind := mediatype.OfName(listed.Name); kind != "" {
		return kind, nil
	}
	object, err := s.catalog.Externals.Resolve(ctx, listed.URI)
	if err != nil {
		return "", err
	}
	head := blobstore.Extent{Object: object, Length: min(listed.Size, mediatype.SniffBytes)}
	heads, err := s.catalog.Scheduler.ReadExtents(ctx, []blobstore.Extent{head})
	switch {
	case err == nil:
		return mediatype.OfContent(heads[0]), nil
	case wire.ReasonOf(externalError(listed.URI, err)) == wire.ExternalUnavailable:
		return mediatype.OfContent(nil), nil
	}
	return "", err
}

// HashExternal hashes objects, for a caller who could refer to them.
func (s *Service) HashExternal(ctx context.Context, c auth.Caller, r wire.HashExternalRequest,
) (*wire.HashExternalResult, error) {
	if _, err := s.catalog.Open(c, r.Dataset, auth.Write); err != nil {
		return nil, err
	}
	if len(r.URIs) > wire.MaxHashedObjects {
		return nil, wire.Errorf(wire.TooLarge, `"uris" has %d entries; send at most %d`,
			len(r.URIs), wire.MaxHashedObjects)
	}
	result := &wire.HashExternalResult{SHA256: make([]string, len(r.URIs))}
	err := parallel.Each(ctx, len(r.URIs), externalReads, func(ctx context.Context, i int) (err error) {
		result.SHA256[i], err = s.hashExternal(ctx, r.URIs[i])
		return externalError(r.URIs[i], err)
	})
	return result, err
}

func (s *Service) hashExternal(ctx context.Context, uri string) (string, error) {
	object, err := s.catalog.Externals.Resolve(ctx, uri)
	if err != nil {
		return "", err
	}
	info, err := object.Store.Stat(ctx, object.Key)
	if err != nil {
		return "", err
	}
	account := s.catalog.Budget.NewAccount(ctx)
	defer account.Close()
	stream := s.catalog.Scheduler.Stream(ctx, account, blobstore.Extent{Object: object, Length: info.Size})
	defer stream.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, stream)
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

func externalError(uri string, err error) error {
	if reason := blobstore.ReasonIfLost(err, true); reason != "" {
		return wire.Errorf(reason, "%s is missing, or changed while it was read", uri)
	}
	return err
}
