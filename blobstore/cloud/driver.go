package cloud

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"gocloud.dev/blob"
	"golang.org/x/sync/singleflight"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	maxNameBytes = 1024
	// S3 and GCS refuse to sign for longer.
	maxSignedTTL = 7 * 24 * time.Hour
)

// driver is a folder of a bucket.
type driver struct {
	retrier
	transport *transport
	traits    blobstore.Traits
	prefix    string
	memory    *spoolMemory

	// An upload's first smallParts have smallPartBytes. Later ones, and those of a copy, have largePartBytes.
	smallParts     int
	largePartBytes int64

	unordered         atomic.Bool // the store is known to list in no order
	probing           singleflight.Group
	conditionalWrites atomic.Pointer[error] // nil until a probe has found out
}

func (d *driver) Traits() blobstore.Traits { return d.traits }

func (d *driver) Close() error {
	defer d.transport.pool.CloseIdleConnections()
	return d.service.bucket().Close()
}

// nameOf returns a key's name in the bucket. It refuses those that a store could
// take for the name of another object, as Azure takes a backslash for a slash.
func (d *driver) nameOf(key string) (string, error) {
	name := d.prefix + key
	switch {
	case len(name) > maxNameBytes:
		return "", wire.Errorf(wire.BadRequest, "the object name %.80q... is longer than a bucket's %d bytes", name, maxNameBytes)
	case !utf8.ValidString(name), strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r == '\\' }):
		return "", wire.Errorf(wire.BadRequest, "%q cannot be in a bucket: a name there is UTF-8 with no control character or backslash", name)
	}
	return name, nil
}

func (d *driver) stamp(as func(any) bool) string {
	_, stamp := d.service.describe(as)
	return strings.Trim(stamp, `"`)
}

func (d *driver) Stat(ctx context.Context, key string) (info blobstore.Info, err error) {
	name, err := d.nameOf(key)
	if err != nil {
		return info, err
	}
	var attributes *blob.Attributes
	err = d.do(ctx, call{name: name}, func(ctx context.Context) (err error) {
		attributes, err = d.service.bucket().Attributes(ctx, name)
		return err
	})
	if err != nil {
		return info, err
	}
	if attributes.Metadata[folderMetadata] == "true" {
		return info, fmt.Errorf("%s/%s is a folder: %w", d.bucketURL, name, blobstore.ErrNotFound)
	}
	return blobstore.Info{
		Key: key, Size: attributes.Size, Modified: attributes.ModTime, Stamp: d.stamp(attributes.As),
		Encoded: attributes.ContentEncoding != "",
	}, nil
}

// Get starts again after a cut, since the object may have been replaced meanwhile.
func (d *driver) Get(ctx context.Context, key string, limit int64) (data []byte, info blobstore.Info, err error) {
	name, err := d.nameOf(key)
	if err != nil {
		return nil, info, err
	}
	err = d.do(ctx, call{name: name}, func(ctx context.Context) error {
		reader, err := d.service.bucket().NewReader(ctx, name, nil)
		if err != nil {
			return err
		}
		defer reader.Close()
		info = blobstore.Info{Key: key, Size: reader.Size(), Modified: reader.ModTime(), Stamp: d.stamp(reader.As)}
		if info.Size > limit {
			return wire.Errorf(wire.TooLarge, "%s has %d bytes, and at most %d are read whole", key, info.Size, limit)
		}
		// Reading to the end, and not only Size bytes, copes with an answer of unknown length.
		body := bytes.NewBuffer(make([]byte, 0, max(info.Size, 0)+bytes.MinRead))
		_, err = body.ReadFrom(io.LimitReader(reader, limit))
		data, info.Size = body.Bytes(), int64(body.Len())
		return err
	})
	if err != nil {
		return nil, blobstore.Info{}, err
	}
	return data, info, nil
}

func (d *driver) Open(_ context.Context, key string) (blobstore.Source, error) {
	name, err := d.nameOf(key)
	if err != nil {
		return nil, err
	}
	return &source{driver: d, name: name}, nil
}

func (d *driver) Put(ctx context.Context, key string, data []byte, mode blobstore.PutMode) error {
	name, err := d.nameOf(key)
	if err == nil && mode == blobstore.IfAbsent {
		err = d.requireConditionalWrites(ctx)
	}
	if err != nil {
		return err
	}
	return d.put(ctx, name, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), mode == blobstore.IfAbsent)
}

func (d *driver) put(ctx context.Context, name string, body *io.SectionReader, ifAbsent bool) error {
	return d.do(ctx, call{name: name, writes: true, bytes: body.Size()}, func(ctx context.Context) error {
		return d.service.put(ctx, name, rewind(body), ifAbsent)
	})
}

func (d *driver) Delete(ctx context.Context, key string) error {
	name, err := d.nameOf(key)
	if err != nil {
		return err
	}
	if err := d.remove(ctx, name); err != nil {
		return err
	}
	d.prune(ctx, path.Dir(name))
	return nil
}

func (d *driver) remove(ctx context.Context, name string) error {
	return ignoreAbsent(d.do(ctx, call{name: name, writes: true}, func(ctx context.Context) error {
		return d.service.remove(ctx, name)
	}))
}

func ignoreAbsent(err error) error {
	if errors.Is(err, blobstore.ErrNotFound) {
		return nil
	}
	return err
}

func (d *driver) Presign(ctx context.Context, key string, ttl time.Duration, contentType string) (string, error) {
	name, err := d.nameOf(key)
	if err != nil {
		return "", err
	}
	if ttl <= 0 || ttl > maxSignedTTL {
		return "", wire.Errorf(wire.BadRequest, "a presigned URL lasts from 1 to %.0f seconds", maxSignedTTL.Seconds())
	}
	// Signing is local, but fetching the credentials for it may not be.
	ctx, cancel := context.WithTimeout(ctx, d.patience)
	defer cancel()
	signed, err := d.service.presign(ctx, name, (ttl + time.Second - 1).Truncate(time.Second), contentType)
	if err != nil && !errors.Is(err, blobstore.ErrCannotSign) {
		err = d.unavailable(call{name: name}, "could not be signed for: %w", err)
	}
	return signed, err
}

// source is an object that never changes, so a body that is cut short is resumed.
type source struct {
	driver *driver
	name   string
	stamp  atomic.Pointer[string] // nil before the first answer
}

func (s *source) Stamp() string { return strings.Trim(valueOf(s.stamp.Load()), `"`) }

func (s *source) noteStamp(stamp string) {
	first := s.stamp.CompareAndSwap(nil, &stamp)
	if !first && *s.stamp.Load() != stamp {
		s.stamp.Store(new(""))
	}
}

func (s *source) ReadAt(ctx context.Context, buffers [][]byte, offset int64) (read int64, err error) {
	var length int64
	for _, buffer := range buffers {
		length += int64(len(buffer))
	}
	err = s.driver.do(ctx, call{name: s.name}, func(ctx context.Context) error {
		before := read
		reader, err := s.driver.service.openRange(ctx, s.name, offset+read, length-read)
		if err != nil {
			return err
		}
		defer reader.Close()
		s.noteStamp(reader.stamp)
		if offset+read < reader.size {
			buffers, err = fill(reader, buffers, &read)
		}
		switch {
		case read == length:
			// Reaching the body's end is what frees its connection for the next request.
			_, _ = reader.Read(make([]byte, 1))
			return nil
		case offset+read >= reader.size:
			return blobstore.ErrShort
		case read > before:
			return fmt.Errorf("%w: %w", errResumed, err)
		}
		return err
	})
	return read, err
}

// fill reads into buffers, adding to read, and returns what is left of them.
func fill(reader io.Reader, buffers [][]byte, read *int64) ([][]byte, error) {
	for len(buffers) > 0 {
		n, err := io.ReadFull(reader, buffers[0])
		*read += int64(n)
		if err != nil {
			buffers[0] = buffers[0][n:]
			return buffers, err
		}
		buffers = buffers[1:]
	}
	return nil, nil
}

// Reusable is false because a source holds nothing that is worth keeping.
func (s *source) Reusable() bool { return false }

func (s *source) Close() error { return nil }
