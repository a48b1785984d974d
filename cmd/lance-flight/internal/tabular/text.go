package tabular

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// cell is text from a CSV file, which could mean anything. A JSON string is text for sure.
type cell string

// document is the rows of a text file. A value is nil, omitted, a cell, a string, a json.Number, a bool, a []any or an
// object.
type document interface {
	// each visits the rows, and can do so again. During the first visit a row may lack the values of later columns.
	each(visit func(line int, values []any) error) error
	// names is complete once the rows have been visited.
	names() []string
	commaMayBeDecimal() bool
}

// textFile reads a document twice: for the types of its columns, and for their values.
type textFile struct {
	document
	options *Options
	text    *text
	found   []column
}

func (s *Shard) openText(ctx context.Context, content *bufio.Reader, format Format) error {
	text, err := s.table.spoolText(ctx, content)
	if err != nil {
		return err
	}
	f := &textFile{options: &s.table.options, text: text}
	if format == JSONLines || (format == "" && (text.first == '{' || text.first == '[')) {
		f.document = &jsonDocument{shard: s, text: text, places: map[string]int{}}
	} else if f.document, err = s.openCSV(text); err != nil {
		return err
	}
	s.source = f
	s.rows, err = f.survey(ctx)
	return err
}

func (f *textFile) columns() []column { return f.found }

// visit is each, and also fails if the text ended early.
func (f *textFile) visit(visit func(line int, values []any) error) error {
	f.text.fault = nil
	return cmp.Or(f.each(visit), f.text.fault)
}

func (f *textFile) survey(ctx context.Context) (rows int64, err error) {
	grow := func(columns int) {
		for len(f.found) < columns {
			f.found = append(f.found, column{guess: new(guess)})
		}
	}
	err = f.visit(func(line int, values []any) error {
		grow(len(values))
		for i, value := range values {
			f.found[i].guess.observe(line, value)
		}
		rows++
		return ctx.Err()
	})
	if err != nil {
		return 0, err
	}
	names, known, seen := f.names(), f.options.knownNames(), map[string]bool{}
	grow(len(names))
	for i, name := range names {
		name = knownSpelling(name, names, known)
		if seen[name] {
			return 0, fmt.Errorf("two columns stand for %q", name)
		}
		seen[name] = true
		f.found[i].declared = arrow.Field{Name: name, Type: arrow.Null, Nullable: true}
	}
	return rows, nil
}

// knownSpelling returns the one known name that differs from a column's by case alone, or else the column's.
func knownSpelling(name string, siblings, known []string) string {
	var alike []string
	for _, other := range known {
		if strings.EqualFold(other, name) {
			alike = append(alike, other)
		}
	}
	if len(alike) == 1 && !slices.Contains(siblings, alike[0]) {
		return alike[0]
	}
	return name
}

// settleDecimals gives each column of text its decimal mark. A file that shows none has that of the others.
func (t *Table) settleDecimals() {
	var files []*textFile
	for _, s := range t.Shards {
		if f, ok := s.source.(*textFile); ok {
			files = append(files, f)
		}
	}
	usual := map[bool]rune{true: decimalOf(true, files...), false: decimalOf(false, files...)}
	for _, f := range files {
		mayBeComma := f.commaMayBeDecimal()
		shown := cmp.Or(decimalOf(mayBeComma, f), usual[mayBeComma])
		for i, c := range f.found {
			kind := t.options.typeOf(c.declared.Name)
			decimal := c.guess.decimal(shown, kind != nil && arrow.IsInteger(kind.ID()) && mayBeComma)
			if kind == nil && decimal == ',' && shown != ',' {
				decimal = '.'
			}
			f.found[i].decimal = cmp.Or(t.options.Decimal, decimal)
		}
	}
}

// decimalOf returns the decimal mark that some column shows and none contradicts, in the files of one kind, or 0.
func decimalOf(mayBeComma bool, files ...*textFile) rune {
	shown := map[rune]bool{}
	for _, f := range files {
		for _, c := range f.found {
			if f.commaMayBeDecimal() == mayBeComma {
				shown[c.guess.shownDecimal()] = true
			}
		}
	}
	switch {
	case shown[','] && !shown['.'] && mayBeComma:
		return ','
	case shown['.'] && (!shown[','] || !mayBeComma):
		return '.'
	}
	return 0
}

// checkText says what is doubtful about reading a column of text as a type.
func (s *Shard) checkText(c column, kind arrow.DataType) error {
	name, g := c.declared.Name, c.guess
	if IsText(kind) && g.spaced.line > 0 {
		s.note("column %q: the spaces around %s on line %d are kept", name, excerpt(g.spaced.text), g.spaced.line)
	}
	if c.decimal == 0 && isNumber(kind) {
		return fmt.Errorf(
			"line %d, column %q: %s depends on the decimal mark; give it with --decimal . or --decimal ,",
			g.twofold.line, name, excerpt(g.twofold.text))
	}
	return nil
}

var errStopped = errors.New("no more batches are wanted")

func (f *textFile) batches(ctx context.Context, fields []arrow.Field) iter.Seq2[Batch, error] {
	parsers := make([]parser, len(fields))
	for i, field := range fields {
		parsers[i] = parser{
			decimal:  f.found[i].decimal,
			guessed:  f.options.typeOf(field.Name) == nil,
			replaces: slices.Contains(f.options.Replaced, field.Name),
		}
	}
	return func(yield func(Batch, error) bool) {
		builder := array.NewRecordBuilder(heap, arrow.NewSchema(fields, nil))
		var origin Origin
		var rows, size int
		flush := func() error {
			if rows > 0 && !yield(Batch{builder.NewRecordBatch(), origin}, nil) {
				return errStopped
			}
			origin = Origin{}
			rows, size = 0, 0
			return ctx.Err()
		}
		err := f.visit(func(line int, values []any) error {
			for i, value := range values {
				if err := parsers[i].append(builder.Field(i), value, &size); err != nil {
					return fmt.Errorf("line %d, column %q: %w", line, fields[i].Name, err)
				}
			}
			origin.add(rows, line)
			rows++
			if rows == batchRows || size > batchBytes {
				return flush()
			}
			return nil
		})
		if err == nil {
			err = flush()
		}
		if err != nil && !errors.Is(err, errStopped) {
			yield(Batch{}, err)
		}
	}
}
