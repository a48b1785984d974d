package gc

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/draft"
	"github.com/lance-flight/lance-flight/internal/folder"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/parallel"
)

// remove deletes the doomed versions, and then the garbage: no version is ever without its files.
func (c *collection) remove(ctx context.Context) error {
	if err := c.keepSideLines(ctx); err != nil {
		return err
	}
	files, checksums, err := c.garbage(ctx)
	if err != nil || c.dryRun || len(files)+len(checksums)+len(c.doomed) == 0 {
		c.count(files)
		return err
	}
	if len(c.doomed) == 0 {
		return c.delete(ctx)
	}
	floor := &history.Floor{Started: c.Now()}
	c.describe(floor, slices.Concat(files, checksums))
	name := floor.NewName()
	err = folder.IgnoreDiskFull(history.Floors.Write(ctx, c.Folder, name, floor))
	if err == nil {
		err = c.delete(ctx)
	}
	if err == nil {
		c.describe(floor, nil)
	}
	floor.Done = true
	ctx, cancel := parallel.Detach(ctx)
	defer cancel()
	return cmp.Or(err, folder.IgnoreDiskFull(history.Floors.Write(ctx, c.Folder, name, floor)))
}

func (c *collection) describe(floor *history.Floor, garbage []blobstore.Info) {
	floor.Versions, floor.Files = nil, nil
	for _, v := range c.doomedInOrder() {
		floor.Versions = append(floor.Versions, v.RemovedVersion)
	}
	for _, file := range garbage {
		if !c.claims.abandoned(draft.StemOf(file.Key)) {
			floor.Files = append(floor.Files, file.Key)
		}
	}
}

func (c *collection) delete(ctx context.Context) error {
	if err := c.spare(ctx); err != nil {
		return err
	}
	files, checksums, err := c.garbage(ctx)
	if err != nil {
		return err
	}
	if err := c.deleteVersions(ctx); err != nil {
		return err
	}
	for _, garbage := range [][]blobstore.Info{files, checksums} {
		err := c.pace.each(ctx, len(garbage), func(i int) error { return c.Delete(ctx, garbage[i].Key) })
		if err != nil {
			return err
		}
	}
	c.count(files)
	return nil
}

// spare keeps what has been pinned, tagged, restored or claimed since it was first looked at.
func (c *collection) spare(ctx context.Context) error {
	protects, err := c.readProtection(ctx)
	if err != nil {
		return err
	}
	for version := range c.doomed {
		if protects(version) {
			delete(c.doomed, version)
			delete(c.read, version)
		}
	}
	return c.readVersions(ctx, keepAll)
}

func (c *collection) deleteVersions(ctx context.Context) error {
	if len(c.doomed) == 0 {
		return nil
	}
	// A Lance writer that started from a stale hint would commit into the gap, and lose its rows.
	head, err := c.Head(ctx)
	if err != nil || head == nil {
		return err
	}
	if err := c.WriteHint(ctx, head.Version()); err != nil {
		return err
	}
	doomed := c.doomedInOrder()
	err = c.pace.each(ctx, len(doomed), func(i int) error {
		// After a drop, the name may be that of another dataset's version.
		if there, err := c.StillHas(ctx, doomed[i].file); err != nil || !there {
			return err
		}
		return c.Delete(ctx, doomed[i].file.Path())
	})
	// A power cut must not bring back a version without its files.
	return cmp.Or(err, c.Store.Sync(c.Key(lance.VersionsDir)))
}

// count adds the doomed versions and some files to the result.
func (c *collection) count(files []blobstore.Info) {
	for _, v := range c.doomedInOrder() {
		c.result.VersionsRemoved = append(c.result.VersionsRemoved, v.Version)
		c.countFile(v.file.Size)
	}
	for _, file := range files {
		c.countFile(file.Size)
		c.erased = c.erased || strings.HasPrefix(file.Key, lance.DataDir+"/") && c.dropped.use(file.Key)
	}
}

func (c *collection) countFile(size int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.result.FilesRemoved++
	c.result.BytesRemoved += uint64(size)
	if !c.dryRun {
		c.gc.removedFiles.Inc()
		c.gc.removedBytes.Add(float64(size))
	}
}
