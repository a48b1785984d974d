package client

import (
	"context"
	"encoding/json"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/lance-flight/lance-flight/wire"
)

// warmingParts is how many parts of a selection are warmed at once.
const warmingParts = 4

// WarmOptions choose what to warm. The zero value is every row and column, with the blobs.
type WarmOptions struct {
	// Columns is all of them if nil.
	Columns []string
	Rows    wire.Selector
	// OnStart gets the number of rows, or 0 if only reading them can tell.
	OnStart func(rows int64)
	// OnProgress gets a share of those rows, and its bytes, as each part ends. It is called from many goroutines.
	OnProgress func(rows, bytes int64)
}

// Warm brings rows of one version into the disk cache of the replica that the client is connected to. The result
// has 0 bytes if that has no cache.
func (d *Dataset) Warm(ctx context.Context, options WarmOptions) (*wire.WarmResult, error) {
	request := d.newRead(wire.OpScan, options.Rows, options.Columns, Tuning{}, false)
	request.Blobs = wire.BlobBytes
	info, err := d.client.split(ctx, request)
	if err != nil {
		return nil, err
	}
	rows, parts := max(info.TotalRecords, 0), int64(len(info.Endpoint))
	if options.OnStart != nil {
		options.OnStart(rows)
	}
	var bytes atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(warmingParts)
	for i := range parts {
		group.Go(func() error {
			part, err := act[wire.WarmResult](ctx, d.client, "warm", json.RawMessage(info.Endpoint[i].Ticket.Ticket))
			if err != nil {
				return err
			}
			bytes.Add(part.Bytes)
			if options.OnProgress != nil {
				options.OnProgress(rows*(i+1)/parts-rows*i/parts, part.Bytes)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return &wire.WarmResult{Bytes: bytes.Load()}, nil
}

// split divides a read into endpoints of about equal bytes.
func (c *Client) split(ctx context.Context, request wire.ReadRequest) (info *flight.FlightInfo, err error) {
	command, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	descriptor := &flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: command}
	err = c.retry(ctx, func(ctx context.Context) (err error) {
		if info, err = c.flight.GetFlightInfo(ctx, descriptor, grpc.MaxCallRecvMsgSize(1<<31-1)); err != nil {
			return c.failure(ctx, err)
		}
		return nil
	})
	return info, err
}
