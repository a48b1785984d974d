package mutate

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/commit"
	"github.com/lance-flight/lance-flight/internal/draft"
	"github.com/lance-flight/lance-flight/internal/ingest"
	"github.com/lance-flight/lance-flight/internal/ingest/convert"
	"github.com/lance-flight/lance-flight/internal/lance/edit"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

// Update sets columns to expressions in the rows that pass a filter. If anything but an append is committed meanwhile,
// the values are computed again from that version, so no change is lost.
func (d *Dataset) Update(ctx context.Context, request wire.UpdateRequest) (*wire.UpdateResult, error) {
	switch {
	case len(request.Set) == 0:
		return nil, wire.Errorf(wire.BadRequest, `update needs "set", with an SQL expression for each column`)
	case len(request.Set) > wire.MaxColumns:
		return nil, wire.Errorf(wire.TooLarge,
			`"set" has %d columns; the limit is %d`, len(request.Set), wire.MaxColumns)
	}
	var result wire.UpdateResult
	action := commit.Action{
		Named: request.Named, Note: request.Note, Operation: "update", Body: request, Result: &result,
	}
	files := d.Begin()
	defer files.End()
	plan := func(ctx context.Context, table *scan.Table) (*edit.Change, error) {
		upload, err := d.writeNewValues(ctx, files, table, request)
		if err != nil {
			return nil, err
		}
		result.Rows = upload.Rows
		return d.planMerge(ctx, files, table, upload)
	}
	made, err := d.Log.Apply(ctx, files, action, d.pastAppends(plan))
	if err != nil {
		return nil, err
	}
	result.Version, result.Replay = made.Version, made.Replay
	return &result, nil
}

// writeNewValues stores an update as a merge on row addresses. Its values are converted and checked as a put's are.
func (d *Dataset) writeNewValues(
	ctx context.Context, files *draft.Draft, table *scan.Table, request wire.UpdateRequest,
) (*draft.Upload, error) {
	set, err := bindAssignments(table, request.Set)
	if err != nil {
		return nil, err
	}
	plan := &ticket.Plan{Columns: set.inputs}
	if request.Filter != nil {
		plan.Rows.Filter = &ticket.Filter{Text: *request.Filter}
	}
	account := d.Engine.Budget.NewAccount(ctx)
	defer account.Close()
	stream, err := table.Read(ctx, plan, scan.Options{Account: account})
	if err != nil {
		return nil, err
	}
	defer stream.Close()

	// The latest batch's addresses, and the rows before it, turn a put's number for a row into the table's.
	var addresses []uint64
	var before uint64
	batches := array.ReaderFromIter(set.schema, func(yield func(arrow.RecordBatch, error) bool) {
		err := stream.Each(func(inputs arrow.RecordBatch) error {
			return set.each(ctx, inputs, func(values arrow.RecordBatch) error {
				before += uint64(len(addresses))
				addresses = append(addresses[:0], addressesOf(values)...)
				if !yield(values, nil) {
					return errUnwanted
				}
				return nil
			})
		})
		if err != nil && !errors.Is(err, errUnwanted) {
			yield(nil, err)
		}
	})
	defer batches.Release()
	put := ingest.Put{
		Destination: d.Destination(files, account), Externals: d.Engine.Externals, Head: table.Snapshot,
		Command: &wire.PutCommand{
			Mode: wire.Merge, On: wire.Key{wire.RowAddress}, Commit: true,
			AllowExternalBlobOutsideBases: true, // The only references that it meets are copies of the table's own.
		},
	}
	upload, err := put.Write(ctx, batches)
	if refused, ok := errors.AsType[*convert.RowError](err); ok {
		return nil, inRow(addresses[refused.Row-before], refused.Err)
	}
	return upload, err
}

var errUnwanted = errors.New("no more rows are wanted")

func inRow(address uint64, err error) error {
	return fmt.Errorf("row %d (its %s): %w", address, wire.RowAddress, err)
}
