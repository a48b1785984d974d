package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash"
	"io"
	"iter"
	"os"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/progress"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	batchBytes = 2 << 20
	batchRows  = 8192
	// streamedBytes is the size above which a blob goes ahead in pieces, and is never in memory whole.
	streamedBytes = 16 << 20
	hashedBytes   = 256 << 10
)

// sender reads the files of one part.
type sender struct {
	fileReader
	plan *Plan
	part *part
	bar  *progress.Bar
	// ahead holds the blobs that were streamed before the rows.
	ahead map[content]client.Blob
	// compares says that the batches are not sent, so that a reference to a local file stands for its bytes.
	compares bool
	// rows and bytes are what the current attempt has added to the bar.
	rows, bytes int64
}

// fileReader reads local contents.
type fileReader struct {
	// open is the file last read, which the next member of a tar is also in.
	open    *os.File
	scratch []byte
}

func (s *sender) stage(ctx context.Context, name string) (*wire.PutResult, error) {
	defer s.closeFile()
	if err := s.streamLargeBlobs(ctx); err != nil {
		return nil, err
	}
	options := s.plan.putOptions()
	options.Upload = name
	options.BlobColumns = slices.DeleteFunc(slices.Clone(options.BlobColumns), func(column string) bool {
		return !s.part.schema.HasField(column)
	})
	source := client.Source{Schema: s.part.schema, Rows: uint64(s.part.rows), Batches: s.batches}
	return s.plan.dataset.Stage(ctx, source, options)
}

func (r *fileReader) closeFile() {
	if r.open != nil {
		_ = r.open.Close()
		r.open = nil
	}
}

// section opens the bytes of local content.
func (r *fileReader) section(c content) (*io.SectionReader, error) {
	if r.open == nil || r.open.Name() != c.file {
		r.closeFile()
		file, err := os.Open(c.file)
		if err != nil {
			return nil, pathError(c.file, err)
		}
		r.open = file
	}
	if !c.member {
		if info, err := r.open.Stat(); err != nil || info.Size() != c.size {
			return nil, errors.Join(err, fmt.Errorf("%s changed while it was being put", c.file))
		}
	}
	return io.NewSectionReader(r.open, c.offset, c.size), nil
}

// next reads that many bytes of a section, which last until the next call.
func (r *fileReader) next(section io.Reader, size int64) ([]byte, error) {
	r.scratch = slices.Grow(r.scratch[:0], int(size))[:size]
	if _, err := io.ReadFull(section, r.scratch); err != nil {
		return nil, pathError(r.open.Name(), err)
	}
	return r.scratch, nil
}

func (r *fileReader) feed(ctx context.Context, hash hash.Hash, c content) error {
	section, err := r.section(c)
	for left := c.size; left > 0 && err == nil; left -= hashedBytes {
		var piece []byte
		piece, err = r.next(section, min(left, hashedBytes))
		hash.Write(piece)
		err = cmp.Or(err, ctx.Err())
	}
	return err
}

// streamLargeBlobs runs before the rows' stream opens, which the server would not let stand idle for so long.
func (s *sender) streamLargeBlobs(ctx context.Context) error {
	s.ahead = map[content]client.Blob{}
	for row := range eachRow(s.part.runs) {
		for c := range row.contents(s.part.schema) {
			if c.uploaded() > streamedBytes {
				if err := s.stream(ctx, c); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (s *sender) stream(ctx context.Context, c content) error {
	if _, sent := s.ahead[c]; sent {
		s.bar.Skip(0, c.size)
		return nil
	}
	section, err := s.section(c)
	if err != nil {
		return err
	}
	if s.ahead[c], err = s.plan.dataset.PutBlob(ctx, &meter{ReaderAt: section, bar: s.bar}, c.size); err != nil {
		return fmt.Errorf("%s: %w", c.file, err)
	}
	return nil
}

// meter shows how far into a file the reading is, which a retry takes back.
type meter struct {
	io.ReaderAt
	bar     *progress.Bar
	reached int64
}

func (m *meter) ReadAt(p []byte, offset int64) (int, error) {
	n, err := m.ReaderAt.ReadAt(p, offset)
	m.bar.Add(0, offset+int64(n)-m.reached)
	m.reached = offset + int64(n)
	return n, err
}

func (s *sender) batches(yield func(arrow.RecordBatch, error) bool) {
	s.bar.Add(-s.rows, -s.bytes)
	s.rows, s.bytes = 0, 0
	for r := range s.part.batchRuns() {
		if !yield(s.batch(r)) {
			return
		}
	}
	if err := s.plan.shelf.fault(); err != nil {
		yield(nil, err)
	}
}

func (p *part) batchRuns() iter.Seq[run] {
	return func(yield func(run) bool) {
		for r := range eachRun(p.runs) {
			for from := r.from; from < r.to; {
				to, size := from, int64(0)
				for ; to < r.to && to-from < batchRows && size < batchBytes; to++ {
					size += r.sheet.rows[to].uploaded(p.schema)
				}
				if !yield(run{r.sheet, from, to}) {
					return
				}
				from = to
			}
		}
	}
}

func (s *sender) batch(r run) (arrow.RecordBatch, error) {
	rows := r.to - r.from
	columns := make([]arrow.Array, s.part.schema.NumFields())
	for i, field := range s.part.schema.Fields() {
		var err error
		switch column := r.sheet.column(field.Name); {
		case column == nil:
			columns[i] = tabular.Nulls(field.Type, rows)
		case column.values == nil:
			columns[i], err = s.read(field, column.contents[r.from:r.to])
		case tabular.HoldsBlob(field):
			columns[i], err = s.readNested(column, r.from, r.to)
		default:
			columns[i] = array.NewSlice(column.values, int64(r.from), int64(r.to))
		}
		if err != nil {
			return nil, err
		}
	}
	s.rows += int64(rows)
	s.bar.Add(int64(rows), 0)
	return array.NewRecordBatch(s.part.schema, columns, int64(rows)), nil
}

func (s *sender) read(field arrow.Field, contents []content) (arrow.Array, error) {
	builder := array.NewBuilder(heap, field.Type)
	texts, isText := builder.(*array.StringBuilder)
	var blobs client.BlobBuilder
	if !isText {
		blobs = client.BlobBuilderOf(builder)
	}
	for _, c := range contents {
		blob, err := s.blobOf(c)
		switch {
		case err != nil:
			return nil, err
		case c.isNull():
			builder.AppendNull()
		case isText:
			text, err := tabular.Decode(blob.Data, s.plan.options.Table.Encoding)
			if err != nil {
				return nil, pathError(c.file, err)
			}
			texts.Append(text)
		default:
			blobs.Append(blob)
		}
	}
	return builder.NewArray(), nil
}

// blobOf returns a value whose Data lasts until the next call.
func (s *sender) blobOf(c content) (client.Blob, error) {
	if s.compares && c.file != "" {
		c.uri = ""
	}
	blob, streamed := s.ahead[c]
	switch {
	case streamed, c.isNull():
	case c.uri != "" && c.member:
		blob = client.Blob{URI: c.uri, Position: uint64(c.offset), Size: uint64(c.size)}
	case c.uri != "":
		blob.URI = c.uri
	default:
		section, err := s.section(c)
		if err != nil {
			return blob, err
		}
		if blob.Data, err = s.next(section, c.size); err != nil {
			return blob, err
		}
		s.bytes += c.size
		s.bar.Add(0, c.size)
	}
	if c.shared {
		blob.SourceID = c.uri + c.file
	}
	return blob, nil
}
