package gc

import (
	"context"
	"maps"
	"math"
	"time"

	"github.com/lance-flight/lance-flight/internal/draft"
	"github.com/lance-flight/lance-flight/internal/set"
)

// claims are what protects files that no version uses yet.
type claims struct {
	now    time.Time
	leases map[string]*draft.Lease
	// drafts are those that run on this server, and stems are those of staged uploads and blobs.
	drafts, stems map[string]bool
	// oldestRead is the oldest version that a staged upload worked from. Its commit looks at all those since.
	oldestRead uint64
}

// readClaims reads leases and then records. Files pass from a draft to a record and on to a manifest, so whoever reads
// the three in this order misses none.
func (c *collection) readClaims(ctx context.Context) (_ *claims, err error) {
	found := &claims{now: c.Now(), drafts: c.gc.drafts.IDs(), stems: map[string]bool{}, oldestRead: math.MaxUint64}
	if found.leases, err = draft.Leases.All(ctx, c.Folder); err != nil {
		return nil, err
	}
	uploads, err := c.log.Recorded(ctx)
	if err != nil {
		return nil, err
	}
	for _, upload := range uploads {
		maps.Copy(found.stems, set.Of(upload.Stems()))
		if upload.Waiting {
			found.oldestRead = min(found.oldestRead, upload.ReadVersion())
		}
	}
	blobs, err := draft.Blobs.All(ctx, c.Folder)
	for _, blob := range blobs {
		found.stems[blob.Stem] = true
	}
	return found, err
}

// addEarlier keeps up what was claimed before, which may be in a version that is newer than those read.
func (c *claims) addEarlier(earlier *claims) {
	c.now = earlier.now
	maps.Copy(c.stems, earlier.stems)
	maps.Copy(c.drafts, earlier.drafts)
	for id, lease := range earlier.leases {
		if c.leases[id] == nil {
			c.leases[id] = &draft.Lease{Expires: lease.Expires}
		}
	}
}

func (c *claims) live(lease *draft.Lease) bool { return lease != nil && lease.Expires.After(c.now) }

// hold reports whether a record or a lease keeps a stem's files.
func (c *claims) hold(stem string) bool {
	id, _, _ := draft.ParseStem(stem)
	return c.stems[stem] || c.drafts[id] || c.live(c.leases[id])
}

// abandoned reports whether a stem is that of a draft that has ended or died, and left no record.
func (c *claims) abandoned(stem string) bool {
	_, safeUntil, ours := draft.ParseStem(stem)
	return ours && c.now.After(safeUntil) && !c.hold(stem)
}

// pinned returns the versions that drafts keep.
func (c *claims) pinned() (versions []uint64) {
	for _, lease := range c.leases {
		if c.live(lease) {
			versions = append(versions, lease.Version)
		}
	}
	return versions
}
