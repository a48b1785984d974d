package mutate

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/internal/ingest"
	"github.com/lance-flight/lance-flight/internal/ingest/convert"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/datafile"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/internal/scan"
)

// newRow is a row of a new fragment: a staged row, with the other columns of the stored one that it replaces.
type newRow struct {
	from     lance.RowAddr
	patchRow uint64
}

// nowhere is where an inserted row is from. It sorts last.
const nowhere lance.RowAddr = math.MaxUint64

// writeRows returns a durable fragment for each staged part that has rows to move or insert.
func (u *upsert) writeRows(ctx context.Context, destination ingest.Destination, table *scan.Table, schema *lance.Schema,
	moved []newRow, inserted []uint64,
) ([]lance.Fragment, error) {
	byPart := make([][]newRow, len(u.staged.parts))
	slices.SortFunc(moved, func(a, b newRow) int { return cmp.Compare(a.from, b.from) })
	for _, row := range moved {
		at := u.staged.partOf(row.patchRow)
		byPart[at] = append(byPart[at], row)
	}
	for _, row := range inserted {
		at := u.staged.partOf(row)
		byPart[at] = append(byPart[at], newRow{nowhere, row})
	}
	var files []*rowFile
	for i, rows := range byPart {
		for len(rows) > 0 {
			n := sharingAFile(table, rows)
			files = append(files, newRowFile(table, schema, &u.staged.parts[i], rows[:n]))
			rows = rows[n:]
		}
	}
	unwritten := slices.DeleteFunc(slices.Clone(files), func(file *rowFile) bool {
		return u.fragments[file.fingerprint].Files != nil
	})
	if len(unwritten) > 0 {
		if err := u.countRound(table); err != nil {
			return nil, err
		}
	}
	written := make([]lance.Fragment, len(unwritten))
	err := parallel.Each(ctx, len(unwritten), joinWorkers, func(ctx context.Context, i int) (err error) {
		written[i], err = unwritten[i].write(ctx, destination)
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, file := range unwritten {
		u.fragments[file.fingerprint] = written[i]
	}
	fragments := make([]lance.Fragment, len(files))
	for i, file := range files {
		fragments[i] = u.fragments[file.fingerprint]
	}
	return fragments, nil
}

// sharingAFile returns how many of the first rows can be written together.
func sharingAFile(table *scan.Table, rows []newRow) int {
	source := func(i int) *lance.Fragment {
		return cmp.Or(fragmentOf(table, rows[i].from.Fragment()), &lance.Fragment{})
	}
	for i := 1; i < len(rows); i++ {
		if rows[i].from.Fragment() != rows[i-1].from.Fragment() && structsDiffer(table.Manifest, source(i-1), source(i)) {
			return i
		}
	}
	return len(rows)
}

// rowFile writes one staged part's rows as a fragment.
type rowFile struct {
	table *scan.Table
	part  *stagedPart
	// rows are those that move, by address, and then those that are inserted.
	rows        []newRow
	fingerprint fingerprint
	// freeCopies is that of the store.
	freeCopies bool

	// fields are the file's. Each is either among sent, as the part knows it, or among kept.
	fields, sent, kept []*lance.Field
	// asStaged is fields, with those that were sent as the part knows them.
	asStaged []*lance.Field
}

func newRowFile(table *scan.Table, schema *lance.Schema, part *stagedPart, rows []newRow) *rowFile {
	f := &rowFile{table: table, part: part, rows: rows}
	var sources []*lance.Fragment
	described := schema.Marshal()
	for i, row := range rows {
		described = binary.AppendUvarint(binary.AppendUvarint(described, uint64(row.from+1)), row.patchRow)
		if row.from != nowhere && (i == 0 || rows[i-1].from.Fragment() != row.from.Fragment()) {
			sources = append(sources, fragmentOf(table, row.from.Fragment()))
		}
	}
	f.fingerprint = fingerprintOf(described, sources...)
	for _, field := range schema.Fields {
		sent := part.upload.Schema.Field(field.Name)
		switch {
		case sent != nil:
			f.sent = append(f.sent, sent)
		case slices.ContainsFunc(sources, func(source *lance.Fragment) bool { return source.Holds(field) }):
			f.kept = append(f.kept, field)
		default:
			continue // A column that no file holds reads as null.
		}
		f.fields = append(f.fields, field)
		f.asStaged = append(f.asStaged, cmp.Or(sent, field))
	}
	return f
}

func (f *rowFile) write(ctx context.Context, destination ingest.Destination) (none lance.Fragment, err error) {
	for _, field := range f.kept {
		if err := field.CheckType(); err != nil {
			return none, err
		}
	}
	values, err := convert.NewStoredTable(f.fields)
	if err != nil {
		return none, err
	}
	output := ingest.NewOutput(ctx, destination)
	defer output.Close()
	writer, err := output.NewWriter(values, ingest.Unlimited)
	if err != nil {
		return none, err
	}
	f.freeCopies = destination.Store.Profile().FreeCopies
	blobs := newBlobCopier(f.table, destination)
	for done := 0; done < len(f.rows); done += values.Len() {
		sources, err := f.fillStep(ctx, values, f.rows[done:], destination.Store.Workers())
		if err != nil {
			return none, err
		}
		if err := writer.Write(blobs.resolver(ctx, values, sources), uint64(done)); err != nil {
			return none, err
		}
	}
	written, err := writer.Finish()
	if err != nil {
		return none, err
	}
	if f.table.Manifest.WriterFlags.Has(lance.FlagStableRowIDs) {
		err = f.keepIDs(&written[0])
	}
	return written[0], cmp.Or(err, output.Wait())
}

// nextStep returns how many of the rows fit a step, and the stored rows whose columns they keep.
func (f *rowFile) nextStep(ctx context.Context, rows []newRow) (n int, stored []fragmentRows, err error) {
	perRow := func(fragment *lance.Fragment, fields []*lance.Field) (int64, error) {
		return f.table.Fragment(fragment).BytesPerRow(ctx, fields, datafile.Rows{End: fragment.PhysicalRows})
	}
	sentBytes, err := perRow(f.part.fragment, f.sent)
	var keptBytes int64
	for bytes := int64(0); err == nil && n < min(len(rows), stepRows) && bytes < stepBytes; n++ {
		if from := rows[n].from; from != nowhere && len(f.kept) > 0 {
			if n == 0 || rows[n-1].from.Fragment() != from.Fragment() {
				if len(stored) == stepFragments {
					break
				}
				fragment := fragmentOf(f.table, from.Fragment())
				stored = append(stored, fragmentRows{fragment: fragment, fields: f.kept, blobs: f.fateOf(fragment)})
				keptBytes, err = perRow(fragment, f.kept)
			}
			stored[len(stored)-1].add(uint64(from.Offset()))
		}
		bytes += sentBytes + keptBytes
	}
	return n, stored, err
}

// fateOf links the files that hold kept blobs, unless the store would copy them whole for a few of a fragment's rows.
func (f *rowFile) fateOf(fragment *lance.Fragment) blobFate {
	first := sort.Search(len(f.rows), func(i int) bool { return f.rows[i].from.Fragment() >= fragment.ID })
	end := sort.Search(len(f.rows), func(i int) bool { return f.rows[i].from.Fragment() > fragment.ID })
	if f.freeCopies || 2*uint64(end-first) >= fragment.PhysicalRows {
		return leaveBlobs
	}
	return copyBlobs
}

// fillStep replaces the values by those of the first few rows, and returns their sources by origin.
func (f *rowFile) fillStep(ctx context.Context, values *convert.Table, rows []newRow, workers int) ([]fragmentRows, error) {
	n, stored, err := f.nextStep(ctx, rows)
	if err != nil {
		return nil, err
	}
	wanted := make([]uint64, n)
	for i, row := range rows[:n] {
		wanted[i] = row.patchRow
	}
	slices.Sort(wanted)
	wanted = slices.Compact(wanted)
	staged := fragmentRows{fragment: f.part.fragment, fields: f.sent, blobs: adoptBlobs}
	for _, row := range wanted {
		staged.add(row - f.part.first)
	}
	var runs valueRuns
	for _, row := range rows[:n] {
		at, _ := slices.BinarySearch(wanted, row.patchRow)
		runs.add(0, at)
	}
	sources := append([]fragmentRows{staged}, stored...)
	read, err := readAll(ctx, f.table, workers, sources)
	if err != nil {
		return nil, err
	}
	sources[0].fields = f.asStaged
	for i := range stored {
		sources[1+i].fields = f.fields
	}
	return sources, f.fill(values, read, runs, n)
}

// fill takes the sent columns from the runs of the first source, and the kept ones from all the others.
func (f *rowFile) fill(values *convert.Table, read [][]arrow.Array, runs valueRuns, rows int) error {
	values.Reset()
	kept := 0
	for column, field := range f.fields {
		var err error
		if field == f.asStaged[column] {
			err = appendKept(values, column, read, kept, rows)
			kept++
		} else {
			err = runs.appendTo(values, column, read, column-kept)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// appendKept fills a column with what was read at a place of each stored source, and nulls for the inserted rows.
func appendKept(values *convert.Table, column int, read [][]arrow.Array, at, rows int) error {
	for origin := 1; origin < len(read); origin++ {
		array := read[origin][at]
		if err := values.Append(column, array, 0, array.Len(), origin); err != nil {
			return err
		}
	}
	return values.AppendNulls(column, rows-values.Columns[column].Len())
}

// keepIDs gives the fragment the stable ids of the rows that move, and the versions that created them.
func (f *rowFile) keepIDs(fragment *lance.Fragment) error {
	var kept lineage
	var spans []scan.Span
	for i, row := range f.rows {
		if row.from == nowhere {
			break
		}
		spans = append(spans, scan.Span{Start: row.from.Offset(), End: row.from.Offset() + 1})
		if i+1 == len(f.rows) || f.rows[i+1].from.Fragment() != row.from.Fragment() {
			if err := kept.add(f.table, fragmentOf(f.table, row.from.Fragment()), spans); err != nil {
				return err
			}
			spans = spans[:0]
		}
	}
	if len(kept.ids) > 0 {
		fragment.RowIDs = kept.ids.Marshal()
		fragment.CreatedAt = kept.created.Marshal()
	}
	return nil
}
