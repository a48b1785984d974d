package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/download"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/internal/mediatype"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	metadataName = "metadata.parquet"
	// maxPathBytes leaves room for the target's own path within what systems allow.
	maxPathBytes = 768
)

// imageFolder has a folder for each split, with the blobs as files and the rows in a metadata file that names them.
type imageFolder struct {
	*tableShape
	names fileNames
}

func newImageFolder(j *job) (layout, error) {
	if len(j.blobs) == 0 {
		return nil, wire.Errorf(wire.BadRequest, "an imagefolder needs blobs, and none of the columns %q has any; "+
			"use --format parquet", j.Columns)
	}
	decoded := j.decodedColumns()
	fields := shownFields(j.schema, ImageFolder, j.huge)
	rest := j.blobs
	nameFiles(j.schema.Fields(), fields, func() bool {
		column := rest[0]
		rest = rest[1:]
		return slices.Contains(decoded, column)
	})
	if only := j.blobs[0]; len(j.blobs) == 1 && only.lists == 0 && only.path == only.top {
		if kind := cmp.Or(only.kind, "image"); only.top == kind || !j.schema.HasField(kind) {
			fields[j.schema.FieldIndices(only.top)[0]].Name = "file_name"
		}
	}
	for _, s := range j.splits {
		if s.isUnusual() {
			j.Note(`to see the split %s, open the folder with load_dataset(FOLDER), not as "imagefolder"`, s.name)
		}
	}
	shape, err := j.newTableShape(fields, noFeature)
	return &imageFolder{shape, j.newFileNames()}, err
}

// decodedColumns returns those that Hugging Face can open. It takes all of a folder's files for one kind, and fails on
// a null around them.
func (j *job) decodedColumns() (decoded []*blobColumn) {
	var kind string
	for _, wanted := range []string{"pdf", "audio", "video", "image"} {
		if slices.ContainsFunc(j.blobs, func(c *blobColumn) bool { return c.kind == wanted }) {
			kind = wanted
		}
	}
	for _, column := range j.blobs {
		if column.kind == kind && column.lists <= 1 && !column.underNull {
			decoded = append(decoded, column)
		} else {
			j.Note("datasets will give the paths of the files of %q; with --format parquet it opens them", column.path)
		}
	}
	return decoded
}

var namesFiles = regexp.MustCompile(`(^|_)file_names?$`)

// nameFiles renames the shown fields so that Hugging Face opens the files of the blob columns that next accepts, and
// takes no other text for the name of a file.
func nameFiles(own, fields []arrow.Field, next func() bool) {
	for i, field := range own {
		name, items := field.Name, tabular.Children(field.Type)
		switch {
		case tabular.IsBlob(field):
			if next() {
				name += "_file_name"
			}
		case tabular.IsList(field.Type) && tabular.IsBlob(items[0]):
			if next() {
				name += "_file_names"
			}
			fields[i].Type = arrow.ListOf(arrow.BinaryTypes.String)
		case items != nil:
			children := tabular.Children(fields[i].Type)
			nameFiles(items, children, next)
			fields[i].Type = tabular.WithChildren(fields[i].Type, children)
		}
		if name == field.Name && namesFiles.MatchString(name) {
			name = unused(name, tabular.NamesOf(own))
		}
		fields[i].Name = name
	}
}

func (f *imageFolder) card() object {
	var files []object
	for _, s := range f.splits {
		files = append(files, object{"split": s.name, "path": s.name + "/**"})
	}
	return object{"configs": []object{{"config_name": "default", "data_files": files}}}
}

func (f *imageFolder) writeSplit(ctx context.Context, s *split) ([]string, error) {
	metadata, err := f.create(path.Join(s.name, metadataName))
	if err != nil {
		return nil, err
	}
	err = f.read(ctx, f.Rows, s, func(rows batch) error {
		written := make([]map[int]string, len(f.blobs))
		for i := range written {
			written[i] = map[int]string{}
		}
		for _, blobs := range f.blobsOf(rows) {
			if err := ctx.Err(); err != nil {
				return err
			}
			for _, b := range blobs {
				name, err := f.writeFile(s, f.names.of(rows, b), b)
				if err != nil {
					return err
				}
				written[b.leaf][b.index] = name
			}
			f.count(1, 0)
		}
		return metadata.add(ctx, rows, func(column int, l leaf) arrow.Array {
			names := array.NewStringBuilder(heap)
			for i := range l.rows {
				names.AppendValues([]string{written[column][i]}, []bool{l.has(i)})
			}
			return names.NewArray()
		})
	})
	if err != nil {
		return nil, err
	}
	return []string{metadata.file.name}, metadata.close("")
}

// writeFile returns the name that the blob got in its split's folder. The file system tells which are taken, so none
// is kept in memory.
func (f *imageFolder) writeFile(s *split, asked string, b blob) (string, error) {
	head, err := b.head()
	if err != nil {
		return "", err
	}
	wanted := f.nameOf(s, asked, b, mediatype.ExtensionOf(head))
	name := wanted
	for attempt := int64(0); ; attempt++ {
		out, err := f.createFile(path.Join(s.name, name))
		if err == nil {
			_, err = b.WriteTo(out)
			f.count(0, b.Size())
			return name, errors.Join(err, out.Close())
		}
		if !errors.Is(err, fs.ErrExist) && !errors.Is(err, syscall.ENOTDIR) {
			return "", err
		}
		if attempt > 0 { // A file may be where a folder is needed.
			wanted = path.Base(wanted)
		}
		extension := path.Ext(wanted[max(len(wanted)-16, 0):])
		number := f.result.Rows + int64(b.item) + attempt
		name = fmt.Sprint(strings.TrimSuffix(wanted, extension), "~", number, extension)
	}
}

func (f *imageFolder) createFile(name string) (*os.File, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	out, err := f.stage.root.OpenFile(name, flags, 0o666)
	if !errors.Is(err, fs.ErrNotExist) {
		return out, err
	}
	if err := f.stage.root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return nil, err
	}
	return f.stage.root.OpenFile(name, flags, 0o666)
}

// What Hugging Face would take for more than a file's name.
var (
	hiddenParts = regexp.MustCompile(`(^|/)(\.|__)[._]*`)
	splitWords  = regexp.MustCompile(
		`(^|[-._ 0-9/])(train|training|validation|valid|dev|val|test|testing|eval|evaluation)([-._ 0-9/])`)
	specialFiles = regexp.MustCompile(
		`(?i)(^|/)(metadata\.(csv|jsonl|parquet)|task\.toml|instruction\.md|[^/]*\.(zip|eval))($|/)`)
)

// nameOf returns a path from the split's folder. sniffed is the extension that the content shows.
func (f *imageFolder) nameOf(s *split, asked string, b blob, sniffed string) string {
	name := strings.TrimPrefix(download.SafeName(asked), s.name+"/")
	switch {
	case asked == "" && b.column.lists > 0:
		name = fmt.Sprintf("%09d-%d%s", f.result.Rows, b.item, sniffed)
	case asked == "":
		name = fmt.Sprintf("%09d%s", f.result.Rows, sniffed)
	case kindOf(name) == "" && kindOf(sniffed) != "":
		name += sniffed
	}
	if len(name) > maxPathBytes {
		name = path.Base(name)
	}
	if len(f.blobs) > 1 {
		name = b.column.path + "/" + name
	}
	name = hiddenParts.ReplaceAllString(download.SafeName(strings.ReplaceAll(name, "::", "_")), "${1}_")
	for specialFiles.MatchString(name) {
		name = specialFiles.ReplaceAllString(name, "${1}${2}_${5}")
	}
	folder, base := path.Split(name)
	for splitWords.MatchString(folder) {
		folder = splitWords.ReplaceAllStringFunc(folder, strings.ToUpper)
	}
	return download.SafeName(folder + base)
}
