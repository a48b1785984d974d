// Package mutate works out changes against a snapshot, and hands them to the commit: deletes, merges, upserts,
// updates, compaction, column changes, restores and tags.
package mutate

import (
	"bytes"
	"context"

	"github.com/lance-flight/lance-flight/commit"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/draft"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/ingest"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/edit"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/wire"
)

// Dataset is one dataset, and what changing it takes.
type Dataset struct {
	Log    *commit.Log
	Engine *scan.Engine
	Drafts *draft.Running
}

// Table opens a version of the dataset: by default, the latest. The name in at is not looked at.
func (d *Dataset) Table(ctx context.Context, at wire.At) (*scan.Table, error) {
	snapshot, err := d.Log.History.Find(ctx, at)
	if err != nil {
		return nil, err
	}
	return d.Engine.Table(d.Log.History, snapshot)
}

// tableOrEmpty opens a snapshot, or a table of its own without columns if the dataset does not exist. Staged files can
// be read through either.
func (d *Dataset) tableOrEmpty(head *history.Snapshot) (*scan.Table, error) {
	if !head.Exists() {
		head = &history.Snapshot{Manifest: &lance.Manifest{Schema: &lance.Schema{}, DataFormat: lance.Format22}}
	}
	return d.Engine.Table(d.Log.History, head)
}

// tableWith opens a manifest that is not stored, and was derived from a table's.
func (d *Dataset) tableWith(table *scan.Table, m *lance.Manifest) (*scan.Table, error) {
	return d.Engine.Table(d.Log.History, &history.Snapshot{Manifest: m, File: table.File})
}

// Begin starts a draft, which must be ended.
func (d *Dataset) Begin() *draft.Draft { return d.Drafts.Begin(d.Log.Folder) }

// Destination returns where a draft's files are written.
func (d *Dataset) Destination(files *draft.Draft, account *budget.Account) ingest.Destination {
	return ingest.Destination{Draft: files, Scheduler: d.Engine.Scheduler, Account: account}
}

// planner is a [commit.Planner] that reads the table, and returns nil for no change.
type planner func(ctx context.Context, table *scan.Table) (*edit.Change, error)

// pastAppends gives a planner's changes the rule that appends, and nothing else, may come first. That a long change
// need not be planned again after each append is what lets it through beside busy writers.
func (d *Dataset) pastAppends(plan planner) commit.Planner {
	return func(ctx context.Context, planned *history.Snapshot) (*commit.Change, error) {
		table, err := d.Engine.Table(d.Log.History, planned)
		if err != nil {
			return nil, err
		}
		change, err := plan(ctx, table)
		if err != nil || change == nil {
			return nil, err
		}
		return d.unlessMoreThanAppends(planned, change), nil
	}
}

func (d *Dataset) unlessMoreThanAppends(planned *history.Snapshot, change *edit.Change) *commit.Change {
	stillRight := func(ctx context.Context, head *history.Snapshot) (bool, error) {
		if change.FirstFragmentID > 0 && head.Manifest.NextFragmentID() > change.FirstFragmentID {
			return false, nil
		}
		if only, err := d.Log.History.OnlyAppends(ctx, planned, head); err != nil || !only || change.Schema == nil {
			return only, err
		}
		// Even an append can loosen a column, or use up field ids.
		before, now := planned.Manifest, head.Manifest
		return before.NextFieldID() == now.NextFieldID() && bytes.Equal(before.Schema.Marshal(), now.Schema.Marshal()), nil
	}
	return &commit.Change{Change: *change, StillRight: stillRight}
}
