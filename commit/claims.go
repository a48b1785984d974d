package commit

import (
	"context"
	"maps"
	"time"
)

// claims are what protects files that no version uses yet.
type claims struct {
	now    time.Time
	leases map[string]*lease
	// drafts are those that run on this server, and stems are those of staged uploads and blobs.
	drafts, stems map[string]bool
}

// readClaims reads leases and then records. Files pass from a draft to a record and on to a manifest, so whoever reads
// the three in this order misses none.
func (l *Log) readClaims(ctx context.Context) (*claims, error) {
	c := &claims{now: l.now(), stems: map[string]bool{}}
	l.registry.mu.Lock()
	c.drafts = maps.Clone(l.registry.drafts)
	l.registry.mu.Unlock()
	var err error
	if c.leases, err = readAll(ctx, l, leaseKind, readUnsynced[lease]); err != nil {
		return nil, err
	}
	uploads, err := readAll(ctx, l, uploadKind, readStaged)
	if err != nil {
		return nil, err
	}
	for _, upload := range uploads {
		for _, stem := range upload.stems() {
			c.stems[stem] = true
		}
	}
	blobs, err := readAll(ctx, l, blobKind, readRecord[Blob])
	for _, blob := range blobs {
		c.stems[blob.Stem] = true
	}
	return c, err
}

func (c *claims) live(l *lease) bool { return l != nil && l.Expires.After(c.now) }

// hold reports whether a record or a lease keeps a stem's files.
func (c *claims) hold(stem string) bool {
	draft, _, _ := parseStem(stem)
	return c.stems[stem] || c.drafts[draft] || c.live(c.leases[draft])
}

// abandoned reports whether a stem is that of a draft that has ended or died, and left no record.
func (c *claims) abandoned(stem string) bool {
	_, safeUntil, ours := parseStem(stem)
	return ours && c.now.After(safeUntil) && !c.hold(stem)
}

// pinned returns the versions that drafts keep.
func (c *claims) pinned() []uint64 {
	var versions []uint64
	for _, l := range c.leases {
		if c.live(l) {
			versions = append(versions, l.Version)
		}
	}
	return versions
}
