package load

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/shard"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	// maxTextBytes is the longest member that is stored as text.
	maxTextBytes   = 1 << 20
	classExtension = "cls"
)

// tarFile is one shard of a WebDataset.
type tarFile struct {
	*shard.Index
	// source is as the user gave it, and path is absolute. plain is that file, or its expanded copy.
	source, path, plain string
	// classes holds the text of the cls members, by sample.
	classes map[int]string
}

// readTars makes a row of each sample, with its key, its shard and a column for each extension.
func (p *Plan) readTars(ctx context.Context, sources []string) error {
	tars, paths := make([]*tarFile, len(sources)), make([]string, len(sources))
	for i, source := range sources {
		path, err := realPath(source)
		if err != nil {
			return err
		}
		tars[i] = &tarFile{source: source, path: path, plain: path, classes: map[int]string{}}
		paths[i] = path
	}
	each := func(visit func(context.Context, *tarFile) error) error {
		return parallel.Each(ctx, len(tars), p.options.Jobs, func(ctx context.Context, i int) error {
			if err := visit(ctx, tars[i]); err != nil {
				return fmt.Errorf("%s: %w", sources[i], err)
			}
			return nil
		})
	}
	if err := each(p.indexTar); err != nil {
		return err
	}
	fields, err := p.memberFields(tars)
	if err != nil {
		return err
	}
	if err := each(func(ctx context.Context, t *tarFile) error { return p.readTexts(ctx, t, fields) }); err != nil {
		return err
	}
	if class, found := fields[classExtension]; found && !tabular.IsBlob(class) && p.classesAreNumbers(tars) {
		class.Type = arrow.PrimitiveTypes.Int64
		fields[classExtension] = class
	}
	for i, name := range shardNames(paths) {
		if err := p.addTar(tars[i], name, fields); err != nil {
			return fmt.Errorf("%s: %w", sources[i], err)
		}
	}
	return nil
}

// indexTar first expands a compressed tar, so that its members can be read by range.
func (p *Plan) indexTar(ctx context.Context, t *tarFile) error {
	file, err := os.Open(t.path)
	if err != nil {
		return err
	}
	defer file.Close()
	if !shard.IsCompressed(file) {
		t.Index, err = shard.Read(ctx, file)
		return err
	}
	if p.options.Reference {
		return errors.New(
			"the members of a compressed tar have no byte ranges; decompress it, or leave out --reference")
	}
	expanded, err := p.scratch.create(".tar")
	if err != nil {
		return err
	}
	defer expanded.Close()
	if err := shard.Expand(ctx, expanded, file); err != nil {
		return err
	}
	t.plain = expanded.Name()
	t.Index, err = shard.Read(ctx, expanded)
	return err
}

// memberFields gives each extension a column of text or of blobs, which suits its members in every shard.
func (p *Plan) memberFields(tars []*tarFile) (map[string]arrow.Field, error) {
	fields, owners := map[string]arrow.Field{}, map[string]string{}
	for _, t := range tars {
		for _, extension := range t.Extensions {
			name := shard.ColumnOf(extension)
			stored, _ := p.targetField(name)
			if owner, recorded := shard.ExtensionOf(stored); recorded {
				owners[name] = owner
			}
			if owner, taken := owners[name]; taken && owner != extension {
				return nil, fmt.Errorf("%s: the extensions %q and %q would share the column %q; rename one of them",
					t.source, extension, owner, name)
			}
			owners[name] = extension
			isLong := func(s shard.Sample) bool { return s.Members[extension].Size > maxTextBytes }
			field := arrow.Field{Name: name, Type: arrow.BinaryTypes.String}
			if tabular.IsBlob(fields[extension]) || p.wantsBlob(name) || !holdsText(name) ||
				slices.ContainsFunc(t.Samples, isLong) {
				field = client.BlobField(name)
			}
			fields[extension] = shard.WithExtension(field, extension)
		}
	}
	return fields, nil
}

func holdsText(column string) bool {
	switch column[strings.LastIndex(column, "_")+1:] {
	case classExtension, "txt", "text", "caption", "transcript", "json":
		return true
	}
	return false
}

// readTexts checks that the members which are to be text can be decoded, and keeps the classes.
func (p *Plan) readTexts(ctx context.Context, t *tarFile, fields map[string]arrow.Field) error {
	var reader fileReader
	defer reader.closeFile()
	texts := slices.DeleteFunc(slices.Clone(t.Extensions), func(e string) bool { return tabular.IsBlob(fields[e]) })
	for i := 0; i < len(t.Samples) && ctx.Err() == nil; i++ {
		for _, extension := range texts {
			member := t.content(i, extension)
			if member.isNull() {
				continue
			}
			section, err := reader.section(member)
			if err != nil {
				return err
			}
			encoded, err := reader.next(section, member.size)
			if err != nil {
				return err
			}
			text, err := tabular.Decode(encoded, p.options.Table.Encoding)
			if err != nil {
				return fmt.Errorf("member %q: %w; --blob-columns %s keeps the bytes",
					t.Samples[i].Key+"."+extension, err, fields[extension].Name)
			}
			if extension == classExtension {
				t.classes[i] = text
			}
		}
	}
	return ctx.Err()
}

func (t *tarFile) content(sample int, extension string) content {
	member, found := t.Samples[sample].Members[extension]
	if !found {
		return content{}
	}
	return content{file: t.plain, offset: member.Offset, size: member.Size, member: true}
}

func (p *Plan) classesAreNumbers(tars []*tarFile) bool {
	for _, t := range tars {
		for _, class := range t.classes {
			if _, ok := classNumber(class); !ok {
				return false
			}
		}
	}
	field, exists := p.targetField(classExtension)
	return !exists || arrow.IsInteger(field.Type.ID())
}

// classNumber reads a class that is a number and nothing more: 007 is a name.
func classNumber(text string) (int64, bool) {
	text = strings.TrimSpace(text)
	number, err := strconv.ParseInt(text, 10, 64)
	return number, err == nil && strconv.FormatInt(number, 10) == text
}

func (p *Plan) addTar(t *tarFile, name string, fields map[string]arrow.Field) error {
	switch {
	case len(t.Samples) == 0 && len(t.Skipped) > 0:
		return errors.New("the tar has no members named like KEY.EXTENSION")
	case len(t.Samples) == 0:
		p.note("%s: the tar is empty", t.source)
	case len(t.Skipped) > 0:
		p.note("%s: passed over members that are hidden, links or without an extension: %d, such as %q",
			t.source, len(t.Skipped), t.Skipped[0])
	}
	if t.Archives > 1 {
		p.note("%s: it is %d tars that were joined, and all are read", t.source, t.Archives)
	}
	for _, extension := range t.Extensions {
		for i, sample := range t.Samples {
			if t.content(i, extension).isNull() && p.replaces(fields[extension].Name) {
				return fmt.Errorf("sample %q has no %s, and a merge would set that to null; "+
					"merge the samples that have one on their own", sample.Key, extension)
			}
		}
	}
	for from := 0; from < len(t.Samples); from += sheetRows {
		samples := t.Samples[from:min(from+sheetRows, len(t.Samples))]
		keys, names := array.NewStringBuilder(heap), array.NewStringBuilder(heap)
		for _, sample := range samples {
			keys.Append(sample.Key)
			names.Append(name)
		}
		columns := []sheetColumn{valueColumn(shard.KeyColumn, keys), valueColumn(shard.NameColumn, names)}
		for _, extension := range t.Extensions {
			columns = append(columns, p.memberColumn(t, from, len(samples), fields[extension]))
		}
		keyValues := columns[0].values
		p.addSheet(&sheet{
			source: t.source, columns: columns, key: wire.Key{shard.KeyColumn, shard.NameColumn},
			name: shard.NameColumn, aliases: endings(t.path),
			place: func(row int) string { return fmt.Sprintf("sample %q", tabular.TextAt(keyValues, row)) },
		}, len(samples))
	}
	return nil
}

func (p *Plan) memberColumn(t *tarFile, from, rows int, field arrow.Field) sheetColumn {
	if field.Type.ID() == arrow.INT64 {
		classes := array.NewInt64Builder(heap)
		for i := range rows {
			number, ok := classNumber(t.classes[from+i])
			classes.AppendValues([]int64{number}, []bool{ok})
		}
		return sheetColumn{field: field, values: classes.NewArray()}
	}
	extension, _ := shard.ExtensionOf(field)
	contents := make([]content, rows)
	for i := range contents {
		contents[i] = t.content(from+i, extension)
		if p.options.Reference && tabular.IsBlob(field) {
			contents[i] = contents[i].referenced()
		}
	}
	return sheetColumn{field: field, contents: contents}
}
