// Package download writes a dataset's blobs to files. Their names come from the dataset, which anyone may have written,
// so none can lead out of the target folder or through a symbolic link.
package download

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/progress"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/shard"
	"github.com/lance-flight/lance-flight/internal/mediatype"
	"github.com/lance-flight/lance-flight/wire"
)

// ChunkBytes is the most of one blob that is in memory at a time.
const ChunkBytes = 2 << 20

// Options says what is written under which names.
type Options struct {
	Rows wire.Selector
	// Columns are the blob columns. If there are several, each gets a folder, unless the names are WebDataset keys.
	Columns []string
	// Schema is the dataset's.
	Schema *arrow.Schema
	// NameColumns holds, for each blob column, the column of its files' names. Without one they are numbered.
	NameColumns map[string]string
	// Name, for a single blob, is used in place of any other.
	Name string
	// OnFile is told of each file, once it is written or has failed.
	OnFile func(File)
	Bar    *progress.Bar
}

// File is the outcome for one blob.
type File struct {
	// Path lies under the target folder, and has slashes.
	Path string
	Size uint64
	// Asked is the name in the dataset, if that was not safe or was taken.
	Asked string
	Err   error
}

var usualNameColumns = []string{
	"path", "file_path", "filepath", "file_name", "filename", "file", "image_path", "name", shard.KeyColumn, "uri",
}

// NameColumn returns the column that most likely holds file names, or "". The preferred ones come before the usual.
func NameColumn(columns []wire.ColumnInfo, preferred ...string) string {
	for _, name := range slices.Concat(preferred, usualNameColumns) {
		found := slices.IndexFunc(columns, func(c wire.ColumnInfo) bool {
			isText := strings.Contains(c.Type, "string") || strings.Contains(c.Type, "utf8")
			return strings.EqualFold(c.Name, name) && isText && !c.Blob && len(c.Children) == 0
		})
		if found >= 0 {
			return columns[found].Name
		}
	}
	return ""
}

// HoldsBlob reports whether a column is a blob column, or has one inside.
func HoldsBlob(column wire.ColumnInfo) bool {
	return column.Blob || slices.ContainsFunc(column.Children, HoldsBlob)
}

// ToFolder writes a file for each blob that is not null. One that cannot be read or written does not stop the others.
func ToFolder(ctx context.Context, dataset *client.Dataset, target string, options Options) error {
	out := &folder{path: target, taken: map[string]bool{}}
	defer out.close()
	for _, column := range options.Columns {
		if err := writeColumn(ctx, dataset, out, column, options); err != nil {
			return err
		}
	}
	return out.open()
}

func writeColumn(ctx context.Context, dataset *client.Dataset, out *folder, column string, options Options) error {
	read := client.ReadOptions{Rows: options.Rows, ChunkBytes: ChunkBytes, NullOnError: true}
	if names := options.NameColumns[column]; names != "" {
		read.Columns = []string{names}
	}
	var file File
	var pending *pendingFile
	defer func() { pending.abandon() }()
	for chunk, err := range dataset.ReadBlobs(ctx, column, read) {
		if err == nil {
			err = out.open()
		}
		if err != nil {
			return err
		}
		if chunk.Data == nil && chunk.Err == nil {
			options.Bar.Add(1, 0)
			continue
		}
		if chunk.Offset == 0 {
			file = File{Size: chunk.Size}
			asked := options.nameOf(column, chunk)
			file.Path = out.claim(asked)
			if file.Path != path.Clean(asked) {
				file.Asked = asked
			}
			pending, file.Err = out.create(file.Path)
		}
		file.Err = errors.Join(file.Err, chunk.Err)
		if file.Err == nil {
			_, file.Err = pending.Write(chunk.Data)
		}
		options.Bar.Add(0, int64(len(chunk.Data)))
		if chunk.Err != nil || chunk.Offset+uint64(len(chunk.Data)) == chunk.Size {
			if file.Err == nil {
				file.Err = pending.finish()
			}
			pending.abandon()
			if failure, ok := errors.AsType[*os.PathError](file.Err); ok {
				file.Err = failure.Err
			}
			options.Bar.Add(1, 0)
			options.OnFile(file)
		}
	}
	return nil
}

func (o *Options) nameOf(column string, chunk client.Payload) string {
	name, names := "", o.NameColumns[column]
	found := chunk.Batch.Schema().FieldIndices(names)
	if len(found) > 0 && chunk.Batch.Column(found[0]).IsValid(chunk.Row) {
		name = chunk.Batch.Column(found[0]).ValueStr(chunk.Row)
	}
	extension, isMember := o.extensionOf(column)
	switch {
	case o.Name != "":
		return o.Name
	case name == "":
		number := chunk.Index
		if listed := o.Rows.Listed(); listed != nil {
			number = listed[chunk.Index]
		} else if o.Rows.Filter != nil {
			number = chunk.Address
		}
		name = fmt.Sprint(number, mediatype.ExtensionOf(chunk.Data))
	case names == shard.KeyColumn && (isMember || mediatype.OfName(name) == ""):
		return name + "." + extension
	}
	if len(o.Columns) > 1 {
		return SafeName(column) + "/" + SafeName(name)
	}
	return name
}

func (o *Options) extensionOf(column string) (extension string, recorded bool) {
	if found := o.Schema.FieldIndices(column); len(found) > 0 {
		return shard.ExtensionOf(o.Schema.Field(found[0]))
	}
	return shard.ExtensionOf(arrow.Field{Name: column})
}
