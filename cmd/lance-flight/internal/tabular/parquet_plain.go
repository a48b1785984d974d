package tabular

import (
	"cmp"
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
)

// PlainParquet is a file that is read with Parquet's own types, whatever its metadata says of them.
type PlainParquet struct {
	Schema   *arrow.Schema
	Metadata map[string]string
	file     parquetFile
}

// OpenPlainParquet reads a file's footer, and keeps nothing open.
func OpenPlainParquet(path string) (*PlainParquet, error) {
	p := &PlainParquet{Metadata: map[string]string{}, file: parquetFile{path: path}}
	return p, p.with(func(reader *pqarrow.FileReader) (err error) {
		p.Schema, err = guarded(reader.Schema)
		return err
	})
}

func (p *PlainParquet) with(use func(*pqarrow.FileReader) error) error {
	return p.file.with(func(typed *pqarrow.FileReader) error {
		footer := typed.ParquetReader().MetaData().FileMetaData
		for _, pair := range footer.KeyValueMetadata {
			p.Metadata[pair.Key] = pair.GetValue()
		}
		footer.KeyValueMetadata = nil
		reader, err := pqarrow.NewFileReader(typed.ParquetReader(), typed.Props, heap)
		if err != nil {
			return err
		}
		return use(reader)
	})
}

// Read visits the rows in batches. A file without rows has an empty one.
func (p *PlainParquet) Read(ctx context.Context, visit func(arrow.RecordBatch) error) error {
	return p.with(func(reader *pqarrow.FileReader) error {
		left := int(rowsIn(reader.ParquetReader().MetaData()))
		if left == 0 {
			return visit(array.NewRecordBuilder(heap, p.Schema).NewRecordBatch())
		}
		records, err := guarded(func() (pqarrow.RecordReader, error) { return reader.GetRecordReader(ctx, nil, nil) })
		if err != nil {
			return err
		}
		defer records.Release()
		for left > 0 {
			batch, err := guarded(func() (arrow.RecordBatch, error) { return nextRecords(records, left) })
			if err := cmp.Or(ctx.Err(), err); err != nil {
				return err
			}
			if err := visit(batch); err != nil {
				return err
			}
			left -= int(batch.NumRows())
		}
		return nil
	})
}
