package query

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/sql"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

// bindGroups makes the groups of the rows that pass WHERE the statement's table, and HAVING its condition. DISTINCT
// groups those once more. It returns the scope over the last of them.
func (q *Query) bindGroups(rows *sql.Scope) (*sql.Scope, error) {
	scope := rows
	if q.parsed.Aggregates {
		keys, err := q.groupKeys(rows)
		if err != nil {
			return nil, err
		}
		if scope, err = q.regroup(rows.GroupBy, keys, q.parsed.Having); err != nil {
			return nil, err
		}
	}
	if !q.parsed.Distinct {
		return scope, nil
	}
	items := make([]sql.Expr, len(q.outputs))
	for i, out := range q.outputs {
		items[i] = out.Expr
	}
	return q.regroup(scope.Distinct, items, nil)
}

// groupKeys resolves the aliases and numbers of GROUP BY. Unlike in ORDER BY, a column wins over an alias.
func (q *Query) groupKeys(rows *sql.Scope) ([]sql.Expr, error) {
	keys, names := slices.Clone(q.parsed.GroupBy), q.outputNames()
	for i, key := range keys {
		named, err := sql.Output("GROUP BY", key, names)
		if err != nil {
			return nil, err
		}
		if named >= 0 && rows.ColumnPath(key) == nil {
			keys[i] = q.outputs[named].Expr
		}
	}
	return keys, nil
}

// regroup replaces the statement's selection with its groups, and binds the outputs over those.
func (q *Query) regroup(
	by func([]sql.Expr) (*sql.Grouping, error), keys []sql.Expr, having sql.Expr,
) (*sql.Scope, error) {
	grouping, err := by(keys)
	if err != nil {
		return nil, err
	}
	q.scopes = append(q.scopes, grouping.Scope)
	q.table = &groupTable{grouping: grouping, from: q.selection, maxBytes: WorkingBytes(q.engine.budget)}
	q.columns = &columns{}
	q.where = nil
	if err := q.bindValues(grouping.Scope); err != nil {
		return nil, err
	}
	grouping.Aliases = q.parsed.Items
	if having != nil {
		q.where, err = q.columns.filter(grouping.Scope, having)
	}
	return grouping.Scope, err
}

// groupTable is the groups of a selection. Its first read works them out, and a group's address is its number.
type groupTable struct {
	grouping *sql.Grouping
	from     selection
	maxBytes int64
	groups   *sql.Groups
}

func (t *groupTable) load(ctx context.Context, account *budget.Account) error {
	var paid int64
	t.groups = t.grouping.Start(func(held int64) error {
		switch {
		case held > t.maxBytes:
			return wire.Errorf(wire.TooLarge, "GROUP BY or DISTINCT needs more than the %d bytes that groups may use "+
				"under this server's memory limit; filter the rows, or group them in Trino", t.maxBytes)
		case held <= paid:
			return nil
		}
		payment := max(held-paid, paymentBytes)
		paid += payment
		return account.Acquire(ctx, payment)
	})
	add := func(batch arrow.RecordBatch) error { return t.groups.Add(ctx, batch) }
	if dataset, ok := t.from.table.(*datasetTable); ok && t.from.where == nil && t.grouping.OnlyCountsRows() {
		return add(array.NewRecordBatch(noColumns, nil, int64(dataset.Rows())))
	}
	if err := t.from.table.read(ctx, t.from.plan(t.grouping.Columns()), account, add); err != nil {
		return err
	}
	// The lists of all groups and of those that pass HAVING take the place of the hash table.
	account.Release(paid - t.groups.Finish() - 2*addressBytes*int64(t.groups.Len()))
	return nil
}

func (t *groupTable) read(ctx context.Context, plan *ticket.Plan, account *budget.Account, emit emitBatch) (err error) {
	if t.groups == nil {
		err = t.load(ctx, account)
	}
	addresses := plan.Rows.List
	if err == nil && addresses == nil {
		addresses, err = t.passing(ctx, plan.Rows.Filter)
	}
	if err != nil {
		return err
	}
	return t.each(ctx, plan.Columns, ticket.Within(plan.Window, addresses), emit)
}

// passing returns the addresses of the groups that pass a filter, which may be nil.
func (t *groupTable) passing(ctx context.Context, filter *ticket.Filter) ([]uint64, error) {
	all := make([]uint64, t.groups.Len())
	for i := range all {
		all[i] = uint64(i)
	}
	if filter == nil {
		return all, nil
	}
	found := &passingRows{ctx: ctx, filter: filter}
	err := t.each(ctx, filter.Inputs, all, found.test)
	return found.addresses, err
}

// each gives the address, and then some columns, of some groups.
func (t *groupTable) each(ctx context.Context, columns []ticket.Column, addresses []uint64, emit emitBatch) error {
	var names []string
	for _, column := range columns {
		if column.Name != lance.RowAddrColumn {
			names = append(names, column.Name)
		}
	}
	for len(addresses) > 0 {
		batch, err := t.groups.Batch(ctx, names, addresses)
		if err != nil {
			return err
		}
		rows := batch.NumRows()
		buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(addresses[:rows]))}
		numbers := array.MakeFromData(array.NewData(addressField.Type, int(rows), buffers, nil, 0, 0))
		schema := arrow.NewSchema(slices.Insert(batch.Schema().Fields(), 0, addressField), nil)
		arrays := append([]arrow.Array{numbers}, batch.Columns()...)
		if err := emit(array.NewRecordBatch(schema, arrays, rows)); err != nil {
			return err
		}
		addresses = addresses[rows:]
	}
	return nil
}
