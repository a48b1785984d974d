package actions

import (
	"context"

	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/dataset"
	"github.com/lance-flight/lance-flight/wire"
)

func (s *Service) compact(ctx context.Context, caller auth.Caller, request *wire.CompactRequest) (*wire.CompactResult, error) {
	return with(s, caller, request.Dataset, auth.Admin, func(d *dataset.Dataset) (*wire.CompactResult, error) {
		return d.Compact(ctx, *request)
	})
}
