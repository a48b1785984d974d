// Package diff compares two versions of a dataset, by key and by content.
//
//	columns     are paired across the versions, through renames
//	fragments   rule out, from the manifests, the rows and columns that lie in the same files
//	keys        match the rows that are left
//	values      of matched rows are compared by their hashes, a few thousand rows at a time
//	blobs       are compared by where they lie, and by their bytes only if that does not settle it
package diff

import (
	"context"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

// side is one of the two versions. Either may be the later one.
type side int

const (
	from side = iota
	to
)

var sides = [...]side{from, to}

// stepRows is how many rows are read at a time.
const stepRows = 16384

// Diff is a comparison that is ready to run. It is not safe for concurrent use.
type Diff struct {
	ctx     context.Context
	engine  *scan.Engine
	history *history.History
	account *budget.Account

	tables  [2]*scan.Table
	columns []*column
	key     []*column
	schema  *arrow.Schema
	// shared has, for each fragment that both versions hold, whether each column lies in the same files.
	shared map[lance.FragmentID][]bool
}

// Open finds a plan's versions and its key, and reads no rows. The caller closes the diff.
func Open(ctx context.Context, engine *scan.Engine, h *history.History, plan *ticket.Plan) (*Diff, error) {
	d := &Diff{ctx: ctx, engine: engine, history: h, account: engine.Budget.NewAccount(ctx)}
	for s, at := range [2]wire.At{from: {Version: &plan.Diff.From}, to: plan.At} {
		snapshot, err := h.Find(ctx, at)
		if err != nil {
			return nil, err
		}
		if d.tables[s], err = engine.Table(h, snapshot); err != nil {
			return nil, err
		}
	}
	if err := d.pairColumns(); err != nil {
		return nil, err
	}
	if err := d.findKey(plan.Diff.On); err != nil {
		return nil, err
	}
	d.schema = resultSchema(d.key, map[string]string{
		wire.VersionKey: strconv.FormatUint(d.tables[to].Version(), 10), wire.SnapshotKey: d.tables[to].ID,
	})
	return d, nil
}

// At returns what pins a diff to the same version.
func (d *Diff) At() wire.At { return d.tables[to].At() }

// Schema returns the schema of every record.
func (d *Diff) Schema() *arrow.Schema { return d.schema }

// Close returns the budget that the diff holds.
func (d *Diff) Close() { d.account.Close() }

// Each visits the records in turn. A visit that keeps its record retains it.
func (d *Diff) Each(visit func(arrow.RecordBatch) error) error {
	rows, err := d.candidates()
	if err != nil {
		return err
	}
	shares, err := d.reserve(matchBytes * (rows[from].count() + rows[to].count()))
	if err != nil {
		return err
	}
	for share := range uint64(shares) {
		matches, err := d.match(rows, func(key digest) bool { return key[0]%uint64(shares) == share })
		if err != nil {
			return err
		}
		for step := range slices.Chunk(matches, stepRows) {
			if err := d.report(step, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

// reserve takes memory for the keys, and returns in how many shares they must be matched to fit it. It holds that
// memory for long, so it waits for no more than other calls can spare.
func (d *Diff) reserve(bytes int64) (shares int64, err error) {
	const leastPart = 16
	for shares = 1; bytes/shares > max(d.engine.Budget.Limit()/leastPart, matchBytes*stepRows); shares++ {
		if d.account.TryAcquire(bytes / shares) {
			return shares, nil
		}
	}
	return shares, d.account.Acquire(d.ctx, bytes/shares)
}

// read visits some columns of the listed rows, in their order. first is the place in the list of a record's first row.
func (d *Diff) read(ctx context.Context, s side, columns []*column, addresses []uint64,
	visit func(record arrow.RecordBatch, first int) error,
) error {
	if len(addresses) == 0 {
		return nil
	}
	plan := &ticket.Plan{Rows: ticket.Rows{List: addresses, By: ticket.ByAddress}}
	for _, c := range columns {
		plan.Columns = append(plan.Columns, ticket.Column{Name: c.names[s]})
	}
	stream, err := d.tables[s].Read(ctx, plan, scan.Options{Account: d.account})
	if err != nil {
		return err
	}
	defer stream.Close()
	rows := 0
	return stream.Each(func(record arrow.RecordBatch) error {
		first := rows
		rows += int(record.NumRows())
		return visit(record, first)
	})
}
