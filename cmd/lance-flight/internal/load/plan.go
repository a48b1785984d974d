// Package load puts folders, WebDataset tars and manifests into a dataset, in parallel and with one commit.
//
// It keeps no state. A plan compares the sources with one version's rows, by key and by content, and sends what
// differs. Its commit may follow only that version, so of two loads that race, one looks again. Uploads are named by
// their content, so a load takes over those that an interrupted one staged.
package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/shard"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/wire"
)

// The formats of a source, beside those of package tabular.
const (
	Files      = "files"
	WebDataset = "webdataset"
)

// Options says how sources become rows.
type Options struct {
	// Put goes with every upload. Its Key tells rows apart in any mode, and its BlobColumns hold paths in a manifest.
	// With Upload, the start of the uploads' names, all rows are sent, once under that name.
	Put client.PutOptions
	// Message is kept with the version.
	Message string
	// Merging says that the sources are tables of columns to set, by default on the column path.
	Merging bool
	// Prefix goes before each file's name.
	Prefix string
	// A row that the dataset has with other content is refused, unless Update replaces it or SkipExisting leaves it.
	Update, SkipExisting bool
	// Remove removes the rows under Prefix that the sources lack. It needs Update.
	Remove bool
	// Format is that of every source, or of the files to take from it if it is a folder. By default their names tell.
	Format string
	// Column names the blob column of folders and manifests.
	Column string
	// PathColumn names a manifest's column of paths. NoBlobs says that it has none.
	PathColumn string
	NoBlobs    bool
	// RelativeTo is the folder that a manifest's paths start from. By default it is the manifest's own.
	RelativeTo string
	// Reference stores where local bytes are, and does not upload them.
	Reference bool
	// LabelFromDir adds a column with the name of each file's folder.
	// LabelDepth, unless zero, says how many folders up that is.
	LabelFromDir bool
	LabelDepth   int
	// IncludeHidden takes files and folders whose names start with a dot.
	IncludeHidden bool
	// Jobs is how many uploads run at once.
	Jobs  int
	Table tabular.Options
}

// InputError is a fault in the sources or the options, found before anything was sent.
type InputError struct{ error }

// Unwrap returns the fault.
func (e InputError) Unwrap() error { return e.error }

// Plan is all that a load will send.
type Plan struct {
	Schema *arrow.Schema
	Changes
	// Notes say what was guessed or passed over.
	Notes []string

	dataset *client.Dataset
	options Options
	// pinned reads the version that was described. Both are nil if the dataset is absent.
	pinned    *client.Dataset
	described *wire.DescribeResult
	// target is the dataset's schema, or nil if the rows need not fit one.
	target *arrow.Schema
	sheets []*sheet
	// metadata is that of the schema of an export among the sources.
	metadata *arrow.Metadata
	// passedOver holds the plain names of the files and folders that are there but are not loaded.
	passedOver map[string]bool
	// emptyFolders holds, by their plain names, the paths of those where a disk may not be mounted.
	emptyFolders map[string]string
	scratch      scratch
	shelf        shelf
}

// NewPlan reads the sources and compares them with the dataset. It writes nothing. The plan must be closed.
func NewPlan(ctx context.Context, dataset *client.Dataset, sources []string, options Options) (*Plan, error) {
	options.Put.Mode = cmp.Or(options.Put.Mode, wire.Append)
	options.Update = options.Update || options.Put.Mode == wire.Upsert
	if options.Reference {
		options.Put.CheckExternal = true // The server may be on a machine that does not have these files.
	}
	if len(options.Put.Bases) == 0 {
		options.Put.AllowExternalBlobOutsideBases = true
	}
	p := &Plan{dataset: dataset, options: options, passedOver: map[string]bool{}, emptyFolders: map[string]string{}}
	if err := p.build(ctx, sources); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Plan) build(ctx context.Context, sources []string) error {
	if err := p.inspectDataset(ctx); err != nil {
		return err
	}
	if err := p.readSources(ctx, sources); err != nil {
		if _, answered := errors.AsType[serverError](err); answered {
			return err
		}
		return InputError{err}
	}
	if len(p.sheets) == 0 {
		return InputError{fmt.Errorf("%s: there are no rows", strings.Join(sources, ", "))}
	}
	if err := p.settleNames(ctx); err != nil {
		return err
	}
	if p.options.Put.Mode == wire.Create && p.compares() && slices.ContainsFunc(p.sheets, p.addsTo) {
		return p.existsError()
	}
	if err := p.chooseKeys(); err != nil {
		return InputError{err}
	}
	if err := p.joinSchemas(); err != nil {
		return InputError{err}
	}
	return p.planChanges(ctx)
}

// Close removes the plan's temporary files.
func (p *Plan) Close() {
	p.scratch.remove()
	p.shelf.file.Close()
}

// Key returns the columns by which the first source's rows are known.
func (p *Plan) Key() []string { return p.sheets[0].key }

// Adds reports whether a column is new to the dataset.
func (p *Plan) Adds(column string) bool { return p.target == nil || !p.target.HasField(column) }

func (p *Plan) addsTo(s *sheet) bool {
	return slices.ContainsFunc(s.columns, func(c sheetColumn) bool { return p.Adds(c.field.Name) })
}

func (p *Plan) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

func (p *Plan) inspectDataset(ctx context.Context) (err error) {
	p.target = nil
	p.pinned, p.described, err = p.dataset.Pin(ctx)
	mode := p.options.Put.Mode
	if wire.ReasonOf(err) == wire.DatasetNotFound && mode != wire.Merge {
		return nil
	}
	if err == nil && mode != wire.Overwrite {
		p.target, err = p.pinned.Schema(ctx)
	}
	return err
}

// version is the one that was looked at, or 0 if the dataset is absent.
func (p *Plan) version() uint64 {
	if p.described == nil {
		return 0
	}
	return p.described.Version
}

// field returns a column of the plan's schema.
func (p *Plan) field(name string) arrow.Field { return p.Schema.Field(p.Schema.FieldIndices(name)[0]) }

// targetField returns the dataset's column of a name.
func (p *Plan) targetField(name string) (arrow.Field, bool) {
	if p.Adds(name) {
		return arrow.Field{}, false
	}
	return p.target.Field(p.target.FieldIndices(name)[0]), true
}

// wantsBlob reports whether the user or the dataset makes a column a blob column.
func (p *Plan) wantsBlob(name string) bool {
	field, _ := p.targetField(name)
	return tabular.IsBlob(field) || slices.Contains(p.options.Put.BlobColumns, name)
}

// blobColumn returns the name of the column that takes the files.
func (p *Plan) blobColumn() (string, error) {
	var blobs []string
	if p.target != nil {
		isOther := func(field arrow.Field) bool { return !tabular.IsBlob(field) }
		blobs = tabular.NamesOf(slices.DeleteFunc(p.target.Fields(), isOther))
	}
	const usual = "blob"
	switch {
	case p.options.Column != "":
		return p.options.Column, nil
	case len(blobs) == 1:
		return blobs[0], nil
	case len(blobs) == 0 || slices.Contains(blobs, usual):
		return usual, nil
	}
	return "", fmt.Errorf("%q has the blob columns %q; choose one with --column", p.dataset.Name(), blobs)
}

func (p *Plan) readSources(ctx context.Context, sources []string) error {
	sources, err := p.readExports(ctx, sources)
	if err != nil {
		return err
	}
	byFormat, seen := map[string][]string{}, map[string]bool{}
	for _, source := range sources {
		format, err := p.formatOf(source)
		if err != nil {
			return err
		}
		members := []string{source}
		if format == WebDataset {
			if members, err = p.tarsIn(ctx, source); err != nil {
				return err
			}
		}
		for _, member := range members {
			if absolute, _ := filepath.Abs(member); !seen[absolute] {
				seen[absolute] = true
				byFormat[format] = append(byFormat[format], member)
			}
		}
	}
	if p.options.LabelFromDir && len(byFormat[Files])+len(byFormat[bucketFormat])+len(byFormat[mediaFormat]) == 0 {
		return errors.New("--label-from-dir needs a folder among the sources")
	}
	if err := p.readFolders(ctx, byFormat[Files]); err != nil {
		return err
	}
	if err := p.readFolders(ctx, byFormat[bucketFormat]); err != nil {
		return err
	}
	if err := p.readMediaFolders(ctx, byFormat[mediaFormat]); err != nil {
		return err
	}
	if err := p.readTars(ctx, byFormat[WebDataset]); err != nil {
		return err
	}
	return p.readManifests(ctx, byFormat[manifestFormat])
}

const (
	manifestFormat = "manifest"
	bucketFormat   = "bucket"
	mediaFormat    = "media"
)

func (p *Plan) formatOf(source string) (string, error) {
	if source == "-" {
		return manifestFormat, nil
	}
	if isURI(source) {
		return bucketFormat, p.checkBucket(source)
	}
	info, err := os.Stat(source)
	if err != nil {
		return "", pathError(source, err)
	}
	name, asked, merging := strings.ToLower(source), p.options.Format, p.options.Merging
	switch {
	case slices.Contains(MediaFolders, asked):
		return mediaFormat, nil
	case asked == WebDataset, asked == "" && !info.IsDir() && shard.IsTar(name):
		return WebDataset, nil
	case p.tableFormat() != "", len(p.options.Table.ColumnNames) > 0 && !info.IsDir():
		return manifestFormat, nil
	case info.IsDir(), asked == Files:
		return Files, nil
	case merging, tabular.FormatOf(name) != "", !info.Mode().IsRegular(), p.options.PathColumn != "":
		return manifestFormat, nil
	case endsIn(name, ".xlsx", ".xls", ".ods", ".numbers"):
		return "", fmt.Errorf(
			"%s: save the workbook as CSV to load what it lists, or pass --format files to store it as a blob", source)
	case endsIn(name, ".txt"):
		p.note("%s is stored as a file; if it lists files, pass --format csv", source)
	}
	return Files, nil
}

func endsIn(name string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// pathError names a file as the user did, without the system call.
func pathError(name string, err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return fmt.Errorf("%s: %w", name, err)
}

// joinSchemas gives the plan the columns of all its sheets.
func (p *Plan) joinSchemas() error {
	var fields []arrow.Field
	for _, sheet := range p.sheets {
		for i, column := range sheet.columns {
			field := column.field
			field.Nullable = field.Nullable || !sheet.exported
			known := slices.IndexFunc(fields, func(other arrow.Field) bool { return other.Name == field.Name })
			switch {
			case sheet.column(field.Name) != &sheet.columns[i]:
				return fmt.Errorf("%s: two columns would be called %q; --column names the blob column otherwise",
					sheet.source, field.Name)
			case known >= 0 && !arrow.TypeEqual(fields[known].Type, field.Type):
				return fmt.Errorf("%s: column %q is %s, but %s in an earlier source; put them one at a time",
					sheet.source, field.Name, field.Type, fields[known].Type)
			case known >= 0:
			case p.target != nil && p.options.Put.Mode == wire.Append && !p.options.Update && p.Adds(field.Name):
				return fmt.Errorf("%s: %q has no column %q, only %q; --update and merge can add one",
					sheet.source, p.dataset.Name(), field.Name, tabular.NamesOf(p.target.Fields()))
			default:
				fields = append(fields, field)
			}
		}
	}
	for _, name := range p.options.Put.BlobColumns {
		if names := tabular.NamesOf(fields); !slices.Contains(names, name) {
			return fmt.Errorf("--blob-columns: the sources have no column %q%s", name, wire.Hint(name, names))
		}
	}
	p.Schema = arrow.NewSchema(fields, p.metadata)
	return p.checkNothingOmitted()
}
