package export

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/zeebo/xxh3"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
)

// Part is a shard or a metadata file, as an export wrote it.
type Part struct {
	// Path is as Find gave it.
	Path string
	// Schema is that of the dataset that was exported.
	Schema *arrow.Schema

	format   string
	firstRow int64
	table    *tabular.PlainParquet
}

// Blob is one of a part. It is Data, or else in File: all of it, or the range of a Member.
type Blob struct {
	Data         []byte
	File         string
	Member       bool
	Offset, Size int64
}

// Column is the values of one of a part's columns in some rows. Each blob field has indices of Blobs.
type Column struct {
	Values arrow.Array
	// Blobs is nil where a blob is null.
	Blobs []*Blob
}

// ErrChanged says that a tar is not the one that the table beside it was written for.
var ErrChanged = errors.New("it was changed after it was exported")

// Open returns nil for a file that no export wrote, or that something else has written again.
func Open(path, format string) (*Part, error) {
	tablePath := path
	if format == WebDataset {
		tablePath = tableBeside(filepath.Split(path))
	}
	table, err := tabular.OpenPlainParquet(tablePath)
	var own footer
	if err != nil || json.Unmarshal([]byte(table.Metadata[footerKey]), &own) != nil || own.Format != format {
		return nil, nil //nolint:nilerr // Whatever reads it instead names its fault.
	}
	p := &Part{Path: path, format: format, firstRow: own.FirstRow, table: table}
	if p.Schema, err = flight.DeserializeSchema(own.Schema, heap); err != nil {
		return nil, fmt.Errorf("its schema is damaged: %w", err)
	}
	fits := func(shown, found arrow.Field) bool { return sameShape(stored(shown).Type, found.Type) }
	if !slices.EqualFunc(shownFields(p.Schema, format, own.AsText), table.Schema.Fields(), fits) {
		return nil, nil
	}
	if format == WebDataset {
		return p, checkHash(path, own.Tar)
	}
	return p, nil
}

// Sort puts each folder's parts in the order of their rows, which their names need not have.
func Sort(parts []*Part) {
	places := map[string]int{}
	for i, part := range slices.Backward(parts) {
		places[filepath.Dir(part.Path)] = i
	}
	slices.SortStableFunc(parts, func(a, b *Part) int {
		return cmp.Or(places[filepath.Dir(a.Path)]-places[filepath.Dir(b.Path)], cmp.Compare(a.firstRow, b.firstRow))
	})
}

// sameShape compares types but for the names of their fields.
func sameShape(a, b arrow.DataType) bool {
	if tabular.Children(a) == nil {
		return arrow.TypeEqual(a, b)
	}
	same := func(x, y arrow.Field) bool { return sameShape(x.Type, y.Type) }
	return a.ID() == b.ID() && slices.EqualFunc(tabular.Children(a), tabular.Children(b), same)
}

func checkHash(path, want string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	hash := xxh3.New()
	if _, err := io.Copy(hash, file); err != nil {
		return err
	}
	if spell(hash) != want {
		return ErrChanged
	}
	return nil
}

// Read visits the rows in batches, of which there is at least one.
func (p *Part) Read(ctx context.Context, visit func([]Column) error) error {
	return p.table.Read(ctx, func(rows arrow.RecordBatch) error {
		columns := make([]Column, rows.NumCols())
		for i, field := range p.Schema.Fields() {
			var err error
			if columns[i], err = p.restore(ctx, field, rows.Column(i)); err != nil {
				return fmt.Errorf("column %q: %w", field.Name, err)
			}
		}
		return visit(columns)
	})
}

func (p *Part) restore(ctx context.Context, field arrow.Field, values arrow.Array) (column Column, err error) {
	values = mapLeaves(field, values, func(l leaf) arrow.Array {
		indices := array.NewInt32Builder(heap)
		for i := range l.rows {
			var found *Blob
			if l.has(i) && err == nil {
				found, err = p.blobAt(l.values, i)
			}
			indices.Append(int32(len(column.Blobs)))
			column.Blobs = append(column.Blobs, found)
		}
		return indices.NewArray()
	})
	if err == nil {
		column.Values, err = recast(ctx, values, withBlobsAs(field, arrow.PrimitiveTypes.Int32).Type)
	}
	return column, err
}

func (p *Part) blobAt(values arrow.Array, i int) (*Blob, error) {
	switch p.format {
	case Parquet:
		return &Blob{Data: values.(*array.Struct).Field(0).(*array.Binary).Value(i)}, nil
	case WebDataset:
		number := func(field int) int64 { return values.(*array.Struct).Field(field).(*array.Int64).Value(i) }
		if number(0) < 0 || number(1) < 0 {
			return nil, errors.New("the table beside the tar is damaged")
		}
		return &Blob{File: p.Path, Member: true, Offset: number(0), Size: number(1)}, nil
	}
	name := filepath.FromSlash(values.ValueStr(i))
	if !filepath.IsLocal(name) {
		return nil, fmt.Errorf("%q leads out of the metadata file's folder", name)
	}
	file := filepath.Join(filepath.Dir(p.Path), name)
	info, err := os.Stat(file)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", file)
	}
	return &Blob{File: file, Size: info.Size()}, nil
}
