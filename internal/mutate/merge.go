package mutate

import (
	"context"
	"slices"

	"github.com/lance-flight/lance-flight/commit"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/draft"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/edit"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/wire"
)

// merge sets columns of the rows that its patches name. A row that was deleted since the put stays so.
type merge struct {
	*join
	// indexes and read are made when they are first needed.
	indexes map[*patch]*keyIndex
	read    *scan.Table
}

// newMerge refuses two patches that set the same column, since a row may be in both.
func newMerge(j *join) (*merge, error) {
	for i, p := range j.patches {
		if slices.ContainsFunc(j.patches[:i], p.overlaps) {
			at := slices.IndexFunc(j.Uploads, func(upload *draft.Upload) bool { return upload.Schema == p.schema })
			return nil, wire.Errorf(wire.BadRequest, "upload %q sets a column that an earlier one does, but their keys or "+
				"other columns differ; commit them one after the other", j.Uploads[at].Name)
		}
	}
	return &merge{join: j, indexes: map[*patch]*keyIndex{}}, nil
}

// planMerge returns the change that a merge upload makes to the table whose rows it names, or nil for none.
func (d *Dataset) planMerge(ctx context.Context, files *draft.Draft, table *scan.Table, upload *draft.Upload,
) (*edit.Change, error) {
	j, err := d.newJoin(commit.Join{Uploads: []*draft.Upload{upload}, Counts: &commit.Counts{}}, files)
	if err != nil {
		return nil, err
	}
	return (&merge{join: j, indexes: map[*patch]*keyIndex{}, read: table}).plan(ctx, table)
}

func (m *merge) plan(ctx context.Context, table *scan.Table) (*edit.Change, error) {
	schema, err := m.schemaAfter(table)
	if err != nil {
		return nil, err
	}
	account := m.dataset.Engine.Budget.NewAccount(ctx)
	defer account.Close()
	if err := account.Acquire(ctx, m.memory(table)); err != nil {
		return nil, err
	}
	for _, p := range m.patches {
		if p.matches, err = m.match(ctx, account, table, p); err != nil {
			return nil, err
		}
	}
	change, err := m.setColumns(ctx, m.destination(account, table, schema), table, schema, m.patches)
	if err != nil {
		return nil, err
	}
	*m.Counts = commit.Counts{}
	for _, touched := range change.Touched {
		m.Counts.Updated += touched.GetCardinality()
	}
	return m.finish(change, table, schema), nil
}

func (m *merge) match(ctx context.Context, account *budget.Account, table *scan.Table, p *patch) (_ matches, err error) {
	if p.on.IsPosition() && m.read == nil {
		if m.read, err = m.dataset.Table(ctx, wire.At{Version: &m.ReadVersion}); err != nil {
			return nil, err
		}
	}
	stable := table.Manifest.WriterFlags.Has(lance.FlagStableRowIDs)
	if p.on.IsPosition() && (p.on[0] == wire.RowAddress || !stable) {
		return m.dataset.matchMoved(ctx, &p.stagedRows, m.read, table)
	}
	if m.indexes[p] == nil {
		index, err := m.index(ctx, account, table, p)
		if err != nil {
			return nil, err
		}
		m.indexes[p] = index
	}
	return m.indexes[p].match(ctx, account, table, table.Manifest.Fragments, m.dataset.Log.Store.Workers())
}

// index also refuses a stable row id that the read version lacks. Other keys were looked for by their puts.
func (m *merge) index(ctx context.Context, account *budget.Account, table *scan.Table, p *patch) (*keyIndex, error) {
	index, err := newKeyIndex(ctx, table, &p.stagedRows)
	if err != nil || !p.on.IsPosition() {
		return index, err
	}
	found, err := index.match(ctx, account, m.read, m.read.Manifest.Fragments, m.dataset.Log.Store.Workers())
	if err != nil {
		return nil, err
	}
	return index, p.requireMatched(ctx, m.read, found)
}
