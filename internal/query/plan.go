package query

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/sql"
	"github.com/lance-flight/lance-flight/wire"
)

// Plan is a statement bound to one version of its table.
type Plan struct {
	engine    *Engine
	statement Statement
	parsed    *sql.Select

	table      table
	qualifiers [][]string
	scopes     []*sql.Scope

	outputs []output
	counts  bool
	schema  *arrow.Schema
	where   *sql.Predicate
	keys    []*sql.Expression
	window  window
}

// output is a column of the result. It has a path if it is a field as it is, and otherwise a value or a count.
type output struct {
	sql.Item
	field   arrow.Field
	path    []string
	value   *sql.Expression
	counted *sql.Predicate // nil for COUNT(*)
}

var everything = window{limit: math.MaxUint64}

// Plan checks a statement and the caller's grant on its table. Its parameters need not be bound yet.
func (e *Engine) Plan(ctx context.Context, caller auth.Caller, statement Statement) (*Plan, error) {
	parsed, err := sql.ParseSelect(statement.SQL)
	if err != nil {
		return nil, err
	}
	if statement.Now == 0 {
		statement.Now = uint64(time.Now().UnixMicro())
	}
	p := &Plan{engine: e, statement: statement, parsed: parsed, window: everything}
	if statement.Arguments != nil {
		if err := p.checkBound(); err != nil {
			return nil, err
		}
	}
	if err := p.openTable(ctx, caller); err != nil {
		return nil, err
	}
	for _, bind := range []func() error{p.bindOutputs, p.bindConditions, p.bindWindow} {
		if err := bind(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *Plan) checkBound() error {
	if wanted, given := p.parsed.Parameters, len(p.statement.Arguments); wanted != given {
		return wire.Errorf(wire.BadRequest, "the statement has %d parameters, and %d are bound", wanted, given)
	}
	return nil
}

func (p *Plan) newScope(over *columns) *sql.Scope {
	scope := &sql.Scope{
		Schema: over.schema, Blobs: over.blobs, Qualifiers: p.qualifiers, Arguments: p.statement.Arguments,
		Now: time.UnixMicro(int64(p.statement.Now)),
	}
	p.scopes = append(p.scopes, scope)
	return scope
}

// constant computes a LIMIT, an OFFSET or a version. It gives nil if there is none.
func (p *Plan) constant(e sql.Expr) (any, error) {
	if e == nil {
		return nil, nil
	}
	return p.newScope(&columns{schema: arrow.NewSchema(nil, nil)}).Constant(e)
}

func (p *Plan) openTable(ctx context.Context, caller auth.Caller) error {
	from := p.parsed.From
	if from == nil {
		p.table = oneRow()
		return nil
	}
	schema, table, err := splitPath(from.Path)
	if err != nil {
		return err
	}
	name := TableName{Schema: schema.Text}
	if name.IsView() {
		p.table, name.Table, err = p.engine.view(caller, table, p.narrowTables)
	} else {
		name, err = p.openDataset(ctx, caller, schema, table)
	}
	p.qualifiers = [][]string{{Catalog, name.Schema, name.Table}, {name.Schema, name.Table}, {name.Table}, {table.Text}}
	if from.Alias != "" {
		p.qualifiers = [][]string{{from.Alias}}
	}
	return err
}

func (p *Plan) openDataset(ctx context.Context, caller auth.Caller, schema, table sql.Name) (TableName, error) {
	asOf, err := p.constant(p.parsed.From.AsOf)
	if err != nil {
		return TableName{}, err
	}
	var at wire.At
	switch asOf := asOf.(type) {
	case string:
		at.Tag = &asOf
	case int64:
		if at.Version = new(uint64(asOf)); asOf < 0 {
			return TableName{}, wire.Errorf(wire.BadRequest, "a version cannot be negative")
		}
	}
	var dataset *datasetTable
	if p.statement.At != nil {
		dataset, err = p.engine.openDataset(ctx, caller, *p.statement.At)
	} else {
		dataset, err = p.engine.findDataset(ctx, caller, schema, table, at)
	}
	if err != nil {
		return TableName{}, err
	}
	p.table, p.statement.At = dataset, new(dataset.At())
	return tableName(dataset.Name), nil
}

func (p *Plan) bindOutputs() error {
	portable, err := p.table.columns(true)
	if err != nil {
		return err
	}
	scope := p.newScope(portable)
	for _, item := range p.parsed.Items {
		switch {
		case item.Star && p.parsed.From == nil:
			return wire.Errorf(wire.BadRequest, "SELECT * needs FROM")
		case item.Star && item.Qualifier != nil && !scope.Qualifies(item.Qualifier):
			return wire.Errorf(wire.BadRequest, "%q before .* is not the statement's table", item.Qualifier[len(item.Qualifier)-1].Text)
		case item.Star:
			for _, field := range portable.schema.Fields()[:portable.visible] {
				p.outputs = append(p.outputs, output{Item: sql.Item{Expr: sql.Column(field.Name)}, field: field, path: []string{field.Name}})
			}
		default:
			bound, err := bindOutput(scope, item)
			if err != nil {
				return err
			}
			p.outputs, p.counts = append(p.outputs, bound), p.counts || item.Count
		}
		if len(p.outputs) > wire.MaxColumns {
			return wire.Errorf(wire.TooLarge, "a statement selects at most %d columns", wire.MaxColumns)
		}
	}
	fields := make([]arrow.Field, len(p.outputs))
	for i, out := range p.outputs {
		if p.counts && len(out.paths()) > 0 {
			return wire.Errorf(wire.Unsupported, "column %q beside COUNT would need GROUP BY. %s", out.field.Name, sql.Subset)
		}
		fields[i] = annotated(out.field)
	}
	p.schema = arrow.NewSchema(fields, new(portable.schema.Metadata()))
	return nil
}

func bindOutput(scope *sql.Scope, item sql.Item) (out output, err error) {
	out = output{Item: item, field: arrow.Field{Name: item.Text, Type: arrow.PrimitiveTypes.Int64, Nullable: !item.Count}}
	if item.Count {
		out.field.Name = cmp.Or(item.Alias, item.Text)
		return out, nil
	}
	if out.path = scope.ColumnPath(item.Expr); out.path != nil {
		out.field = fieldAt(scope.Schema, out.path)
	} else if out.value, err = scope.Expression(item.Expr); err == nil {
		out.field.Type = out.value.Type()
	}
	out.field.Name = cmp.Or(item.Alias, out.field.Name)
	return out, err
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

// paths lists the fields that the column is made from, unless it is a count.
func (o output) paths() [][]string {
	switch {
	case o.path != nil:
		return [][]string{o.path}
	case o.value != nil:
		return o.value.Columns()
	}
	return nil
}

// bindConditions binds what chooses, counts and orders rows. It uses the stored types, as a filter does, except while
// parameters are unbound: then it only serves to find their types, which drivers need to be portable.
func (p *Plan) bindConditions() error {
	stored, err := p.table.columns(p.checkBound() != nil)
	if err != nil {
		return err
	}
	scope := p.newScope(stored)
	if p.parsed.Where != nil {
		if p.where, err = scope.Predicate(p.parsed.Where); err != nil {
			return err
		}
	}
	names := make([]string, len(p.outputs))
	for i := range p.outputs {
		out := &p.outputs[i]
		if names[i] = out.field.Name; out.Count && out.Expr != nil {
			if out.counted, err = scope.Predicate(out.Expr); err != nil {
				return err
			}
		}
	}
	for _, order := range p.parsed.OrderBy {
		named, err := order.Output(names)
		switch {
		case err != nil:
			return err
		case p.counts: // one row is in order already
			continue
		case named >= 0:
			order.Expr = p.outputs[named].Expr
		}
		key, err := scope.Expression(order.Expr)
		if err == nil {
			err = order.CheckOrder(key.Type())
		}
		if err != nil {
			return err
		}
		p.keys = append(p.keys, key)
	}
	return nil
}

func (p *Plan) bindWindow() (err error) {
	if p.window.limit, err = p.rowNumber("LIMIT", p.parsed.Limit, everything.limit); err != nil {
		return err
	}
	p.window.offset, err = p.rowNumber("OFFSET", p.parsed.Offset, 0)
	return err
}

func (p *Plan) rowNumber(clause string, e sql.Expr, otherwise uint64) (uint64, error) {
	value, err := p.constant(e)
	if err != nil || value == nil {
		return otherwise, err
	}
	if number, ok := value.(int64); ok && number >= 0 {
		return uint64(number), nil
	}
	return 0, wire.Errorf(wire.BadRequest, "%s needs a number that is not negative", clause)
}

// Schema is the schema of the result.
func (p *Plan) Schema() *arrow.Schema { return p.schema }

// Dataset names the dataset that the statement reads, if it reads one.
func (p *Plan) Dataset() string {
	if dataset, ok := p.table.(*datasetTable); ok {
		return dataset.Name
	}
	return ""
}

// Parameters describes the values that an unbound statement needs. Values of other types are taken if they compare.
func (p *Plan) Parameters() *arrow.Schema {
	fields := make([]arrow.Field, p.parsed.Parameters)
	for i := range fields {
		fields[i] = arrow.Field{Name: "$" + strconv.Itoa(i+1), Type: arrow.BinaryTypes.String, Nullable: true}
		for _, scope := range p.scopes {
			if expected := scope.ParameterType(i); expected != nil {
				fields[i].Type = expected
			}
		}
	}
	return arrow.NewSchema(fields, nil)
}

// Split returns statements that are pinned to the version and that, read in order, give the result. There are several
// only if most allows it and no row's place in the result depends on other rows.
func (p *Plan) Split(ctx context.Context, most uint64) ([]Statement, error) {
	if err := p.checkBound(); err != nil {
		return nil, err
	}
	dataset, ok := p.table.(*datasetTable)
	if !ok || most <= 1 || p.counts || p.keys != nil || p.window != everything {
		return []Statement{p.statement}, nil
	}
	parts, err := dataset.parts(ctx, p.outputPaths(), most)
	if err != nil {
		return nil, err
	}
	statements := slices.Repeat([]Statement{p.statement}, len(parts))
	for i, part := range parts {
		statements[i].Part = part
	}
	return statements, nil
}
