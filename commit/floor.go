package commit

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lance-flight/lance-flight/internal/lance"
)

// floorLife is how long the record of a finished cleanup is kept for writers that stalled during it.
const floorLife = 24 * time.Hour

// floor is what a cleanup publishes before it deletes anything. Its name starts with the range of its versions.
type floor struct {
	Started  time.Time        `json:"started"`
	Versions []removedVersion `json:"versions"`
	// Files are those that only these versions use, so that a later cleanup can finish this one.
	Files []string `json:"files,omitempty"`
	Done  bool     `json:"done,omitzero"`
}

// removedVersion is what is remembered of a version.
type removedVersion struct {
	Version   uint64          `json:"version"`
	Snapshot  string          `json:"snapshot"`
	Operation lance.Operation `json:"operation"`
}

func (f *floor) newName() string {
	return fmt.Sprintf("%d-%d-%d-%s", f.Versions[0].Version, f.Versions[len(f.Versions)-1].Version, f.Started.Unix(), newID())
}

// parseFloorName returns the range of a floor's versions, and when its cleanup started.
func parseFloorName(name string) (first, last uint64, started time.Time, ok bool) {
	var seconds int64
	_, err := fmt.Sscanf(name, "%d-%d-%d-", &first, &last, &seconds)
	return first, last, time.Unix(seconds, 0), err == nil
}

// floorsOver returns the floors that may name a version from first to last, oldest first.
func (l *Log) floorsOver(ctx context.Context, first, last uint64) ([]*floor, error) {
	names, err := l.recordNames(ctx, cleanupKind)
	if err != nil {
		return nil, err
	}
	floors := make([]*floor, len(names))
	err = forEach(names, func(i int, name string) (err error) {
		if from, to, _, ok := parseFloorName(name); ok && from <= last && to >= first {
			floors[i], err = readRecord[floor](ctx, l, cleanupKind.path(name))
		}
		return err
	})
	floors = slices.DeleteFunc(floors, func(f *floor) bool { return f == nil })
	slices.SortFunc(floors, func(a, b *floor) int { return a.Started.Compare(b.Started) })
	return floors, err
}

// removedVersions returns what cleanups remember of the versions from first to last. If a number was used twice, that
// is its first use.
func (l *Log) removedVersions(ctx context.Context, first, last uint64) (map[uint64]removedVersion, error) {
	floors, err := l.floorsOver(ctx, first, last)
	removed := map[uint64]removedVersion{}
	for _, f := range slices.Backward(floors) {
		for _, v := range f.Versions {
			if v.Version >= first && v.Version <= last {
				removed[v.Version] = v
			}
		}
	}
	return removed, err
}

// isCondemned reports whether a cleanup that may still be running has announced that it removes a version.
func (l *Log) isCondemned(ctx context.Context, version uint64) (bool, error) {
	floors, err := l.floorsOver(ctx, version, version)
	return slices.ContainsFunc(floors, func(f *floor) bool {
		return !f.Done && l.now().Sub(f.Started) < floorLife &&
			slices.ContainsFunc(f.Versions, func(v removedVersion) bool { return v.Version == version })
	}), err
}
