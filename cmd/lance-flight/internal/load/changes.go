package load

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/wire"
)

// Changes is what a plan does to the version that it looked at.
type Changes struct {
	// Each row of the sources is in one of these. Skipped ones have changed, and SkipExisting leaves them out.
	Added, Updated, Unchanged, Skipped int64
	// Removed counts the dataset's rows whose file is gone.
	Removed int64
	// Changed describes the first row that is updated or skipped, and Gone the first that is removed.
	Changed, Gone string
	// Bytes counts what will be uploaded, and References the blobs that will be sent as URIs.
	Bytes, References int64

	mode    wire.Mode
	parts   []*part
	removal removal
}

// Uploads is how many uploads the changes are sent in. With none there is nothing to do.
func (c *Changes) Uploads() int { return len(c.parts) }

// guarded reports whether what is sent depends on the dataset's rows, and so may follow only the version that was read.
func (p *Plan) guarded() bool {
	o := &p.options.Put
	return o.Upload == "" && o.Mode != wire.Overwrite && o.Mode != wire.Merge
}

func (p *Plan) compares() bool { return p.guarded() && p.target != nil }

// planChanges works out what the dataset lacks.
func (p *Plan) planChanges(ctx context.Context) error {
	earlier := p.parts
	p.Changes = Changes{mode: p.options.Put.Mode}
	if p.guarded() && p.mode == wire.Upsert {
		p.mode = wire.Append // Until a stored row must change, which takes the admin grant.
	}
	if !p.compares() {
		for row := range eachRow(runsOf(p.sheets, func(row *sourceRow) bool { return row.state != absent })) {
			row.state = absent
		}
	} else if err := p.compareAndRename(ctx); err != nil {
		return err
	}
	if p.Removed > 0 {
		if err := p.checkRemoval(ctx); err != nil {
			return err
		}
	}
	if err := p.count(); err != nil {
		return InputError{err}
	}
	if p.compares() && p.mode == wire.Create && p.Added+p.Updated > 0 {
		return p.existsError()
	}
	if err := p.divide(); err != nil {
		return InputError{err}
	}
	p.keepDigests(earlier)
	return p.shelf.fault()
}

func (p *Plan) inState(states ...state) []run {
	return runsOf(p.sheets, func(row *sourceRow) bool { return slices.Contains(states, row.state) })
}

// count refuses changed rows unless the options say what to do with them.
func (p *Plan) count() error {
	p.Added = rowsIn(p.inState(absent))
	p.Unchanged = rowsIn(p.inState(unchanged))
	changed := p.inState(cellsChanged, blobsChanged)
	if len(changed) == 0 {
		return nil
	}
	first := changed[0]
	p.Changed = first.key()
	switch {
	case p.options.SkipExisting:
		p.Skipped = rowsIn(changed)
	case p.options.Update, p.mode == wire.Create:
		p.Updated = rowsIn(changed)
	default:
		return fmt.Errorf("%s: %q has the %s with other content (rows that differ: %d); "+
			"--update replaces them, and --prefix NAME/ adds the sources under names of their own",
			first.place(), p.dataset.Name(), p.Changed, rowsIn(changed))
	}
	return nil
}

// divide sends new and changed rows whole, but without their files if only their cells changed.
func (p *Plan) divide() error {
	fields := p.Schema.Fields()
	if err := p.checkSent(fields); err != nil {
		return err
	}
	addsColumns := p.compares() && p.options.Update && p.Added > 0 && slices.ContainsFunc(p.sheets, p.addsTo)
	if p.Updated+p.Removed == 0 && !addsColumns {
		p.addParts(fields, p.inState(absent))
		if len(p.parts) == 0 && p.target == nil {
			p.parts = []*part{{schema: p.Schema}} // An export without rows still has its columns.
		}
		return nil
	}
	p.mode = wire.Upsert
	for row := range eachRow(p.inState(absent, cellsChanged, blobsChanged)) {
		if err := row.checkUpsertable(); err != nil {
			return err
		}
	}
	p.addParts(fields, p.inState(absent, blobsChanged))
	cells := slices.DeleteFunc(p.Schema.Fields(), func(field arrow.Field) bool {
		return slices.ContainsFunc(p.sheets, func(s *sheet) bool { return s.column(field.Name).holdsFiles() })
	})
	p.addParts(cells, p.inState(cellsChanged))

	var key []arrow.Field
	for _, name := range p.sheets[0].key {
		key = append(key, p.field(name))
	}
	p.addParts(key, runsOf(p.sheets, func(row *sourceRow) bool {
		return p.removal.sendsKeys && !row.differs() && row.kin == paired
	}))
	if len(p.parts) == 0 {
		p.parts = []*part{{schema: arrow.NewSchema(key, nil)}} // A commit needs an upload.
	}
	return nil
}

// checkSent refuses a row that would null a column which only another source has, or repeat a sample of a shard.
func (p *Plan) checkSent(fields []arrow.Field) error {
	isKnown := func(row *sourceRow) bool { return row.state == absent && row.group != nil && len(row.group.stored) > 0 }
	for row := range eachRow(runsOf(p.sheets, isKnown)) {
		if row.group.spansShards() {
			return fmt.Errorf("%s: the dataset has the %s from another shard of that name; "+
				"put this shard alone, with --prefix NAME/", row.place(), row.key())
		}
	}
	if p.Updated == 0 {
		return nil
	}
	for _, changed := range p.inState(cellsChanged, blobsChanged) {
		for _, field := range fields {
			if changed.sheet.listed && changed.sheet.column(field.Name) == nil && !p.Adds(field.Name) {
				return fmt.Errorf("%s lacks the column %q of another source, which an update would set to null; "+
					"give them the same columns, or put them one at a time", changed.sheet.source, field.Name)
			}
		}
	}
	return nil
}

func (p *Plan) existsError() error {
	return wire.Errorf(wire.DatasetExists, "dataset %q exists already", p.dataset.Name())
}
