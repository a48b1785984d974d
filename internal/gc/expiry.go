package gc

import (
	"context"
	"time"

	"github.com/lance-flight/lance-flight/commit"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/lance"
)

const (
	// leastAge lets a call that has just found the latest version read it, whatever a table's settings say.
	leastAge = 3 * time.Second
	// A cleanup reads every version, so one follows another only after this share of the age at which versions go.
	restsPerAge = 16
	// A cleanup's floor is listed by every commit for a day, so each of those adds this much to the rest.
	restPerFloor = time.Second
)

// Retention is which versions a cleanup leaves, beside those that a tag, a branch or a pin names.
type Retention struct {
	// A version stays until it has been superseded for age, and while it is among the keep newest.
	age  time.Duration
	keep uint64
	// interval, unless zero, keeps all from the last version that is a multiple of it.
	interval uint64
	pace     pace
}

// RetentionOf returns what upkeep leaves of a table: what its settings say, or else no less than a default cleanup.
func RetentionOf(m *lance.Manifest) (Retention, error) {
	settings, err := m.AutoCleanup()
	r := Retention{
		age: max(settings.OlderThan, DefaultAge), keep: max(settings.RetainVersions, 1), interval: settings.Interval,
		pace: pace{settings.DeletesPerSecond, settings.DeletesAtOnce},
	}
	if settings.Enabled {
		r.age = max(settings.OlderThan, leastAge)
	}
	return r, err
}

// keeps reports whether a version stays whatever its age, given how many are newer.
func (r Retention) keeps(version uint64, newer int, latest uint64) bool {
	return uint64(newer) < r.keep || r.interval > 0 && version >= latest-latest%r.interval
}

// Expire is the cleanup that upkeep runs. Nobody asked for it, so it also keeps what staged uploads need to commit.
func (g *Collector) Expire(ctx context.Context, log *commit.Log, r Retention) (versions int, err error) {
	c := g.newCollection(log, false)
	c.upkeep = true
	err = c.cleanUp(ctx, r)
	return len(c.result.VersionsRemoved), err
}

// NextExpiry returns when Expire will be worth running, or the zero time if not before another commit.
func (g *Collector) NextExpiry(ctx context.Context, log *commit.Log, r Retention) (time.Time, error) {
	c := g.newCollection(log, true)
	c.upkeep = true
	files, err := c.Files(ctx)
	if err != nil || len(files) == 0 {
		return time.Time{}, err
	}
	// Most datasets have nothing old, and need not be asked what protects it.
	due, err := c.firstExpiry(ctx, files, r, func(uint64) bool { return false })
	if err != nil || due.IsZero() || due.After(c.Now()) {
		return due, err
	}
	rested, err := c.restedAt(ctx, r.age)
	if err != nil || rested.After(c.Now()) {
		return rested, err
	}
	protects, err := c.readProtection(ctx)
	if err != nil {
		return time.Time{}, err
	}
	return c.firstExpiry(ctx, files, r, protects)
}

// firstExpiry returns when the oldest version that may go is old enough, or the zero time if none may.
func (c *collection) firstExpiry(ctx context.Context, files []history.File, r Retention, protects func(uint64) bool,
) (time.Time, error) {
	last := len(files) - 1
	for i, file := range files {
		if r.keeps(file.Version, last-i, files[last].Version) || protects(file.Version) {
			continue
		}
		successor, err := c.Outline(ctx, files[i+1].Naming, files[i+1].Version)
		if successor == nil {
			return c.Now().Add(leastAge), err // Another cleanup is running.
		}
		return successor.Manifest.Timestamp.Add(r.age), nil
	}
	return time.Time{}, nil
}

// restedAt returns when the last cleanup, on any replica, is long enough ago.
func (c *collection) restedAt(ctx context.Context, age time.Duration) (rested time.Time, err error) {
	names, err := history.Floors.Names(ctx, c.Folder)
	rest := max(age/restsPerAge, restPerFloor*time.Duration(len(names)))
	for _, name := range names {
		if _, _, started, ok := history.ParseFloorName(name); ok && started.Add(rest).After(rested) {
			rested = started.Add(rest)
		}
	}
	return rested, err
}
