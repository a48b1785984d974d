package history

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"sync"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/edit"
)

// VacantKey, in table metadata, holds the number of a version that was made only to end an interrupted creation.
const VacantKey = edit.OwnMetadata + "vacant"

// Snapshot is one version of a dataset. It is shared, and nothing in it may be changed. The nil snapshot is that of a
// dataset without a manifest.
type Snapshot struct {
	Manifest *lance.Manifest
	// ID differs between a dataset and one that replaced it, also at the same version.
	ID   string
	File File

	// lineage is the ID of the first in a series of snapshots that this server made one from another.
	lineage string
	past    *past

	countRows  sync.Once
	rowsBefore []uint64
	derived    sync.Map
}

// File is where a snapshot was found, and how to tell that it is still there.
type File struct {
	Version uint64
	Naming  lance.Naming
	Size    int64
	stamp   string
}

// Path returns the file's path inside the dataset.
func (f File) Path() string { return f.Naming.ManifestPath(f.Version) }

// Stamp tells the file from another of its name.
func (f File) Stamp() string { return f.stamp }

// Origin names a snapshot in a record. Version zero is none.
type Origin struct {
	Version  uint64 `json:"version"`
	Snapshot string `json:"snapshot,omitzero"`
}

func newSnapshot(manifest *lance.Manifest, file File) *Snapshot {
	id := SnapshotID(manifest)
	return &Snapshot{Manifest: manifest, ID: id, File: file, lineage: id, past: &past{since: manifest.Version}}
}

// SnapshotID returns the ID of the snapshot that has this manifest.
func SnapshotID(m *lance.Manifest) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %d %s", m.Version, m.Timestamp.UnixNano(), m.TransactionFile))
	return hex.EncodeToString(sum[:8])
}

// Successor returns the snapshot that a manifest built on this one will be, once it has a file.
func (s *Snapshot) Successor(manifest *lance.Manifest, transaction *lance.Transaction) *Snapshot {
	next := newSnapshot(manifest, File{Version: manifest.Version})
	if s != nil {
		next.File.Naming = s.File.Naming
		next.lineage = s.lineage
		next.past = s.past.followedBy(EventOf(manifest, transaction))
	}
	return next
}

func (s *Snapshot) foundAt(file File) *Snapshot {
	return &Snapshot{Manifest: s.Manifest, ID: s.ID, File: file, lineage: s.lineage, past: s.past}
}

// Version returns the snapshot's number.
func (s *Snapshot) Version() uint64 { return s.Origin().Version }

// Origin returns the snapshot's name.
func (s *Snapshot) Origin() Origin {
	if s == nil {
		return Origin{}
	}
	return Origin{s.Manifest.Version, s.ID}
}

// Is reports whether two snapshots are the same.
func (s *Snapshot) Is(other *Snapshot) bool { return s.Origin() == other.Origin() }

// Exists reports whether the snapshot is that of a dataset that has been created.
func (s *Snapshot) Exists() bool {
	if s == nil {
		return false
	}
	vacantAt, marked := s.Manifest.TableMetadata[VacantKey]
	return !marked || vacantAt != strconv.FormatUint(s.Version(), 10)
}

// Rows returns the count of live rows that the manifest records.
func (s *Snapshot) Rows() uint64 { return s.RowsBefore(len(s.Manifest.Fragments)) }

// RowsBefore returns the count of live rows in the fragments before the one at that place.
func (s *Snapshot) RowsBefore(fragmentIndex int) uint64 {
	s.countRows.Do(func() {
		fragments := s.Manifest.Fragments
		s.rowsBefore = make([]uint64, len(fragments)+1)
		for i := range fragments {
			s.rowsBefore[i+1] = s.rowsBefore[i] + fragments[i].LiveRows()
		}
	})
	return s.rowsBefore[fragmentIndex]
}

type derivedValue struct {
	mu    sync.Mutex
	built bool
	value any
}

// Derived returns what build returned for that key, calling it the first time and after it has failed.
func (s *Snapshot) Derived(key any, build func() (any, error)) (any, error) {
	slot, found := s.derived.Load(key)
	if !found {
		slot, _ = s.derived.LoadOrStore(key, &derivedValue{})
	}
	derived := slot.(*derivedValue)
	derived.mu.Lock()
	defer derived.mu.Unlock()
	if !derived.built {
		value, err := build()
		if err != nil {
			return nil, err
		}
		derived.value = value
		derived.built = true
	}
	return derived.value, nil
}
