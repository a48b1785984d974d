package query

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/actions"
	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/internal/sql"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

// datasetTable is one version of a dataset.
type datasetTable struct {
	*scan.Table
	service *actions.Service
	caller  auth.Caller
	// facts are the hidden columns beside blobs, by name.
	facts map[string]blobFact
}

func (e *Engine) openDataset(ctx context.Context, caller auth.Caller, at wire.At) (*datasetTable, error) {
	version, err := e.service.Table(ctx, caller, at)
	if err != nil {
		return nil, err
	}
	return &datasetTable{Table: version, service: e.service, caller: caller, facts: map[string]blobFact{}}, nil
}

func (t *datasetTable) columns(portable bool) (*columns, error) {
	whole, err := ticket.New(wire.ReadRequest{
		Op: wire.OpScan, At: t.At(), Blobs: wire.BlobBytes, Portable: portable, WithRowID: true, WithRowAddress: true,
	})
	if err != nil {
		return nil, err
	}
	schema, err := t.Schema(whole)
	if err != nil {
		return nil, err
	}
	all := &columns{visible: len(t.Manifest.Schema.Fields), blobs: map[string]sql.BlobColumns{}}
	fields := append(schema.Fields(), t.factColumns(t.Manifest.Schema.Fields, nil, all.blobs)...)
	all.schema = arrow.NewSchema(fields, new(schema.Metadata()))
	return all, nil
}

func (t *datasetTable) rowCount(context.Context) (uint64, error) { return t.Rows(), nil }

// scanName spells a path as the "columns" of a scan take it.
func scanName(path []string) string {
	if len(path) == 1 {
		return path[0]
	}
	parts := slices.Clone(path)
	for i, part := range parts {
		if strings.Contains(part, ".") {
			parts[i] = "`" + part + "`"
		}
	}
	return strings.Join(parts, ".")
}

// urlBatchRows keeps a batch of URLs near the size of any other batch.
const urlBatchRows = 2048

func (t *datasetTable) read(ctx context.Context, r read, emit emitRows) error {
	request := wire.ReadRequest{Blobs: wire.BlobBytes, Portable: r.portable, Columns: []string{lance.RowAddrColumn}}
	if request.Addresses = r.addresses; r.addresses == nil {
		request.Part, request.Offset, request.Limit = r.part, &r.offset, &r.limit
	}
	places, urls := make([]int, len(r.paths)), 0
	for i, path := range r.paths {
		switch fact, isFact := t.facts[sql.FlatName(path)]; {
		case isFact && fact.kind == factURL:
			urls++
			r.maxRows = min(r.maxRows, max(urlBatchRows/urls, 1))
		case !isFact && path[0] != lance.RowAddrColumn:
			places[i], request.Columns = len(request.Columns), append(request.Columns, scanName(path))
		}
	}
	return t.scan(ctx, r, request, func(scanned arrow.RecordBatch) error {
		for start := int64(0); start < scanned.NumRows(); start += int64(r.maxRows) {
			slice := scanned.NewSlice(start, min(start+int64(r.maxRows), scanned.NumRows()))
			err := t.emitWithFacts(ctx, r, slice, places, emit)
			if slice.Release(); err != nil {
				return err
			}
		}
		return nil
	})
}

// emitWithFacts puts scanned columns in the order asked for, and reads the hidden ones for the same rows.
func (t *datasetTable) emitWithFacts(ctx context.Context, r read, scanned arrow.RecordBatch, places []int, emit emitRows) (err error) {
	addresses := arrow.GetValues[uint64](scanned.Column(0).Data(), 1)
	fields, arrays := make([]arrow.Field, len(r.paths)), make([]arrow.Array, len(r.paths))
	defer release(arrays)
	for i, path := range r.paths {
		name := sql.FlatName(path)
		if fact, isFact := t.facts[name]; !isFact {
			arrays[i] = scanned.Column(places[i])
			arrays[i].Retain()
		} else if arrays[i], err = t.readFact(ctx, r, fact, addresses); err != nil {
			return err
		}
		fields[i] = arrow.Field{Name: name, Type: arrays[i].DataType(), Nullable: true}
	}
	batch := array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, scanned.NumRows())
	defer batch.Release()
	return emit(batch, addresses)
}

func (t *datasetTable) scan(ctx context.Context, r read, request wire.ReadRequest, emit emitBatch) error {
	request.Op, request.At = wire.OpScan, t.At()
	checked, err := ticket.New(request)
	if err != nil {
		return err
	}
	checked.Account = r.account
	var stream *scan.Stream
	if request.Blobs == wire.BlobURLs { // only the service can sign
		stream, err = t.service.Read(ctx, t.caller, checked)
	} else {
		stream, err = t.Read(ctx, checked, nil)
	}
	if err != nil {
		return err
	}
	defer stream.Close()
	for {
		batch, err := stream.Next()
		if err == io.EOF { //nolint:errorlint // A wrapped EOF is a file cut short, not the end of the rows.
			return nil
		}
		if err != nil {
			return err
		}
		err = emit(batch)
		if batch.Release(); err != nil {
			return err
		}
	}
}

// parts divides the table by the bytes of some fields.
func (t *datasetTable) parts(ctx context.Context, paths [][]string, most uint64) ([]*wire.Part, error) {
	request := wire.ReadRequest{Op: wire.OpScan, At: t.At(), Blobs: wire.BlobBytes, MaxEndpoints: &most, Columns: []string{}}
	for _, path := range paths {
		if _, isFact := t.facts[sql.FlatName(path)]; !isFact {
			request.Columns = append(request.Columns, scanName(path))
		}
	}
	whole, err := ticket.New(request)
	if err != nil {
		return nil, err
	}
	split, err := t.Split(ctx, whole)
	if err != nil {
		return nil, err
	}
	var parts []*wire.Part
	for _, encoded := range split.Tickets {
		endpoint, err := ticket.Parse(encoded)
		if err != nil {
			return nil, err
		}
		parts = append(parts, endpoint.Part)
	}
	return parts, nil
}
