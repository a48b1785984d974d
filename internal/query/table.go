package query

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/sql"
	"github.com/lance-flight/lance-flight/wire"
)

// table is what a statement reads: a dataset, or rows that the server makes up.
type table interface {
	// columns describes the table, with portable types or with stored ones.
	columns(portable bool) (*columns, error)
	rowCount(ctx context.Context) (uint64, error)
	read(ctx context.Context, r read, emit emitRows) error
}

type columns struct {
	// schema has the columns that * selects, and then the hidden ones.
	schema  *arrow.Schema
	visible int
	blobs   map[string]sql.BlobColumns
}

// read asks for some fields of some rows.
type read struct {
	account *blobstore.Account
	// paths become the columns of each batch, in this order and under their sql.FlatName.
	paths    [][]string
	portable bool
	maxRows  int // in a batch

	// addresses lists the rows. If it is nil, the rows are those of part, or of the whole table, within the window.
	addresses []uint64
	part      *wire.Part
	window
}

// emitRows takes a batch and the address of each of its rows. Neither is valid after it returns, unless retained.
type emitRows func(batch arrow.RecordBatch, addresses []uint64) error

// window is OFFSET and LIMIT.
type window struct{ offset, limit uint64 }

// cut returns the rows that are within the window, and moves the window past all that it was given.
func (w *window) cut(addresses []uint64) []uint64 {
	skipped := min(w.offset, uint64(len(addresses)))
	taken := min(w.limit, uint64(len(addresses))-skipped)
	w.offset, w.limit = w.offset-skipped, w.limit-taken
	return addresses[skipped : skipped+taken]
}

// madeTable is rows that the server makes up, which are loaded only if the statement runs. A row's address is its index.
type madeTable struct {
	schema *arrow.Schema
	load   func(ctx context.Context) ([][]any, error)
	rows   [][]any
}

// oneRow is what a statement without FROM reads.
func oneRow() *madeTable { return &madeTable{schema: arrow.NewSchema(nil, nil), rows: [][]any{{}}} }

func (t *madeTable) columns(bool) (*columns, error) {
	return &columns{schema: t.schema, visible: t.schema.NumFields()}, nil
}

func (t *madeTable) rowCount(ctx context.Context) (count uint64, err error) {
	if t.load != nil {
		t.rows, err = t.load(ctx)
		t.load = nil
	}
	return uint64(len(t.rows)), err
}

func (t *madeTable) read(ctx context.Context, r read, emit emitRows) error {
	count, err := t.rowCount(ctx)
	if err != nil {
		return err
	}
	if r.addresses == nil {
		for address := range count {
			r.addresses = append(r.addresses, address)
		}
		r.addresses = r.cut(r.addresses)
	}
	fields, places := make([]arrow.Field, len(r.paths)), make([]int, len(r.paths))
	for i, path := range r.paths {
		places[i] = t.schema.FieldIndices(path[0])[0]
		fields[i] = t.schema.Field(places[i])
	}
	for addresses := range slices.Chunk(r.addresses, min(r.maxRows, madeBatchRows)) {
		batch, err := makeBatch(arrow.NewSchema(fields, nil), len(addresses), func(row, column int) any {
			return t.rows[addresses[row]][places[column]]
		})
		if err == nil {
			err = emit(batch, addresses)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// madeBatchRows keeps a batch of names, or of schemas, well under the 4 MiB that some clients accept.
const madeBatchRows = 128

// Rows returns rows as a result. Each value is given as Arrow's JSON reader takes it for its column's type.
func Rows(schema *arrow.Schema, rows [][]any) *Stream {
	return newStream(schema, func(emit emitBatch) error {
		for rows := range slices.Chunk(rows, madeBatchRows) {
			batch, err := makeBatch(schema, len(rows), func(row, column int) any { return rows[row][column] })
			if err == nil {
				err = emit(batch)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}, func() {})
}

// makeBatch builds a batch that the garbage collector owns.
func makeBatch(schema *arrow.Schema, rows int, value func(row, column int) any) (arrow.RecordBatch, error) {
	arrays, values := make([]arrow.Array, schema.NumFields()), make([]any, rows)
	for column := range arrays {
		for row := range values {
			values[row] = value(row, column)
		}
		encoded, err := json.Marshal(values)
		if err == nil {
			arrays[column], _, err = array.FromJSON(memory.DefaultAllocator, schema.Field(column).Type, bytes.NewReader(encoded))
		}
		if err != nil {
			return nil, err
		}
	}
	return array.NewRecordBatch(schema, arrays, int64(rows)), nil
}

func release(arrays []arrow.Array) {
	for _, values := range arrays {
		if values != nil {
			values.Release()
		}
	}
}
