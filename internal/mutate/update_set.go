package mutate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/internal/sql"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

// computedBytes bounds the values that an update makes at once, unless they are those of one row.
const computedBytes = 2 << 20

var errTooManyRows = wire.Errorf(wire.TooLarge, "the values are too large to compute at once")

// assignments are an update's "set", bound to a table. They make batches of new values from batches of inputs. Both
// start with the rows' addresses.
type assignments struct {
	table  *scan.Table
	scope  *sql.Scope
	inputs []ticket.Column
	values []assignment
	schema *arrow.Schema
	// rowBytes is what the expressions may add to each row, going by their length.
	rowBytes int64
}

// assignment is an expression, or else the input that a column is a copy of.
type assignment struct {
	field      arrow.Field
	expression *sql.Expression
	input      int
}

func bindAssignments(table *scan.Table, set map[string]string) (*assignments, error) {
	address := arrow.Field{Name: wire.RowAddress, Type: arrow.PrimitiveTypes.Uint64}
	a := &assignments{
		table: table, scope: &sql.Scope{Schema: table.FilterSchema(), Now: time.Now()},
		inputs: []ticket.Column{ticket.Input([]string{address.Name})}, values: []assignment{{field: address}},
	}
	size := 0
	for _, text := range set {
		size += len(text)
	}
	if size > wire.MaxFilterBytes {
		return nil, wire.Errorf(wire.TooLarge, `"set" has %d bytes of SQL; the limit is %d`, size, wire.MaxFilterBytes)
	}
	fields := []arrow.Field{address}
	for _, name := range slices.Sorted(maps.Keys(set)) {
		value, err := a.bind(name, set[name])
		if err != nil {
			return nil, fmt.Errorf("cannot set column %q: %w", name, err)
		}
		value.field.Name, value.field.Nullable = name, true
		a.values = append(a.values, value)
		a.rowBytes += 8 + int64(len(set[name]))
		fields = append(fields, value.field)
	}
	a.schema = arrow.NewSchema(fields, nil)
	return a, nil
}

func (a *assignments) bind(name, text string) (assignment, error) {
	schema := a.table.Manifest.Schema
	target := schema.Field(name)
	to := arrow.Null
	switch fault := lance.NameFault(name, true); {
	case target == nil && fault != "":
		return assignment{}, wire.Errorf(wire.BadRequest,
			"an update sets or adds whole columns, and this name %s", fault)
	case target != nil && target.HoldsKey():
		return assignment{}, wire.Errorf(wire.BadRequest,
			"it is part of the primary key; upsert the rows under their new keys, and delete the old ones")
	case target != nil:
		to = target.StoredType()
	}
	parsed, err := sql.ParseFilter(text)
	if err != nil {
		return assignment{}, err
	}
	// A field that is merely named keeps what SQL would not: its exact type, its extension and its blobs.
	named := ticket.Input(a.scope.ColumnPath(parsed))
	if path, err := schema.Resolve(named.Name); err == nil {
		source := path[len(path)-1]
		if target == nil || source.HoldsBlob() || arrow.TypeEqual(source.StoredType(), to) {
			return a.bindCopy(named)
		}
	}
	expression, err := a.scope.Assignment(parsed, to)
	if err != nil {
		return assignment{}, err
	}
	// A put would take text for URIs.
	if kind := expression.Type(); target != nil && target.HoldsBlob() && !isBytesOrNull(kind) {
		return assignment{}, wire.Errorf(wire.SchemaMismatch, "it takes blobs, binary or NULL, and not %s", kind)
	}
	for _, path := range expression.Columns() {
		if _, form := sql.CutForm(path); form == "" {
			path = path[:1] // a plan cannot name the fields of a descriptor
		}
		a.read(ticket.Input(path))
	}
	return assignment{field: arrow.Field{Type: expression.Type()}, expression: expression}, nil
}

func isBytesOrNull(kind arrow.DataType) bool {
	return kind.ID() == arrow.BINARY || kind.ID() == arrow.LARGE_BINARY || kind.ID() == arrow.NULL
}

func (a *assignments) bindCopy(source ticket.Column) (assignment, error) {
	source.As, source.Blobs = "\x00copy"+source.As, wire.BlobSource
	schema, err := a.table.Schema(&ticket.Plan{Columns: []ticket.Column{source}})
	if err != nil {
		return assignment{}, err
	}
	field := schema.Field(0)
	metadata := field.Metadata.ToMap()
	maps.DeleteFunc(metadata, func(key, _ string) bool {
		return key != lance.ExtensionNameKey && key != lance.ExtensionMetadataKey
	})
	field.Metadata = arrow.MetadataFrom(metadata)
	return assignment{field: field, input: a.read(source)}, nil
}

// read returns a column's place among the inputs, and adds it if it is new.
func (a *assignments) read(column ticket.Column) int {
	if !slices.Contains(a.inputs, column) {
		a.inputs = append(a.inputs, column)
	}
	return slices.Index(a.inputs, column)
}

// each hands over the new values for some inputs. It halves a batch that fails, which both bounds what is computed at
// once and finds the row to blame.
func (a *assignments) each(ctx context.Context, inputs arrow.RecordBatch, take func(arrow.RecordBatch) error) error {
	rows := inputs.NumRows()
	values, err := a.compute(ctx, inputs)
	switch {
	case err == nil:
		return take(values)
	case rows == 1:
		return inRow(addressesOf(inputs)[0], err)
	}
	for _, bounds := range [][2]int64{{0, rows / 2}, {rows / 2, rows}} {
		half := inputs.NewSlice(bounds[0], bounds[1])
		err := a.each(ctx, half, take)
		half.Release()
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *assignments) compute(ctx context.Context, inputs arrow.RecordBatch) (arrow.RecordBatch, error) {
	if rows := inputs.NumRows(); rows > 1 && rows*a.rowBytes > computedBytes {
		return nil, errTooManyRows
	}
	columns := make([]arrow.Array, len(a.values))
	var size uint64
	for i, value := range a.values {
		if value.expression == nil {
			columns[i] = inputs.Column(value.input)
			continue
		}
		computed, err := value.expression.Eval(ctx, memory.DefaultAllocator, inputs)
		if err != nil {
			return nil, fmt.Errorf("cannot set column %q: %w", value.field.Name, err)
		}
		defer computed.Release()
		columns[i] = computed
		size += computed.Data().SizeInBytes()
		if size > computedBytes && inputs.NumRows() > 1 {
			return nil, errTooManyRows
		}
	}
	return array.NewRecordBatch(a.schema, columns, inputs.NumRows()), nil
}

func addressesOf(batch arrow.RecordBatch) []uint64 { return batch.Column(0).(*array.Uint64).Values() }
