// Package erase removes rows and their bytes for good: it deletes, purges and cleans up, and finds what would still hold
// those bytes afterwards.
package erase

import (
	"context"
	"fmt"
	"slices"
	"strings"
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
	// Indexes keep the values of their columns until Lance builds them again.
	Indexes []string `json:"indexes"`
	// FileBases hold data files that the dataset uses and does not own.
	FileBases []string `json:"file_bases"`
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
	pinned, description, err := dataset.Pin(ctx)
	if err != nil {
		return nil, err
	}
	report := &Report{Dataset: dataset.Name(), Filter: filter, Version: description.Version, VersionsRemoved: []uint64{}}
	blobs, err := findBlobs(ctx, pinned, description, filter)
	if err != nil {
		return nil, err
	}
	report.Rows = uint64(len(blobs.rows))
	if report.HeldBy.ExternalObjects, err = blobs.externalObjects(ctx); err != nil {
		return nil, err
	}
	if report.HeldBy.SharedRows, err = blobs.sharedRows(ctx); err != nil {
		return nil, err
	}
	versions, err := dataset.Versions(ctx)
	if err != nil {
		return nil, err
	}
	// Rows that were merely deleted, or whose erasure was interrupted, match nothing and are still there.
	rewrites := report.Rows > 0 || description.DeletedRows > 0
	report.Needed = rewrites
	for _, version := range slices.Backward(versions) {
		if !report.Needed && version.Version < description.Version {
			if report.Needed, err = matches(ctx, dataset.AtVersion(version.Version), filter); err != nil {
				return nil, err
			}
		}
	}
	if !rewrites {
		versions = slices.DeleteFunc(versions, func(v wire.VersionInfo) bool { return v.Version >= description.Version })
	}
	report.HeldBy.Indexes, report.HeldBy.FileBases = []string{}, []string{}
	if report.Needed {
		// Lance's own notes are listed as indexes too, and hold no values.
		report.HeldBy.Indexes = slices.DeleteFunc(description.Indexes, func(name string) bool { return strings.HasPrefix(name, "__lance") })
		report.HeldBy.FileBases = description.FileBases
	} else {
		versions = nil
	}
	for _, version := range versions {
		if len(version.Tags) == 0 {
			report.VersionsRemoved = append(report.VersionsRemoved, version.Version)
		}
	}
	return report, report.findKeepers(ctx, dataset, versions)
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

// findKeepers lists the tags of these old versions, and the staged uploads.
func (r *Report) findKeepers(ctx context.Context, dataset *client.Dataset, old []wire.VersionInfo) error {
	held := &r.HeldBy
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
	r.Complete = len(held.Tags)+len(held.SharedRows)+len(held.ExternalObjects)+len(held.StagedUploads)+len(held.Indexes)+len(held.FileBases) == 0
	return err
}

// Run does what was surveyed, and brings the report up to date. If it fails, running it again finishes the job.
func (r *Report) Run(ctx context.Context, dataset *client.Dataset) error {
	if r.Rows > 0 {
		deleted, err := dataset.Delete(ctx, client.Filter(r.Filter))
		if err != nil {
			return err
		}
		r.Rows = deleted.Rows
	}
	compacted, err := dataset.Compact(ctx, client.CompactOptions{PurgeDeleted: true})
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
	old := slices.DeleteFunc(versions, func(v wire.VersionInfo) bool { return v.Version >= r.Version })
	if i := slices.IndexFunc(old, func(v wire.VersionInfo) bool { return len(v.Tags) == 0 }); i >= 0 {
		return fmt.Errorf("the rows are purged, but cleanup kept version %d, which may hold their bytes; "+
			"delete any Lance branch that starts from it, and run this again", old[i].Version)
	}
	return r.findKeepers(ctx, dataset, old)
}
