package actions

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/diff"
	"github.com/lance-flight/lance-flight/internal/links"
	"github.com/lance-flight/lance-flight/internal/query"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

// Datasets returns the sorted names of the datasets that the caller may read.
func (s *Service) Datasets(ctx context.Context, c auth.Caller, r wire.DatasetsRequest) (*wire.DatasetsResult, error) {
	names, err := s.catalog.List(ctx, c, r)
	return &wire.DatasetsResult{Datasets: names}, err
}

// Table opens a version of a dataset, for a caller that makes several reads of it.
func (s *Service) Table(ctx context.Context, c auth.Caller, at wire.At) (*scan.Table, error) {
	table, err := s.catalog.Table(ctx, c, at)
	if err != nil {
		return nil, err
	}
	return table, table.AwaitPlanningMemory(ctx)
}

// Stream is a running read.
type Stream interface {
	Schema() *arrow.Schema
	// Each gives the batches in turn. A visit that keeps one retains it.
	Each(visit func(arrow.RecordBatch) error) error
	Close()
}

// Read opens a plan's version and starts to run the plan. The caller closes the stream.
func (s *Service) Read(ctx context.Context, c auth.Caller, plan *ticket.Plan, options scan.Options) (Stream, error) {
	if plan.Diff != nil {
		return s.diff(ctx, c, plan)
	}
	if plan.SQL != "" {
		bound, err := s.statement(ctx, c, plan)
		if err != nil {
			return nil, err
		}
		return bound.Run(ctx)
	}
	table, err := s.Table(ctx, c, plan.At)
	if err != nil {
		return nil, err
	}
	return s.minter.Read(ctx, table, plan, options)
}

// Schema returns the schema that Read would give.
func (s *Service) Schema(ctx context.Context, c auth.Caller, plan *ticket.Plan) (*arrow.Schema, error) {
	if plan.SQL != "" {
		bound, err := s.statement(ctx, c, plan)
		if err != nil {
			return nil, err
		}
		return bound.Schema(), nil
	}
	if plan.Diff != nil {
		split, err := s.Split(ctx, c, plan)
		if err != nil {
			return nil, err
		}
		return split.Schema, nil
	}
	table, err := s.Table(ctx, c, plan.At)
	if err != nil {
		return nil, err
	}
	return table.Schema(plan)
}

// Split divides a plan into endpoints that are pinned to its version.
func (s *Service) Split(ctx context.Context, c auth.Caller, plan *ticket.Plan) (*scan.Split, error) {
	if plan.Diff != nil {
		compared, err := s.diff(ctx, c, plan)
		if err != nil {
			return nil, err
		}
		defer compared.Close()
		whole := &ticket.Plan{At: compared.At(), Diff: plan.Diff}
		return &scan.Split{Schema: compared.Schema(), Endpoints: []*ticket.Plan{whole}, Rows: -1}, nil
	}
	table, err := s.Table(ctx, c, plan.At)
	if err != nil {
		return nil, err
	}
	return table.Split(ctx, plan)
}

// statement binds a plan's SQL, and notes in the plan which dataset that reads.
func (s *Service) statement(ctx context.Context, c auth.Caller, plan *ticket.Plan) (*query.Query, error) {
	bound, err := s.SQL().Bind(ctx, c, query.Statement{SQL: plan.SQL})
	if err == nil {
		plan.Dataset = bound.Dataset()
	}
	return bound, err
}

func (s *Service) diff(ctx context.Context, c auth.Caller, plan *ticket.Plan) (*diff.Diff, error) {
	d, err := s.catalog.Open(c, plan.Dataset, auth.Read)
	if err != nil {
		return nil, err
	}
	return diff.Open(ctx, d.Engine, d.Log.History, plan)
}

// Explain counts the requests that Read would make for payloads.
func (s *Service) Explain(ctx context.Context, c auth.Caller, plan *ticket.Plan) (*wire.ExplainResult, error) {
	if plan.Diff != nil || plan.SQL != "" {
		return nil, wire.Errorf(wire.BadRequest, `explain takes a "scan" or a "read_blobs", not a "diff" or "sql"`)
	}
	table, err := s.Table(ctx, c, plan.At)
	if err != nil {
		return nil, err
	}
	return table.Explain(ctx, plan)
}

// SignedURL gives expiring URLs that open blobs without a token.
func (s *Service) SignedURL(ctx context.Context, c auth.Caller, r wire.SignedURLRequest) (*links.URLs, error) {
	mint, err := s.minter.Signed(r)
	if err != nil {
		return nil, err
	}
	return s.urls(ctx, c, r.URLRequest, mint)
}

// PublicURL gives the public URLs of the objects that hold blobs.
func (s *Service) PublicURL(ctx context.Context, c auth.Caller, r wire.URLRequest) (*links.URLs, error) {
	return s.urls(ctx, c, r, s.minter.Public())
}

// ObjectURL gives the store addresses of the objects that hold blobs.
func (s *Service) ObjectURL(ctx context.Context, c auth.Caller, r wire.URLRequest) (*links.URLs, error) {
	return s.urls(ctx, c, r, s.minter.Addresses())
}

func (s *Service) urls(ctx context.Context, c auth.Caller, r wire.URLRequest, mint links.Mint) (*links.URLs, error) {
	if r.Column == "" {
		return nil, wire.Errorf(wire.BadRequest, `"column" is required`)
	}
	rows, err := ticket.RowsOf(r.Selector)
	if err != nil {
		return nil, err
	}
	table, err := s.Table(ctx, c, r.At)
	if err != nil {
		return nil, err
	}
	return s.minter.URLs(ctx, table, &ticket.Plan{Rows: rows, Payloads: ticket.Payloads{Column: r.Column}}, mint)
}

// SQL returns the engine that runs a SELECT.
func (s *Service) SQL() *query.Engine { return query.New(s.catalog, s.minter, s.catalog.Budget) }
