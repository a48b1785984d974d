package mutate

import (
	"context"
	"crypto/sha256"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/ingest/convert"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/datafile"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/internal/scan"
)

const (
	// Stored rows are rewritten a step at a time: about this much decoded, from at most this many fragments.
	stepBytes     = 4 << 20
	stepRows      = 32 << 10
	stepFragments = 32
	// stepMemory is what a step holds: the rows as read, as rearranged and as encoded.
	stepMemory = 3 * stepBytes
)

// fingerprint tells whether what some files were made from is still the same.
type fingerprint [sha256.Size]byte

// fingerprintOf covers a description, and the files of some fragments. A later delete only hides rows, so it is left out.
func fingerprintOf(described []byte, fragments ...*lance.Fragment) fingerprint {
	described = slices.Clip(described)
	for _, fragment := range fragments {
		described = (&lance.Fragment{ID: fragment.ID, Files: fragment.Files}).Append(described)
	}
	return sha256.Sum256(described)
}

// fragmentRows is rows of one fragment on their way to a new file.
type fragmentRows struct {
	fragment *lance.Fragment
	// fields are the new file's columns, under the ids that this fragment's files know them by.
	fields []*lance.Field
	rows   []datafile.Rows
	blobs  blobFate
	// linked are the packs that are linked even where blobs are copied.
	linked map[blobstore.Object]bool
}

// add takes a row that comes after all the others.
func (f *fragmentRows) add(offset uint64) {
	if last := len(f.rows) - 1; last >= 0 && f.rows[last].End == offset {
		f.rows[last].End++
	} else {
		f.rows = append(f.rows, datafile.Rows{Start: offset, End: offset + 1})
	}
}

// valueRuns is the order in which values are taken from the arrays that were read for each origin.
type valueRuns []struct{ origin, start, end int }

func (r *valueRuns) add(origin, at int) {
	if last := len(*r) - 1; last >= 0 && (*r)[last].origin == origin && (*r)[last].end == at {
		(*r)[last].end++
	} else {
		*r = append(*r, valueRuns{{origin, at, at + 1}}...)
	}
}

// appendTo fills a column from the array at a place of each origin.
func (r *valueRuns) appendTo(values *convert.Table, column int, read [][]arrow.Array, at int) error {
	for _, run := range *r {
		if err := values.Append(column, read[run.origin][at], run.start, run.end, run.origin); err != nil {
			return err
		}
	}
	return nil
}

// blobFate is what becomes of the blobs that some rows own.
type blobFate int

const (
	// copyBlobs carries no byte but theirs. A dedicated blob is linked all the same.
	copyBlobs blobFate = iota
	// leaveBlobs links the objects that hold the bytes.
	leaveBlobs
	// adoptBlobs links sidecars, and copies what lies in the data file. It is for staged rows, which are all wanted.
	adoptBlobs
	// emptyBlobs is for deleted rows.
	emptyBlobs
)

// readAll returns the columns of each source, in stored form. They belong to the garbage collector.
func readAll(ctx context.Context, table *scan.Table, workers int, sources []fragmentRows) ([][]arrow.Array, error) {
	read := make([][]arrow.Array, len(sources))
	return read, parallel.Each(ctx, len(sources), workers, func(ctx context.Context, i int) (err error) {
		if source := &sources[i]; len(source.rows) > 0 {
			read[i], err = table.Fragment(source.fragment).Read(ctx, source.fields, source.rows)
		}
		return err
	})
}

// nextStep returns the rows from start that take about so many bytes, at least one, and what each takes.
func nextStep(ctx context.Context, table *scan.Table, fragment *lance.Fragment, fields []*lance.Field, start uint64, bytes int64,
) (rows datafile.Rows, perRow int64, err error) {
	rows = datafile.Rows{Start: start, End: min(start+stepRows, fragment.PhysicalRows)}
	perRow, err = table.Fragment(fragment).BytesPerRow(ctx, fields, rows)
	perRow = max(perRow, 1)
	rows.End = min(rows.End, start+uint64(bytes/perRow)+1)
	return rows, perRow, err
}
