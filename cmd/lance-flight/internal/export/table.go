package export

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	// footerKey is that of a footer. It is not in the Arrow schema, so it does not outlive a rewrite by pyarrow.
	footerKey = "lance_flight.export"
	// groupBytes is about the size of a row group.
	groupBytes = 8 << 20
)

// footer is what a table needs to give the dataset's rows again.
type footer struct {
	Format string `json:"format"`
	// Schema is the dataset's, in Arrow's IPC form.
	Schema []byte `json:"schema"`
	// AsText names the columns of integers that are written as text.
	AsText []string `json:"as_text,omitempty"`
	// FirstRow counts the rows of the export that come before these.
	FirstRow int64 `json:"first_row"`
	// Tar is a hash of the tar that the blobs are in.
	Tar string `json:"tar,omitempty"`
}

// rangeType says where in a tar a blob is.
var rangeType = arrow.StructOf(
	arrow.Field{Name: "offset", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
	arrow.Field{Name: "size", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
)

// blobTypes holds what stands for a blob in the tables of each format.
var blobTypes = map[string]arrow.DataType{
	Parquet: tabular.MediaType, WebDataset: rangeType, ImageFolder: arrow.BinaryTypes.String,
}

// shownFields returns the columns of a format's tables, with text for the integers of some.
func shownFields(schema *arrow.Schema, format string, asText []string) []arrow.Field {
	fields := schema.Fields()
	for i, field := range fields {
		if slices.Contains(asText, field.Name) {
			field.Type = arrow.BinaryTypes.String
		}
		fields[i] = shown(withBlobsAs(field, blobTypes[format]))
	}
	return fields
}

// tableShape is what all the tables of an export share.
type tableShape struct {
	*job
	stored     *arrow.Schema
	properties []parquet.WriterProperty
	// hub and arrow are the metadata for Hugging Face and for pyarrow.
	hub, arrow string
}

func (j *job) newTableShape(fields []arrow.Field, ofBlobs func(*blobColumn) json.RawMessage) (*tableShape, error) {
	hub, err := j.hubMetadata(fields, ofBlobs)
	if err != nil {
		return nil, err
	}
	schema := arrow.NewSchema(fields, new(arrow.MetadataFrom(map[string]string{"huggingface": hub})))
	t := &tableShape{job: j, hub: hub, arrow: base64.StdEncoding.EncodeToString(flight.SerializeSchema(schema, heap))}
	t.properties = []parquet.WriterProperty{parquet.WithCompression(compress.Codecs.Snappy)}
	plain := make([]arrow.Field, len(fields))
	for i, field := range fields {
		plain[i] = stored(field)
		columns, err := pqarrow.ToParquet(arrow.NewSchema(plain[i:i+1], nil), parquet.NewWriterProperties(),
			pqarrow.DefaultWriterProps())
		if err != nil {
			return nil, unfit(j.Columns[i], err)
		}
		for _, column := range columns.Columns() {
			if tabular.HoldsBlob(j.schema.Field(i)) && column.Name() == "bytes" {
				t.properties = append(t.properties, parquet.WithDictionaryFor(column.Path(), false),
					parquet.WithStatsFor(column.Path(), false),
					parquet.WithCompressionFor(column.Path(), compress.Codecs.Uncompressed))
			}
		}
	}
	t.stored = arrow.NewSchema(plain, nil)
	return t, nil
}

func unfit(column string, cause error) error {
	return wire.Errorf(wire.BadRequest, "Parquet cannot hold column %q: %v; leave it out with --columns", column, cause)
}

// table is a Parquet file that is being written.
type table struct {
	*tableShape
	file     *file
	writer   *pqarrow.FileWriter
	firstRow int64
	// pending is the next row group.
	pending      []arrow.RecordBatch
	pendingBytes int64
}

func (t *tableShape) create(name string) (*table, error) {
	f, err := t.stage.create(name)
	if err != nil {
		return nil, err
	}
	properties := parquet.NewWriterProperties(t.properties...)
	writer, err := pqarrow.NewFileWriter(t.stored, f, properties, pqarrow.DefaultWriterProps())
	return &table{tableShape: t, file: f, writer: writer, firstRow: t.result.Rows}, err
}

// add appends rows. convert gives what stands for the blobs of one of the job's blob columns.
func (t *table) add(ctx context.Context, rows batch, convert func(column int, blobs leaf) arrow.Array) error {
	columns, next := make([]arrow.Array, rows.NumCols()), -1
	for i, field := range t.schema.Fields() {
		values := mapLeaves(field, rows.Column(i), func(l leaf) arrow.Array {
			next++
			return convert(next, l)
		})
		values, err := recast(ctx, values, t.stored.Field(i).Type)
		if err == nil && t.Format != Parquet {
			// The values share their memory with the blobs, which would all stay until the row group is full.
			values, err = array.Concatenate([]arrow.Array{values}, heap)
		}
		if err != nil {
			return errors.Join(ctx.Err(), unfit(field.Name, err))
		}
		columns[i] = values
		t.pendingBytes += int64(values.Data().SizeInBytes())
	}
	t.pending = append(t.pending, array.NewRecordBatch(t.stored, columns, rows.NumRows()))
	const maxPending = 1024 // Each batch costs more than its values.
	if t.pendingBytes < groupBytes && len(t.pending) < maxPending {
		return nil
	}
	return t.flush()
}

func (t *table) flush() error {
	if len(t.pending) == 0 {
		return nil
	}
	group := array.NewTableFromRecords(t.stored, t.pending)
	t.pending = nil
	t.pendingBytes = 0
	return t.writer.WriteTable(group, group.NumRows())
}

func (t *table) close(tarHash string) error {
	if err := t.flush(); err != nil {
		return err
	}
	own, err := json.Marshal(footer{
		Format: t.Format, Schema: flight.SerializeSchema(t.schema, heap), AsText: t.huge,
		FirstRow: t.firstRow, Tar: tarHash,
	})
	if err != nil {
		return err
	}
	return errors.Join(
		t.writer.AppendKeyValueMetadata("ARROW:schema", t.arrow),
		t.writer.AppendKeyValueMetadata("huggingface", t.hub),
		t.writer.AppendKeyValueMetadata(footerKey, string(own)),
		t.writer.Close(),
		t.file.finish(),
	)
}

func noFeature(*blobColumn) json.RawMessage { return nil }
