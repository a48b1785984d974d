package history

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lance-flight/lance-flight/internal/folder"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/parallel"
)

// FloorLife is how long the record of a cleanup is kept for writers that stalled during it.
const FloorLife = 24 * time.Hour

// Floors are named by NewName.
var Floors = folder.Kind[Floor]{Name: "cleanup"}

// Floor is what a cleanup publishes before it deletes anything.
type Floor struct {
	Started  time.Time        `json:"started"`
	Versions []RemovedVersion `json:"versions"`
	// Files are those that only these versions use, so that a later cleanup can finish this one.
	Files []string `json:"files,omitempty"`
	Done  bool     `json:"done,omitzero"`
}

// RemovedVersion is what is remembered of a version.
type RemovedVersion struct {
	Origin
	Operation lance.Operation `json:"operation"`
	// Upkeep is set if upkeep made the version, and Expired if upkeep removed it.
	Upkeep  bool `json:"upkeep,omitzero"`
	Expired bool `json:"expired,omitzero"`
}

// NewName returns a fresh name for the floor, from which ParseFloorName can tell whether to read it.
func (f *Floor) NewName() string {
	first, last := f.Versions[0], f.Versions[len(f.Versions)-1]
	return fmt.Sprintf("%d-%d-%d-%s", first.Version, last.Version, f.Started.Unix(), folder.NewID())
}

// ParseFloorName returns the range of a floor's versions, and when its cleanup started.
func ParseFloorName(name string) (first, last uint64, started time.Time, ok bool) {
	var seconds int64
	_, err := fmt.Sscanf(name, "%d-%d-%d-", &first, &last, &seconds)
	return first, last, time.Unix(seconds, 0), err == nil
}

// floorsOver returns the floors that may name a version from first to last, oldest first.
func (h *History) floorsOver(ctx context.Context, first, last uint64) ([]*Floor, error) {
	names, err := Floors.Names(ctx, h.Folder)
	if err != nil {
		return nil, err
	}
	floors := make([]*Floor, len(names))
	err = parallel.Requests(names, func(i int, name string) (err error) {
		if from, to, _, ok := ParseFloorName(name); ok && from <= last && to >= first {
			floors[i], err = Floors.Read(ctx, h.Folder, name)
		}
		return err
	})
	floors = slices.DeleteFunc(floors, func(f *Floor) bool { return f == nil })
	slices.SortFunc(floors, func(a, b *Floor) int { return a.Started.Compare(b.Started) })
	return floors, err
}

// Removed returns what cleanups remember of the versions from first to last. If a number was used twice, that is its
// first use.
func (h *History) Removed(ctx context.Context, first, last uint64) (map[uint64]RemovedVersion, error) {
	floors, err := h.floorsOver(ctx, first, last)
	removed := map[uint64]RemovedVersion{}
	for _, f := range slices.Backward(floors) {
		for _, v := range f.Versions {
			if v.Version >= first && v.Version <= last {
				removed[v.Version] = v
			}
		}
	}
	return removed, err
}

// IsCondemned reports whether a cleanup that may still be running has announced that it removes a version.
func (h *History) IsCondemned(ctx context.Context, version uint64) (bool, error) {
	floors, err := h.floorsOver(ctx, version, version)
	return slices.ContainsFunc(floors, func(f *Floor) bool {
		return !f.Done && h.Now().Sub(f.Started) < FloorLife &&
			slices.ContainsFunc(f.Versions, func(v RemovedVersion) bool { return v.Version == version })
	}), err
}
