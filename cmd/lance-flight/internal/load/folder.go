package load

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/shard"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/internal/mediatype"
	"github.com/lance-flight/lance-flight/wire"
)

// sheetRows bounds a sheet, whose text has 32-bit offsets.
const sheetRows = 1 << 16

// readFolders makes a row of each file. Its path starts at the deepest folder that holds all the sources.
func (p *Plan) readFolders(ctx context.Context, sources []string) error {
	if len(sources) == 0 {
		return nil
	}
	w, err := p.walkSources(ctx, sources)
	if err != nil {
		return err
	}
	if p.options.Format == "" {
		p.suggestFormats(w)
	}
	blob, err := p.blobColumn()
	if err != nil {
		return err
	}
	traits, err := w.labelTraits(len(sources) > 1)
	if err != nil {
		return err
	}
	return p.addFiles(sources[0], w, blob, traits)
}

// suggestFormats names the files that are stored as they are, though they may be meant to be read.
func (p *Plan) suggestFormats(w *walk) {
	var tar, table, readable string
	for files, err := range w.batches() {
		if err != nil {
			return // addFiles reports it.
		}
		for _, file := range files {
			if tar == "" && shard.IsTar(file.path) {
				tar = file.path
			}
			if table == "" && tabular.FormatOf(file.path) == tabular.Parquet && !isMetadata(file) {
				table = file.path
			}
			if readable == "" && (isMetadata(file) || isZip(file.path)) {
				readable = file.path
			}
		}
	}
	if tar != "" {
		p.note("%s is stored whole; to load the samples of local tars, pass --format webdataset", tar)
	}
	if table != "" {
		p.note("%s is stored whole; to load the rows of local tables, pass --format parquet", table)
	}
	if readable != "" {
		p.note("%s is stored as a row like any file; to read local ZIPs, and to give files the columns of their "+
			"metadata, pass --format imagefolder", readable)
	}
}

// fileTrait is a column of text that follows from a file's path. Empty text is null.
type fileTrait struct {
	column string
	of     func(path string) string
}

// addFiles makes a row of each of a walk's files.
func (p *Plan) addFiles(source string, w *walk, blob string, traits []fileTrait) error {
	traits = slices.Insert(traits, 0, fileTrait{usualKey, w.nameOf})
	for files, err := range w.batches() {
		if err != nil {
			return err
		}
		var columns []sheetColumn
		for _, trait := range traits {
			column, err := trait.columnOf(files)
			if err != nil {
				return err
			}
			columns = append(columns, column)
		}
		facts, err := p.factsOf(files)
		if err != nil {
			return err
		}
		contents := make([]content, len(files))
		for i, file := range files {
			contents[i] = file.content
		}
		columns = slices.Insert(columns, 1, facts...)
		columns = append(columns, sheetColumn{field: client.BlobField(blob), contents: contents})
		s := &sheet{source: source, columns: columns, key: wire.Key{usualKey}, name: usualKey, root: w.root}
		s.place = s.fileAt
		if w.shelved == nil {
			p.addSheet(s, len(files))
		} else if err := p.shelveSheet(s, len(files)); err != nil {
			return err
		}
	}
	return nil
}

// fileAt says which file a row of a walk is of.
func (s *sheet) fileAt(row int) (place string) {
	for r := range eachRow([]run{{s, row, row + 1}}) {
		place = fmt.Sprintf("file %q", r.name())
	}
	return place
}

func (t fileTrait) columnOf(files []foundFile) (sheetColumn, error) {
	texts := array.NewStringBuilder(heap)
	for _, file := range files {
		text := t.of(file.path)
		if !utf8.ValidString(text) {
			return sheetColumn{}, fmt.Errorf("%q: the name is not UTF-8, so no dataset can hold it; rename the file",
				file.path)
		}
		texts.AppendValues([]string{text}, []bool{text != ""})
	}
	field := arrow.Field{Name: t.column, Type: texts.Type()}
	return sheetColumn{field: field, values: texts.NewArray(), derived: true}, nil
}

// factsOf returns the sizes and media types of files. Beside the dataset's own columns, these two are a courtesy that
// it may decline.
func (p *Plan) factsOf(files []foundFile) ([]sheetColumn, error) {
	sizes, kinds := array.NewInt64Builder(heap), array.NewStringBuilder(heap)
	for _, file := range files {
		kind, err := file.contentType()
		if err != nil {
			return nil, pathError(file.path, err)
		}
		sizes.Append(file.content.size)
		kinds.Append(kind)
	}
	size, kind := valueColumn("size", sizes), valueColumn("content_type", kinds)
	// A reference reads whatever its file holds now, so only the stored size can tell of a change.
	size.derived = files[0].content.uri == ""
	kind.derived = true
	return slices.DeleteFunc([]sheetColumn{size, kind}, func(c sheetColumn) bool {
		return p.target != nil && p.Adds(c.field.Name)
	}), nil
}

func (f foundFile) contentType() (string, error) {
	if kind := cmp.Or(f.kind, mediatype.OfName(filepath.Base(f.path))); kind != "" {
		return kind, nil
	}
	file, err := os.Open(f.content.file)
	if err != nil {
		return "", err
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, mediatype.SniffBytes))
	return mediatype.OfContent(head), err
}
