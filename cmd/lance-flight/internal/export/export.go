// Package export writes one version of a dataset as Parquet shards, WebDataset tars or an imagefolder, and reads such
// an export back.
//
// Each format has Parquet tables of the rows: the shards themselves, a hidden table beside each tar, or the folder's
// metadata. A table holds the blobs or says where they are, and its footer has the dataset's own schema.
package export

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/progress"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/wire"
)

// The formats of an export.
const (
	Parquet     = "parquet"
	WebDataset  = "webdataset"
	ImageFolder = "imagefolder"
)

// Options says what is exported, and how.
type Options struct {
	Format string
	Rows   wire.Selector
	// Columns is all of them if nil.
	Columns []string
	// ShardBytes is about the most that a shard of several rows holds.
	ShardBytes int64
	// Begin is told the number of rows before the first is written, and may give a bar.
	Begin func(rows int64) *progress.Bar
	// Note is told what was changed or cannot be shown.
	Note func(format string, args ...any)
}

// Result describes a finished export. The export keeps a copy.
type Result struct {
	Dataset string `json:"dataset"`
	Version uint64 `json:"version"`
	Format  string `json:"format"`
	Rows    int64  `json:"rows"`
	// Bytes counts those of the blobs.
	Bytes int64 `json:"bytes"`
	// Splits holds the number of rows in each.
	Splits map[string]int64 `json:"splits"`
	// Files are the shards or the metadata files, in the order of their rows, by their paths from the target.
	Files []string `json:"files"`
}

// job is one export.
type job struct {
	Options
	dataset   *client.Dataset
	described *wire.DescribeResult
	// schema has the chosen columns, as a put takes them.
	schema *arrow.Schema
	blobs  []*blobColumn
	splits []*split
	// hasSplits says that the splits come from the column of that name.
	hasSplits bool
	// huge names the columns with integers above 2^63, which Hugging Face reads from nothing but Parquet shards.
	huge   []string
	stage  *stage
	bar    *progress.Bar
	result Result
}

// layout is what differs between the formats.
type layout interface {
	// writeSplit returns the paths of the shards or the metadata file that it wrote.
	writeSplit(ctx context.Context, s *split) ([]string, error)
	// card returns what Hugging Face cannot tell from the files, or nil.
	card() object
}

// Run exports a pinned dataset to a folder that is absent or empty. Nothing appears there unless all does.
func Run(ctx context.Context, dataset *client.Dataset, described *wire.DescribeResult, target string, options Options,
) (*Result, error) {
	j := &job{Options: options, dataset: dataset, described: described}
	j.result = Result{
		Dataset: dataset.Name(), Version: described.Version, Format: options.Format, Splits: map[string]int64{},
	}
	var err error
	if j.stage, err = newStage(target, options.Note); err != nil {
		return nil, err
	}
	if err := j.chooseColumns(ctx); err != nil {
		return nil, err
	}
	if err := j.survey(ctx); err != nil {
		return nil, err
	}
	format, err := j.newLayout()
	if err != nil {
		return nil, err
	}
	if err := j.stage.open(); err != nil {
		return nil, err
	}
	defer j.stage.discard()
	if err := j.write(ctx, format); err != nil {
		return nil, fmt.Errorf("nothing was exported: %w", err)
	}
	return &j.result, nil
}

func (j *job) newLayout() (layout, error) {
	switch j.Format {
	case WebDataset:
		return newTars(j)
	case ImageFolder:
		return newImageFolder(j)
	}
	return newParquetShards(j)
}

func (j *job) write(ctx context.Context, format layout) error {
	var total int64
	for _, s := range j.splits {
		total += s.rows
		j.result.Splits[s.name] = s.rows
	}
	j.bar = j.Begin(total)
	defer j.bar.Finish()
	for _, s := range j.splits {
		files, err := format.writeSplit(ctx, s)
		if err != nil {
			return err
		}
		j.result.Files = append(j.result.Files, files...)
	}
	if card := format.card(); card != nil {
		if err := j.stage.writeJSON(cardName, card); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return j.stage.publish(j.result)
}

// count records rows and blob bytes that were written.
func (j *job) count(rows, bytes int64) {
	j.result.Rows += rows
	j.result.Bytes += bytes
	j.bar.Add(rows, bytes)
}

func (j *job) chooseColumns(ctx context.Context) error {
	whole, err := j.dataset.Schema(ctx)
	if err != nil {
		return err
	}
	names := tabular.NamesOf(whole.Fields())
	if j.Columns == nil {
		j.Columns = names
	}
	if len(j.Columns) == 0 {
		return wire.Errorf(wire.BadRequest, "--columns names no column")
	}
	// Some of a primary key's columns would not tell the rows apart.
	keepsKey := !slices.ContainsFunc(j.described.PrimaryKey, func(path string) bool {
		column, _, _ := strings.Cut(path, ".")
		return !slices.Contains(j.Columns, column)
	})
	var fields []arrow.Field
	for i, name := range j.Columns {
		found := slices.Index(names, name)
		if found < 0 {
			return wire.Errorf(wire.BadRequest, "--columns: there is no column %q%s", name, wire.Hint(name, names))
		}
		if slices.Contains(j.Columns[:i], name) {
			return wire.Errorf(wire.BadRequest, "--columns names %q twice", name)
		}
		fields = append(fields, forPut(whole.Field(found), keepsKey))
	}
	j.schema = arrow.NewSchema(fields, new(without(whole.Metadata(), readKeys)))
	j.blobs = blobColumnsOf(fields)
	return nil
}

// The starts of the metadata keys that a read adds, and of those that mark a primary key.
const (
	readKeys    = "lance_flight."
	primaryKeys = "lance-schema:unenforced-primary-key"
)

// forPut returns a field of a scan as a put would send it.
func forPut(field arrow.Field, keepsKey bool) arrow.Field {
	if !keepsKey {
		field.Metadata = without(field.Metadata, primaryKeys)
	}
	if dictionary, ok := field.Type.(*arrow.DictionaryType); ok {
		field.Type = dictionary.ValueType
	}
	field.Metadata = without(field.Metadata, readKeys)
	if tabular.IsBlob(field) {
		field.Type = client.BlobField("").Type
		return field
	}
	field.Type = mapChildren(field.Type, func(child arrow.Field) arrow.Field { return forPut(child, keepsKey) })
	return field
}

func without(metadata arrow.Metadata, prefix string) arrow.Metadata {
	pairs := metadata.ToMap()
	maps.DeleteFunc(pairs, func(key, _ string) bool { return strings.HasPrefix(key, prefix) })
	return arrow.MetadataFrom(pairs)
}

// unused returns a name, with as many underscores after it as set it apart from the others.
func unused(name string, others []string) string {
	for slices.Contains(others, name) {
		name += "_"
	}
	return name
}
