package load

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/wire"
)

// manifest is a table in which some columns hold files, or say where they are.
type manifest struct {
	*tabular.Table
	plan *Plan
	// roots holds the folder that was given, for each shard that was found in one.
	roots map[string]string
	// pathColumn lists the files of blobColumn, and stays beside it.
	pathColumn, blobColumn string
	// listed holds the columns of paths, or of lists of them, that turn into blobs. It says whether their names stay.
	listed   map[string]bool
	embedded payloadFile
}

// readManifests reads the sources as one table. It keeps their columns, and adds the blobs that they list.
func (p *Plan) readManifests(ctx context.Context, sources []string) error {
	if len(sources) == 0 {
		return nil
	}
	m := manifest{plan: p, roots: map[string]string{}, listed: map[string]bool{}}
	files, err := m.filesOf(ctx, sources)
	if err != nil {
		return err
	}
	if m.Table, err = tabular.Open(ctx, files, p.tableOptions()); err != nil {
		return err
	}
	defer m.Close()
	defer m.embedded.close()
	p.Notes = append(p.Notes, m.Notes...)
	if len(m.Shards) == 0 {
		return fmt.Errorf("%s: there are no rows, only the columns %q", sources[0], tabular.NamesOf(m.Schema.Fields()))
	}
	if err := m.chooseColumns(ctx); err != nil {
		return err
	}
	for _, shard := range m.Shards {
		if err := m.addShard(ctx, shard); err != nil {
			return fmt.Errorf("%s: %w", shard.Path, err)
		}
	}
	return nil
}

// tableOptions has values read as the dataset's types, and paths as text.
func (p *Plan) tableOptions() tabular.Options {
	options := p.options.Table
	options.Format = p.tableFormat()
	options.LikelyNames = pathColumnNames
	options.Known = map[string]arrow.DataType{}
	options.Paths = slices.Clone(p.options.Put.BlobColumns)
	if p.options.PathColumn != "" {
		options.Paths = append(options.Paths, p.options.PathColumn)
	}
	if p.target == nil {
		return options
	}
	for _, field := range p.target.Fields() {
		options.Known[field.Name] = asPaths(field)
		if tabular.HoldsBlob(field) {
			options.Paths = append(options.Paths, field.Name)
		}
	}
	if p.options.Put.Mode.Rule().Keyed {
		options.Replaced = append(tabular.NamesOf(p.target.Fields()), p.options.PathColumn)
	}
	return options
}

// tableFormat returns the format of tables that was asked for, or "".
func (p *Plan) tableFormat() tabular.Format { return tabular.FormatOf("." + p.options.Format) }

// asPaths returns a field's type with text in place of its blobs.
func asPaths(field arrow.Field) arrow.DataType {
	if tabular.IsBlob(field) {
		return arrow.BinaryTypes.String
	}
	return tabular.MapChildren(field.Type, func(_ int, child arrow.Field) arrow.Field {
		if tabular.HoldsBlob(child) {
			child = arrow.Field{Name: child.Name, Type: asPaths(child), Nullable: true}
		}
		return child
	})
}

func isMedia(field arrow.Field) bool { return tabular.IsMedia(field.Type) }

// chooseColumns settles which columns list files.
func (m *manifest) chooseColumns(ctx context.Context) error {
	p, hasBlobs := m.plan, false
	for _, field := range m.Schema.Fields() {
		stored, _ := p.targetField(field.Name)
		if err := p.checkClasses(field); err != nil {
			return fmt.Errorf("%s: %w", m.Shards[0].Path, err)
		}
		if slices.Contains(p.options.Put.BlobColumns, field.Name) {
			m.listed[field.Name] = false
		}
		hasBlobs = hasBlobs || p.wantsBlob(field.Name) || tabular.HoldsBlob(field) || tabular.Holds(field, isMedia) ||
			(stored.Type != nil && tabular.HoldsBlob(stored) && !holdsListsOfText(field.Type))
	}
	m.pathColumn = p.options.PathColumn
	if m.pathColumn == "" && !p.options.NoBlobs && !p.options.Merging {
		if err := m.guessColumns(ctx, hasBlobs); err != nil {
			return err
		}
	}
	if m.pathColumn == "" {
		return nil
	}
	return m.settlePathColumn()
}

func (m *manifest) settlePathColumn() (err error) {
	column := m.pathColumn
	fields, found := m.Schema.FieldsByName(column)
	switch {
	case !found:
		return fmt.Errorf("%s: --path-column: there is no column %q%s",
			m.Shards[0].Path, column, wire.Hint(column, tabular.NamesOf(m.Schema.Fields())))
	case holdsListsOfText(fields[0].Type):
		m.listed[column] = true
		m.pathColumn = ""
	case !tabular.IsText(fields[0].Type):
		return fmt.Errorf("%s: --path-column: column %q is %s, not text", m.Shards[0].Path, column, fields[0].Type)
	case m.plan.wantsBlob(column):
		m.pathColumn = ""
	default:
		m.blobColumn, err = m.plan.blobColumn()
		if m.blobColumn == column {
			m.listed[column] = false
			m.pathColumn = ""
		}
	}
	return err
}

// guessColumns takes each list that plainly is of files, and unless the table has blobs then, one column of paths.
func (m *manifest) guessColumns(ctx context.Context, hasBlobs bool) error {
	p := m.plan
	verdicts, err := m.judgeColumns(ctx, !hasBlobs)
	if err != nil {
		return err
	}
	var hasLists bool
	for _, field := range m.Schema.Fields() {
		stored, exists := p.targetField(field.Name)
		_, chosen := m.listed[field.Name]
		if !chosen && !exists && holdsListsOfText(field.Type) && verdicts[field.Name].isPlain() {
			m.listed[field.Name] = true
		}
		hasLists = hasLists || m.listed[field.Name] || (exists && tabular.HoldsBlob(stored))
	}
	if hasBlobs {
		return nil
	}
	m.pathColumn, err = m.guessPathColumn(verdicts, hasLists)
	switch {
	case !errors.Is(err, errNoPaths):
	case hasLists, p.options.Put.Mode == wire.Upsert:
		return nil
	case m.isParquet() && (p.target == nil || !slices.ContainsFunc(p.target.Fields(), tabular.IsBlob)):
		p.note("no column lists or holds files, so there are no blobs; --blob-columns makes them of bytes or paths")
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", m.Shards[0].Path, err)
	}
	return nil
}

func (m *manifest) isParquet() bool {
	return m.plan.tableFormat() == tabular.Parquet || tabular.FormatOf(m.Shards[0].Path) == tabular.Parquet
}

func (m *manifest) locatorOf(shard *tabular.Shard) *locator {
	return newLocator(shard.Path, m.roots[shard.Path], m.plan.options.RelativeTo)
}

func (m *manifest) addShard(ctx context.Context, shard *tabular.Shard) error {
	files := m.locatorOf(shard)
	if err := m.checkHeader(shard, *files); err != nil {
		return err
	}
	for batch, err := range shard.Batches(ctx) {
		if err != nil {
			return err
		}
		s := &sheet{source: shard.Path, place: batch.Place, listed: true}
		for i, field := range shard.Schema.Fields() {
			l := linker{manifest: m, files: files, sheet: s, column: field.Name}
			if err := l.addColumn(ctx, field, batch.Column(i)); err != nil {
				return err
			}
		}
		if paths := s.column(m.pathColumn); paths != nil && m.pathColumn != "" {
			l := linker{manifest: m, files: files, sheet: s, column: m.pathColumn}
			contents, err := l.contentsOf(paths.values, nil, sameRow)
			if err != nil && m.plan.options.PathColumn == "" {
				return fmt.Errorf("%w; if the column is only text, pass --no-blobs", err)
			}
			if err != nil {
				return err
			}
			blobs := sheetColumn{field: client.BlobField(m.blobColumn), contents: contents, named: true}
			s.columns = append(s.columns, blobs)
			s.name = m.pathColumn
			s.key = wire.Key{m.pathColumn}
		}
		if err := m.plan.shelveSheet(s, int(batch.NumRows())); err != nil {
			return err
		}
	}
	return nil
}

// checkHeader refuses a column of paths whose name is one of them.
func (m *manifest) checkHeader(shard *tabular.Shard, files locator) error {
	options := &m.plan.options.Table
	for _, column := range tabular.NamesOf(shard.Schema.Fields()) {
		_, listed := m.listed[column]
		usual := !m.plan.Adds(column) || nameRank(column) < len(pathColumnNames)
		if (!listed && column != m.pathColumn) || usual || options.HeaderLine > 0 || len(options.ColumnNames) > 0 {
			continue
		}
		if _, _, err := files.find(column); err == nil {
			return fmt.Errorf("%q is a file, but the first row must name the columns; %s",
				column, tabular.NoHeaderAdvice)
		}
	}
	return nil
}
