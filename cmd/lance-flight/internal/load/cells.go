package load

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/internal/ingest/convert"
	"github.com/lance-flight/lance-flight/internal/lance/encoding/jsonb"
)

type digest [sha256.Size]byte

func (d digest) with(text string) digest { return sha256.Sum256(append(d[:], text...)) }

// digestCells digests some columns of each row as the dataset would store them, so that a value which a put converts
// or rounds is equal to what was made of it.
func (p *Plan) digestCells(ctx context.Context, runs []run, columns []string, visit func(*sourceRow, digest)) error {
	if len(columns) == 0 {
		for row := range eachRow(runs) {
			visit(row, sha256.Sum256(nil))
		}
		return nil
	}
	sent, stored := make([]arrow.Field, len(columns)), make([]arrow.Field, len(columns))
	for i, name := range columns {
		sent[i] = p.field(name)
		stored[i], _ = p.targetField(name)
	}
	fields, err := convert.NewFields(stored, nil)
	if err != nil {
		return err
	}
	table, err := convert.NewTable(sent, fields)
	if err != nil {
		return err
	}
	reader := sender{plan: p, part: &part{schema: arrow.NewSchema(sent, nil), runs: runs}, compares: true}
	defer reader.closeFile()
	hashBlobs := func(blobs *convert.Column, start, end int) (arrow.ArrayData, error) {
		return p.hashBlobs(ctx, blobs, start, end)
	}
	for r := range reader.part.batchRuns() {
		batch, err := reader.batch(r)
		if err != nil {
			return err
		}
		for done := 0; done < r.to-r.from; done += table.Len() {
			if err := table.Fill(batch.Columns(), done, r.to-r.from, uint64(r.from)); err != nil {
				return fmt.Errorf("%s: %w", r.sheet.source, err)
			}
			converted := make([]arrow.Array, len(columns))
			for i, column := range table.Columns {
				if converted[i], err = column.Array(0, table.Len(), hashBlobs); err != nil {
					return fmt.Errorf("%s: column %q: %w", r.sheet.source, columns[i], err)
				}
			}
			for i, sum := range p.digestRows(columns, converted, table.Len()) {
				visit(&r.rows()[done+i], sum)
			}
		}
	}
	return nil
}

// digestRows digests the first arrays, which hold these of the dataset's columns.
func (p *Plan) digestRows(columns []string, values []arrow.Array, rows int) iter.Seq2[int, digest] {
	fields := make([]arrow.Field, len(columns))
	for i, name := range columns {
		fields[i], _ = p.targetField(name)
	}
	return func(yield func(int, digest) bool) {
		var encoded []byte
		for row := range rows {
			encoded = encoded[:0]
			for i, field := range fields {
				encoded = appendCell(encoded, field.Type, values[i], row)
			}
			if !yield(row, sha256.Sum256(encoded)) {
				return
			}
		}
	}
}

// appendCell encodes a value so that no two of one type are alike, unless they would be stored alike.
func appendCell(to []byte, kind arrow.DataType, values arrow.Array, row int) []byte {
	if values.IsNull(row) {
		return append(to, 0)
	}
	sized := func(size int) []byte { return binary.AppendUvarint(to, uint64(size)+1) }
	if extension, ok := values.(array.ExtensionArray); ok {
		values = extension.Storage()
	}
	if extension, ok := kind.(arrow.ExtensionType); ok {
		kind = extension.StorageType()
		if extension.ExtensionName() == "arrow.json" {
			document, _ := jsonb.AppendBinary(nil, []byte(values.ValueStr(row))) // The server refuses a bad one.
			return append(sized(len(document)), document...)
		}
	}
	switch values := values.(type) {
	case *array.Dictionary:
		return appendCell(to, values.Dictionary().DataType(), values.Dictionary(), values.GetValueIndex(row))
	case *array.Struct:
		to = sized(values.NumField())
		for i := range values.NumField() {
			to = appendCell(to, kind.(*arrow.StructType).Field(i).Type, values.Field(i), row)
		}
		return to
	case array.ListLike:
		start, end := values.ValueOffsets(row)
		to = sized(int(end - start))
		for i := start; i < end; i++ {
			to = appendCell(to, kind.(arrow.ListLikeType).Elem(), values.ListValues(), int(i))
		}
		return to
	case interface{ Value(int) []byte }:
		return append(sized(len(values.Value(row))), values.Value(row)...)
	}
	if fixed, ok := values.DataType().(arrow.FixedWidthDataType); ok && fixed.BitWidth() >= 8 {
		width := fixed.BitWidth() / 8
		return append(sized(width), values.Data().Buffers()[1].Bytes()[(values.Data().Offset()+row)*width:][:width]...)
	}
	text := values.ValueStr(row)
	return append(sized(len(text)), text...)
}
