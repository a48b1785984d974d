package query

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/sql"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

// Query is a statement bound to one version of its table.
type Query struct {
	engine    *Engine
	statement Statement
	parsed    *sql.Select

	// source is the table after FROM, and selection the rows or groups that the result has a row for.
	source source
	selection
	qualifiers [][]string
	scopes     []*sql.Scope

	outputs []output
	schema  *arrow.Schema
	keys    []*sql.Expression
	window  ticket.Window
}

// output is a column of the result. It has a path if it is a field as it is, and otherwise a value.
type output struct {
	sql.Item
	field arrow.Field
	path  []string
	value *sql.Expression
}

// Bind checks a statement and the caller's grant on its table. Its parameters need not be bound yet.
func (e *Engine) Bind(ctx context.Context, caller auth.Caller, statement Statement) (*Query, error) {
	parsed, err := sql.ParseSelect(statement.SQL)
	if err != nil {
		return nil, err
	}
	if statement.Now == 0 {
		statement.Now = uint64(time.Now().UnixMicro())
	}
	q := &Query{engine: e, statement: statement, parsed: parsed}
	if statement.Arguments != nil {
		if err := q.checkBound(); err != nil {
			return nil, err
		}
	}
	if err := q.openTable(ctx, caller); err != nil {
		return nil, err
	}
	for _, bind := range []func() error{q.nameOutputs, q.bindRows, q.bindWindow} {
		if err := bind(); err != nil {
			return nil, err
		}
	}
	return q, nil
}

func (q *Query) checkBound() error {
	if wanted, given := q.parsed.Parameters, len(q.statement.Arguments); wanted != given {
		return wire.Errorf(wire.BadRequest, "the statement has %d parameters, and %d are bound", wanted, given)
	}
	return nil
}

func (q *Query) newScope(over *columns) *sql.Scope {
	scope := &sql.Scope{
		Schema: over.schema, Presence: over.presence, Qualifiers: q.qualifiers, Arguments: q.statement.Arguments,
		Now: time.UnixMicro(int64(q.statement.Now)),
	}
	q.scopes = append(q.scopes, scope)
	return scope
}

// constant computes a LIMIT, an OFFSET or a version. It gives nil if there is none.
func (q *Query) constant(e sql.Expr) (any, error) {
	if e == nil {
		return nil, nil
	}
	return q.newScope(&columns{schema: noColumns}).Constant(e)
}

func (q *Query) openTable(ctx context.Context, caller auth.Caller) error {
	from := q.parsed.From
	if from == nil {
		q.source = FixedValues(noColumns, []any{})
		return nil
	}
	schema, table, err := splitPath(from.Path)
	if err != nil {
		return err
	}
	name := TableName{Schema: schema.Text}
	if name.IsView() {
		q.source, name.Table, err = q.view(ctx, caller, table)
	} else {
		name, err = q.openDataset(ctx, caller, schema, table)
	}
	q.qualifiers = [][]string{{Catalog, name.Schema, name.Table}, {name.Schema, name.Table}, {name.Table}, {table.Text}}
	if from.Alias != "" {
		q.qualifiers = [][]string{{from.Alias}}
	}
	return err
}

func (q *Query) openDataset(ctx context.Context, caller auth.Caller, schema, table sql.Name) (TableName, error) {
	asOf, err := q.constant(q.parsed.From.AsOf)
	if err != nil {
		return TableName{}, err
	}
	var at wire.At
	switch asOf := asOf.(type) {
	case string:
		at.Tag = &asOf
	case int64:
		at.Version = new(uint64(asOf))
		if asOf < 0 {
			return TableName{}, wire.Errorf(wire.BadRequest, "a version cannot be negative")
		}
	}
	var dataset *datasetTable
	if q.statement.At != nil {
		dataset, err = q.engine.openDataset(ctx, caller, *q.statement.At)
	} else {
		dataset, err = q.engine.findDataset(ctx, caller, schema, table, at)
	}
	if err != nil {
		return TableName{}, err
	}
	q.source = dataset
	q.statement.At = new(dataset.At())
	return tableName(dataset.Name), nil
}

func (q *Query) grouped() bool { return q.parsed.Aggregates || q.parsed.Distinct }

// nameOutputs lists the columns of the result, and binds them if they are made from rows, not from groups.
func (q *Query) nameOutputs() error {
	portable, err := q.source.columns(true)
	if err != nil {
		return err
	}
	q.selection = selection{table: q.source, columns: portable, part: q.statement.Part}
	scope := q.newScope(portable)
	for _, item := range q.parsed.Items {
		switch {
		case item.Star && q.parsed.From == nil:
			return wire.Errorf(wire.BadRequest, "SELECT * needs FROM")
		case item.Star && item.Qualifier != nil && !scope.Qualifies(item.Qualifier):
			name := item.Qualifier[len(item.Qualifier)-1].Text
			return wire.Errorf(wire.BadRequest, "%q before .* is not the statement's table", name)
		case item.Star:
			for _, field := range portable.schema.Fields()[:portable.visible] {
				named := sql.Item{Expr: sql.Column(field.Name)}
				q.outputs = append(q.outputs, output{Item: named, field: field, path: []string{field.Name}})
			}
		default:
			q.outputs = append(q.outputs, namedOutput(scope, item))
		}
		if len(q.outputs) > wire.MaxColumns {
			return wire.Errorf(wire.TooLarge, "a statement selects at most %d columns", wire.MaxColumns)
		}
	}
	if q.grouped() {
		return nil
	}
	return q.bindValues(scope)
}

func namedOutput(scope *sql.Scope, item sql.Item) output {
	out := output{Item: item, field: arrow.Field{Name: item.Text, Nullable: !item.IsCount()}}
	out.path = scope.ColumnPath(item.Expr)
	if out.path != nil {
		out.field = fieldAt(scope.Schema, out.path)
	}
	out.field.Name = cmp.Or(item.Alias, out.field.Name)
	return out
}

// bindValues binds the outputs that have to be computed, which over groups is all of them.
func (q *Query) bindValues(scope *sql.Scope) (err error) {
	for i := range q.outputs {
		out := &q.outputs[i]
		if q.grouped() {
			out.path = nil
		}
		if out.path != nil {
			continue
		}
		if out.value, err = scope.Expression(out.Expr); err != nil {
			return err
		}
		out.field.Type = out.value.Type()
	}
	return nil
}

func (q *Query) outputNames() []string {
	names := make([]string, len(q.outputs))
	for i, out := range q.outputs {
		names[i] = out.field.Name
	}
	return names
}

// fieldAt follows a path that has been resolved. A field within a struct is null where the struct is.
func fieldAt(schema *arrow.Schema, path []string) arrow.Field {
	field := schema.Field(schema.FieldIndices(path[0])[0])
	for _, name := range path[1:] {
		field, _ = field.Type.(*arrow.StructType).FieldByName(name)
		field.Nullable = true
	}
	return field
}

// paths lists the fields that the column is made from.
func (o output) paths() [][]string {
	if o.path != nil {
		return [][]string{o.path}
	}
	return o.value.Columns()
}

// bindRows binds what chooses, groups and orders rows. It uses the stored types, as a filter does.
func (q *Query) bindRows() error {
	stored, err := q.source.columns(false)
	if err != nil {
		return err
	}
	scope := q.newScope(stored)
	if q.parsed.Where != nil {
		if q.where, err = stored.filter(scope, q.parsed.Where); err != nil {
			return err
		}
	}
	if scope, err = q.bindGroups(scope); err != nil {
		return err
	}
	fields := make([]arrow.Field, len(q.outputs))
	for i, out := range q.outputs {
		fields[i] = annotated(out.field)
	}
	q.schema = arrow.NewSchema(fields, new(stored.schema.Metadata()))
	return q.bindOrder(scope)
}

func (q *Query) bindOrder(scope *sql.Scope) error {
	names := q.outputNames()
	for _, order := range q.parsed.OrderBy {
		named, err := sql.Output("ORDER BY", order.Expr, names)
		switch {
		case err != nil:
			return err
		case q.parsed.Aggregates && q.parsed.GroupBy == nil: // one row is in order already
			continue
		case named >= 0:
			order.Expr = q.outputs[named].Expr
		}
		key, err := scope.Expression(order.Expr)
		if err == nil {
			err = order.CheckOrder(key.Type())
		}
		if err != nil {
			return err
		}
		q.keys = append(q.keys, key)
	}
	return nil
}

func (q *Query) bindWindow() (err error) {
	if q.window.Limit, err = q.rowNumber("LIMIT", q.parsed.Limit); err != nil {
		return err
	}
	q.window.Offset, err = q.rowNumber("OFFSET", q.parsed.Offset)
	return err
}

func (q *Query) rowNumber(clause string, e sql.Expr) (*uint64, error) {
	value, err := q.constant(e)
	if err != nil || value == nil {
		return nil, err
	}
	if number, ok := value.(int64); ok && number >= 0 {
		return new(uint64(number)), nil
	}
	return nil, wire.Errorf(wire.BadRequest, "%s needs a number that is not negative", clause)
}

// Schema is the schema of the result.
func (q *Query) Schema() *arrow.Schema { return q.schema }

// MemorySize estimates what the statement holds while it runs, beside its rows.
func (q *Query) MemorySize() int64 {
	const outputBytes = 1 << 10
	size := sql.MemorySize(q.statement.SQL) + outputBytes*int64(len(q.outputs))
	for _, argument := range q.statement.Arguments {
		size += 2 * int64(len(argument))
	}
	return size
}

// Dataset names the dataset that the statement reads, if it reads one.
func (q *Query) Dataset() string {
	if dataset, ok := q.source.(*datasetTable); ok {
		return dataset.Name
	}
	return ""
}

// Parameters describes the values that an unbound statement needs. Values of other types are taken if they compare.
func (q *Query) Parameters() *arrow.Schema {
	fields := make([]arrow.Field, q.parsed.Parameters)
	for i := range fields {
		fields[i] = arrow.Field{Name: "$" + strconv.Itoa(i+1), Type: arrow.BinaryTypes.String, Nullable: true}
		for _, scope := range q.scopes {
			if expected := scope.ParameterType(i); expected != nil {
				fields[i].Type = expected
			}
		}
	}
	return arrow.NewSchema(fields, nil)
}

// Split returns statements that are pinned to the version and that, read in order, give the result. There are several
// only if most allows it and no row's place in the result depends on other rows.
func (q *Query) Split(ctx context.Context, most uint64) ([]Statement, error) {
	if err := q.checkBound(); err != nil {
		return nil, err
	}
	dataset, ok := q.table.(*datasetTable)
	offset, _ := q.window.Bounds()
	if !ok || most <= 1 || q.keys != nil || offset > 0 || q.window.Limit != nil {
		return []Statement{q.statement}, nil
	}
	whole := &ticket.Plan{Columns: q.columns.planned(q.outputPaths()), Blobs: wire.BlobBytes}
	repeated := len(q.statement.SQL) + len(strings.Join(q.statement.Arguments, ""))
	whole.MaxEndpoints = int64(min(most, uint64(max(ticket.MaxRepeatedBytes/repeated, 1))))
	split, err := dataset.Split(ctx, whole)
	if err != nil {
		return nil, err
	}
	statements := slices.Repeat([]Statement{q.statement}, len(split.Endpoints))
	for i, endpoint := range split.Endpoints {
		statements[i].Part = endpoint.Rows.Part
	}
	return statements, nil
}
