package query

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/sql"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

func textFields(names ...string) []arrow.Field {
	fields := make([]arrow.Field, len(names))
	for i, name := range names {
		fields[i] = arrow.Field{Name: name, Type: arrow.BinaryTypes.String}
	}
	return fields
}

var (
	tableNameFields = textFields("table_catalog", "table_schema", "table_name")
	viewSchemas     = map[string]*arrow.Schema{
		"schemata": arrow.NewSchema(textFields("catalog_name", "schema_name"), nil),
		"tables":   arrow.NewSchema(slices.Concat(tableNameFields, textFields("table_type")), nil),
		"columns": arrow.NewSchema(slices.Concat(tableNameFields, textFields("column_name"), []arrow.Field{
			{Name: "ordinal_position", Type: arrow.PrimitiveTypes.Int64},
			{Name: "column_default", Type: arrow.BinaryTypes.String, Nullable: true},
		}, textFields("is_nullable", "data_type")), nil),
	}
	viewNames = slices.Sorted(maps.Keys(viewSchemas))
)

// view is a table of information_schema.
func (q *Query) view(ctx context.Context, caller auth.Caller, name sql.Name) (*Values, string, error) {
	index := name.Find(viewNames)
	if index < 0 {
		return nil, "", wire.Errorf(wire.DatasetNotFound,
			"%s has no view %q, only %s", informationSchema, name.Text, strings.Join(viewNames, ", "))
	}
	view := viewNames[index]
	return NewValues(viewSchemas[view], func() ([][]any, error) {
		if view == "schemata" {
			schemas, err := q.engine.Schemas(ctx, caller, q.narrowing(ctx, viewSchemas[view].Fields()))
			return schemaRows(schemas), err
		}
		tables, err := q.engine.Tables(ctx, caller, q.narrowing(ctx, tableNameFields))
		if err != nil || view == "tables" {
			return tableRows(tables), err
		}
		return q.engine.columnRows(ctx, caller, tables)
	}), view, nil
}

func schemaRows(schemas []string) (rows [][]any) {
	for _, schema := range schemas {
		rows = append(rows, []any{Catalog, schema})
	}
	return rows
}

func tableRows(tables []TableName) (rows [][]any) {
	for _, table := range tables {
		kind := "BASE TABLE"
		if table.IsView() {
			kind = "VIEW"
		}
		rows = append(rows, []any{Catalog, table.Schema, table.Table, kind})
	}
	return rows
}

func (e *Engine) columnRows(ctx context.Context, caller auth.Caller, tables []TableName) (rows [][]any, err error) {
	schemas, err := e.Describe(ctx, caller, tables)
	if err != nil {
		return nil, err
	}
	for i, table := range tables {
		for place, field := range schemas[i].Fields() {
			nullable := "NO"
			if field.Nullable {
				nullable = "YES"
			}
			row := []any{Catalog, table.Schema, table.Table, field.Name, place + 1, nil, nullable, typeName(field.Type)}
			rows = append(rows, row)
		}
	}
	return rows, nil
}

// narrowing applies the parts of WHERE that need only names. The fields are those of the catalog, the schema and
// perhaps the table. The whole of WHERE runs afterwards, and reports any fault that is passed over here.
func (q *Query) narrowing(ctx context.Context, fields []arrow.Field) Narrowing {
	names := &columns{schema: arrow.NewSchema(fields, nil)}
	var filters []*ticket.Filter
	if q.parsed.Where != nil {
		scope := q.newScope(names)
		for _, conjunct := range sql.Conjuncts(q.parsed.Where) {
			if filter, err := names.filter(scope, conjunct); err == nil {
				filters = append(filters, filter)
			}
		}
	}
	folder := func(name string) bool {
		// '0' follows '/', so the range holds the folder and all that lie below it.
		rulesOut := func(f *ticket.Filter) bool { return !f.Predicate.Lookup().MayHold(fields[1].Name, name, name+"0") }
		return !slices.ContainsFunc(filters, rulesOut)
	}
	return Narrowing{Folder: folder, Tables: func(tables []TableName) []TableName {
		for _, filter := range filters {
			passed, err := FixedValues(names.schema, tableRows(tables)...).passing(ctx, filter)
			if err != nil {
				continue
			}
			for i, place := range passed {
				tables[i] = tables[place]
			}
			tables = tables[:len(passed)]
		}
		return tables
	}}
}

var typeNames = map[arrow.Type]string{
	arrow.BOOL: "BOOLEAN", arrow.INT8: "TINYINT", arrow.INT16: "SMALLINT", arrow.INT32: "INTEGER",
	arrow.INT64: "BIGINT", arrow.FLOAT32: "REAL", arrow.FLOAT64: "DOUBLE", arrow.DECIMAL128: "DECIMAL",
	arrow.DECIMAL256: "DECIMAL", arrow.STRING: "VARCHAR", arrow.BINARY: "VARBINARY", arrow.DATE32: "DATE",
	arrow.TIME32: "TIME", arrow.TIME64: "TIME", arrow.TIMESTAMP: "TIMESTAMP", arrow.DURATION: "INTERVAL",
	arrow.LIST: "ARRAY", arrow.STRUCT: "ROW", arrow.MAP: "MAP",
}

// typeName is SQL's name for a portable type.
func typeName(dataType arrow.DataType) string {
	if timestamp, ok := dataType.(*arrow.TimestampType); ok && timestamp.TimeZone != "" {
		return "TIMESTAMP WITH TIME ZONE"
	}
	if name, ok := typeNames[dataType.ID()]; ok {
		return name
	}
	return strings.ToUpper(dataType.Name())
}

// annotated adds the metadata from which JDBC and ODBC drivers describe a column.
func annotated(field arrow.Field) arrow.Field {
	const prefix = "ARROW:FLIGHT:SQL:"
	metadata := field.Metadata.ToMap()
	metadata[prefix+"TYPE_NAME"], metadata[prefix+"IS_READ_ONLY"] = typeName(field.Type), "1"
	if decimal, ok := field.Type.(arrow.DecimalType); ok {
		metadata[prefix+"PRECISION"] = strconv.Itoa(int(decimal.GetPrecision()))
		metadata[prefix+"SCALE"] = strconv.Itoa(int(decimal.GetScale()))
	}
	field.Metadata = arrow.MetadataFrom(metadata)
	return field
}
