package gc

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/lance-flight/lance-flight/commit"
	"github.com/lance-flight/lance-flight/internal/draft"
	"github.com/lance-flight/lance-flight/internal/folder"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/wire"
)

// DefaultAge is how long a version stays after it is superseded, unless a cleanup says otherwise.
const DefaultAge = 14 * 24 * time.Hour

// Cleanup removes old versions and the files that only they use, and sweeps the dataset. The latest version stays, and
// so does one that a tag or a branch names.
func (g *Collector) Cleanup(ctx context.Context, log *commit.Log, asked wire.CleanupRequest) (*wire.CleanupResult, error) {
	if err := requireFolder(ctx, log); err != nil {
		return nil, err
	}
	c := g.newCollection(log, asked.DryRun)
	err := c.cleanUp(ctx, retentionFor(asked))
	if err != nil || !asked.DryRun && c.result.FilesRemoved > 0 {
		g.engine.Forget(log.Name) // An open file keeps its bytes on the disk.
	}
	if err == nil {
		c.result.Left, err = c.leftovers(ctx)
	}
	if err != nil {
		return nil, err
	}
	c.result.StoreKeeps = log.Store.Retention(ctx, log.Key(""))
	return c.result, nil
}

func retentionFor(asked wire.CleanupRequest) Retention {
	r := Retention{age: DefaultAge, keep: 1}
	if asked.OlderThanSeconds != nil {
		r.age = time.Duration(min(*asked.OlderThanSeconds, uint64(math.MaxInt64/time.Second))) * time.Second
	}
	if asked.KeepVersions != nil {
		r.keep = max(*asked.KeepVersions, 1)
	}
	return r
}

func (c *collection) cleanUp(ctx context.Context, r Retention) error {
	c.pace = r.pace
	c.foreign = true
	if _, err := c.sweepRecords(ctx); folder.IgnoreDiskFull(err) != nil {
		return err
	}
	now := c.Now()
	isOld := func(at time.Time) bool { return r.age == 0 || now.Sub(at) >= r.age }
	files, err := c.Files(ctx)
	if err != nil {
		return err
	}
	current, err := c.oldestCurrent(ctx, files, isOld)
	if err != nil {
		return err
	}
	err = c.run(ctx, func(version uint64, newer int) bool {
		return version >= current || r.keeps(version, newer, files[len(files)-1].Version)
	})
	if err != nil || !c.erased || !c.mayHaveLostValues(ctx) {
		return err
	}
	return c.forgetUsedBlobs(ctx, isOld)
}

// oldestCurrent returns the oldest version that was the latest at a time that is not old. A version's age counts from
// when it was superseded: until then, it was what every reader opened.
func (c *collection) oldestCurrent(ctx context.Context, files []history.File, isOld func(time.Time) bool,
) (_ uint64, err error) {
	if len(files) == 0 {
		return 0, nil
	}
	at := sort.Search(len(files)-1, func(i int) bool {
		successor, readErr := c.Outline(ctx, files[i+1].Naming, files[i+1].Version)
		err = cmp.Or(err, readErr)
		return successor == nil || !isOld(successor.Manifest.Timestamp)
	})
	return files[at].Version, err
}

// mayHaveLostValues is false if the doomed versions hold nothing that the kept ones lack, as after a plain compaction.
func (c *collection) mayHaveLostValues(ctx context.Context) bool {
	return len(c.doomed) == 0 || slices.ContainsFunc(c.doomedInOrder(), func(v doomedVersion) bool {
		_, followed := c.doomed[v.Version+1]
		return !v.onlyGrew || v.rows > c.fewestKeptRows || !followed && !c.growsAfter(ctx, v)
	})
}

// growsAfter reports whether the next version is known to have done no more than add or move rows.
func (c *collection) growsAfter(ctx context.Context, v doomedVersion) bool {
	next, err := c.Outline(ctx, v.file.Naming, v.Version+1)
	if next == nil || err != nil {
		return false
	}
	transaction, err := c.Transaction(ctx, next)
	return err == nil && onlyGrows(history.EventOf(next.Manifest, transaction).Operation)
}

func onlyGrows(operation lance.Operation) bool {
	return operation == lance.OpAppend || operation == lance.OpRewrite || operation == lance.OpReserve
}

// hidesValues reports whether a version's files hold rows that were deleted, or fields that were dropped or replaced.
func hidesValues(m *lance.Manifest) bool {
	held := lance.HeldFields(m.Fragments)
	for field := range m.Schema.Walk() {
		delete(held, field.ID)
	}
	return len(held) > 0 || m.ReaderFlags.Has(lance.FlagDeletions)
}

// forgetUsedBlobs ends the life of the blobs that puts have copied, before they expire, as they may hold erased bytes.
func (c *collection) forgetUsedBlobs(ctx context.Context, isOld func(time.Time) bool) error {
	uses, err := draft.BlobUses.All(ctx, c.Folder)
	if err != nil || len(uses) == 0 {
		return err
	}
	blobs, err := draft.Blobs.All(ctx, c.Folder)
	for _, blob := range blobs {
		if use := uses[blob.Stem]; err == nil && use != nil && isOld(use.At) && !c.freed[blob.Stem] {
			c.countFile(int64(blob.Size))
			if !c.dryRun {
				err = blob.Forget(ctx, c.Folder)
			}
		}
	}
	return err
}
