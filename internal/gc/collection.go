package gc

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/commit"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/set"
	"github.com/lance-flight/lance-flight/wire"
)

// collection is one removal of garbage from one dataset.
type collection struct {
	*history.History
	gc     *Collector
	log    *commit.Log
	dryRun bool
	// foreign is set for a cleanup, which also removes what Lance's writers left behind.
	foreign bool
	// upkeep is set for a cleanup that nobody asked for.
	upkeep bool
	pace   pace
	result *wire.CleanupResult
	// erased is set once a data file of a removed version is among the garbage.
	erased bool

	files  []blobstore.Info
	claims *claims
	// freed are the stems of the records that would have expired, in a dry run.
	freed         map[string]bool
	kept, dropped *references

	mu     sync.Mutex
	read   map[uint64]bool
	doomed map[uint64]doomedVersion
	// fewestKeptRows is the size of the smallest version that stays.
	fewestKeptRows uint64
}

type doomedVersion struct {
	history.RemovedVersion
	file history.File
	rows uint64
	// onlyGrew is true if the version did no more than add or move rows, and has no deleted row or dead field.
	onlyGrew bool
}

func (g *Collector) newCollection(log *commit.Log, dryRun bool) *collection {
	return &collection{
		History: log.History, gc: g, log: log, dryRun: dryRun,
		result: &wire.CleanupResult{DryRun: dryRun, VersionsRemoved: []uint64{}},
		kept:   newReferences(true), dropped: newReferences(false),
		freed: map[string]bool{}, read: map[uint64]bool{}, doomed: map[uint64]doomedVersion{},
		fewestKeptRows: math.MaxUint64,
	}
}

// keepRule says whether a version stays, given how many are newer.
type keepRule func(version uint64, newer int) bool

func keepAll(uint64, int) bool { return true }

func (c *collection) run(ctx context.Context, keeps keepRule) (err error) {
	if c.files, err = c.listFiles(ctx); err != nil {
		return err
	}
	protects, err := c.readProtection(ctx)
	if err != nil {
		return err
	}
	// The size of the newest manifest decides how many are read at once.
	if _, err := c.Head(ctx); err != nil {
		return err
	}
	err = c.readVersions(ctx, func(version uint64, newer int) bool { return protects(version) || keeps(version, newer) })
	if err != nil {
		return err
	}
	interrupted, err := c.adoptInterrupted(ctx)
	if err != nil {
		return err
	}
	if err := c.remove(ctx); err != nil || c.dryRun {
		return err
	}
	for name, floor := range interrupted {
		floor.Files = nil
		floor.Done = true
		if err := history.Floors.Write(ctx, c.Folder, name, floor); err != nil {
			return err
		}
	}
	return c.sweepLeases(ctx)
}

// readProtection reads the claims on files, and tells the versions that pins, tags and branches keep. For upkeep, so do
// staged uploads.
func (c *collection) readProtection(ctx context.Context) (func(version uint64) bool, error) {
	claims, err := c.readClaims(ctx)
	if err != nil {
		return nil, err
	}
	if c.claims != nil {
		claims.addEarlier(c.claims)
	}
	maps.DeleteFunc(claims.stems, func(stem string, _ bool) bool { return c.freed[stem] })
	c.claims = claims
	tags, err := c.Tags(ctx)
	if err != nil {
		return nil, err
	}
	branches, err := c.branchPoints(ctx)
	named := set.Of(slices.Concat(claims.pinned(), slices.Collect(maps.Keys(tags)), branches))
	return func(version uint64) bool { return named[version] || c.upkeep && version >= claims.oldestRead }, err
}

// readVersions sorts the versions that have not been read yet into kept and doomed. If one vanishes, the files that it
// used may be those of a newer one, so there is another look.
func (c *collection) readVersions(ctx context.Context, keeps keepRule) error {
	files, err := c.Files(ctx)
	if err != nil || len(files) == 0 {
		return err
	}
	earlier, err := c.Removed(ctx, files[0].Version, files[len(files)-1].Version)
	if err != nil {
		return err
	}
	found := make([]bool, len(files))
	err = c.Each(len(files), func(i int) error {
		if c.read[files[i].Version] {
			found[i] = true
			return nil
		}
		snapshot, err := c.Load(ctx, files[i].Naming, files[i].Version)
		found[i] = snapshot != nil
		switch {
		case snapshot == nil:
			return err
		case keeps(snapshot.Version(), len(files)-1-i):
			return c.keep(snapshot)
		}
		return c.doom(ctx, snapshot, earlier)
	})
	for i, file := range files {
		c.read[file.Version] = found[i]
	}
	if err == nil && slices.Contains(found, false) {
		return c.readVersions(ctx, keepAll)
	}
	return err
}

func (c *collection) keep(snapshot *history.Snapshot) error {
	c.kept.add(snapshot)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fewestKeptRows = min(c.fewestKeptRows, snapshot.Rows())
	if snapshot.Manifest.StorageVersion() == "0.1" {
		return nil // Its files cannot be read here, but it names them all.
	}
	return snapshot.Manifest.CheckWritable()
}

func (c *collection) doom(ctx context.Context, snapshot *history.Snapshot, earlier map[uint64]history.RemovedVersion) error {
	m := snapshot.Manifest
	transaction, err := c.Transaction(ctx, snapshot)
	if err != nil && wire.ReasonOf(err) != wire.Corrupt {
		return err
	}
	// A number that was removed before has been taken by a stalled writer, whose files are yet to be committed.
	if first, reused := earlier[m.Version]; !reused || first.Snapshot == snapshot.ID {
		c.dropped.add(snapshot)
	}
	event := history.EventOf(m, transaction)
	removed := history.RemovedVersion{
		Origin: snapshot.Origin(), Operation: event.Operation, Upkeep: event.Upkeep, Expired: c.upkeep,
	}
	doomed := doomedVersion{removed, snapshot.File, snapshot.Rows(), onlyGrows(removed.Operation) && !hidesValues(m)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.doomed[m.Version] = doomed
	return nil
}

func (c *collection) doomedInOrder() []doomedVersion {
	byVersion := func(a, b doomedVersion) int { return cmp.Compare(a.Version, b.Version) }
	return slices.SortedFunc(maps.Values(c.doomed), byVersion)
}

// adoptInterrupted takes over the files of cleanups that removed their versions and then stopped.
func (c *collection) adoptInterrupted(ctx context.Context) (map[string]*history.Floor, error) {
	floors, err := history.Floors.All(ctx, c.Folder)
	stays := func(v history.RemovedVersion) bool {
		_, doomed := c.doomed[v.Version]
		return c.read[v.Version] && !doomed
	}
	for name, floor := range floors {
		maps.Copy(c.dropped.paths, set.Of(floor.Files))
		if floor.Done && len(floor.Files) == 0 || slices.ContainsFunc(floor.Versions, stays) {
			delete(floors, name)
		}
	}
	return floors, err
}
