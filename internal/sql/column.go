package sql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/wire"
)

// column is a field that an expression reads.
type column struct {
	path   []string
	stored arrow.DataType
	isBlob bool
}

func (c *column) String() string { return strings.Join(c.path, ".") }

// FlatName is the name under which a batch may hold a nested field as a column of its own.
func FlatName(path []string) string { return strings.Join(path, "\x00") }

func (b *binder) column(e *columnExpr) *node {
	found, err := resolve(b.scope, b.scope.unqualified(e.path))
	if err != nil && e.doubleQuoted {
		return b.failf(e.position, "%w (%s)", err, quotingRemedy)
	}
	if err != nil {
		return b.failf(e.position, "%w", err)
	}
	return b.read(e.position, found)
}

// read makes a column one of those that the expression reads.
func (b *binder) read(at position, found *column) *node {
	if i := slices.IndexFunc(b.columns, func(c *column) bool { return slices.Equal(c.path, found.path) }); i >= 0 {
		found = b.columns[i]
	} else {
		b.columns = append(b.columns, found)
	}
	b.mentions = append(b.mentions, mention{column: found})
	return &node{position: at, typ: workingType(found.stored), column: found, compute: found.load}
}

const quotingRemedy = "put a column name in backticks, and a string in single quotes"

// checkUnambiguous refuses a string in double quotes that is also the name of a column.
func (b *binder) checkUnambiguous(e *literalExpr) {
	if e.doubleQuoted && (Name{Text: e.text}).Find(b.scope.columnNames()) >= 0 {
		b.failf(e.position, "%s could be a column or a string; %s", quote(e.text), quotingRemedy)
	}
}

func resolve(scope *Scope, path []Name) (*column, error) {
	found, names, field := &column{}, scope.columnNames(), scope.Schema.Field
	for _, name := range path {
		index := name.Find(names)
		switch {
		case index < 0 && found.path == nil:
			return nil, fmt.Errorf("unknown column %s%s", quote(name.Text), wire.Hint(name.Text, names))
		case index < 0:
			return nil, fmt.Errorf("%s has no field %s%s", quote(found.String()), quote(name.Text), wire.Hint(name.Text, names))
		}
		found.path, found.stored = append(found.path, names[index]), field(index).Type
		found.isBlob = field(index).Metadata.FindKey(wire.BlobKey) >= 0
		names = nil
		if parent, ok := plainType(found.stored).(*arrow.StructType); ok {
			names, field = fieldNames(parent.Fields()), parent.Field
		}
	}
	return found, nil
}

func fieldNames(fields []arrow.Field) []string {
	names := make([]string, len(fields))
	for i, field := range fields {
		names[i] = field.Name
	}
	return names
}

// load finds the column in the frame's batch, once, as its working type.
func (c *column) load(f *frame) (arrow.Array, error) {
	if values, ok := f.columns[c]; ok {
		return values, nil
	}
	values, err := c.find(f.batch)
	if err != nil {
		return nil, err
	}
	if values, err = toWorkingType(f, values); err != nil {
		return nil, err
	}
	if want := workingType(c.stored); familyOf(want).isOrdered() && !arrow.TypeEqual(values.DataType(), want) {
		return nil, fmt.Errorf("column %q was bound as %s but the batch holds %s", c.path, want, values.DataType())
	}
	f.columns[c] = values
	return values, nil
}

func (c *column) find(batch arrow.RecordBatch) (arrow.Array, error) {
	if flat := batch.Schema().FieldIndices(FlatName(c.path)); len(flat) > 0 {
		return array.MakeFromData(borrow(batch.Column(flat[0]).Data())), nil
	}
	indices := batch.Schema().FieldIndices(c.path[0])
	if len(indices) == 0 {
		return nil, fmt.Errorf("the batch lacks column %q", c.path[0])
	}
	values := array.MakeFromData(borrow(batch.Column(indices[0]).Data()))
	for _, name := range c.path[1:] {
		parent, ok := withoutExtension(values).(*array.Struct)
		if !ok {
			return nil, fmt.Errorf("the batch lacks field %q", c.path)
		}
		index, ok := parent.DataType().(*arrow.StructType).FieldIdx(name)
		if !ok {
			return nil, fmt.Errorf("the batch lacks field %q", c.path)
		}
		values = nullWhere(parent, parent.Field(index))
	}
	return values, nil
}

func withoutExtension(values arrow.Array) arrow.Array {
	if extension, ok := values.(array.ExtensionArray); ok {
		return extension.Storage()
	}
	return values
}

// nullWhere makes the field of a null struct null, whatever is stored for it.
func nullWhere(parent, field arrow.Array) arrow.Array {
	if parent.NullN() == 0 || field.DataType().ID() == arrow.NULL {
		return field
	}
	return withValidity(field, validRows(field.Len(), parent, field))
}

// toWorkingType converts stored values, of any number, to workingType.
func toWorkingType(f *frame, values arrow.Array) (arrow.Array, error) {
	values = withoutExtension(values)
	if dictionary, ok := values.(*array.Dictionary); ok {
		entries, err := toWorkingType(f, dictionary.Dictionary())
		if err != nil {
			return nil, err
		}
		indices := make([]int64, dictionary.Len())
		for row := range indices {
			indices[row] = -1
			if dictionary.IsValid(row) {
				indices[row] = int64(dictionary.GetValueIndex(row))
			}
			if indices[row] >= int64(entries.Len()) {
				return nil, wire.Errorf(wire.Corrupt, "index %d is outside a dictionary of %d values", indices[row], entries.Len())
			}
		}
		return gather(f, entries, indices)
	}
	from, to := values.DataType(), workingType(values.DataType())
	switch {
	case from.ID() == to.ID() && from.ID() != arrow.TIME64:
		return values, nil
	case values.Len() == 0:
		return array.MakeArrayOfNull(scratch, to, 0), nil
	}
	return conversion(from, to)(newFrame(f.ctx, nil, values.Len()), []arrow.Array{values})
}
