package client

import (
	"context"
	"time"

	"github.com/lance-flight/lance-flight/wire"
)

// Delete deletes the selected rows. Listed rows belong to one version, so they need a handle that names it.
func (d *Dataset) Delete(ctx context.Context, rows wire.Selector) (*wire.DeleteResult, error) {
	request := wire.DeleteRequest{At: d.at, Selector: rows, Named: d.named(), Note: d.note}
	return act[wire.DeleteResult](ctx, d.client, "delete", request)
}

// Update gives each column of set, which it adds if need be, the value of an SQL expression over the row as it was.
// The rows are those of a [Filter], or with the zero [wire.Selector] all of them.
func (d *Dataset) Update(ctx context.Context, set map[string]string, rows wire.Selector) (*wire.UpdateResult, error) {
	if rows.Listed() != nil {
		return nil, wire.Errorf(wire.BadRequest, "an update of %q takes a filter, not a list of rows", d.Name())
	}
	request := wire.UpdateRequest{Dataset: d.Name(), Set: set, Filter: rows.Filter, Named: d.named(), Note: d.note}
	return act[wire.UpdateResult](ctx, d.client, "update", request)
}

// CompactOptions holds the settings of Compact.
type CompactOptions struct {
	// PurgeDeleted rewrites every fragment that has a deleted row.
	PurgeDeleted bool
	// PurgeOnly is PurgeDeleted that leaves every other fragment as it is, however small.
	PurgeOnly bool
}

// Compact merges small fragments.
func (d *Dataset) Compact(ctx context.Context, options CompactOptions) (*wire.CompactResult, error) {
	request := wire.CompactRequest{
		Dataset: d.Name(), PurgeDeleted: options.PurgeDeleted, PurgeOnly: options.PurgeOnly,
		Named: d.named(), Note: d.note,
	}
	return act[wire.CompactResult](ctx, d.client, "compact", request)
}

// CleanupOptions holds the settings of Cleanup. A version goes if it is old enough, not among the newest, and untagged.
type CleanupOptions struct {
	// OlderThan is 14 days if nil.
	OlderThan *time.Duration
	// KeepVersions is how many of the newest versions stay. The default is 1.
	KeepVersions uint64
	// DryRun only reports what would be freed.
	DryRun bool
}

// Cleanup removes old versions, the files that only they use, and expired uploads.
func (d *Dataset) Cleanup(ctx context.Context, options CleanupOptions) (*wire.CleanupResult, error) {
	request := wire.CleanupRequest{Dataset: d.Name(), KeepVersions: unlessZero(options.KeepVersions), DryRun: options.DryRun}
	if options.OlderThan != nil {
		age, err := wholeSeconds("older_than_seconds", *options.OlderThan)
		if err != nil {
			return nil, err
		}
		request.OlderThanSeconds = &age
	}
	return act[wire.CleanupResult](ctx, d.client, "cleanup", request)
}

func wholeSeconds(key string, duration time.Duration) (uint64, error) {
	if duration < 0 {
		return 0, wire.Errorf(wire.BadRequest, "%q cannot be negative", key)
	}
	return uint64((duration + time.Second - 1) / time.Second), nil
}

// Tag names a version, which Cleanup then keeps.
func (d *Dataset) Tag(ctx context.Context, tag string, version uint64) (*wire.TagResult, error) {
	request := wire.TagRequest{Dataset: d.Name(), Tag: tag, Version: &version, Named: d.named()}
	return act[wire.TagResult](ctx, d.client, "tag", request)
}

// Untag removes a tag.
func (d *Dataset) Untag(ctx context.Context, tag string) (*wire.TagResult, error) {
	request := wire.TagRequest{Dataset: d.Name(), Tag: tag, Named: d.named()}
	return act[wire.TagResult](ctx, d.client, "untag", request)
}

// Restore makes a new version with the contents of an earlier one.
func (d *Dataset) Restore(ctx context.Context, version uint64) (*wire.VersionResult, error) {
	request := wire.RestoreRequest{Dataset: d.Name(), Version: &version, Named: d.named(), Note: d.note}
	return act[wire.VersionResult](ctx, d.client, "restore", request)
}

// Drop removes the dataset with all its versions.
func (d *Dataset) Drop(ctx context.Context) (*wire.DropResult, error) {
	request := wire.DropRequest{Dataset: d.Name(), Named: d.named()}
	return act[wire.DropResult](ctx, d.client, "drop", request)
}

// DropColumns makes a new version without some columns.
func (d *Dataset) DropColumns(ctx context.Context, columns ...string) (*wire.VersionResult, error) {
	request := wire.DropColumnsRequest{Dataset: d.Name(), Columns: columns, Named: d.named(), Note: d.note}
	return act[wire.VersionResult](ctx, d.client, "drop_columns", request)
}

// RenameColumns makes a new version in which each key of names is called by its value.
func (d *Dataset) RenameColumns(ctx context.Context, names map[string]string) (*wire.VersionResult, error) {
	request := wire.RenameColumnsRequest{Dataset: d.Name(), Columns: names, Named: d.named(), Note: d.note}
	return act[wire.VersionResult](ctx, d.client, "rename_columns", request)
}

// VerifyOptions holds the settings of Verify.
type VerifyOptions struct {
	// Deep also reads every byte and compares it with its checksum.
	Deep bool
}

// Verify checks that every file and blob of the handle's version exists and decodes.
func (d *Dataset) Verify(ctx context.Context, options VerifyOptions) (*wire.VerifyResult, error) {
	return act[wire.VerifyResult](ctx, d.client, "verify", wire.VerifyRequest{At: d.at, Deep: options.Deep})
}
