package lance

// FieldID names a field for the life of a table, whatever it is renamed to.
type FieldID int32

// Field ids that name no field.
const (
	NoField FieldID = -1
	// DeadField, in a data file's entry, marks a column that a newer file has replaced.
	DeadField FieldID = -2
)

// FragmentID names a fragment. A table never uses one twice.
type FragmentID uint32

// BaseID names one of a manifest's base paths.
type BaseID uint32

// BlobID numbers a data file's sidecars, from 1.
type BlobID uint32

// RowAddr locates a row within one version.
type RowAddr uint64

// Address returns the address of the row at a physical offset of a fragment.
func Address(fragment FragmentID, offset uint32) RowAddr {
	return RowAddr(fragment)<<32 | RowAddr(offset)
}

// Fragment returns the fragment that holds the row.
func (a RowAddr) Fragment() FragmentID { return FragmentID(a >> 32) }

// Offset returns the row's place in its fragment, deleted rows counted.
func (a RowAddr) Offset() uint32 { return uint32(a) }

// Names of the columns that Lance makes up for a read.
const (
	RowIDColumn   = "_rowid"
	RowAddrColumn = "_rowaddr"
)
