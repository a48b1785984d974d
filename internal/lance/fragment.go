package lance

import (
	"fmt"
	"math"
	"slices"

	"github.com/lance-flight/lance-flight/internal/lance/pb"
)

// Fragment is a run of rows, whose columns lie in one or more data files.
type Fragment struct {
	ID       FragmentID
	Files    []DataFile
	Deletion *DeletionFile
	// PhysicalRows counts deleted rows too. The oldest manifests leave it zero.
	PhysicalRows uint64
	// With stable row ids, these hold the encoded RowIDs and RowVersions of the physical rows.
	RowIDs, UpdatedAt, CreatedAt []byte

	unknown []byte
}

// DataFile is a manifest's entry for one data file.
type DataFile struct {
	// Path is relative to the data folder.
	Path string
	// Fields[i] is stored in column Columns[i] of the file; -1 is no column.
	Fields  []FieldID
	Columns []int32
	// Major and Minor are the file format's version.
	Major, Minor uint32
	// Size is exact, or zero if unknown.
	Size uint64
	// Base is set for a file outside the dataset's folder.
	Base *BaseID

	unknown []byte
}

// DeletionFile is a manifest's entry for a fragment's deleted rows.
type DeletionFile struct {
	// Bitmap is true for a Roaring bitmap and false for an Arrow file.
	Bitmap          bool
	ReadVersion, ID uint64
	// Count is zero if unknown, in the oldest manifests.
	Count uint64
	Base  *BaseID
	// Inline, if not nil, is the bitmap itself, and there is no file.
	Inline []byte

	unknown []byte
}

// DeletedRows returns the count of deleted rows that the manifest records.
func (f *Fragment) DeletedRows() uint64 {
	if f.Deletion == nil {
		return 0
	}
	return f.Deletion.Count
}

// LiveRows returns the count of rows that are not deleted.
func (f *Fragment) LiveRows() uint64 { return f.PhysicalRows - min(f.PhysicalRows, f.DeletedRows()) }

// Holds reports whether the file has a field, or any part of it.
func (d *DataFile) Holds(field *Field) bool {
	return slices.Contains(d.Fields, field.ID) || slices.ContainsFunc(field.Children, d.Holds)
}

// Holds reports whether any of the fragment's files does.
func (f *Fragment) Holds(field *Field) bool {
	return slices.ContainsFunc(f.Files, func(file DataFile) bool { return file.Holds(field) })
}

// FileWith returns the data file that holds a field, or nil.
func (f *Fragment) FileWith(id FieldID) *DataFile {
	for i := range f.Files {
		if slices.Contains(f.Files[i].Fields, id) {
			return &f.Files[i]
		}
	}
	return nil
}

// Clone returns a copy whose files and deletion entry may be changed.
func (f *Fragment) Clone() Fragment {
	clone := *f
	clone.Files = slices.Clone(f.Files)
	for i, file := range clone.Files {
		clone.Files[i].Fields, clone.Files[i].Columns = slices.Clone(file.Fields), slices.Clone(file.Columns)
	}
	if f.Deletion != nil {
		clone.Deletion = new(*f.Deletion)
	}
	return clone
}

// Column returns the file's column for a field.
func (d *DataFile) Column(id FieldID) (column int, ok bool) {
	// Ids usually count up in step with the entry, and a search for each of thousands of columns would be quadratic.
	i := int(id)
	if i < 0 || i >= len(d.Fields) || d.Fields[i] != id {
		i = slices.Index(d.Fields, id)
	}
	if i < 0 || i >= len(d.Columns) || d.Columns[i] < 0 {
		return 0, false
	}
	return int(d.Columns[i]), true
}

// Format names the file's format, as in "2.2".
func (d *DataFile) Format() string {
	switch {
	case d.Major == 0 && d.Minor == 3:
		return "2.0"
	case d.Major == 0 && d.Minor < 3:
		return "0.1"
	}
	return fmt.Sprintf("%d.%d", d.Major, d.Minor)
}

// Append appends the fragment's message to b.
func (f *Fragment) Append(b []byte) []byte {
	b = pb.AppendInt(b, 1, f.ID)
	for i := range f.Files {
		b = pb.AppendMessage(b, 2, f.Files[i].append)
	}
	if f.Deletion != nil {
		b = pb.AppendMessage(b, 3, f.Deletion.append)
	}
	b = pb.AppendInt(b, 4, f.PhysicalRows)
	b = pb.AppendBytes(b, 5, f.RowIDs)
	b = pb.AppendBytes(b, 7, f.UpdatedAt)
	b = pb.AppendBytes(b, 9, f.CreatedAt)
	return append(b, f.unknown...)
}

func appendFragments(b []byte, number pb.Number, fragments []Fragment) []byte {
	for i := range fragments {
		b = pb.AppendMessage(b, number, fragments[i].Append)
	}
	return b
}

// UnmarshalFragment is the inverse of Append. The fragment shares message's memory.
func UnmarshalFragment(message []byte) (Fragment, error) {
	var f Fragment
	var id uint64
	r := pb.NewReader(message)
	for r.Next() {
		switch r.Number {
		case 1:
			id = r.Uint()
		case 2:
			f.Files = append(f.Files, DataFile{})
			r.Check(f.Files[len(f.Files)-1].unmarshal(r.Bytes()))
		case 3:
			f.Deletion = &DeletionFile{}
			r.Check(f.Deletion.unmarshal(r.Bytes()))
		case 4:
			f.PhysicalRows = r.Uint()
		case 5:
			f.RowIDs = r.Bytes()
		case 7:
			f.UpdatedAt = r.Bytes()
		case 9:
			f.CreatedAt = r.Bytes()
		default:
			f.unknown = append(f.unknown, r.Raw()...)
		}
	}
	if id > math.MaxUint32 || f.PhysicalRows > math.MaxUint32 {
		r.Check(fmt.Errorf("fragment %d of %d rows does not fit a row address", id, f.PhysicalRows))
	}
	f.ID = FragmentID(id)
	return f, r.Err()
}

func readFragment(r *pb.Reader, list []Fragment) []Fragment {
	fragment, err := UnmarshalFragment(r.Bytes())
	r.Check(err)
	return append(list, fragment)
}

// readLiveRows takes only the count of live rows from a fragment, and allocates nothing.
func readLiveRows(outer *pb.Reader) (rows uint64, known bool) {
	var physical, deleted uint64
	known = true
	r := pb.NewReader(outer.Bytes())
	for r.Next() {
		switch r.Number {
		case 3:
			var deletion DeletionFile
			r.Check(deletion.unmarshal(r.Bytes()))
			deleted = deletion.Count
			known = deleted > 0
		case 4:
			physical = r.Uint()
		}
	}
	outer.Check(r.Err())
	return physical - min(physical, deleted), known && physical > 0
}

func (d *DataFile) append(b []byte) []byte {
	b = pb.AppendText(b, 1, d.Path)
	b = pb.AppendPacked(b, 2, d.Fields)
	b = pb.AppendPacked(b, 3, d.Columns)
	b = pb.AppendInt(b, 4, d.Major)
	b = pb.AppendInt(b, 5, d.Minor)
	b = pb.AppendInt(b, 6, d.Size)
	return append(pb.AppendOptional(b, 7, d.Base), d.unknown...)
}

func (d *DataFile) unmarshal(message []byte) error {
	r := pb.NewReader(message)
	for r.Next() {
		switch r.Number {
		case 1:
			d.Path = r.Text()
		case 2:
			d.Fields = pb.Repeated(&r, d.Fields)
		case 3:
			d.Columns = pb.Repeated(&r, d.Columns)
		case 4:
			d.Major = uint32(r.Uint())
		case 5:
			d.Minor = uint32(r.Uint())
		case 6:
			d.Size = r.Uint()
		case 7:
			d.Base = new(BaseID(r.Uint()))
		default:
			d.unknown = append(d.unknown, r.Raw()...)
		}
	}
	return r.Err()
}

func (d *DeletionFile) append(b []byte) []byte {
	b = pb.AppendBool(b, 1, d.Bitmap)
	b = pb.AppendInt(b, 2, d.ReadVersion)
	b = pb.AppendInt(b, 3, d.ID)
	b = pb.AppendInt(b, 4, d.Count)
	b = pb.AppendOptional(b, 7, d.Base)
	return append(pb.AppendBytes(b, 8, d.Inline), d.unknown...)
}

func (d *DeletionFile) unmarshal(message []byte) error {
	r := pb.NewReader(message)
	for r.Next() {
		switch r.Number {
		case 1:
			d.Bitmap = r.Bool()
		case 2:
			d.ReadVersion = r.Uint()
		case 3:
			d.ID = r.Uint()
		case 4:
			d.Count = r.Uint()
		case 7:
			d.Base = new(BaseID(r.Uint()))
		case 8:
			d.Inline = r.Bytes()
		default:
			d.unknown = append(d.unknown, r.Raw()...)
		}
	}
	return r.Err()
}

// DeletionPath returns the path of the fragment's deletion file, or "" if it has none in the dataset's own folder.
func (f *Fragment) DeletionPath() string {
	if d := f.Deletion; d != nil && d.Inline == nil && d.Base == nil {
		return d.Path(f.ID)
	}
	return ""
}

// DataPaths returns the paths of the fragments' data files that lie in the dataset's own folder.
func DataPaths(fragments []Fragment) (paths []string) {
	for i := range fragments {
		for _, file := range fragments[i].Files {
			if file.Base == nil {
				paths = append(paths, DataDir+"/"+file.Path)
			}
		}
	}
	return paths
}

// HeldFields returns the ids that the fragments' files are listed with.
func HeldFields(fragments []Fragment) map[FieldID]bool {
	held := map[FieldID]bool{}
	for i := range fragments {
		for _, file := range fragments[i].Files {
			for _, id := range file.Fields {
				held[id] = true
			}
		}
	}
	return held
}
