package load

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/wire"
)

// state is what the dataset has of a source's row.
type state uint8

const (
	absent state = iota
	unchanged
	cellsChanged
	blobsChanged
)

// kin is which other rows have a row's key.
type kin uint8

const (
	alone kin = iota
	// paired rows share it with one stored row, and no other.
	paired
	several
	// keyless rows have an anonymous group.
	keyless
)

// standing is what a comparison found out about a row.
type standing struct {
	state state
	kin   kin
}

// signature is equal for rows with equal content.
type signature struct{ cells, blobs digest }

// sourceRow is a row of a sheet.
type sourceRow struct {
	sheet *sheet
	index int
	standing
	group *group
	signature
}

// storedRow is a row of the dataset that has a source's key, or that a sync may remove.
type storedRow struct {
	address, position uint64
	// group is nil if no source has the key.
	group           *group
	removable, gone bool
	signature
}

// group is the rows with one key. A manifest may list a file twice, and a dataset may hold it twice.
type group struct {
	sources []*sourceRow
	stored  []*storedRow
	// anonymous says that the key is null or only a stand-in, so that a row with other content is another row.
	anonymous bool
	// open says that the rows' contents must be compared.
	open bool
}

// comparison matches the sheets that have one key to the dataset's rows. It reads the keys of all rows, the cells of
// those that match, and has the server hash a blob only where its size or its URI leaves a doubt.
type comparison struct {
	*Plan
	sheets []*sheet
	// cells and blobs are the columns to compare, and adds says that the dataset lacks others.
	cells, blobs []string
	adds         bool
	groups       map[digest]*group
	// stored is in the dataset's order.
	stored []*storedRow
}

// compare gives each row of the sources its state.
func (p *Plan) compare(ctx context.Context) error {
	var compared []string
	for _, first := range p.sheets {
		key := first.key.String()
		if slices.Contains(compared, key) {
			continue
		}
		compared = append(compared, key)
		sheets := slices.DeleteFunc(slices.Clone(p.sheets), func(s *sheet) bool { return s.key.String() != key })
		c := comparison{Plan: p, sheets: sheets}
		if err := c.run(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) run(ctx context.Context) error {
	c.cells, c.blobs, c.adds = c.comparedColumns()
	key := c.sheets[0].key
	if key == nil {
		key = slices.DeleteFunc(slices.Clone(c.cells), func(name string) bool { return isBulky(c.field(name).Type) })
	}
	var err error
	if c.fitsWindow() {
		err = c.compareOpen(ctx, key, func() error { return c.groupStored(ctx, key) })
	} else {
		err = c.compareWindows(ctx, key)
	}
	if err != nil {
		return err
	}
	c.planRemoval(c.stored)
	return c.checkOverlap()
}

// compareOpen has all the sheets open at once. groupStored adds the stored rows to the groups of the sources.
func (c *comparison) compareOpen(ctx context.Context, key []string, groupStored func() error) error {
	for _, s := range c.sheets {
		if !s.open() {
			return c.shelf.fault()
		}
		defer s.close()
	}
	if err := c.groupSources(ctx, key); err != nil {
		return err
	}
	if err := groupStored(); err != nil {
		return err
	}
	for _, g := range c.groups {
		// When another writer makes a load look again, it does not read the same files a second time.
		settled := len(g.stored) == len(g.sources) && !slices.ContainsFunc(g.sources, (*sourceRow).differs)
		g.open = len(g.stored) > 0 && !settled
		if !settled {
			g.reset()
		}
	}
	if err := c.signCells(ctx, c.cells, c.adds); err != nil {
		return err
	}
	for _, column := range c.blobs {
		if err := c.signBlobs(ctx, column); err != nil {
			return err
		}
	}
	for _, g := range c.groups {
		if g.open {
			g.match()
		}
		for _, row := range g.sources {
			row.kin = g.kin()
		}
	}
	return nil
}

// kin counts several stored rows only for a manifest. A file's copies in the dataset are all that file.
func (g *group) kin() kin {
	switch {
	case g.anonymous:
		return keyless
	case len(g.sources) > 1, len(g.stored) > 1 && g.sources[0].sheet.listed:
		return several
	case g.isPlain():
		return paired
	}
	return alone
}

func (r *sourceRow) differs() bool { return r.state != unchanged }

// spansShards reports whether samples of several tars have the key.
func (g *group) spansShards() bool {
	first, last := g.sources[0].sheet, g.sources[len(g.sources)-1].sheet
	return first.aliases != nil && first.source != last.source
}

func (g *group) reset() {
	for _, row := range g.sources {
		row.state = absent
		row.signature = signature{}
	}
}

func isBulky(kind arrow.DataType) bool {
	_, nested := kind.(arrow.NestedType)
	binary, variable := kind.(arrow.BinaryDataType)
	return nested || variable && !binary.IsUtf8()
}

// comparedColumns returns the columns of cells and of files that the dataset has too, and whether it lacks any cells.
func (c *comparison) comparedColumns() (cells, blobs []string, adds bool) {
	for _, field := range c.Schema.Fields() {
		var held *sheetColumn
		for _, s := range c.sheets {
			if column := s.column(field.Name); column != nil {
				held = column
			}
		}
		switch {
		case held == nil:
		case held.holdsFiles() && (c.Adds(field.Name) || c.wantsBlob(field.Name)):
			blobs = append(blobs, field.Name)
		case c.Adds(field.Name):
			adds = true
		case !held.derived:
			cells = append(cells, field.Name)
		}
	}
	return cells, blobs, adds
}

func (c *comparison) groupSources(ctx context.Context, key []string) error {
	c.groups = map[digest]*group{}
	return c.digestCells(ctx, runsOf(c.sheets, everyRow), key, func(row *sourceRow, sum digest) {
		if c.groups[sum] == nil {
			c.groups[sum] = &group{anonymous: row.sheet.key == nil || row.nullKey() != ""}
		}
		row.group = c.groups[sum]
		row.group.sources = append(row.group.sources, row)
	})
}

func (c *comparison) groupStored(ctx context.Context, key []string) error {
	columns, nameColumn := append([]string{}, key...), c.sheets[0].name
	named := c.options.Remove && nameColumn != "" && !c.Adds(nameColumn)
	if named && !slices.Contains(key, nameColumn) {
		columns = append(columns, nameColumn)
	}
	var position uint64
	lost := map[string]bool{}
	for batch, err := range c.pinned.Scan(ctx, client.ScanOptions{Columns: columns, WithRowAddress: true}) {
		if err != nil {
			return err
		}
		addresses := batch.Column(len(columns)).(*array.Uint64)
		for i, sum := range c.digestRows(key, batch.Columns(), addresses.Len()) {
			position++
			row := storedRow{address: addresses.Value(i), position: position, group: c.groups[sum]}
			row.removable = c.options.Remove && c.options.Prefix == ""
			var name string
			if named {
				name = tabular.TextAt(batch.Column(slices.Index(columns, nameColumn)), i)
				row.removable = c.mayRemove(name)
			}
			switch {
			case row.group != nil:
				row.group.stored = append(row.group.stored, &row)
			case row.removable:
				row.gone = true
				if err := c.checkMounted(name, lost); err != nil {
					return err
				}
			default:
				continue
			}
			c.stored = append(c.stored, &row)
		}
	}
	return nil
}

// openRuns and openStored return the rows whose contents must be compared.
func (c *comparison) openRuns() []run {
	return runsOf(c.sheets, func(row *sourceRow) bool { return row.group.open })
}

func (c *comparison) openStored() []*storedRow {
	return slices.DeleteFunc(slices.Clone(c.stored), func(row *storedRow) bool {
		return row.group == nil || !row.group.open
	})
}

// signCells makes every known row differ if the sources add a column.
func (c *comparison) signCells(ctx context.Context, columns []string, adds bool) error {
	if adds {
		for _, row := range c.openStored() {
			row.cells = row.cells.with("lacks a column")
		}
	}
	if adds || len(columns) == 0 {
		return nil
	}
	err := c.digestCells(ctx, c.openRuns(), columns, func(row *sourceRow, sum digest) { row.cells = sum })
	if err != nil {
		return err
	}
	options := client.ScanOptions{Columns: columns, Blobs: wire.BlobSHA256}
	return c.scanStored(ctx, c.openStored(), options, func(rows []*storedRow, batch arrow.RecordBatch) {
		for i, sum := range c.digestRows(columns, batch.Columns(), len(rows)) {
			rows[i].cells = sum
		}
	})
}

// scanStored reads some of the dataset's rows, and gives each batch with the rows that it holds.
func (c *comparison) scanStored(ctx context.Context, rows []*storedRow, options client.ScanOptions,
	visit func([]*storedRow, arrow.RecordBatch),
) error {
	for rest := range slices.Chunk(rows, sheetRows) {
		options.Rows = wire.Selector{}
		for _, row := range rest {
			options.Rows.Addresses = append(options.Rows.Addresses, row.address)
		}
		for batch, err := range c.pinned.Scan(ctx, options) {
			if err != nil {
				return err
			}
			visit(rest[:batch.NumRows()], batch)
			rest = rest[batch.NumRows():]
		}
	}
	return nil
}

// match pairs the rows with equal contents, then those with equal files, and then the others in their order.
func (g *group) match() {
	others := g.pair(g.stored, unchanged, func(s signature) signature { return s })
	if len(others) > 0 && !g.anonymous {
		others = g.pair(others, cellsChanged, func(s signature) signature { return signature{blobs: s.blobs} })
		others = g.pair(others, blobsChanged, func(signature) signature { return signature{} })
	}
	// An upsert sets every row with a key that it is sent.
	if !slices.ContainsFunc(g.sources, (*sourceRow).differs) {
		for _, stored := range others {
			stored.gone = stored.removable
		}
	}
}

// pair gives a state to an absent source for each stored row that is like it, and returns the other stored rows.
func (g *group) pair(stored []*storedRow, found state, likeness func(signature) signature) (others []*storedRow) {
	unmatched := map[signature][]*sourceRow{}
	for _, row := range g.sources {
		// Of a file that the server copies in, only the URI is known to be equal.
		if like := likeness(row.signature); row.state == absent && (found != cellsChanged || !row.ingests()) {
			unmatched[like] = append(unmatched[like], row)
		}
	}
	for _, row := range stored {
		like := likeness(row.signature)
		if alike := unmatched[like]; len(alike) > 0 {
			alike[0].state = found
			unmatched[like] = alike[1:]
		} else {
			others = append(others, row)
		}
	}
	return others
}

// checkOverlap refuses rows without a key if only some are in a dataset that has others too. They may be an edited
// file, whose old rows would stay, or another file, whose rows would be lost.
func (c *comparison) checkOverlap() error {
	known := runsOf(c.sheets, func(row *sourceRow) bool { return !row.differs() })
	if c.sheets[0].key != nil || c.options.SkipExisting || len(known) == 0 {
		return nil
	}
	count := rowsIn(known)
	if count == rowsIn(runsOf(c.sheets, everyRow)) || uint64(count) == c.described.Rows {
		return nil
	}
	return InputError{fmt.Errorf("%s is in %q already, like %d of these rows, and no key tells whether the others are "+
		"new or changed; name one with --on, add only the others with --skip-existing, or add all with --upload NAME",
		known[0].place(), c.dataset.Name(), count)}
}
