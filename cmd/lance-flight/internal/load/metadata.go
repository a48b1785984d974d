package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/wire"
)

// metadata reads the metadata files of a folder of media. It turns their file names into Hugging Face's structs of
// bytes and path, which are then stored as those of any table are.
type metadata struct {
	*mediaFolder
	manifest manifest
	traits   []fileTrait
	// column takes the files of file_name.
	column string
	// contents holds the folder's files by name, spellings those names by their plain forms, and used those listed.
	contents  map[string]content
	spellings map[string]string
	used      map[string]bool
}

func (f *mediaFolder) readMetadata(ctx context.Context, traits []fileTrait) (err error) {
	p := f.plan
	m := metadata{
		mediaFolder: f, manifest: manifest{plan: p}, traits: traits,
		contents: map[string]content{}, spellings: map[string]string{}, used: map[string]bool{},
	}
	for _, file := range f.files {
		name := f.nameOf(file.path)
		m.contents[name] = file.content
		m.spellings[plainName(name)] = name
	}
	var files []tabular.File
	paths, folders := map[string]string{}, map[string]bool{}
	for _, file := range f.inSplits(f.metadata) {
		if folders[filepath.Dir(file.path)] {
			return fmt.Errorf("%s: its folder has another metadata file; keep one of them", file.path)
		}
		folders[filepath.Dir(file.path)] = true
		paths[file.content.file] = file.path
		files = append(files, tabular.File{Path: file.content.file})
	}
	if m.manifest.Table, err = tabular.Open(ctx, files, m.tableOptions()); err != nil {
		return err
	}
	defer m.manifest.Close()
	defer m.manifest.embedded.close()
	p.Notes = append(p.Notes, m.manifest.Notes...)
	if err := m.settleSchema(); err != nil {
		return fmt.Errorf("%s: %w", paths[files[0].Path], err)
	}
	for _, shard := range m.manifest.Shards {
		if err := m.addShard(ctx, shard, paths[shard.Path]); err != nil {
			return fmt.Errorf("%s: %w", paths[shard.Path], err)
		}
	}
	unlisted := filesWhere(f.media, func(file foundFile) bool { return !m.used[f.nameOf(file.path)] })
	if len(unlisted) > 0 {
		p.note("passed over files that no metadata file lists: %d, such as %s", len(unlisted), unlisted[0].path)
	}
	return nil
}

// tableOptions leaves out the dataset's columns with blobs, whose fields have other names here.
func (m *metadata) tableOptions() tabular.Options {
	options := m.plan.tableOptions()
	options.Paths = []string{"file_name"}
	maps.DeleteFunc(options.Known, func(name string, _ arrow.DataType) bool {
		stored, _ := m.plan.targetField(name)
		return tabular.HoldsBlob(stored)
	})
	return options
}

// settleSchema gives the manifest the columns as they will be linked.
func (m *metadata) settleSchema() (err error) {
	table := m.manifest.Table
	if table.Schema.HasField("file_name") {
		if m.column, err = m.blobColumn(); err != nil {
			return err
		}
	}
	fields := table.Schema.Fields()
	for i, field := range fields {
		fields[i] = m.mediaField(field, true)
	}
	if !slices.ContainsFunc(fields, func(field arrow.Field) bool { return tabular.Holds(field, isMedia) }) {
		return fmt.Errorf("none of the columns %q is file_name or NAME_file_name with text, or file_names or "+
			"NAME_file_names with lists of it; rename one, or put this file with --path-column",
			tabular.NamesOf(fields))
	}
	table.Schema = arrow.NewSchema(fields, nil)
	return nil
}

// mediaField returns a field with media where it names files.
func (m *metadata) mediaField(field arrow.Field, topLevel bool) arrow.Field {
	usual := m.kind
	if topLevel {
		usual = m.column
	}
	name, items := "_"+field.Name, tabular.Children(field.Type)
	if stem, found := strings.CutSuffix(name, "_file_name"); found && tabular.IsText(field.Type) {
		return arrow.Field{Name: cmp.Or(strings.TrimPrefix(stem, "_"), usual), Type: tabular.MediaType, Nullable: true}
	}
	stem, found := strings.CutSuffix(name, "_file_names")
	if found && tabular.IsList(field.Type) && tabular.IsText(items[0].Type) {
		name = cmp.Or(strings.TrimPrefix(stem, "_"), m.kind+"s")
		return arrow.Field{Name: name, Type: arrow.ListOf(tabular.MediaType), Nullable: true}
	}
	field.Type = tabular.MapChildren(field.Type, func(_ int, child arrow.Field) arrow.Field {
		return m.mediaField(child, false)
	})
	return field
}

func (m *metadata) addShard(ctx context.Context, shard *tabular.Shard, source string) error {
	files := &locator{within: m.contents}
	for batch, err := range shard.Batches(ctx) {
		if err != nil {
			return err
		}
		s := &sheet{source: source, place: batch.Place, listed: true, root: m.root}
		for i, given := range shard.Schema.Fields() {
			field := m.mediaField(given, true)
			values, err := m.mediaValues(ctx, s, field.Type, batch.Column(i), sameRow)
			if err != nil {
				return err
			}
			l := linker{manifest: &m.manifest, files: files, sheet: s, column: given.Name}
			if err := l.addColumn(ctx, field, values); err != nil {
				return err
			}
			if isMedia(field) && (s.name == "" || given.Name == "file_name") {
				s.name = s.columns[len(s.columns)-1].field.Name
				s.key = wire.Key{s.name}
			}
		}
		if err := m.addTraits(s, int(batch.NumRows())); err != nil {
			return err
		}
		if err := m.plan.shelveSheet(s, int(batch.NumRows())); err != nil {
			return err
		}
	}
	return nil
}

// mediaValues returns values as the type that mediaField made of theirs. rowOf gives the row that holds a value.
func (m *metadata) mediaValues(ctx context.Context, s *sheet, kind arrow.DataType, values arrow.Array,
	rowOf func(int) int,
) (arrow.Array, error) {
	switch {
	case arrow.TypeEqual(kind, values.DataType()):
		return values, nil
	case tabular.IsText(values.DataType()):
		return m.mediaOf(s, values, rowOf)
	case tabular.IsList(kind):
		plain, err := tabular.Conform(ctx, values, arrow.ListOfField(tabular.Children(values.DataType())[0]))
		if err != nil {
			return nil, err
		}
		lists := plain.(*array.List)
		items, err := m.mediaValues(ctx, s, tabular.Children(kind)[0].Type, lists.ListValues(), rowOfItem(lists, rowOf))
		if err != nil {
			return nil, err
		}
		return around(lists, arrow.ListOf(items.DataType()), items), nil
	case kind.ID() == arrow.STRUCT:
		var children []arrow.Array
		for i, field := range tabular.Children(kind) {
			child, err := m.mediaValues(ctx, s, field.Type, values.(*array.Struct).Field(i), rowOf)
			if err != nil {
				return nil, err
			}
			children = append(children, child)
		}
		return around(values, kind, children...), nil
	}
	return nil, fmt.Errorf("files cannot be named inside a %s; use a struct or a list", kind.Name())
}

func (m *metadata) mediaOf(s *sheet, listed arrow.Array, rowOf func(int) int) (arrow.Array, error) {
	folder, names := path.Dir(m.nameOf(s.source)), array.NewStringBuilder(heap)
	for i := range listed.Len() {
		text := tabular.TextAt(listed, i)
		if text == "" {
			names.AppendNull()
			continue
		}
		name, err := m.find(folder, text)
		if err != nil {
			return nil, fmt.Errorf("%s: %q %w", s.place(rowOf(i)), text, err)
		}
		m.used[name] = true
		names.Append(name)
	}
	noBytes := array.MakeArrayOfNull(heap, arrow.BinaryTypes.Binary, listed.Len())
	return array.NewStructArrayWithFields([]arrow.Array{noBytes, names.NewArray()}, tabular.MediaType.Fields())
}

// find returns the name of a file that a metadata file in this folder lists. Only the folder's own files are found.
func (m *metadata) find(folder, text string) (string, error) {
	if isURI(text) || !filepath.IsLocal(plainName(text)) {
		return "", errors.New("leads out of the metadata file's folder; move the file in, " +
			"or put the metadata file itself, as a manifest, if you trust it")
	}
	exact := path.Join(folder, text)
	if _, found := m.contents[exact]; found {
		return exact, nil
	}
	if name, found := m.spellings[plainName(path.Join(folder, plainName(text)))]; found {
		return name, nil
	}
	return "", errors.New("is missing, hidden or behind a link to a folder; restore it, pass --include-hidden, " +
		"or put the metadata file itself, as a manifest")
}

// addTraits adds the columns that follow from where a row's file lies, unless the metadata has them.
func (m *metadata) addTraits(s *sheet, rows int) error {
	files := slices.Repeat([]foundFile{{path: s.source}}, rows)
	for i := 0; s.name != "" && i < rows; i++ {
		if name := tabular.TextAt(s.column(s.name).values, i); name != "" {
			files[i].path = filepath.Join(m.root, name)
		}
	}
	traits := m.traits
	if split := m.splitOf(s.source); split != "" {
		traits = append(slices.Clip(traits), fileTrait{splitColumn, func(string) string { return split }})
	} else if len(m.media) > 0 && len(m.splits) >= len(m.media) && s.name != "" {
		traits = append(slices.Clip(traits), fileTrait{splitColumn, m.splitOf})
	}
	for _, trait := range traits {
		column, err := trait.columnOf(files)
		if err != nil {
			return err
		}
		switch own := s.column(trait.column); {
		case own == nil:
			s.columns = append(s.columns, column)
		case own.values == nil, !array.Equal(own.values, column.values):
			m.plan.note("%s: its own column %q is kept, though the folders say otherwise", s.source, trait.column)
		}
	}
	return nil
}
