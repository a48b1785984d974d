// Package edit is a pure function from a manifest and a change to the next manifest, with the transaction that tells
// Lance's writers what happened.
package edit

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lance-flight/lance-flight/internal/lance"
)

// Change is an edit of a table's rows or columns. The flags, the indexes and their coverage, and the entries of files
// that hold nothing any more follow from it.
type Change struct {
	// Operation is what Lance will know it as. OpReserve changes nothing, and conflicts with nothing.
	Operation lance.Operation

	// Added are fragments without ids. With stable row ids, one that starts with moved rows has their RowIDs and
	// CreatedAt; its other rows are new.
	Added []lance.Fragment
	// Updated replace the fragments of their ids, and Removed go.
	Updated []lance.Fragment
	Removed []lance.FragmentID
	// Rewrites make a compaction.
	Rewrites []Rewrite
	// AppendedFrom, if set, is the next fragment id of the version that a compaction read. Fragments that were appended
	// since get new ids behind its own, so that the rows keep their order.
	AppendedFrom lance.FragmentID
	// FirstFragmentID, if set, is given to the first new fragment. It must not have been used.
	FirstFragmentID lance.FragmentID
	// DroppedIndexes and NewIndexes are segments. Some of the new ones may hold addresses.
	DroppedIndexes   []lance.Index
	NewIndexes       []lance.Index
	IndexesAddresses bool
	// Schema, if set, replaces the table's. An overwrite needs it, and Format too.
	Schema *lance.Schema
	Format string
	// FieldsModified are the existing fields whose values differ in Updated.
	FieldsModified []lance.FieldID
	// Touched are the physical rows whose values differ, by fragment.
	Touched map[lance.FragmentID]*roaring.Bitmap
	// MovedFields and InsertedKeys describe the rows that an update adds, for Lance's writers.
	MovedFields  []lance.FieldID
	InsertedKeys *lance.KeyFilter
	// StableRowIDs gives them to a table that has no rows yet. Any other must have them already.
	StableRowIDs bool
	// Bases are added to the table's.
	Bases []lance.BasePath
	// Restored is the version that a restore brings back.
	Restored *lance.Manifest
}

// Rewrite replaces fragments by others with the same live rows. New have no ids yet; with stable row ids, they have
// their RowIDs, CreatedAt and UpdatedAt.
type Rewrite struct {
	Old []lance.FragmentID
	New []lance.Fragment
}

// Renumbering returns the rewrite that changes nothing of a fragment but its id. If it has deleted rows, the caller
// must fix the new id, and give it a deletion file under that.
func Renumbering(fragment *lance.Fragment) Rewrite {
	return Rewrite{Old: []lance.FragmentID{fragment.ID}, New: []lance.Fragment{fragment.Clone()}}
}

func (c *Change) withAppended(m *lance.Manifest) *Change {
	if c.AppendedFrom == 0 {
		return c
	}
	extended := *c
	extended.Rewrites = slices.Clone(c.Rewrites)
	first, _ := m.FragmentIndex(c.AppendedFrom)
	for i := first; i < len(m.Fragments); i++ {
		if m.Fragments[i].Deletion == nil { // A deletion file is named for its fragment's id.
			extended.Rewrites = append(extended.Rewrites, Renumbering(&m.Fragments[i]))
		}
	}
	return &extended
}

// NewFragments returns those that the change adds or updates.
func (c *Change) NewFragments() []lance.Fragment {
	fragments := slices.Concat(c.Added, c.Updated)
	for _, rewrite := range c.Rewrites {
		fragments = append(fragments, rewrite.New...)
	}
	return fragments
}

// NewDeletionFiles returns the paths of the deletion files that the change gives to a table's fragments.
func (c *Change) NewDeletionFiles(before *lance.Manifest) (paths []string) {
	for i := range c.Updated {
		at, found := before.FragmentIndex(c.Updated[i].ID)
		if path := c.Updated[i].DeletionPath(); found && path != "" && path != before.Fragments[at].DeletionPath() {
			paths = append(paths, path)
		}
	}
	for _, rewrite := range c.Rewrites {
		for i := range rewrite.New {
			if path := rewrite.New[i].DeletionPath(); path != "" {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
