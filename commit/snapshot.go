package commit

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"sync"

	"github.com/lance-flight/lance-flight/internal/lance"
)

// vacantKey, in table metadata, holds the number of a version that was made only to end an interrupted creation.
const vacantKey = "lance_flight.vacant"

// Snapshot is one version of a dataset. It is shared, and nothing in it may be changed.
type Snapshot struct {
	Manifest *lance.Manifest
	// ID differs between a dataset and one that replaced it, also at the same version.
	ID string

	file manifestFile
	// run is shared by snapshots that this server made one from another.
	run  *run
	past *past

	countRows  sync.Once
	rowsBefore []uint64
	derived    sync.Map
}

// manifestFile is where a snapshot was found, and how to tell that it is still there.
type manifestFile struct {
	version uint64
	naming  lance.Naming
	stamp   string
	size    int64
}

func (f manifestFile) path() string { return f.naming.ManifestPath(f.version) }

func newSnapshot(manifest *lance.Manifest, file manifestFile) *Snapshot {
	return &Snapshot{
		Manifest: manifest, ID: snapshotID(manifest), file: file, run: &run{}, past: &past{since: manifest.Version},
	}
}

func snapshotID(m *lance.Manifest) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %d %s", m.Version, m.Timestamp.UnixNano(), m.TransactionFile))
	return hex.EncodeToString(sum[:8])
}

// foundAt returns the same snapshot, as found in a file.
func (s *Snapshot) foundAt(file manifestFile) *Snapshot {
	return &Snapshot{Manifest: s.Manifest, ID: s.ID, file: file, run: s.run, past: s.past}
}

// version is zero for the nil snapshot of a dataset without a manifest.
func (s *Snapshot) version() uint64 {
	if s == nil {
		return 0
	}
	return s.Manifest.Version
}

func (s *Snapshot) is(other *Snapshot) bool {
	return s == other || s != nil && other != nil && s.ID == other.ID
}

// exists reports whether the snapshot is that of a dataset that has been created.
func (s *Snapshot) exists() bool {
	if s == nil {
		return false
	}
	vacantAt, marked := s.Manifest.TableMetadata[vacantKey]
	return !marked || vacantAt != strconv.FormatUint(s.version(), 10)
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
		derived.value, derived.built = value, true
	}
	return derived.value, nil
}
