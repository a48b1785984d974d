package flightserver

import (
	"cmp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/flight/flightsql/schema_ref"
	flightpb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/protobuf/proto"

	"github.com/lance-flight/lance-flight/internal/query"
	"github.com/lance-flight/lance-flight/internal/sql"
)

const tableType, viewType = "TABLE", "VIEW"

// listing returns nil if the message is no catalog call.
func (s *sqlService) listing(c *call, message proto.Message) *query.Values {
	switch request := message.(type) {
	case *flightpb.CommandGetCatalogs:
		return query.FixedValues(schema_ref.Catalogs, []any{query.Catalog})
	case *flightpb.CommandGetDbSchemas:
		return query.NewValues(schema_ref.DBSchemas, func() ([][]any, error) { return s.schemaRows(c, request) })
	case *flightpb.CommandGetTables:
		schema := schema_ref.Tables
		if request.GetIncludeSchema() {
			schema = schema_ref.TablesWithIncludedSchema
		}
		return query.NewValues(schema, func() ([][]any, error) { return s.tableRows(c, request) })
	case *flightpb.CommandGetTableTypes:
		return query.FixedValues(schema_ref.TableTypes, []any{tableType}, []any{viewType})
	case *flightpb.CommandGetPrimaryKeys:
		return query.FixedValues(schema_ref.PrimaryKeys)
	case *flightpb.CommandGetImportedKeys, *flightpb.CommandGetExportedKeys, *flightpb.CommandGetCrossReference:
		return query.FixedValues(schema_ref.ImportedExportedKeysAndCrossReference)
	case *flightpb.CommandGetSqlInfo:
		return query.NewValues(schema_ref.SqlInfo, func() ([][]any, error) { return s.infoRows(request.GetInfo()) })
	case *flightpb.CommandGetXdbcTypeInfo:
		return query.FixedValues(schema_ref.XdbcTypeInfo, typeInfoRows(request.DataType)...)
	}
	return nil
}

// inCatalog takes an empty name as no condition, which is what drivers that know of no catalog mean by it.
func inCatalog(name string) bool { return name == "" || name == query.Catalog }

func orAny(pattern *string) string { return *cmp.Or(pattern, new("%")) }

// named narrows a listing to the names that match two patterns.
func named(schemaPattern, tablePattern string) query.Narrowing {
	inSchema, leadsToSchema, isNamed := sql.Like(schemaPattern), sql.LikeStart(schemaPattern), sql.Like(tablePattern)
	isOther := func(name query.TableName) bool { return !inSchema(name.Schema) || !isNamed(name.Table) }
	return query.Narrowing{
		Folder: func(name string) bool { return inSchema(name) || leadsToSchema(name+"/") },
		Tables: func(names []query.TableName) []query.TableName { return slices.DeleteFunc(names, isOther) },
	}
}

func (s *sqlService) schemaRows(c *call, request *flightpb.CommandGetDbSchemas) (rows [][]any, err error) {
	pattern := orAny(request.DbSchemaFilterPattern)
	schemas, err := s.engine.Schemas(c.ctx, c.caller, named(pattern, "%"))
	if err != nil || !inCatalog(request.GetCatalog()) {
		return nil, err
	}
	matches := sql.Like(pattern)
	for _, schema := range schemas {
		if matches(schema) {
			rows = append(rows, []any{query.Catalog, schema})
		}
	}
	return rows, nil
}

func typeOfTable(name query.TableName) string {
	if name.IsView() {
		return viewType
	}
	return tableType
}

func (s *sqlService) tableRows(c *call, request *flightpb.CommandGetTables) ([][]any, error) {
	wanted := named(orAny(request.DbSchemaFilterPattern), orAny(request.TableNameFilterPattern))
	tables, err := s.engine.Tables(c.ctx, c.caller, wanted)
	if err != nil || !inCatalog(request.GetCatalog()) {
		return nil, err
	}
	types := request.GetTableTypes()
	tables = slices.DeleteFunc(tables, func(name query.TableName) bool {
		isItsType := func(wanted string) bool { return strings.EqualFold(wanted, typeOfTable(name)) }
		return len(types) > 0 && !slices.ContainsFunc(types, isItsType)
	})
	rows := make([][]any, len(tables))
	for i, name := range tables {
		rows[i] = []any{query.Catalog, name.Schema, name.Table, typeOfTable(name)}
	}
	if !request.GetIncludeSchema() {
		return rows, nil
	}
	schemas, err := s.engine.Describe(c.ctx, c.caller, tables)
	if err != nil {
		return nil, err
	}
	for i, schema := range schemas {
		rows[i] = append(rows[i], serialize(schema))
	}
	return rows, nil
}
