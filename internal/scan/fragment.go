package scan

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/datafile"
	"github.com/lance-flight/lance-flight/ticket"
)

// Fragment gives a fragment's physical rows in stored form, for work that rewrites or checks files. A plan reads live
// rows, and needs none of this.
type Fragment struct {
	*lance.Fragment
	table *Table
}

// Fragment returns one of the table's fragments, or one staged for it. Live, RowIDs and Decode need the former.
func (t *Table) Fragment(fragment *lance.Fragment) Fragment { return Fragment{fragment, t} }

func (t *Table) fragmentAt(place int32) Fragment { return Fragment{&t.Manifest.Fragments[place], t} }

// whole returns all the physical rows.
func (f Fragment) whole() Span {
	place, _ := f.table.Manifest.FragmentIndex(f.ID)
	return f.table.whole(place)
}

// DataObject returns where one of the fragment's files is.
func (f Fragment) DataObject(ctx context.Context, entry *lance.DataFile) (blobstore.Object, error) {
	return f.table.object(ctx, entry.Base, lance.DataDir+"/", entry.Path)
}

// fileSource reads a data file through the scheduler.
type fileSource struct {
	table  *Table
	object blobstore.Object
}

func (s fileSource) Prefetch() (tailBytes int64, eager bool) {
	profile := s.object.Store.Profile()
	return profile.TailBytes, profile.Prefetch
}

func (s fileSource) ReadRanges(ctx context.Context, ranges []datafile.Range) ([][]byte, error) {
	return s.read(ctx, ranges, 16)
}

// scanSource is a fileSource for rows in sequence. What lies between its ranges is the rest of each column, which later
// slabs read anyway.
type scanSource struct{ fileSource }

func (s scanSource) ReadRanges(ctx context.Context, ranges []datafile.Range) ([][]byte, error) {
	return s.read(ctx, ranges, 1.0/8)
}

func inSequence(parts []datafile.Part) []datafile.Part {
	parts = slices.Clone(parts)
	for i := range parts {
		parts[i].Source = scanSource{parts[i].Source.(fileSource)}
	}
	return parts
}

// read spares requests by also reading the gaps between ranges, up to spareShare times the ranges' own bytes.
func (s fileSource) read(ctx context.Context, ranges []datafile.Range, spareShare float64) ([][]byte, error) {
	extents := make([]blobstore.Extent, len(ranges))
	var last, wanted int64
	for i, r := range ranges {
		extents[i] = blobstore.Extent{Object: s.object, Offset: r.Offset, Length: r.Length}
		last = max(last, r.Offset)
		wanted += r.Length
	}
	buffers, err := s.table.engine.Scheduler.ReadSparingly(ctx, extents, int64(spareShare*float64(wanted)))
	if err != nil {
		return nil, s.table.lost(ctx, s.object, last, err)
	}
	return buffers, nil
}

func (f Fragment) openFile(ctx context.Context, entry *lance.DataFile) (datafile.Part, error) {
	object, err := f.DataObject(ctx, entry)
	if err != nil {
		return datafile.Part{}, err
	}
	t := f.table
	part := datafile.Part{Source: fileSource{t, object}, Entry: entry}
	key := fileKey{object, entry.Size}
	var cached bool
	if part.File, cached = t.engine.files.Get(key); cached {
		return part, nil
	}
	size := int64(entry.Size)
	if size <= 0 {
		if size, err = t.engine.Scheduler.Size(ctx, object); err != nil {
			return part, t.lost(ctx, object, 0, err)
		}
	}
	if part.File, err = datafile.Open(ctx, part.Source, object.Key, size); err == nil {
		t.engine.files.Put(key, part.File)
	}
	return part, err
}

// openParts opens those of the files that hold any of the fields.
func (f Fragment) openParts(ctx context.Context, fields []*lance.Field) ([]datafile.Part, error) {
	var parts []datafile.Part
	for i := range f.Files {
		entry := &f.Files[i]
		if !slices.ContainsFunc(fields, entry.Holds) {
			continue
		}
		part, err := f.openFile(ctx, entry)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return parts, nil
}

// BytesPerRow estimates what each of some rows takes once it is decoded.
func (f Fragment) BytesPerRow(ctx context.Context, fields []*lance.Field, rows datafile.Rows) (int64, error) {
	parts, err := f.openParts(ctx, fields)
	if err != nil {
		return 0, err
	}
	return datafile.BytesPerRow(parts, fields, rows), nil
}

// Read decodes some rows. The caller releases the arrays.
func (f Fragment) Read(ctx context.Context, fields []*lance.Field, rows []datafile.Rows) ([]arrow.Array, error) {
	parts, err := f.openParts(ctx, fields)
	if err != nil {
		return nil, err
	}
	return datafile.Read(ctx, memory.DefaultAllocator, parts, fields, rows)
}

func release[T interface{ Release() }](all []T) {
	for _, one := range all {
		if any(one) != nil {
			one.Release()
		}
	}
}

// Decode decodes every row and column, and keeps nothing.
func (f Fragment) Decode(ctx context.Context) error {
	t := f.table
	projection, err := t.project(&ticket.Plan{WithRowID: true})
	if err != nil || f.PhysicalRows == 0 {
		return err
	}
	account := t.engine.Budget.NewAccount(ctx)
	defer account.Close()
	slabs := t.newSlabReader(account, projection.columns, &spanQueue{f.whole()}, smallSlabBytes)
	return slabs.eachRun(ctx, func(run) {})
}
