package client

import (
	"context"
	"errors"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/wire"
)

const errorColumn = "error"

// ScanOptions holds the keys of a scan. The zero value reads every row and column, with descriptors for blobs.
type ScanOptions struct {
	// Columns is all of them if nil.
	Columns []string
	Rows    wire.Selector
	// Sample, if set, draws that many of the selected rows evenly. One Seed gives the same rows of one version.
	Sample, Seed *uint64
	// Offset skips that many selected rows. Limit, unless 0, bounds those that follow.
	Offset, Limit uint64
	// WithRowID and WithRowAddress add the columns _rowid and _rowaddr.
	WithRowID, WithRowAddress bool
	// Blobs is what blob columns hold.
	Blobs wire.BlobForm
	// URLsExpireIn is how long the URLs of [wire.BlobURLs] last.
	URLsExpireIn time.Duration
	// Thumbnail, unless 0, has those URLs serve images scaled to fit a square of that many pixels, from 16 to 2048.
	Thumbnail uint64
	// NullOnError gives a null for a blob that cannot be read, with the cause in a column named error.
	NullOnError bool
	// Portable gives only types that SQL engines accept.
	Portable bool
	Tuning
}

// Scan yields the selected rows in order, all from one version. If there are none it yields one empty batch, which has
// the schema. An error is the last thing yielded.
func (d *Dataset) Scan(ctx context.Context, options ScanOptions) iter.Seq2[arrow.RecordBatch, error] {
	return seq(func(emit func(arrow.RecordBatch) error) error {
		request, err := d.newScan(options)
		if err != nil {
			return err
		}
		err = d.client.scan(ctx, &request, emit)
		holdsBytes := options.Blobs == wire.BlobBytes || options.Blobs == wire.BlobSource
		if !holdsBytes || wire.ReasonOf(err) != wire.TooLarge {
			return err
		}
		rest := weighedScan{client: d.client, request: request, fetch: fetchWhole}
		return rest.run(ctx, func(rows, _ arrow.RecordBatch) error { return emit(rows) })
	})
}

func (d *Dataset) newScan(options ScanOptions) (wire.ReadRequest, error) {
	expiry, err := wholeSeconds("expires_in_seconds", options.URLsExpireIn)
	request := d.newRead(wire.OpScan, options.Rows, options.Columns, options.Tuning, options.NullOnError)
	request.Offset = unlessZero(options.Offset)
	request.Limit = unlessZero(options.Limit)
	request.WithRowID = options.WithRowID
	request.WithRowAddress = options.WithRowAddress
	request.Blobs = options.Blobs
	request.ExpiresInSeconds = unlessZero(expiry)
	request.Thumbnail = unlessZero(options.Thumbnail)
	request.Portable = options.Portable
	request.Sample = options.Sample
	request.Seed = options.Seed
	if request.Sample != nil && request.Seed == nil {
		request.Seed = new(rand.Uint64()) // A scan that is resumed must draw the same rows.
	}
	return request, err
}

// atAddresses returns a scan of the same columns, for other rows.
func atAddresses(request wire.ReadRequest, addresses ...uint64) *wire.ReadRequest {
	request.Selector = Addresses(addresses...)
	request.Offset, request.Limit, request.Sample, request.Seed = nil, nil, nil, nil
	return &request
}

// scan runs a scan to its end, resuming it when it breaks. Throughout, request asks for the rows not yet emitted.
func (c *Client) scan(ctx context.Context, request *wire.ReadRequest, emit func(arrow.RecordBatch) error) error {
	patience, emitted := patience{client: c}, false
	for {
		schema, err := c.doGet(ctx, request, &request.At, func(batch arrow.RecordBatch) error {
			if batch.NumRows() == 0 {
				return nil
			}
			patience.progressed()
			emitted = true
			skipRows(request, uint64(batch.NumRows()))
			return emit(batch)
		})
		if err == nil && !emitted {
			return emit(emptyBatch(schema))
		}
		if _, final := errors.AsType[finalError](err); err == nil || (!final && request.Limit != nil && *request.Limit == 0) {
			return nil
		}
		if err := patience.wait(ctx, err); err != nil {
			return err
		}
	}
}

func skipRows(request *wire.ReadRequest, rows uint64) {
	if request.Limit != nil {
		request.Limit = new(*request.Limit - min(rows, *request.Limit))
	}
	if request.Offset != nil {
		rows += *request.Offset
	}
	request.Offset = &rows
}

// scanAddresses emits the addresses of the selected rows after the first skip, a batch at a time, and pins at.
func (c *Client) scanAddresses(ctx context.Context, at *wire.At, rows wire.Selector, skip uint64, emit func([]uint64) error) error {
	request := wire.ReadRequest{
		Op: wire.OpScan, At: *at, Selector: rows, Columns: []string{}, WithRowAddress: true, Offset: unlessZero(skip),
	}
	return c.scan(ctx, &request, func(batch arrow.RecordBatch) error {
		*at = request.At
		return emit(addressesOf(batch))
	})
}

func addressesOf(batch arrow.RecordBatch) []uint64 {
	values, addresses := columnNamed(batch, wire.RowAddress), make([]uint64, batch.NumRows())
	for i := range addresses {
		addresses[i] = numberAt(values, i)
	}
	return addresses
}

// Take returns the rows at these positions as one batch, with blobs as their bytes. No columns means all of them.
func (d *Dataset) Take(ctx context.Context, indices []uint64, columns ...string) (arrow.RecordBatch, error) {
	if len(columns) == 0 {
		columns = nil
	}
	var batches []arrow.RecordBatch
	for batch, err := range d.Scan(ctx, ScanOptions{Columns: columns, Rows: Indices(indices...), Blobs: wire.BlobBytes}) {
		if err != nil {
			return nil, err
		}
		batches = append(batches, batch)
	}
	if len(batches) == 1 {
		return batches[0], nil
	}
	joined := make([]arrow.Array, batches[0].NumCols())
	for i := range joined {
		parts := make([]arrow.Array, len(batches))
		for j, batch := range batches {
			parts[j] = batch.Column(i)
		}
		var err error
		if joined[i], err = array.Concatenate(parts, heap); err != nil {
			return nil, err
		}
	}
	return array.NewRecordBatch(batches[0].Schema(), joined, int64(len(indices))), nil
}

// Schema returns the dataset's columns as a put takes them. Its blob fields have the metadata [wire.BlobKey].
func (d *Dataset) Schema(ctx context.Context) (*arrow.Schema, error) {
	request := wire.ReadRequest{Op: wire.OpScan, At: d.at, Blobs: wire.BlobSource}
	return d.client.schemaOf(ctx, &request)
}

// schemaOf returns the schema of a scan's result, and pins the request.
func (c *Client) schemaOf(ctx context.Context, request *wire.ReadRequest) (*arrow.Schema, error) {
	none, err := c.scanFew(ctx, *request)
	if err != nil {
		return nil, err
	}
	return none.Schema(), pin(&request.At, none.Schema())
}

// scanFew runs a scan for one address, or for none.
func (c *Client) scanFew(ctx context.Context, request wire.ReadRequest, address ...uint64) (rows arrow.RecordBatch, err error) {
	err = c.scan(ctx, atAddresses(request, address...), func(batch arrow.RecordBatch) error {
		rows = batch
		return nil
	})
	return rows, err
}
