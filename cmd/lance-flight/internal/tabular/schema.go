package tabular

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/internal/set"
	"github.com/lance-flight/lance-flight/wire"
)

// column is what one file shows of a column.
type column struct {
	// declared has the null type where the file declares none.
	declared arrow.Field
	// shown is the declared type of a Parquet column, but the null type wherever that has no values.
	shown arrow.DataType
	// inexact says that a float would round some of its integers.
	inexact bool
	// guess and decimal are those of text.
	guess   *guess
	decimal rune
}

func hasColumn(columns []column, name string) bool {
	return slices.ContainsFunc(columns, func(c column) bool { return c.declared.Name == name })
}

// sharedColumn is a column of the table, as each shard has it.
type sharedColumn struct {
	name   string
	shards []*Shard
	parts  []column
}

func (o *Options) typeOf(column string) arrow.DataType {
	return cmp.Or(o.Types[column], o.Known[column])
}

func (o *Options) knownNames() []string {
	return set.Distinct(slices.Concat(slices.Collect(maps.Keys(o.Types)), slices.Collect(maps.Keys(o.Known)), o.Paths))
}

// columns returns the file's own, and then its constants.
func (s *Shard) columns() []column {
	columns := slices.Clone(s.source.columns())
	for _, constant := range s.Constants {
		c := column{declared: arrow.Field{Name: constant.Name, Type: arrow.Null}, guess: new(guess), decimal: '.'}
		// As to pyarrow, the name of a folder is an integer or else text.
		if text, ok := constant.value().(string); ok && isPlainInteger(text) {
			c.guess.observe(1, cell(text))
		} else if ok {
			c.guess.observeText(1, "")
		}
		columns = append(columns, c)
	}
	return columns
}

func (t *Table) settleSchema() error {
	t.settleDecimals()
	var shared []*sharedColumn
	places := map[string]int{}
	for _, s := range t.Shards {
		s.Constants = slices.DeleteFunc(slices.Clone(s.Constants), func(constant Constant) bool {
			return hasColumn(s.source.columns(), constant.Name)
		})
		for _, c := range s.columns() {
			if _, seen := places[c.declared.Name]; !seen {
				places[c.declared.Name] = len(shared)
				shared = append(shared, &sharedColumn{name: c.declared.Name})
			}
			whole := shared[places[c.declared.Name]]
			whole.shards = append(whole.shards, s)
			whole.parts = append(whole.parts, c)
		}
	}
	fields := make([]arrow.Field, len(shared))
	for i, c := range shared {
		var err error
		if fields[i], err = c.settle(&t.options); err != nil {
			return err
		}
	}
	t.Schema = arrow.NewSchema(fields, nil)
	for _, s := range t.Shards {
		var own []arrow.Field
		for _, c := range s.columns() {
			own = append(own, fields[places[c.declared.Name]])
		}
		s.Schema = arrow.NewSchema(own, nil)
	}
	for name := range t.options.Types {
		if _, found := places[name]; !found {
			return fmt.Errorf("--types: there is no column %q%s",
				name, wire.Hint(name, slices.Sorted(maps.Keys(places))))
		}
	}
	return nil
}

func (c *sharedColumn) settle(options *Options) (arrow.Field, error) {
	kind, err := c.kind(options)
	if err != nil {
		return arrow.Field{}, err
	}
	field := arrow.Field{Name: c.name, Type: kind, Nullable: true}
	var described *Shard
	for i, part := range c.parts {
		s := c.shards[i]
		if part.guess != nil {
			field.Type = plainType(field.Type)
			if err := s.checkText(part, kind); err != nil {
				return field, fmt.Errorf("%s: %w", s.Path, err)
			}
		}
		if s.rows > 0 && !SameClasses(field, part.declared) {
			return field, fmt.Errorf("%s: column %q has other class names than in %s, so its numbers mean other "+
				"classes; put the files into different datasets", s.Path, c.name, described.Path)
		}
		if s.rows > 0 && part.declared.HasMetadata() && classesOf(field) == nil {
			field.Metadata = part.declared.Metadata
			described = s
		}
	}
	return field, nil
}

// kind goes by the values of all the shards. Where none tells, it goes by the dataset, then by what is declared.
func (c *sharedColumn) kind(options *Options) (arrow.DataType, error) {
	if asked := options.Types[c.name]; asked != nil {
		return asked, nil
	}
	kind, err := c.parquetKind()
	if err != nil {
		return nil, err
	}
	// Text is read as whatever type Parquet has, if theirs do not go together.
	if both := unify(kind, c.textKind(options)); both != nil {
		kind = both
	}
	if known := options.Known[c.name]; known != nil {
		kind = complete(kind, plainType(known))
	}
	for _, part := range c.parts {
		kind = complete(kind, part.declared.Type)
	}
	settled := withoutNulls(kind)
	if !arrow.TypeEqual(kind, settled) && options.Known[c.name] == nil && !slices.Contains(options.Paths, c.name) {
		c.shards[0].note("column %q: where it has no values it is text, and so will be those of a later put; "+
			"put these files together with one that has some, or give --types", c.name)
	}
	return settled, nil
}

func (c *sharedColumn) parquetKind() (arrow.DataType, error) {
	kind := arrow.Null
	var inexact bool
	for i, part := range c.parts {
		if part.shown == nil {
			continue
		}
		both := unify(kind, part.shown)
		if both == nil {
			return nil, fmt.Errorf("%s: column %q is %s, but %s in an earlier file; "+
				"give one type that suits both, as in --types %s=text",
				c.shards[i].Path, c.name, part.shown, kind, c.name)
		}
		kind = both
		inexact = inexact || part.inexact
	}
	if inexact && arrow.IsFloating(kind.ID()) {
		return arrow.PrimitiveTypes.Int64, nil // As pandas has floats for the integers of a shard with a null.
	}
	return kind, nil
}

func (c *sharedColumn) textKind(options *Options) arrow.DataType {
	var whole guess
	var first *Shard
	for i, part := range c.parts {
		switch {
		case part.guess == nil:
		case first == nil:
			first = c.shards[i]
			whole.absorb(part.guess, part.decimal, "")
		default:
			whole.absorb(part.guess, part.decimal, c.shards[i].Path)
		}
	}
	kind, note := whole.kind()
	known, paths := options.Known[c.name], slices.Contains(options.Paths, c.name)
	switch {
	case first == nil:
		return arrow.Null
	case paths && (known == nil || whole.items != nil || whole.members != nil):
		return asNames(kind)
	case known != nil:
		return plainType(known)
	case note != "" && !slices.ContainsFunc(first.Constants, func(k Constant) bool { return k.Name == c.name }):
		first.note("column %q: %s", c.name, note)
	}
	return kind
}

// asNames makes text of a scalar type, or of the items of lists.
func asNames(kind arrow.DataType) arrow.DataType {
	switch kind := kind.(type) {
	case *arrow.ListType:
		return arrow.ListOf(asNames(kind.Elem()))
	case *arrow.StructType:
		return kind
	}
	return arrow.BinaryTypes.String
}
