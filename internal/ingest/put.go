package ingest

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/commit"
	"github.com/lance-flight/lance-flight/internal/ingest/convert"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/wire"
)

// Put is one stream of rows from a client.
type Put struct {
	Destination
	Command   *wire.PutCommand
	Externals *blobstore.Externals
	// Head is the dataset's latest version, or nil if it does not exist.
	Head *commit.Snapshot
}

// Write stores the stream as durable fragments. What the schema alone rules out is refused before any batch is read.
// After a failure the caller discards the draft.
func (p *Put) Write(ctx context.Context, batches array.RecordReader) (*commit.Upload, error) {
	schema, table, err := p.plan(batches.Schema())
	if err != nil {
		return nil, err
	}
	output := NewOutput(ctx, p.Destination)
	defer output.Close()
	writer, err := output.NewWriter(table, Limits{Rows: p.Command.MaxRowsPerFile, Bytes: p.Command.MaxBytesPerFile})
	if err != nil {
		return nil, err
	}
	uris, err := newURIResolver(p, output)
	if err != nil {
		return nil, err
	}

	upload := newUpload(p.Command, batches.Schema())
	upload.Rows, err = eachBatch(ctx, p.Command, batches, func(batch arrow.RecordBatch, base uint64) error {
		defer table.Reset()
		for start, rows := 0, int(batch.NumRows()); start < rows; start += table.Len() {
			if err := table.Fill(batch.Columns(), start, rows, base); err != nil {
				return err
			}
			if err := writer.Write(uris.resolve, base+uint64(start)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if upload.Fragments, err = writer.Finish(); err != nil {
		return nil, err
	}
	upload.Schema, upload.Read, upload.Bases = schema, p.Head, uris.bases.needed()
	upload.Files, upload.BlobBytes = output.Files(), output.BlobBytes()
	return upload, output.Wait()
}

// Count reads a stream that repeats an earlier put, and returns what tells whether it is the same one.
func Count(ctx context.Context, command *wire.PutCommand, batches array.RecordReader) (upload *commit.Upload, err error) {
	upload = newUpload(command, batches.Schema())
	upload.Rows, err = eachBatch(ctx, command, batches, func(arrow.RecordBatch, uint64) error { return nil })
	return upload, err
}

func newUpload(command *wire.PutCommand, sent *arrow.Schema) *commit.Upload {
	return &commit.Upload{Name: command.Upload, Mode: command.Mode, On: command.On, SentSchema: Fingerprint(sent)}
}

// Fingerprint is the same for a put and its retry. It leaves out metadata, which may hold a library's version or a time.
func Fingerprint(sent *arrow.Schema) string {
	digest := sha256.New()
	for _, field := range sent.Fields() {
		extension, _ := field.Metadata.GetValue(lance.ExtensionNameKey)
		_, _ = fmt.Fprintf(digest, "%q %q %t %s;", field.Name, extension, field.Nullable, field.Type)
	}
	return hex.EncodeToString(digest.Sum(nil)[:16])
}

// eachBatch holds the stream to expect_rows, and returns its rows. base is the number of a batch's first row.
func eachBatch(ctx context.Context, command *wire.PutCommand, batches array.RecordReader, visit func(batch arrow.RecordBatch, base uint64) error) (uint64, error) {
	rows, expected := uint64(0), command.ExpectRows
	for batches.Next() {
		batch := batches.RecordBatch()
		if expected != nil && uint64(batch.NumRows()) > *expected-rows {
			return 0, wire.Errorf(wire.UploadMismatch, `"expect_rows" is %d, but at least %d rows were sent`, *expected, rows+uint64(batch.NumRows()))
		}
		if err := visit(batch, rows); err != nil {
			return 0, err
		}
		rows += uint64(batch.NumRows())
	}
	if err := batches.Err(); err != nil {
		return 0, err
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if expected != nil && rows != *expected {
		return 0, wire.Errorf(wire.UploadMismatch, `"expect_rows" is %d, but %d rows were sent`, *expected, rows)
	}
	return rows, nil
}

// plan returns the upload's schema, and the table that converts what is sent to it.
func (p *Put) plan(sent *arrow.Schema) (*lance.Schema, *convert.Table, error) {
	fields, err := convert.MarkBlobs(sent.Fields(), p.Command.BlobColumns)
	if err != nil {
		return nil, nil, err
	}
	var schema *lance.Schema
	switch {
	case p.Head == nil:
		schema, err = newSchema(fields, sent.Metadata(), nil)
	case p.Command.Mode == wire.Overwrite:
		schema, err = newSchema(fields, sent.Metadata(), p.Head.Manifest.Schema.Fields)
	case p.Command.Mode == wire.Merge:
		schema, err = patchSchema(fields, p.Command.On, p.Head.Manifest.Schema)
	default:
		schema = p.Head.Manifest.Schema
	}
	if err != nil {
		return nil, nil, err
	}
	for _, field := range fields {
		if wanted := schema.Field(field.Name); wanted != nil {
			if err := wanted.CheckType(); err != nil {
				return nil, nil, err
			}
		}
	}
	table, err := convert.NewTable(fields, schema.Fields)
	return schema, table, err
}

func newSchema(sent []arrow.Field, metadata arrow.Metadata, previous []*lance.Field) (*lance.Schema, error) {
	fields, err := convert.NewFields(sent, previous)
	if err != nil {
		return nil, err
	}
	schema := &lance.Schema{Fields: fields, Metadata: convert.KeptMetadata(metadata)}
	schema.AssignIDs(0)
	return schema, nil
}
