package tabular

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"os"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
)

// isParquet tells the first page's header, or the footer, from a CSV file's first name.
func isParquet(head []byte) bool { return begins(head, "PAR1\x15") }

// IsParquet reports whether a file starts as Parquet does. Hive gives its files no extension.
func IsParquet(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, headBytes))
	return isParquet(head)
}

// parquetFile is open only while it is read, since a table may have thousands.
type parquetFile struct {
	path string
	// copied is the content of a file that cannot be read in place.
	copied *io.SectionReader
	found  []column
	// places holds where each column is in the file, but for a last one that is the index.
	places []int
	index  *rangeIndex
}

func (s *Shard) openParquet(copied *io.SectionReader) error {
	f := &parquetFile{path: s.Path, copied: copied}
	s.source = f
	return f.with(func(reader *pqarrow.FileReader) error { return f.survey(s, reader) })
}

func (f *parquetFile) survey(s *Shard, reader *pqarrow.FileReader) error {
	footer, options := reader.ParquetReader().MetaData(), &s.table.options
	s.rows = rowsIn(footer)
	features := featuresIn(schemaMetadata(reader, "huggingface"))
	for i, stored := range reader.Manifest.Fields {
		field := withFeature(withoutFieldIDs(*stored.Field), features[stored.Field.Name])
		if names := s.Classes[field.Name]; len(names) > 0 && arrow.IsInteger(field.Type.ID()) {
			field = withFeature(field, []byte(jsonText(map[string]any{"_type": "ClassLabel", "names": names})))
		}
		if isRowNumbers(field) && options.typeOf(field.Name) == nil {
			s.note("the row numbers of a pandas index were left out; --types %s=int64 keeps them", field.Name)
			continue
		}
		if hasColumn(f.found, field.Name) {
			return errors.New("two columns are called " + excerpt(field.Name))
		}
		field.Type = withZonesOf(options.Known[field.Name], footer, stored, field.Type)
		if origin := reader.Manifest.OriginSchema; origin != nil && i < origin.NumFields() {
			field.Type = withWrittenZones(field.Type, origin.Field(i).Type)
		}
		c := column{declared: field, shown: arrow.Null, inexact: isInexact(footer, stored)}
		if s.rows > 0 {
			c.shown = shownType(footer, stored, field.Type)
		}
		f.found = append(f.found, c)
		f.places = append(f.places, i)
	}
	index := namedRangeIn(schemaMetadata(reader, "pandas"), s.rows)
	if index != nil && !hasColumn(f.found, index.Name) {
		f.index = index
		field := arrow.Field{Name: index.Name, Type: arrow.PrimitiveTypes.Int64}
		f.found = append(f.found, column{declared: field, shown: field.Type})
	}
	return nil
}

func (f *parquetFile) columns() []column { return f.found }

// with opens the file for the time of a call.
func (f *parquetFile) with(use func(*pqarrow.FileReader) error) error {
	var content parquet.ReaderAtSeeker = f.copied
	if f.copied == nil {
		opened, err := openFile(f.path)
		if err != nil {
			return err
		}
		defer opened.Close()
		content = opened
	}
	reader, err := guarded(func() (*pqarrow.FileReader, error) { return newParquetReader(content) })
	if err != nil {
		return err
	}
	return use(reader)
}

func newParquetReader(content parquet.ReaderAtSeeker) (*pqarrow.FileReader, error) {
	size, err := content.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	footer, err := readFooter(content, size)
	if err != nil {
		return nil, err
	}
	properties := parquet.NewReaderProperties(heap)
	properties.BufferedStreamEnabled = true
	// A page of images or videos is far larger than the library expects.
	properties.MaxCompressedPageSize = size
	properties.MaxUncompressedPageSize = math.MaxInt32
	pages, err := file.NewParquetReader(content, file.WithMetadata(footer), file.WithReadProps(properties))
	if err != nil {
		return nil, err
	}
	rowBytes := int64(1)
	for _, group := range footer.RowGroups {
		rowBytes = max(rowBytes, group.TotalByteSize/max(group.NumRows, 1))
	}
	rows := min(max(batchBytes/rowBytes, 1), batchRows)
	return pqarrow.NewFileReader(pages, pqarrow.ArrowReadProperties{BatchSize: rows}, heap)
}

// guarded calls the Parquet library, which panics on some damage, and gives its faults a remedy.
func guarded[T any](call func() (T, error)) (result T, err error) {
	defer func() {
		if damage := recover(); damage != nil {
			err = fmt.Errorf("%v", damage)
		}
		if err != nil {
			err = fmt.Errorf("not a readable Parquet file: %w; %s", err, remedyFor(err))
		}
	}()
	return call()
}

func schemaMetadata(reader *pqarrow.FileReader, key string) string {
	if value := reader.ParquetReader().MetaData().KeyValueMetadata().FindValue(key); value != nil {
		return *value
	}
	if origin := reader.Manifest.OriginSchema; origin != nil {
		value, _ := origin.Metadata().GetValue(key)
		return value
	}
	return ""
}

func withoutFieldIDs(field arrow.Field) arrow.Field {
	pairs := field.Metadata.ToMap()
	delete(pairs, "PARQUET:field_id")
	field.Metadata = arrow.MetadataFrom(pairs)
	field.Type = MapChildren(field.Type, func(_ int, child arrow.Field) arrow.Field { return withoutFieldIDs(child) })
	return field
}

func rowsIn(footer *metadata.FileMetaData) (rows int64) {
	for _, group := range footer.RowGroups {
		rows += group.NumRows
	}
	return rows
}

// mapLeaves changes the types of the Parquet columns that a field is stored in.
func mapLeaves(stored pqarrow.SchemaField, kind arrow.DataType, change func(int, arrow.DataType) arrow.DataType,
) arrow.DataType {
	if stored.IsLeaf() {
		return change(stored.ColIndex, kind)
	}
	return MapChildren(kind, func(i int, child arrow.Field) arrow.Field {
		child.Type = mapLeaves(stored.Children[i], child.Type, change)
		return child
	})
}

// withZonesOf takes from INT96 times the zone that the library makes up, unless the dataset's column has one.
func withZonesOf(known arrow.DataType, footer *metadata.FileMetaData, stored pqarrow.SchemaField, kind arrow.DataType,
) arrow.DataType {
	if times, ok := known.(*arrow.TimestampType); ok && times.TimeZone != "" {
		return kind
	}
	return mapLeaves(stored, kind, func(leaf int, kind arrow.DataType) arrow.DataType {
		if footer.Schema.Column(leaf).PhysicalType() == parquet.Types.Int96 {
			return &arrow.TimestampType{Unit: arrow.Nanosecond}
		}
		return kind
	})
}

// withWrittenZones restores the zones that the library drops from times whose unit Parquet lacks, such as seconds.
func withWrittenZones(kind, written arrow.DataType) arrow.DataType {
	times, isTime := kind.(*arrow.TimestampType)
	zoned, wasTime := written.(*arrow.TimestampType)
	if isTime && wasTime && times.TimeZone != "" && zoned.TimeZone != "" {
		return &arrow.TimestampType{Unit: times.Unit, TimeZone: zoned.TimeZone}
	}
	return MapChildren(kind, func(_ int, child arrow.Field) arrow.Field {
		if counterpart, found := Counterpart(written, kind, child); found {
			child.Type = withWrittenZones(child.Type, counterpart.Type)
		}
		return child
	})
}

// shownType has the null type wherever the statistics say that a column has no values. Writers make up a type there:
// pandas a double, Spark a string.
func shownType(footer *metadata.FileMetaData, stored pqarrow.SchemaField, kind arrow.DataType) arrow.DataType {
	return mapLeaves(stored, kind, func(leaf int, kind arrow.DataType) arrow.DataType {
		for _, group := range footer.RowGroups {
			chunk := group.Columns[leaf].MetaData
			if chunk.NumValues > 0 && (chunk.Statistics == nil || chunk.Statistics.GetNullCount() != chunk.NumValues) {
				return kind
			}
		}
		return arrow.Null
	})
}

// isInexact reports whether the statistics show an integer that no float holds.
func isInexact(footer *metadata.FileMetaData, stored pqarrow.SchemaField) bool {
	const exact = 1 << 53
	for i := 0; stored.Field.Type.ID() == arrow.INT64 && i < len(footer.RowGroups); i++ {
		statistics, _ := guarded(func() (metadata.TypedStatistics, error) {
			chunk, err := footer.RowGroup(i).ColumnChunk(stored.ColIndex)
			if err != nil {
				return nil, err
			}
			return chunk.Statistics()
		})
		s, ok := statistics.(*metadata.Int64Statistics)
		if ok && s.HasMinMax() && (s.Max() > exact || s.Min() < -exact) {
			return true
		}
	}
	return false
}

func (f *parquetFile) batches(ctx context.Context, fields []arrow.Field) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		err := f.with(func(reader *pqarrow.FileReader) error {
			readDurationsAsIntegers(reader.Manifest.Fields)
			records, err := guarded(func() (pqarrow.RecordReader, error) {
				return reader.GetRecordReader(ctx, nil, nil)
			})
			if err != nil {
				return err
			}
			defer records.Release()
			for done, rows := 0, int(rowsIn(reader.ParquetReader().MetaData())); done < rows; {
				batch, err := guarded(func() (arrow.RecordBatch, error) { return nextRecords(records, rows-done) })
				if err == nil {
					batch, err = f.conform(ctx, batch, fields, done)
				}
				if err != nil {
					return err
				}
				if !yield(Batch{RecordBatch: batch, Origin: Origin{firstRow: done}}, nil) {
					break
				}
				done += int(batch.NumRows())
			}
			return nil
		})
		if err != nil {
			yield(Batch{}, err)
		}
	}
}

// readDurationsAsIntegers has the library read what it only knows the type of. They are then cast back.
func readDurationsAsIntegers(fields []pqarrow.SchemaField) {
	for _, stored := range fields {
		stored.Field.Type = mapLeaves(stored, stored.Field.Type, func(_ int, kind arrow.DataType) arrow.DataType {
			if kind.ID() == arrow.DURATION {
				return arrow.PrimitiveTypes.Int64
			}
			return kind
		})
		if Children(stored.Field.Type) != nil {
			readDurationsAsIntegers(stored.Children)
		}
	}
}

// nextRecords reads some of the rows that the footer says are left.
func nextRecords(records pqarrow.RecordReader, left int) (arrow.RecordBatch, error) {
	batch, err := records.Read()
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	uneven := func(values arrow.Array) bool { return values.Len() != int(batch.NumRows()) }
	if err != nil || int(batch.NumRows()) > left || slices.ContainsFunc(batch.Columns(), uneven) {
		return nil, errors.New("its pages do not hold the rows that its footer counts")
	}
	batch.Retain()
	return batch, nil
}

func (f *parquetFile) conform(ctx context.Context, batch arrow.RecordBatch, fields []arrow.Field, firstRow int,
) (arrow.RecordBatch, error) {
	columns := make([]arrow.Array, len(fields))
	for i, field := range fields {
		var values arrow.Array
		if i < len(f.places) {
			values = batch.Column(f.places[i])
		} else {
			values = f.index.values(firstRow, int(batch.NumRows()))
		}
		var err error
		if columns[i], err = Conform(ctx, values, field.Type); err != nil {
			return nil, fmt.Errorf("column %q is %s here, and cannot be read as the table's %s: %w; "+
				"give a type that suits every file, as in --types %s=text",
				field.Name, values.DataType(), field.Type, err, field.Name)
		}
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, batch.NumRows()), ctx.Err()
}
