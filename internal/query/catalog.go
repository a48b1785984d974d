package query

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/internal/set"
	"github.com/lance-flight/lance-flight/internal/sql"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	// Catalog is the name of the one catalog.
	Catalog = "lance"
	// DefaultSchema holds the datasets whose names have no slash.
	DefaultSchema = "default"

	informationSchema = "information_schema"
)

// TableName is where SQL finds a dataset or a view.
type TableName struct{ Schema, Table string }

// tableName maps dataset a/b/c to table c of schema a/b. A dataset with no folder is in the default schema, as is,
// under its full name, one whose folder has the name of a built-in schema.
func tableName(dataset string) TableName {
	slash := strings.LastIndex(dataset, "/")
	if slash < 0 || dataset[:slash] == DefaultSchema || dataset[:slash] == informationSchema {
		return TableName{DefaultSchema, dataset}
	}
	return TableName{dataset[:slash], dataset[slash+1:]}
}

func (n TableName) dataset() string {
	if n.Schema == DefaultSchema {
		return n.Table
	}
	return n.Schema + "/" + n.Table
}

// IsView reports whether the name is one of information_schema.
func (n TableName) IsView() bool { return n.Schema == informationSchema }

// Narrowing rules out tables by their names, before the store is asked about each.
type Narrowing struct {
	// Folder is false if no schema that is wanted has that name, or lies below it.
	Folder func(name string) bool
	// Tables keeps those that are wanted, in place.
	Tables func([]TableName) []TableName
}

// candidates returns the views and the dataset folders that are wanted, ordered by schema and name.
func (e *Engine) candidates(ctx context.Context, caller auth.Caller, wanted Narrowing) ([]TableName, error) {
	datasets, err := e.catalog.Candidates(ctx, caller, func(folder string) bool {
		return folder == DefaultSchema || folder == informationSchema || wanted.Folder(folder)
	})
	if err != nil {
		return nil, err
	}
	var names []TableName
	for _, dataset := range datasets {
		names = append(names, tableName(dataset))
	}
	for _, view := range viewNames {
		names = append(names, TableName{informationSchema, view})
	}
	slices.SortFunc(names, func(a, b TableName) int {
		return cmp.Or(strings.Compare(a.Schema, b.Schema), strings.Compare(a.Table, b.Table))
	})
	return wanted.Tables(names), nil
}

// existing keeps the views, and the datasets that have a version, in place.
func (e *Engine) existing(ctx context.Context, names []TableName) ([]TableName, error) {
	var datasets []string
	for _, name := range names {
		if !name.IsView() {
			datasets = append(datasets, name.dataset())
		}
	}
	datasets, err := e.catalog.Existing(ctx, datasets)
	exists := set.Of(datasets)
	return slices.DeleteFunc(names, func(name TableName) bool { return !name.IsView() && !exists[name.dataset()] }), err
}

// Tables lists the wanted views and datasets that the caller may read, ordered by schema and name.
func (e *Engine) Tables(ctx context.Context, caller auth.Caller, wanted Narrowing) ([]TableName, error) {
	names, err := e.candidates(ctx, caller, wanted)
	if err != nil {
		return nil, err
	}
	return e.existing(ctx, names)
}

// Schemas lists, in order, the default schema and those of the wanted tables.
func (e *Engine) Schemas(ctx context.Context, caller auth.Caller, wanted Narrowing) ([]string, error) {
	names, err := e.candidates(ctx, caller, wanted)
	if err != nil {
		return nil, err
	}
	schemas := map[string]bool{DefaultSchema: true}
	isKnown := func(name TableName) bool { return schemas[name.Schema] }
	// One table shows that its schema exists, and the first nearly always does.
	firsts := slices.CompactFunc(slices.Clone(names), func(a, b TableName) bool { return a.Schema == b.Schema })
	for _, asked := range [][]TableName{firsts, names} {
		found, err := e.existing(ctx, slices.DeleteFunc(asked, isKnown))
		if err != nil {
			return nil, err
		}
		for _, name := range found {
			schemas[name.Schema] = true
		}
	}
	return slices.Sorted(maps.Keys(schemas)), nil
}

// Describe returns what SELECT * gives for each table. One that cannot be read has no columns, so that it does not
// hide the others; selecting from it says what is wrong.
func (e *Engine) Describe(ctx context.Context, caller auth.Caller, names []TableName) ([]*arrow.Schema, error) {
	const atOnce = 16
	schemas := make([]*arrow.Schema, len(names))
	return schemas, parallel.Each(ctx, len(names), atOnce, func(ctx context.Context, i int) error {
		fields, err := e.visibleFields(ctx, caller, names[i])
		if reason := wire.ReasonOf(err); err != nil && (reason == "" || reason.Retryable()) {
			return err
		}
		for j := range fields {
			fields[j] = annotated(fields[j])
		}
		schemas[i] = arrow.NewSchema(fields, nil)
		return nil
	})
}

func (e *Engine) visibleFields(ctx context.Context, caller auth.Caller, name TableName) ([]arrow.Field, error) {
	if name.IsView() {
		return viewSchemas[name.Table].Fields(), nil
	}
	dataset, err := e.openDataset(ctx, caller, wire.At{Dataset: name.dataset()})
	if err != nil {
		return nil, err
	}
	all, err := dataset.columns(true)
	if err != nil {
		return nil, err
	}
	return all.schema.Fields()[:all.visible], nil
}

// splitPath takes [[catalog.]schema.]table apart.
func splitPath(path []sql.Name) (schema, table sql.Name, err error) {
	if len(path) == 3 && path[0].Find([]string{Catalog}) < 0 {
		return schema, table, wire.Errorf(wire.DatasetNotFound,
			`there is no catalog %q, only %q; dataset a/b/c is written "a/b".c`, path[0].Text, Catalog)
	}
	schema, table = sql.Name{Text: DefaultSchema}, path[len(path)-1]
	if len(path) > 1 {
		schema = path[len(path)-2]
	}
	if builtIn := []string{DefaultSchema, informationSchema}; schema.Find(builtIn) >= 0 {
		schema.Text = builtIn[schema.Find(builtIn)]
	}
	return schema, table, nil
}

// findDataset opens the dataset of exactly that name, or else one that an unquoted name matches in another case.
func (e *Engine) findDataset(
	ctx context.Context, caller auth.Caller, schema, table sql.Name, at wire.At,
) (*datasetTable, error) {
	at.Dataset = TableName{schema.Text, table.Text}.dataset()
	dataset, missing := e.openDataset(ctx, caller, at)
	if reason := wire.ReasonOf(missing); reason != wire.DatasetNotFound && reason != wire.Forbidden {
		return dataset, missing
	}
	asked := at.Dataset
	datasets, err := e.catalog.Candidates(ctx, caller, func(folder string) bool {
		return strings.HasPrefix(strings.ToLower(asked), strings.ToLower(folder)+"/")
	})
	if err != nil {
		return nil, missing
	}
	var others []string
	for _, at.Dataset = range datasets {
		name := tableName(at.Dataset)
		if schema.Find([]string{name.Schema}) < 0 || table.Find([]string{name.Table}) < 0 {
			others = append(others, at.Dataset)
		} else if dataset, err := e.openDataset(ctx, caller, at); wire.ReasonOf(err) != wire.DatasetNotFound {
			return dataset, err
		}
	}
	if wire.ReasonOf(missing) == wire.Forbidden {
		return nil, missing
	}
	return nil, wire.Errorf(wire.DatasetNotFound, "there is no table %q%s", asked, wire.Hint(asked, others))
}
