package cloud

import (
	"context"
	"io"
	"time"

	"gocloud.dev/blob"
)

// contentType is that of every object, so that none can run as a page.
const contentType = "application/octet-stream"

// partConcurrency is how many parts of one object are in flight, where order is free.
const partConcurrency = 4

// service is what differs between S3, GCS and Azure. Each method makes one
// attempt, and takes an object's whole name in the bucket.
type service interface {
	bucket() *blob.Bucket
	// describe finds an object's true name, where the value has one, and its stamp
	// in a Go CDK reader, attributes or list entry.
	describe(as func(any) bool) (name, stamp string)
	// status finds the store's answer in an error; code is 0 if there was none.
	status(err error) (code int, name string)

	openRange(ctx context.Context, name string, offset, length int64) (*rangeBody, error)
	put(ctx context.Context, name string, body *io.SectionReader, ifAbsent bool) error
	beginUpload(ctx context.Context, name string) (upload, error)
	copy(ctx context.Context, from, to string) error
	remove(ctx context.Context, name string) error
	presign(ctx context.Context, name string, ttl time.Duration, contentType string) (string, error)
	// retention asks what the store keeps of deleted objects. It may make several requests, through q.
	retention(ctx context.Context, q *inquiry) error
}

// upload is an object that is sent in parts, numbered from 1.
type upload interface {
	// concurrency is how many parts may be in flight.
	concurrency() int
	sendPart(ctx context.Context, number int, offset int64, body *io.SectionReader) error
	complete(ctx context.Context, parts int, size int64) error
	abort(ctx context.Context) error
}

// partCopier is a service that has to copy a large object in parts.
type partCopier interface {
	beginCopy(ctx context.Context, name string) (upload, error)
	copyPart(ctx context.Context, to upload, number int, from string, offset, length int64) error
}

// credentialRenewer is a service whose SDK does not act on an answer that the credentials have expired.
type credentialRenewer interface {
	// renewExpired reports whether err, of a request that was sent at that time, was such an answer.
	renewExpired(ctx context.Context, err error, sent time.Time) bool
}

// folderKeeper is a service whose folders can exist by themselves, and are then listed like objects.
type folderKeeper interface {
	// beforeList asks for what isFolder needs to know of a list entry.
	beforeList(as func(any) bool) error
	isFolder(as func(any) bool) bool
	// keepsFolders is true once a listing has shown that a folder outlives its last object.
	keepsFolders() bool
}

// uploadSweeper is a service where an unfinished upload costs money until it is aborted.
type uploadSweeper interface {
	sweepUploads(ctx context.Context, r *retrier, folder string, olderThan time.Time) error
}

func openCDKRange(ctx context.Context, s service, name string, offset, length int64) (*rangeBody, error) {
	reader, err := s.bucket().NewRangeReader(ctx, name, offset, length, nil)
	if err != nil {
		return nil, err
	}
	_, stamp := s.describe(reader.As)
	return &rangeBody{reader, reader.Size(), stamp}, nil
}

// rewind returns a reader of the same bytes from their start, for another attempt.
func rewind(body *io.SectionReader) *io.SectionReader { return io.NewSectionReader(body.Outer()) }

func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
