package diskcache

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	folderName = "lance-flight-cache"
	folderMode = 0o700
	fileMode   = 0o600
	// folderBytes is what the two folders themselves take.
	folderBytes = 2 * diskBlockBytes
)

var errTaken = errors.New("another server is using the folder; give each its own")

func (c *Cache) path() string { return filepath.Join(c.config.Dir, folderName) }

// claim makes and locks the folder, and restores the index from it.
func (c *Cache) claim() (err error) {
	defer func() {
		if err != nil {
			_ = c.release()
		}
	}()
	if err := os.MkdirAll(c.path(), folderMode); err != nil {
		return err
	}
	if c.folder, err = os.OpenRoot(c.path()); err != nil {
		return err
	}
	if c.lock, err = c.folder.Open("."); err != nil {
		return err
	}
	if err := errors.Join(lockExclusively(c.lock), c.lock.Chmod(folderMode)); err != nil {
		return err
	}
	files, err := c.files()
	if err != nil {
		return err
	}
	if c.config.Size == 0 {
		if c.config.Size, err = c.defaultSize(files); err != nil {
			return err
		}
	}
	c.metrics.limit.Set(float64(c.config.Size))
	c.resetLimit()
	for _, id := range slices.Sorted(maps.Keys(files)) {
		c.lastID = max(c.lastID, id)
		c.restore(id)
		c.shrink()
	}
	return c.removeStrays()
}

func (c *Cache) release() error {
	if c.folder == nil {
		return nil
	}
	_ = c.lock.Close()
	defer func() { c.folder = nil }()
	return c.folder.Close()
}

func (c *Cache) resetLimit() { c.limit = usage{c.config.Size - folderBytes, c.config.Memory} }

// files returns the files of segments, by id. Whatever else is in the folder is left alone.
func (c *Cache) files() (map[uint64][]string, error) {
	entries, err := fs.ReadDir(c.folder.FS(), ".")
	files := map[uint64][]string{}
	for _, entry := range entries {
		if id, ok := segmentID(entry.Name()); ok {
			files[id] = append(files[id], entry.Name())
		}
	}
	return files, err
}

// defaultSize counts what is cached as free, or each restart would shrink the cache.
func (c *Cache) defaultSize(files map[uint64][]string) (int64, error) {
	free, err := freeBytes(c.lock)
	for _, names := range files {
		for _, name := range names {
			if info, err := c.folder.Stat(name); err == nil {
				free += info.Size()
			}
		}
	}
	return max(free/2, MinSize), err
}

// restore enters a segment of an earlier server in the index, if it is of this root and its records account for all
// its bytes. Nothing is appended to it again.
func (c *Cache) restore(id uint64) {
	stored := segment{id: id}
	records, indexErr := c.folder.ReadFile(stored.file(indexSuffix))
	data, dataErr := c.folder.Stat(stored.file(dataSuffix))
	kind, body, rest := cutRecord(records)
	folder, ours := strings.CutPrefix(string(body), header(c.rootID))
	if indexErr != nil || dataErr != nil || kind != headerKind || !ours {
		return
	}
	c.mu.Lock()
	s := c.addSegment(c.dataset(folder), id)
	s.indexBytes = int64(len(records))
	for restored := true; restored && s.dataBytes < data.Size(); {
		kind, body, rest = cutRecord(rest)
		restored = kind == objectKind && c.restoreObject(s, body) || kind == pieceKind && c.restorePiece(s, body)
	}
	c.mu.Unlock()
	if s.dataBytes != data.Size() || s.dataBytes == 0 {
		c.drop(s)
	}
}

func (c *Cache) restoreObject(s *segment, body []byte) bool {
	r, ok := decodeObject(body)
	if known := s.dataset.objects[r.name]; !ok || known != nil && known.stamp != r.stamp {
		return false
	}
	c.addObject(s, r)
	return true
}

func (c *Cache) restorePiece(s *segment, body []byte) bool {
	r, ok := decodePiece(body)
	if !ok || int(r.object) >= len(s.objects) {
		return false
	}
	o := s.objects[r.object]
	if from, to := o.pieces.firstGap(r.offset, r.offset+r.length); to-from != r.length {
		return false
	}
	c.addPiece(s, o, r.offset, r.length)
	return true
}

// shrink fits what was restored into limits that may be lower than they were.
func (c *Cache) shrink() {
	for c.used.exceeds(c.limit) {
		c.mu.Lock()
		_, largest := c.rivals(nil)
		victim := largest.oldest()
		c.mu.Unlock()
		c.evict(victim)
	}
}

// removeStrays drops the segments that have lost a file, and deletes the files that belong to no segment.
func (c *Cache) removeStrays() error {
	files, err := c.files()
	if err != nil {
		return err
	}
	c.drop(slices.DeleteFunc(c.segments(), func(s *segment) bool {
		defer delete(files, s.id)
		return len(files[s.id]) == 2
	})...)
	for id := range files {
		stray := segment{id: id, folder: c.folder}
		if err := stray.remove(); err != nil {
			c.report(err)
		}
	}
	return nil
}

// tidy brings the index in line with the disk, whatever has happened to that.
func (c *Cache) tidy() {
	var err error
	if c.hasFolder() {
		c.resetLimit()
		err = c.removeStrays()
	} else {
		c.drop(c.segments()...)
		err = errors.Join(c.release(), c.claim())
	}
	if err != nil {
		c.report(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.datasets, func(_ string, d *dataset) bool {
		return d.segments.Len() == 0 && min(time.Since(d.lostFile), time.Since(d.lastRead)) > lossMemory
	})
}

// hasFolder reports whether the folder that was claimed is still in its place.
func (c *Cache) hasFolder() bool {
	if c.folder == nil {
		return false
	}
	claimed, claimedErr := c.lock.Stat()
	there, thereErr := os.Stat(c.path())
	return claimedErr == nil && thereErr == nil && os.SameFile(claimed, there)
}
