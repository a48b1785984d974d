package commit

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/lance"
)

// foreignGrace is how long a file that no version uses may belong to a Lance writer that has yet to commit. It is what
// Lance's own cleanup allows.
const foreignGrace = 7 * 24 * time.Hour

// collected gives the folders that hold files of versions, with the endings that those have. Nothing else is touched.
var collected = map[string][]string{
	lance.DataDir:         {lance.DataFileSuffix, blobSuffix},
	lance.ManagedBlobsDir: {blobSuffix},
	lance.DeletionsDir:    {".arrow", ".bin"},
	lance.TransactionsDir: {".txn"},
	lance.IndexesDir:      {""},
	checksumsDir:          {recordSuffix},
	blobsDir:              {""},
}

const blobSuffix = ".blob"

// listFiles returns the files that may be garbage, with keys relative to the dataset.
func (l *Log) listFiles(ctx context.Context) ([]blobstore.Info, error) {
	var files []blobstore.Info
	for dir, endings := range collected {
		listing, err := l.store.List(ctx, l.Key(dir), blobstore.ListOptions{Recursive: true})
		if err != nil {
			return nil, err
		}
		for _, info := range listing {
			info.Key = strings.TrimPrefix(info.Key, l.prefix)
			if slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(info.Key, ending) }) {
				files = append(files, info)
			}
		}
	}
	slices.SortFunc(files, func(a, b blobstore.Info) int { return strings.Compare(a.Key, b.Key) })
	return files, nil
}

// isGarbage reports whether a file may go. Not to be used is not enough, as its writer may have yet to commit.
func (c *collection) isGarbage(file blobstore.Info) bool {
	stem := stemOf(file.Key)
	switch {
	case c.kept.use(file.Key) || c.claims.hold(stem):
		return false
	case c.dropped.use(file.Key):
		return true
	case stem != "":
		return c.claims.abandoned(stem) || c.freed[stem]
	}
	return c.versions && !strings.HasPrefix(file.Key, recordsDir) && c.claims.now.Sub(file.Modified) > foreignGrace
}

// garbage returns the files that may go, and apart from them the checksums that then describe nothing.
func (c *collection) garbage(ctx context.Context) (files, checksums []blobstore.Info, err error) {
	if err := c.followManagedBlobs(ctx); err != nil {
		return nil, nil, err
	}
	unreadable := c.log.registry.config.ManagedBlobs == nil && len(c.kept.managed) > 0
	survives, dies := map[string]bool{}, map[string]bool{}
	for _, file := range c.files {
		switch {
		case path.Dir(file.Key) == checksumsDir:
		case c.isGarbage(file) && (!unreadable || !strings.HasSuffix(file.Key, blobSuffix)):
			files, dies[stemOf(file.Key)] = append(files, file), true
		default:
			survives[stemOf(file.Key)] = true
		}
	}
	for _, file := range c.files {
		stem := stemOf(file.Key)
		// Those of a data file that is lost stay with the version that names it.
		lost := c.kept.use(lance.DataDir + "/" + stem + lance.DataFileSuffix)
		if path.Dir(file.Key) == checksumsDir && stem != "" && !survives[stem] && !lost && (dies[stem] || c.isGarbage(file)) {
			checksums = append(checksums, file)
		}
	}
	return files, checksums, nil
}

// followManagedBlobs reads the descriptors of tables with managed blobs, if the fate of any file depends on them.
func (c *collection) followManagedBlobs(ctx context.Context) error {
	atStake := slices.ContainsFunc(c.files, func(file blobstore.Info) bool {
		return strings.HasSuffix(file.Key, blobSuffix) && (c.isGarbage(file) || len(c.dropped.managed) > 0 && !c.kept.use(file.Key))
	})
	if !atStake || c.log.registry.config.ManagedBlobs == nil {
		return nil
	}
	for {
		complete, err := c.kept.addManagedBlobs(ctx, c.log)
		if err != nil {
			return err
		}
		if complete {
			break
		}
		if err := c.readVersions(ctx, keepAll); err != nil {
			return err
		}
	}
	// A version that cannot be read must not stop its own removal. Its blobs wait out the grace of unknown files.
	_, err := c.dropped.addManagedBlobs(ctx, c.log)
	c.log.shrug("read the blobs of removed versions", err)
	c.dropped.managed = nil
	return nil
}
