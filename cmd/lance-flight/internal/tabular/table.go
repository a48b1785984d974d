// Package tabular streams CSV, JSON Lines and Parquet files, as people really save them, into Arrow batches. Several
// files are the shards of one table. What it cannot read for sure it keeps as text or refuses with the line and the
// cause; what it had to guess, it notes.
package tabular

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/compression"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/spool"
)

const (
	batchRows  = 8192
	batchBytes = 8 << 20
)

var heap = memory.NewGoAllocator()

// Format is a kind of file.
type Format string

// The formats that Open takes. JSONLines also takes one JSON array of objects.
const (
	CSV       Format = "csv"
	JSONLines Format = "jsonl"
	Parquet   Format = "parquet"
)

// FormatOf returns the format that a file's name stands for, or "".
func FormatOf(name string) Format {
	switch filepath.Ext(strings.ToLower(compression.PlainName(name))) {
	case ".csv", ".tsv", ".tab":
		return CSV
	case ".jsonl", ".ndjson", ".json":
		return JSONLines
	case ".parquet", ".pq":
		return Parquet
	}
	return ""
}

// Options settles what would otherwise be guessed.
type Options struct {
	// Format is by default what a file's name, or else its content, looks like.
	Format Format
	// Encoding is a name such as windows-1251 or shift_jis.
	Encoding string
	// Delimiter and Decimal are the marks between cells, and before a number's fraction.
	Delimiter, Decimal rune
	// Quotes is by default what the file leaves no doubt about.
	Quotes Quotes
	// HeaderLine is the line of a CSV file that names the columns, from 1.
	HeaderLine int
	// ColumnNames says that a CSV file has no header, or replaces the one on HeaderLine.
	ColumnNames []string
	// Types gives the types that the user asks for. Known gives those that text is read as, and that a Parquet column
	// without values takes. In text, case is ignored if no name matches exactly.
	Types, Known map[string]arrow.DataType
	// Paths names the columns in which a number is the name of a file, alone or in a list.
	Paths []string
	// LikelyNames help to tell the header from lines above it.
	LikelyNames []string
	// Replaced names the columns in which a null would replace a value. No row may leave out one that the file has,
	// or a field of its struct.
	Replaced []string
}

// File is where a shard is. The path "-" is standard input.
type File struct {
	Path string
	// Constants are the columns that the path gives. One that the file has too is the file's.
	Constants []Constant
	// Classes holds, by column, the names that a dataset card gives a Parquet file's integers.
	Classes map[string][]string
}

// Constant is a column with one value in all the rows of a file, which is null if Text is nil.
type Constant struct {
	Name string
	Text *string
}

// Table is some files whose columns have been given the types that they would have in one.
type Table struct {
	// Schema has the columns of all the shards.
	Schema *arrow.Schema
	// Shards are the files that have rows.
	Shards []*Shard
	// Notes say what was guessed or passed over.
	Notes []string

	options Options
	// spool holds the text as UTF-8, and what cannot be read twice.
	spool spool.File
}

// Shard is one file of a table.
type Shard struct {
	File
	// Schema has the table's columns that this file has.
	Schema *arrow.Schema

	table *Table
	rows  int64
	// source is a *textFile or a *parquetFile.
	source source
}

// source reads a file in one format.
type source interface {
	// columns describes the file's columns.
	columns() []column
	// batches reads them as the given fields, which are in the same order.
	batches(ctx context.Context, fields []arrow.Field) iter.Seq2[Batch, error]
}

// Batch is a run of rows that knows where they came from.
type Batch struct {
	arrow.RecordBatch
	Origin
}

// Origin is where the rows of a batch are in their file.
type Origin struct {
	// leaps holds the rows of a text file that are not on the line after the last. Other rows count from firstRow.
	leaps    []leap
	firstRow int
}

type leap struct{ row, line int }

// add takes the line of the next row.
func (o *Origin) add(row, line int) {
	if last := len(o.leaps) - 1; last < 0 || o.leaps[last].line+row-o.leaps[last].row != line {
		o.leaps = append(o.leaps, leap{row, line})
	}
}

// Place names a row for a message, as in "line 7".
func (o Origin) Place(row int) string {
	for _, l := range slices.Backward(o.leaps) {
		if l.row <= row {
			return fmt.Sprint("line ", l.line+row-l.row)
		}
	}
	return fmt.Sprint("row ", o.firstRow+row+1)
}

// Open reads all of the text, and the footers of Parquet, to settle the types. The table must be closed.
func Open(ctx context.Context, files []File, options Options) (*Table, error) {
	t := &Table{options: options}
	if err := t.open(ctx, files); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func (t *Table) open(ctx context.Context, files []File) error {
	for _, file := range files {
		s := &Shard{File: file, table: t}
		switch err := s.open(ctx); {
		case errors.Is(err, errEmpty) && len(files) > 1:
			s.note("%s", err)
		case err != nil:
			return fmt.Errorf("%s: %w", file.Path, err)
		default:
			t.Shards = append(t.Shards, s)
		}
	}
	if err := t.settleSchema(); err != nil {
		return err
	}
	t.Shards = slices.DeleteFunc(t.Shards, func(s *Shard) bool { return s.rows == 0 })
	return nil
}

// Close removes the table's temporary file.
func (t *Table) Close() { t.spool.Close() }

// Batches reads the shard's rows, and can do so again. Its errors do not name the file.
func (s *Shard) Batches(ctx context.Context) iter.Seq2[Batch, error] {
	own := s.Schema.Fields()[:len(s.source.columns())]
	return func(yield func(Batch, error) bool) {
		for batch, err := range s.source.batches(ctx, own) {
			if err == nil {
				batch.RecordBatch, err = s.withConstants(batch.RecordBatch)
			}
			if !yield(batch, err) || err != nil {
				return
			}
		}
	}
}

func (s *Shard) withConstants(batch arrow.RecordBatch) (arrow.RecordBatch, error) {
	columns := slices.Clone(batch.Columns())
	for _, constant := range s.Constants {
		builder := array.NewBuilder(heap, s.Schema.Field(len(columns)).Type)
		for range batch.NumRows() {
			if err := (parser{}).append(builder, constant.value(), new(int)); err != nil {
				return nil, fmt.Errorf("column %q, from the path: %w", constant.Name, err)
			}
		}
		columns = append(columns, builder.NewArray())
	}
	return array.NewRecordBatch(s.Schema, columns, batch.NumRows()), nil
}

func (c Constant) value() any {
	if c.Text == nil {
		return nil
	}
	return *c.Text
}

const emptyRowsNote = "the rows that hold nothing were passed over"

func (s *Shard) note(format string, args ...any) {
	if note := s.Path + ": " + fmt.Sprintf(format, args...); !slices.Contains(s.table.Notes, note) {
		s.table.Notes = append(s.table.Notes, note)
	}
}

// excerpt quotes a user's text for a message.
func excerpt(text string) string {
	const limit = 60
	if runes := []rune(text[:min(len(text), 4*limit+4)]); len(runes) > limit {
		return fmt.Sprintf("%q...", string(runes[:limit]))
	}
	return fmt.Sprintf("%q", text)
}
