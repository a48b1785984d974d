package mutate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lance-flight/lance-flight/commit"
	"github.com/lance-flight/lance-flight/internal/draft"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/edit"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

// upsert gives stored rows the values of the staged ones with their keys, and adds the staged rows that are left.
type upsert struct {
	*join
	// staged is the rows of all the patches, one patch after the other. No key is in two of them.
	staged stagedRows
	index  *keyIndex
	// fragments keeps each new fragment for when the upsert is planned again.
	fragments map[fingerprint]lance.Fragment
}

func newUpsert(j *join) (*upsert, error) {
	u := &upsert{join: j, staged: stagedRows{on: j.patches[0].on}, fragments: map[fingerprint]lance.Fragment{}}
	for _, p := range j.patches {
		if !slices.Equal(p.on, u.staged.on) {
			return nil, wire.Errorf(wire.BadRequest, "the uploads of one upsert need one key, and these have both %s and %s",
				u.staged.on, p.on)
		}
		for _, part := range p.parts {
			u.staged.addPart(part)
		}
	}
	return u, nil
}

func (u *upsert) plan(ctx context.Context, head *history.Snapshot) (*commit.Change, error) {
	table, err := u.tableAt(head)
	if err != nil {
		return nil, err
	}
	change, err := u.planRows(ctx, table)
	if err != nil {
		return nil, err
	}
	if !head.Exists() {
		return u.creating(change, table), nil
	}
	if change == nil {
		return nil, nil
	}
	planned := u.dataset.unlessMoreThanAppends(head, change)
	onlyAppends := planned.StillRight
	planned.StillRight = func(ctx context.Context, later *history.Snapshot) (bool, error) {
		if only, err := onlyAppends(ctx, later); err != nil || !only {
			return false, err
		}
		return u.leavesAlone(ctx, later, len(head.Manifest.Fragments))
	}
	return planned, nil
}

// tableAt returns the table to plan for. One that does not exist is that of the first upload, without rows.
func (u *upsert) tableAt(head *history.Snapshot) (*scan.Table, error) {
	table, err := u.dataset.tableOrEmpty(head)
	if err == nil && !head.Exists() {
		table.Manifest.Schema = u.Uploads[0].Schema
		table.Manifest.DataFormat = u.Uploads[0].Format
	}
	for _, upload := range u.Uploads {
		if err != nil {
			break
		}
		if fault := upload.CheckKey(table.Manifest.Schema); fault != nil {
			err = u.dataset.Log.Conflict("%v", fault)
		}
	}
	return table, err
}

// creating turns a change of the empty table, which may be nil, into one that makes it.
func (u *upsert) creating(change *edit.Change, empty *scan.Table) *commit.Change {
	change = cmp.Or(change, &edit.Change{Bases: u.Uploads[0].Bases})
	return &commit.Change{
		Change: edit.Change{
			Operation: lance.OpOverwrite, Schema: cmp.Or(change.Schema, empty.Manifest.Schema), Format: empty.Manifest.DataFormat,
			Added: change.Added, Bases: change.Bases, StableRowIDs: u.wantsStableRowIDs(),
		},
		StillRight: func(_ context.Context, later *history.Snapshot) (bool, error) { return !later.Exists(), nil },
	}
}

func (u *upsert) wantsStableRowIDs() bool {
	return slices.ContainsFunc(u.Uploads, func(upload *draft.Upload) bool { return upload.StableRowIDs })
}

// leavesAlone reports whether the fragments from a place on, which were appended, have no row to update or delete.
func (u *upsert) leavesAlone(ctx context.Context, head *history.Snapshot, from int) (bool, error) {
	table, err := u.dataset.Engine.Table(u.dataset.Log.History, head)
	if err != nil || from == len(head.Manifest.Fragments) {
		return true, err
	}
	account := u.dataset.Engine.Budget.NewAccount(ctx)
	defer account.Close()
	appended := head.Manifest.Fragments[from:]
	found, err := u.index.match(ctx, account, table, appended, u.dataset.Log.Store.Workers())
	if err != nil || len(found) > 0 {
		return false, err
	}
	missing, err := u.deletable(ctx, table, &wire.Part{From: uint64(lance.Address(appended[0].ID, 0))})
	return err == nil && missing.count() == 0, err
}

// deletable returns the rows of a part of the table, or of all of it, that go unless their key was sent.
func (u *upsert) deletable(ctx context.Context, table *scan.Table, part *wire.Part) (*rowSet, error) {
	if u.DeleteMissing == nil {
		return newRowSet(table), nil
	}
	rows, err := selectRows(ctx, table, ticket.Rows{Filter: &ticket.Filter{Text: *u.DeleteMissing}, Part: part})
	if err != nil {
		return nil, fmt.Errorf(`"delete_missing": %w`, err)
	}
	return rows, nil
}

func (s *rowSet) remove(found matches) {
	for id, offsets := range s.offsets {
		for _, m := range found[id] {
			offsets.Remove(m.offset)
		}
		if offsets.IsEmpty() {
			delete(s.offsets, id)
		}
	}
}

// planRows returns nil if no row and no column changes.
func (u *upsert) planRows(ctx context.Context, table *scan.Table) (*edit.Change, error) {
	schema, err := u.schemaAfter(table)
	if err != nil {
		return nil, err
	}
	// The filter draws on an account of its own, which must not have to wait for this one.
	going, err := u.deletable(ctx, table, nil)
	if err != nil {
		return nil, err
	}
	account := u.dataset.Engine.Budget.NewAccount(ctx)
	defer account.Close()
	if err := account.Acquire(ctx, u.memory(table)); err != nil {
		return nil, err
	}
	if u.index == nil {
		index, err := newKeyIndex(ctx, table, &u.staged)
		if err != nil {
			return nil, err
		}
		u.index = index
	}
	found, err := u.index.match(ctx, account, table, table.Manifest.Fragments, u.dataset.Log.Store.Workers())
	if err != nil {
		return nil, err
	}
	going.remove(found)
	inserted := u.staged.unmatched(found)
	if err := u.checkRequired(schema, inserted); err != nil {
		return nil, err
	}
	*u.Counts = commit.Counts{Inserted: uint64(len(inserted)), Deleted: going.count()}
	inPlace, moved := u.share(table, found)
	destination := u.destination(account, table, schema)
	change, err := u.setColumns(ctx, destination, table, schema, inPlace)
	if err != nil {
		return nil, err
	}
	if change.Added, err = u.writeRows(ctx, destination, table, schema, moved, inserted); err != nil {
		return nil, err
	}
	if change.InsertedKeys, err = u.filterOf(ctx, table, inserted); err != nil {
		return nil, err
	}
	for _, row := range moved {
		going.of(row.from.Fragment()).Add(row.from.Offset())
	}
	if len(moved) > 0 {
		change.MovedFields = idsOf(schema.Fields...)
	}
	change.StableRowIDs = u.wantsStableRowIDs()
	if err := u.dataset.deleteRows(ctx, going, change); err != nil {
		return nil, err
	}
	return u.finish(change, table, schema), nil
}

// checkRequired refuses a new row without a column that cannot be null.
func (u *upsert) checkRequired(schema *lance.Schema, inserted []uint64) error {
	var checked *draft.Upload
	for _, row := range inserted {
		upload := u.staged.parts[u.staged.partOf(row)].upload
		if upload == checked {
			continue
		}
		checked = upload
		for _, field := range schema.Fields {
			if !field.Nullable && upload.Schema.Field(field.Name) == nil {
				return wire.Errorf(wire.SchemaMismatch, "%s has a new key, but column %q was not sent and is not nullable",
					u.staged.name(row), field.Name)
			}
		}
	}
	return nil
}

// share divides the matched rows into those that get their values in place, as their patches' matches, and those that
// move to a new fragment. Moving costs only as much as the rows sent, but a blob that moves must be linked, which on a
// bucket copies the object that holds it. So rows stay in place if they keep blobs and are sent none.
func (u *upsert) share(table *scan.Table, found matches) (inPlace []*patch, moved []newRow) {
	first := uint64(0)
	for _, p := range u.patches {
		stays := holdsBlobs(table.Manifest.Schema.Fields) && !holdsBlobs(p.columns) && !slices.ContainsFunc(inPlace, p.overlaps)
		p.matches = matches{}
		for id, inFragment := range found {
			for _, m := range inFragment {
				if len(p.columns) == 0 || m.patchRow < first || m.patchRow >= first+p.rows {
					continue
				}
				u.Counts.Updated++
				if stays {
					p.matches[id] = append(p.matches[id], match{m.offset, m.patchRow - first})
				} else {
					moved = append(moved, newRow{lance.Address(id, m.offset), m.patchRow})
				}
			}
		}
		if stays {
			inPlace = append(inPlace, p)
		}
		first += p.rows
	}
	return inPlace, moved
}

func holdsBlobs(fields []*lance.Field) bool {
	return slices.ContainsFunc(fields, func(field *lance.Field) bool { return field.IsBlob() || holdsBlobs(field.Children) })
}

// filterOf returns the keys that are inserted as Lance's upserts look for them, which they do only on a primary key.
func (u *upsert) filterOf(ctx context.Context, table *scan.Table, inserted []uint64) (*lance.KeyFilter, error) {
	schema := table.Manifest.Schema
	if !slices.Equal(u.staged.on, schema.PrimaryKey()) {
		return nil, nil
	}
	filter := lance.NewKeyFilter(fieldsNamed(schema, u.staged.on))
	if filter == nil || len(inserted) == 0 {
		return filter, nil
	}
	return filter, u.staged.eachKey(ctx, table, func(keys *keyBatch, first uint64) error {
		for ; len(inserted) > 0 && inserted[0] < first+uint64(keys.Len()); inserted = inserted[1:] {
			filter.Add(func(part int) []byte { return keys.Columns[part].Bytes(int(inserted[0] - first)) })
		}
		return nil
	})
}
