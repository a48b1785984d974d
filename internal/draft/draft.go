// Package draft keeps the files that no version refers to yet: it names them, protects them from sweeps while their
// writer lives, and describes them to the commit.
package draft

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lance-flight/lance-flight/internal/folder"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/parallel"
)

// A draft's files are safe from sweeps for one term at a time: the upload TTL, within these bounds.
const (
	ShortestTerm    = time.Second
	LongestTerm     = 10 * time.Minute
	renewalsPerTerm = 4
)

// Leases are named after their drafts.
var Leases = folder.Kind[Lease]{Name: "lease", Unsynced: true}

// Lease extends the life of a draft's files, and may keep a version from cleanup.
type Lease struct {
	Expires time.Time `json:"expires"`
	Version uint64    `json:"version,omitzero"`
	// BeforeUpkeep keeps upkeep from starting to compact or index.
	BeforeUpkeep bool `json:"before_upkeep,omitzero"`
}

// Running is the drafts of one server, which its own sweeps need no lease to spare.
type Running struct{ ids sync.Map }

// IDs returns the drafts that have files or a lease.
func (r *Running) IDs() map[string]bool {
	ids := map[string]bool{}
	for id := range r.ids.Range {
		ids[id.(string)] = true
	}
	return ids
}

// Begin starts a draft in a dataset. It must be ended.
func (r *Running) Begin(f *folder.Folder) *Draft {
	term := min(max(f.UploadTTL, ShortestTerm), LongestTerm)
	return &Draft{Folder: f, running: r, id: folder.NewID(), term: term}
}

// Draft is a running put or rewrite. Each file's name says until when it is safe, and a draft that runs longer keeps a
// lease. So a short put writes no record, and a crashed one can be told from a live one.
type Draft struct {
	*folder.Folder
	running *Running
	id      string
	term    time.Duration

	mu        sync.Mutex
	stems     []string
	safeUntil time.Time
	// lapsed is set once a sweep may have taken the draft for dead.
	lapsed bool
	// undecided is set if a write that refers to the draft's files may still land.
	undecided    bool
	pinned       uint64
	beforeUpkeep bool
	timer        *time.Timer

	// leasing is held while the lease is written or removed.
	leasing       sync.Mutex
	leased, ended bool
}

// NewStem returns a fresh STEM, for data/STEM.lance and its sidecars or for BlobPath. It is safe for concurrent use.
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
	if d.timer != nil {
		return
	}
	d.safeUntil = d.Now().Add(d.term)
	d.running.ids.Store(d.id, true)
	d.timer = time.AfterFunc(d.term/renewalsPerTerm, func() {
		ctx, cancel := parallel.Detach(context.Background())
		defer cancel()
		d.BestEffort("renew a lease", d.renew(ctx))
	})
}

func (d *Draft) renew(ctx context.Context) error {
	d.leasing.Lock()
	defer d.leasing.Unlock()
	if d.ended {
		return nil
	}
	d.mu.Lock()
	d.start()
	lease := &Lease{Expires: d.Now().Add(d.term), Version: d.pinned, BeforeUpkeep: d.beforeUpkeep}
	d.mu.Unlock()
	d.leased = true
	err := Leases.Write(ctx, d.Folder, d.id, lease)
	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil {
		d.lapsed = d.lapsed || d.Now().After(d.safeUntil)
		d.safeUntil = lease.Expires
	}
	d.timer.Reset(d.term / renewalsPerTerm)
	return err
}

// Pin keeps a version from cleanups that start later, until the draft ends.
func (d *Draft) Pin(ctx context.Context, version uint64) error {
	d.mu.Lock()
	d.pinned = version
	d.mu.Unlock()
	return d.renew(ctx)
}

// GoBeforeUpkeep makes upkeep, on any replica, wait until the draft ends.
func (d *Draft) GoBeforeUpkeep(ctx context.Context) error {
	d.mu.Lock()
	d.beforeUpkeep = true
	d.mu.Unlock()
	return d.renew(ctx)
}

// Secure makes sure that no sweep will take the draft's files for a while, and that none has taken these.
func (d *Draft) Secure(ctx context.Context, paths []string) error {
	d.mu.Lock()
	ending := d.timer != nil && d.safeUntil.Sub(d.Now()) < d.term/2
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
	return RequireFiles(ctx, d.Folder, paths)
}

// LeaveUndecided keeps the draft's files until a sweep finds, a while later, that nothing refers to them.
func (d *Draft) LeaveUndecided() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.undecided = true
}

// Discard deletes what was written under the draft's stems, but for the data files that these fragments use. Once a
// draft is handed to a commit, that does so itself when it is known to be safe.
func (d *Draft) Discard(ctx context.Context, used ...lance.Fragment) {
	kept := map[string]bool{}
	for i := range used {
		for _, file := range used[i].Files {
			if strings.HasPrefix(file.Path, d.id) {
				kept[lance.SidecarDir(file.Path)] = true
			}
		}
	}
	d.mu.Lock()
	stems := slices.DeleteFunc(slices.Clone(d.stems), func(stem string) bool { return d.undecided || kept[stem] })
	d.mu.Unlock()
	ctx, cancel := parallel.Detach(ctx)
	defer cancel()
	d.BestEffort("discard files", DeleteStems(ctx, d.Folder, stems))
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
	d.running.ids.Delete(d.id)
	d.ended = true
	if release {
		ctx, cancel := parallel.Detach(context.Background())
		defer cancel()
		d.BestEffort("release a lease", Leases.Delete(ctx, d.Folder, d.id))
	}
}
