package actions

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/blobstore/diskcache"
	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

// Warm runs a read for the sake of the disk cache, and sends nothing. A server without one only checks the plan.
func (s *Service) Warm(ctx context.Context, c auth.Caller, plan *ticket.Plan) (*wire.WarmResult, error) {
	if !s.cached {
		_, err := s.Schema(ctx, c, plan)
		return &wire.WarmResult{}, err
	}
	if plan.Blobs == wire.BlobBytes {
		plan.Blobs = wire.BlobSHA256 // which reads the same bytes, and needs no memory for a large blob
	}
	bytes, err := diskcache.Warm(ctx, func(ctx context.Context) error {
		stream, err := s.Read(ctx, c, plan, scan.Options{})
		if err != nil {
			return err
		}
		defer stream.Close()
		return stream.Each(func(arrow.RecordBatch) error { return nil })
	})
	return &wire.WarmResult{Bytes: bytes}, err
}
