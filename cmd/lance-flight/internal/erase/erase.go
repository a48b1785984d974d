// Package erase removes rows and their bytes for good: it deletes, purges and cleans up, and finds what would still hold
// those bytes afterwards.
package erase

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/wire"
)

// Report says what an erasure will do or, after Run, what it did.
type Report struct {
	Dataset string `json:"dataset"`
	Filter  string `json:"filter"`
	// Version is the latest one.
	Version uint64 `json:"version"`
	// Rows counts the live rows that match.
	Rows uint64 `json:"rows"`
	// Needed is false if no version has a row that matches, or a deleted one that might.
	Needed bool `json:"needed"`
	// VersionsRemoved is the history that it costs.
	VersionsRemoved []uint64 `json:"versions_removed"`
	BytesRemoved    uint64   `json:"bytes_removed"`
	HeldBy          Holders  `json:"held_by"`
	// Complete is true if nothing is known to hold the bytes.
	Complete bool `json:"complete"`

	// hasGarbage is true if there are files that no version uses, as an interrupted erasure leaves them.
	hasGarbage bool
}

// Holders is what an erasure does not touch, and that has or may have the bytes.
type Holders struct {
	Tags []Tag `json:"tags"`
	// SharedRows have a blob that is stored once for them and an erased row.
	SharedRows []SharedRow `json:"shared_rows"`
	// ExternalObjects are referenced by erased rows, and belong to someone else.
	ExternalObjects []string `json:"external_objects"`
	// StagedUploads cannot be read, so any might hold the same bytes.
	StagedUploads []string `json:"staged_uploads"`
	// Indexes are those that only Lance builds. They keep the values of their columns until it does so again.
	Indexes []string `json:"indexes"`
	// FileBases hold data files that the dataset uses and does not own.
	FileBases []string `json:"file_bases"`
	// Store says how the store keeps what is deleted from it.
	Store []wire.Retention `json:"store,omitempty"`
	wire.Leftovers
}

func (h *Holders) count() int {
	return len(h.Tags) + len(h.SharedRows) + len(h.ExternalObjects) + len(h.StagedUploads) + len(h.Indexes) +
		len(h.FileBases) + len(h.Store) + len(h.Branches) + len(h.Blobs) + len(h.Files)
}

// Tag keeps an old version, with all its files.
type Tag struct {
	Tag     string `json:"tag"`
	Version uint64 `json:"version"`
	// Matches is true if rows of that version match. If not, it may still hold them deleted, or with other values.
	Matches bool `json:"matches"`
}

// SharedRow is a row that stays, named as it is before the erasure.
type SharedRow struct {
	Column  string `json:"column"`
	Address uint64 `json:"row_address,string"`
	// Name is the row's path or key, if the dataset has such a column.
	Name string `json:"name,omitempty"`
}

// Survey finds out what erasing the rows that match a filter would do. It changes nothing.
func Survey(ctx context.Context, dataset *client.Dataset, filter string) (*Report, error) {
	pinned, latest, err := dataset.Pin(ctx)
	if err != nil {
		return nil, err
	}
	report := &Report{
		Dataset: dataset.Name(), Filter: filter, Version: latest.Version, VersionsRemoved: []uint64{},
		HeldBy: Holders{
			SharedRows: []SharedRow{}, ExternalObjects: []string{}, Indexes: []string{}, FileBases: []string{},
		},
	}
	blobs, err := findBlobs(ctx, pinned, latest, filter)
	if err != nil {
		return nil, err
	}
	if err := report.HeldBy.addHoldersOf(ctx, blobs, nil); err != nil {
		return nil, err
	}
	report.Rows = uint64(len(blobs.rows))
	// Rows that were merely deleted, or whose erasure was interrupted, match nothing and are still there.
	rewrites := report.Rows > 0 || latest.DeletedRows > 0
	report.Needed = rewrites
	versions, err := dataset.Versions(ctx)
	if err != nil {
		return nil, err
	}
	older := before(versions, latest.Version)
	for _, version := range slices.Backward(older) {
		if blobs, err = report.surveyOld(ctx, dataset.AtVersion(version.Version), latest, blobs); err != nil {
			return nil, err
		}
	}
	switch {
	case !report.Needed:
		versions = nil
	case !rewrites:
		versions = older
	}
	if report.Needed {
		for _, index := range latest.IndexDetails {
			if index.Type != wire.IVFPQ && !slices.Contains(wire.IndexTypes, index.Type) {
				report.HeldBy.Indexes = append(report.HeldBy.Indexes, index.Name)
			}
		}
		report.HeldBy.FileBases = latest.FileBases
	}
	for _, version := range versions {
		if len(version.Tags) == 0 {
			report.VersionsRemoved = append(report.VersionsRemoved, version.Version)
		}
	}
	swept, err := dataset.Cleanup(ctx, client.CleanupOptions{KeepVersions: allVersions, DryRun: true})
	if err != nil {
		return nil, err
	}
	report.hasGarbage = swept.FilesRemoved > 0
	return report, report.findKeepers(ctx, dataset, versions, swept)
}

const allVersions = math.MaxInt32

func before(versions []wire.VersionInfo, limit uint64) []wire.VersionInfo {
	return slices.DeleteFunc(slices.Clone(versions), func(v wire.VersionInfo) bool { return v.Version >= limit })
}

// surveyOld looks at an old version, whose rows may have been deleted or changed since. It takes the blobs that match
// in the next newer version, and returns those of this one.
func (r *Report) surveyOld(ctx context.Context, old *client.Dataset, latest *wire.DescribeResult, newer *erasedBlobs,
) (*erasedBlobs, error) {
	description, err := old.Describe(ctx)
	var blobs *erasedBlobs
	if err == nil {
		r.Needed = r.Needed || description.DeletedRows > 0
		blobs, err = findBlobs(ctx, old, description, r.Filter)
	}
	switch reason := wire.ReasonOf(err); {
	case reason == wire.VersionNotFound:
		return newer, nil
	case reason == wire.BadRequest && description != nil:
		// The filter's column was added later, or else it is there under another name or type.
		r.Needed = r.Needed || !allAmong(description.Columns, latest.Columns)
		return newer, nil
	case reason == wire.Unsupported, reason == wire.Corrupt:
		r.Needed = true // It may hold anything, and must not stop its own removal.
		return newer, nil
	case err != nil:
		return nil, err
	}
	r.Needed = r.Needed || len(blobs.rows) > 0
	return blobs, r.HeldBy.addHoldersOf(ctx, blobs, newer)
}

func allAmong(columns, others []wire.ColumnInfo) bool {
	return !slices.ContainsFunc(columns, func(column wire.ColumnInfo) bool {
		return !slices.ContainsFunc(others, func(other wire.ColumnInfo) bool {
			return column.Name == other.Name && column.Type == other.Type && allAmong(column.Children, other.Children)
		})
	})
}

// addHoldersOf adds the external objects and the sharing rows of those blobs that were not seen before.
func (h *Holders) addHoldersOf(ctx context.Context, blobs, seen *erasedBlobs) error {
	fresh := *blobs
	if seen != nil {
		fresh.external = without(blobs.external, seen.external)
		fresh.owned = without(blobs.owned, seen.owned)
	}
	objects, err := fresh.externalObjects(ctx)
	if err != nil {
		return err
	}
	h.ExternalObjects = append(h.ExternalObjects, objects...)
	slices.Sort(h.ExternalObjects)
	h.ExternalObjects = slices.Compact(h.ExternalObjects)
	rows, err := fresh.sharedRows(ctx)
	// After a compaction one row has two addresses, and only its name shows that.
	named := map[[2]string]bool{}
	for _, row := range h.SharedRows {
		named[[2]string{row.Column, row.Name}] = row.Name != ""
	}
	for _, row := range rows {
		if !named[[2]string{row.Column, row.Name}] {
			h.SharedRows = append(h.SharedRows, row)
		}
	}
	return err
}

func without[K comparable, V any](all, some map[K]V) map[K]V {
	rest := maps.Clone(all)
	for key := range some {
		delete(rest, key)
	}
	return rest
}

// matches reports whether any row matches. A version without the filter's columns has none.
func matches(ctx context.Context, version *client.Dataset, filter string) (bool, error) {
	options := client.ScanOptions{Columns: []string{}, WithRowAddress: true, Rows: client.Filter(filter), Limit: 1}
	found := false
	for batch, err := range version.Scan(ctx, options) {
		if reason := wire.ReasonOf(err); reason == wire.BadRequest || reason == wire.VersionNotFound {
			break
		}
		if err != nil {
			return false, err
		}
		found = batch.NumRows() > 0
	}
	return found, nil
}

// findKeepers lists the tags of these old versions, the staged uploads, and what a cleanup could not reach.
func (r *Report) findKeepers(ctx context.Context, dataset *client.Dataset, old []wire.VersionInfo,
	cleaned *wire.CleanupResult,
) error {
	held := &r.HeldBy
	held.Store = cleaned.StoreKeeps
	held.Leftovers = cleaned.Left
	held.Tags, held.StagedUploads = []Tag{}, []string{}
	for _, version := range old {
		for _, tag := range version.Tags {
			found, err := matches(ctx, dataset.AtVersion(version.Version), r.Filter)
			if err != nil {
				return err
			}
			held.Tags = append(held.Tags, Tag{Tag: tag, Version: version.Version, Matches: found})
		}
	}
	uploads, err := dataset.Uploads(ctx)
	for _, upload := range uploads {
		held.StagedUploads = append(held.StagedUploads, upload.Upload)
	}
	r.Complete = held.count() == 0
	return err
}

// Run does what was surveyed, and brings the report up to date. If it fails, running it again finishes the job.
func (r *Report) Run(ctx context.Context, dataset *client.Dataset) error {
	if !r.Needed {
		return r.sweep(ctx, dataset)
	}
	if r.Rows > 0 {
		deleted, err := dataset.Delete(ctx, client.Filter(r.Filter))
		if err != nil {
			return err
		}
		r.Rows = deleted.Rows
	}
	compacted, err := dataset.Compact(ctx, client.CompactOptions{PurgeOnly: true})
	if err != nil {
		return fmt.Errorf("the rows are deleted but their bytes are not purged; run this again: %w", err)
	}
	r.Version = compacted.Version
	cleaned, err := dataset.Cleanup(ctx, client.CleanupOptions{OlderThan: new(time.Duration(0)), KeepVersions: 1})
	if err != nil {
		return fmt.Errorf("the rows are purged but old versions still hold their bytes; run this again: %w", err)
	}
	r.VersionsRemoved, r.BytesRemoved = append([]uint64{}, cleaned.VersionsRemoved...), cleaned.BytesRemoved
	versions, err := dataset.Versions(ctx)
	if err != nil {
		return err
	}
	old := before(versions, r.Version)
	untagged := slices.IndexFunc(old, func(v wire.VersionInfo) bool { return len(v.Tags) == 0 })
	if untagged >= 0 && len(cleaned.Left.Branches) == 0 {
		return fmt.Errorf("the rows are purged, but cleanup kept version %d, which may hold their bytes; run this again",
			old[untagged].Version)
	}
	return r.findKeepers(ctx, dataset, old, cleaned)
}

// sweep finishes an erasure that removed its versions and not yet their files.
func (r *Report) sweep(ctx context.Context, dataset *client.Dataset) error {
	if !r.hasGarbage {
		return nil
	}
	swept, err := dataset.Cleanup(ctx, client.CleanupOptions{KeepVersions: allVersions})
	if err != nil {
		return err
	}
	r.BytesRemoved = swept.BytesRemoved
	return r.findKeepers(ctx, dataset, nil, swept)
}
