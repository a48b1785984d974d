package commit

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/lance-flight/lance-flight/internal/lance"
)

// A draft's files are safe from sweeps for one term at a time: the upload TTL, within these bounds.
const (
	shortestTerm    = time.Second
	longestTerm     = 10 * time.Minute
	renewalsPerTerm = 4
)

// Draft is a running put or rewrite, whose files nothing refers to yet. Each file's name says until when it is safe, and
// a draft that runs longer keeps a lease. So a short put writes no record, and a crashed one can be told from a live one.
type Draft struct {
	log *Log
	id  string

	mu        sync.Mutex
	stems     []string
	safeUntil time.Time
	// lapsed is set once a sweep may have taken the draft for dead.
	lapsed bool
	// undecided is set if a write that refers to the draft's files may still land.
	undecided bool
	pinned    uint64
	timer     *time.Timer

	// leasing is held while the lease is written or removed.
	leasing       sync.Mutex
	leased, ended bool
}

// lease extends the life of a draft's files, and may keep a version from cleanup.
type lease struct {
	Expires time.Time `json:"expires"`
	Version uint64    `json:"version,omitzero"`
}

// Begin starts a draft, which must be ended.
func (l *Log) Begin() *Draft { return &Draft{log: l, id: newID()} }

func (l *Log) term() time.Duration {
	return min(max(l.registry.config.UploadTTL, shortestTerm), longestTerm)
}

// NewStem returns a fresh STEM, for data/STEM.lance and its sidecars or for BlobKey. It is safe for concurrent use.
func (d *Draft) NewStem() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.start()
	stem := fmt.Sprintf("%s-%d-%x-lf", d.id, len(d.stems), d.safeUntil.UnixMilli())
	d.stems = append(d.stems, stem)
	return stem
}

// start begins the first term, unless it has begun. The caller holds the lock.
func (d *Draft) start() {
	if d.timer == nil {
		d.safeUntil = d.log.now().Add(d.log.term())
		d.timer = time.AfterFunc(d.log.term()/renewalsPerTerm, d.keepAlive)
		d.log.registry.mu.Lock()
		defer d.log.registry.mu.Unlock()
		d.log.registry.drafts[d.id] = true
	}
}

var stemPattern = regexp.MustCompile(`^([0-9a-f]{20})-[0-9]+-([0-9a-f]{1,15})-lf$`)

// parseStem reads a stem that NewStem made.
func parseStem(stem string) (draft string, safeUntil time.Time, ok bool) {
	parts := stemPattern.FindStringSubmatch(stem)
	if parts == nil {
		return "", time.Time{}, false
	}
	milliseconds, err := strconv.ParseInt(parts[2], 16, 64)
	return parts[1], time.UnixMilli(milliseconds), err == nil
}

func (d *Draft) keepAlive() {
	ctx, cancel := detach(context.Background())
	defer cancel()
	d.log.shrug("renew a lease", d.renew(ctx))
}

func (d *Draft) renew(ctx context.Context) error {
	d.leasing.Lock()
	defer d.leasing.Unlock()
	if d.ended {
		return nil
	}
	d.mu.Lock()
	d.start()
	renewed := lease{Expires: d.log.now().Add(d.log.term()), Version: d.pinned}
	d.mu.Unlock()
	d.leased = true
	err := d.log.store.PutHint(ctx, d.log.Key(leaseKind.path(d.id)), encodeRecord(renewed))
	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil {
		d.lapsed, d.safeUntil = d.lapsed || d.log.now().After(d.safeUntil), renewed.Expires
	}
	d.timer.Reset(d.log.term() / renewalsPerTerm)
	return err
}

// pin keeps a version from cleanups that start later, until the draft ends.
func (d *Draft) pin(ctx context.Context, version uint64) error {
	d.mu.Lock()
	d.pinned = version
	d.mu.Unlock()
	return d.renew(ctx)
}

// secure makes sure that no sweep will take the draft's files for a while, and that none has taken these.
func (d *Draft) secure(ctx context.Context, files []string) error {
	d.mu.Lock()
	ending := d.timer != nil && d.safeUntil.Sub(d.log.now()) < d.log.term()/2
	d.mu.Unlock()
	if ending {
		if err := d.renew(ctx); err != nil {
			return err
		}
	}
	d.mu.Lock()
	lapsed := d.lapsed
	d.mu.Unlock()
	if !lapsed {
		return nil
	}
	return d.log.requireFiles(ctx, files)
}

// leaveUndecided keeps the draft's files until a sweep finds, a while later, that nothing refers to them.
func (d *Draft) leaveUndecided() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.undecided = true
}

// Discard deletes all that was written under the draft's stems. It must not follow Stage, Publish, StageBlob or Apply,
// which do so themselves once that is known to be safe.
func (d *Draft) Discard(ctx context.Context) { d.discardExcept(ctx, nil) }

func (d *Draft) discardExcept(ctx context.Context, used map[string]bool) {
	d.mu.Lock()
	stems := slices.DeleteFunc(slices.Clone(d.stems), func(stem string) bool { return d.undecided || used[stem] })
	d.mu.Unlock()
	if len(stems) > 0 {
		ctx, cancel := detach(ctx)
		defer cancel()
		d.log.shrug("discard files", d.log.deleteStems(ctx, stems))
	}
}

// End gives up the protection of the draft's files. It may be called again.
func (d *Draft) End() {
	d.leasing.Lock()
	defer d.leasing.Unlock()
	d.mu.Lock()
	if d.timer != nil {
		d.timer.Stop()
	}
	release := d.leased && !d.ended && !d.undecided
	d.mu.Unlock()
	d.log.registry.mu.Lock()
	delete(d.log.registry.drafts, d.id)
	d.log.registry.mu.Unlock()
	if d.ended = true; release {
		ctx, cancel := detach(context.Background())
		defer cancel()
		d.log.shrug("release a lease", d.log.store.Delete(ctx, d.log.Key(leaseKind.path(d.id))))
	}
}

func (l *Log) deleteStems(ctx context.Context, stems []string) error {
	return forEach(stems, func(_ int, stem string) error {
		data := l.Key(lance.DataDir + "/" + stem)
		return l.together(
			func() error { return l.store.Delete(ctx, data+lance.DataFileSuffix) },
			func() error { return l.store.DeleteTree(ctx, data) },
			func() error { return l.store.Delete(ctx, l.Key(checksumsPath(stem))) },
			func() error { return l.store.Delete(ctx, l.BlobKey(stem)) },
		)
	})
}
