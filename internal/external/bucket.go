package external

import (
	"context"
	"errors"
	"time"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/wire"
)

// bucket is a bucket that holds external blobs. Its refusal is a fact
// about the blob, which a retry will not change: S3 even refuses, instead of
// saying that an object is absent, a reader who may not list.
type bucket struct{ blobstore.Driver }

func unavailable(err error) error {
	if errors.Is(err, blobstore.ErrDenied) {
		return wire.Errorf(wire.ExternalUnavailable, "%w", err)
	}
	return err
}

func (b bucket) Stat(ctx context.Context, key string) (blobstore.Info, error) {
	info, err := b.Driver.Stat(ctx, key)
	return info, unavailable(err)
}

func (b bucket) Get(ctx context.Context, key string, limit int64) ([]byte, blobstore.Info, error) {
	data, info, err := b.Driver.Get(ctx, key, limit)
	return data, info, unavailable(err)
}

func (b bucket) Open(ctx context.Context, key string) (blobstore.Source, error) {
	source, err := b.Driver.Open(ctx, key)
	if err != nil {
		return nil, unavailable(err)
	}
	return bucketSource{source}, nil
}

// Presign declines an object with a Content-Encoding: its URL would give other bytes than a read does.
func (b bucket) Presign(ctx context.Context, key string, ttl time.Duration, mediaType string) (string, error) {
	url, err := b.Driver.Presign(ctx, key, ttl, mediaType)
	if err != nil {
		return "", err
	}
	info, err := b.Stat(ctx, key)
	if info.Encoded {
		return "", blobstore.ErrCannotSign
	}
	return url, err
}

type bucketSource struct{ blobstore.Source }

func (s bucketSource) ReadAt(ctx context.Context, buffers [][]byte, offset int64) (int64, error) {
	read, err := s.Source.ReadAt(ctx, buffers, offset)
	return read, unavailable(err)
}

func (s bucketSource) Stamp() string { return blobstore.StampOf(s.Source) }
