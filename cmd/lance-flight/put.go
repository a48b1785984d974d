package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/spf13/cobra"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/load"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/progress"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/wire"
)

// loadFlags are the flags that put, sync and merge share.
type loadFlags struct {
	load.Options
	types, bases []string
	decimal      string
	dryRun       bool
	// approve, if set, is asked before changes are sent.
	approve func(*load.Changes) error
}

func (f *loadFlags) bind(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVar(&f.dryRun, "dry-run", false, "read and check the sources, say what would be sent, and send nothing")
	bindMessage(command, &f.Message)
	flags.StringVar(&f.Column, "column", "",
		"`NAME` of the blob column for the files (default the dataset's only one, or blob)")
	flags.StringVar(&f.PathColumn, "path-column", "",
		"the manifest's `COLUMN` of paths or URIs, which stays beside the blobs")
	flags.StringSliceVar(&f.Put.BlobColumns, "blob-columns", nil,
		"`COLUMNS` of paths or URIs to replace with their blobs")
	flags.StringVar(&f.RelativeTo, "relative-to", "",
		"`FOLDER` that a manifest's paths start from (default the manifest's, then the current one)")
	flags.BoolVar(&f.Reference, "reference", false,
		"store where local bytes are instead of uploading them; the server needs --allow-external")
	bindChoice(command, &f.Put.ExternalBlobMode, "external-blob-mode",
		"`MODE` reference stores URIs (the default); ingest has the server copy their bytes in",
		wire.Reference, wire.Ingest)
	flags.BoolVar(&f.Put.CheckExternal, "check-external", false,
		"have the server check that each referenced object exists")
	flags.StringArrayVar(&f.bases, "bases", nil,
		"`NAME=URL` under which references are stored as relative ones, repeatable")
	flags.BoolVar(&f.Put.AllowExternalBlobOutsideBases, "allow-external-blob-outside-bases", false,
		"with --bases, store other references as absolute ones")
	flags.StringSliceVar(&f.types, "types", nil,
		"`COLUMN=TYPE` for a table, as in zip=text,emb=float32[512] (default the dataset's, or guessed)")
	flags.StringVar(&f.Table.Encoding, "encoding", "",
		"`NAME` of the encoding of text without a byte order mark, as in windows-1252 (default UTF-8)")
	flags.Var((*character)(&f.Table.Delimiter), "delimiter", "what parts the cells of a CSV file (default detected)")
	bindChoice(command, &f.Table.Quotes, "quotes",
		"`RULE` enclose has quotes wrap cells; literal keeps them as text (default what the file shows)",
		string(tabular.QuotesEnclose), string(tabular.QuotesLiteral))
	bindChoice(command, &f.decimal, "decimal", "the decimal mark of a CSV file (default detected)", ".", ",")
	flags.IntVar(&f.Table.HeaderLine, "header-line", 0,
		"the `LINE` of a CSV file that names the columns (default detected)")
	flags.StringSliceVar(&f.Table.ColumnNames, "column-names", nil,
		"`NAMES` of the columns of a CSV file that has no header, as in id,text")
	flags.IntVarP(&f.Jobs, "jobs", "j", 4, "how many uploads run at once")
	flags.Uint64Var(&f.Put.MaxRowsPerFile, "max-rows-per-file", 0, "end a fragment after this many rows")
	flags.Uint64Var(&f.Put.MaxBytesPerFile, "max-bytes-per-file", 0, "end a fragment after this many bytes")
}

// bindSources adds the flags of the commands that take folders.
func (f *loadFlags) bindSources(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.Prefix, "prefix", "", "`TEXT` to put before each path or shard, as in day2/")
	flags.BoolVar(&f.LabelFromDir, "label-from-dir", false, "add a column, label, with the name of each file's folder")
	flags.IntVar(&f.LabelDepth, "label-depth", 0,
		"take the label from `N` folders above each file: 1 is its own (default the nearest that names a class)")
	flags.BoolVar(&f.IncludeHidden, "include-hidden", false, "take files and folders whose names start with a dot")
	flags.StringSliceVar(&f.Put.Key, "on", nil,
		"`COLUMNS` that tell rows apart (default the primary key, else the path, or a sample's key and shard)")
	flags.StringSliceVar(&f.Put.PrimaryKey, "primary-key", nil, "`COLUMNS` to make a new dataset's primary key")
	flags.BoolVar(&f.Put.StableRowIDs, "stable-row-ids", false, "give a new dataset row ids that never change")
	bindChoice(command, &f.Format, "format", "`FORMAT` of the sources: files, imagefolder, audiofolder, videofolder, "+
		"webdataset, csv, jsonl or parquet (default by their names, and files for a folder)",
		slices.Concat([]string{load.Files, load.WebDataset, "csv", "jsonl", "parquet"}, load.MediaFolders)...)
	flags.BoolVar(&f.NoBlobs, "no-blobs", false, "load a manifest as a plain table")
	f.bind(command)
}

func (f *loadFlags) check() error {
	appends := f.Put.Mode == wire.Append
	switch {
	case f.Jobs < 1:
		return usagef("--jobs must be at least 1")
	case f.LabelDepth < 0:
		return usagef("--label-depth must be at least 1")
	case !utf8.ValidString(f.Prefix):
		return usagef("--prefix %q is not UTF-8", f.Prefix)
	case f.Update && !appends && f.Put.Mode != wire.Upsert:
		return usagef("--update does not go with --mode %s", f.Put.Mode)
	case f.SkipExisting && (f.Update || f.Put.Mode == wire.Upsert):
		return usagef("--skip-existing leaves the rows that --update and --mode upsert replace; give one of them")
	case f.Put.Upload != "" && (f.Update || f.SkipExisting):
		return usagef("--upload sends every row, so it does not go with --update or --skip-existing")
	}
	return wire.Note{Message: f.Message}.CheckMessage()
}

func (f *loadFlags) plan(c *call) (*load.Plan, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	types, err := pairs(f.types, "COLUMN=TYPE")
	if err != nil {
		return nil, err
	}
	f.Table.Types = map[string]arrow.DataType{}
	for column, name := range types {
		if f.Table.Types[column], err = tabular.ParseType(name); err != nil {
			return nil, usagef("--types: %w", err)
		}
	}
	if f.Put.Bases, err = pairs(f.bases, "NAME=URL"); err != nil {
		return nil, err
	}
	if f.decimal != "" {
		f.Table.Decimal = rune(f.decimal[0])
	}
	f.LabelFromDir = f.LabelFromDir || f.LabelDepth > 0
	f.Reference = f.Reference || f.Put.ExternalBlobMode == wire.Reference
	plan, err := load.NewPlan(c.ctx, c.dataset, c.args[1:], f.Options)
	if err != nil {
		return nil, err
	}
	for _, note := range plan.Notes {
		c.note("%s", note)
	}
	return plan, nil
}

// loadReport is the JSON of put, sync and merge.
type loadReport struct {
	Dataset string `json:"dataset"`
	DryRun  bool   `json:"dry_run"`
	// Version is null in a dry run. If nothing had to be done, it is the latest one and Replayed is set.
	Version *uint64 `json:"version"`
	// Rows counts those that are sent.
	Rows       int64          `json:"rows"`
	Added      int64          `json:"added"`
	Updated    int64          `json:"updated"`
	Removed    int64          `json:"removed"`
	Unchanged  int64          `json:"unchanged"`
	Skipped    int64          `json:"skipped"`
	Bytes      int64          `json:"bytes"`
	References int64          `json:"references"`
	Existing   int64          `json:"rows_existing"`
	Uploads    int            `json:"uploads"`
	Resumed    int            `json:"uploads_resumed"`
	Replayed   bool           `json:"replayed"`
	Columns    []loadedColumn `json:"columns"`
}

type loadedColumn struct {
	Name string `json:"name"`
	Type string `json:"type"`
	New  bool   `json:"new"`
	key  bool
}

// load plans a load and, unless that is all that was asked, runs it.
func (f *loadFlags) load(c *call, label string) (*loadReport, error) {
	plan, err := f.plan(c)
	if err != nil {
		return nil, err
	}
	defer plan.Close()
	if f.dryRun {
		return f.report(c, plan), nil
	}
	result, err := plan.Run(c.ctx, func() (*progress.Bar, error) {
		if f.approve != nil {
			if err := f.approve(&plan.Changes); err != nil {
				return nil, err
			}
		}
		return progress.Start(os.Stderr, label, plan.Added+plan.Updated, plan.Bytes), nil
	})
	if err != nil {
		if code := exitCode(err); code == exitInterrupted || code == exitUnavailable {
			c.note("run the same command again to finish; no row will be added twice")
		}
		return nil, err
	}
	report := f.report(c, plan)
	report.Version, report.Replayed, report.Resumed = &result.Version, result.Replayed, result.Resumed
	return report, nil
}

func (f *loadFlags) report(c *call, plan *load.Plan) *loadReport {
	if plan.Skipped > 0 {
		c.note("left out %s that %s has with other content, such as the one with the %s; "+
			"--update replaces such rows, and --prefix NAME/ adds the sources under names of their own",
			count(plan.Skipped, "row"), c.dataset.Name(), plan.Changed)
	}
	report := &loadReport{
		Dataset: c.dataset.Name(), DryRun: f.dryRun, Rows: plan.Added + plan.Updated,
		Added: plan.Added, Updated: plan.Updated, Removed: plan.Removed, Unchanged: plan.Unchanged,
		Skipped: plan.Skipped, Existing: plan.Updated + plan.Unchanged + plan.Skipped,
		Bytes: plan.Bytes, References: plan.References, Uploads: plan.Uploads(),
	}
	if f.Put.Mode == wire.Merge {
		report.Added, report.Updated = 0, report.Rows
	}
	for _, field := range plan.Schema.Fields() {
		column := loadedColumn{
			Name: field.Name, Type: field.Type.String(),
			New: plan.Adds(field.Name), key: slices.Contains(plan.Key(), field.Name),
		}
		if tabular.IsBlob(field) {
			column.Type = "blob"
		}
		report.Columns = append(report.Columns, column)
	}
	return report
}

func (r *loadReport) summary() string {
	return fmt.Sprintf("%d added, %d updated, %d removed, %d unchanged", r.Added, r.Updated, r.Removed, r.Unchanged)
}

func (r *loadReport) contents() string {
	var parts []string
	if r.Bytes > 0 {
		parts = append(parts, progress.Bytes(uint64(r.Bytes)))
	}
	if r.References > 0 {
		parts = append(parts, count(r.References, "URI"))
	}
	if len(parts) == 0 {
		return count(r.Rows, "row")
	}
	return fmt.Sprintf("%s (%s)", count(r.Rows, "row"), strings.Join(parts, ", "))
}

func newPutCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "put DATASET SOURCE...",
		Short: "Upload folders, WebDataset tars or manifests, with one commit",
		Long: `Adds the rows that the dataset lacks, in parallel and with one commit. Files are known by their paths
and compared by their contents, so running it again is safe: it finishes an interrupted upload,
and adds only what is new or was deleted. A known path with other content is refused, unless
--update replaces it or --prefix gives it another.

A SOURCE is
  a folder or a file   a row for each file, with path, size, content_type and blob
  an imagefolder       with --format imagefolder, a folder or a ZIP of images, audio or video: a row
                       for each file, with its split, and its label or the columns of metadata.jsonl
  s3://bucket/prefix/  a row for each object, which the server lists and refers to or copies in
  a WebDataset tar     a row for each sample, with key, shard and a column for each extension
  a manifest           a CSV, JSON Lines or Parquet file (- for standard input) with a column of
                       paths or URIs: its rows, with a blob column added
  an export            the rows that were exported, with their columns`,
		Example: `  lance-flight put pets photos/ --label-from-dir
  lance-flight put pets more-photos/ --label-from-dir --prefix more/
  lance-flight put captions coco/ --format imagefolder
  lance-flight put laion shards/*.tar --reference
  lance-flight put clips s3://media/clips/ --external-blob-mode ingest
  lance-flight put speech train.csv --dry-run`,
	}
	var f loadFlags
	flags := command.Flags()
	flags.SortFlags = false
	f.Put.Mode = wire.Append
	bindChoice(command, &f.Put.Mode, "mode",
		"`MODE` is append, which creates an absent dataset, create, overwrite or upsert",
		"append", "create", "overwrite", "upsert")
	flags.BoolVar(&f.Update, "update", false, "replace the loaded columns of the rows whose content changed")
	flags.BoolVar(&f.SkipExisting, "skip-existing", false, "leave those rows as they are, and add the new ones")
	flags.StringVar(&f.Put.Upload, "upload", "",
		"add every row, even those that the dataset has, once under this `NAME`")
	f.bindSources(command)
	return clientCommand(command, func(c *call) error {
		r, err := f.load(c, "put")
		if err != nil {
			return err
		}
		return c.answer(r, func(w io.Writer) {
			switch {
			case r.Uploads == 0:
				line(w, "nothing to put: %s has the %s already", r.Dataset, count(r.Existing, "row"))
				return
			case r.DryRun:
				line(w, "would put %s into %s, with the columns", r.contents(), r.Dataset)
				for _, column := range r.Columns {
					line(w, "  %s\t%s", printable(column.Name), column.Type)
				}
			case r.Replayed:
				line(w, "version %d of %s took these %s already", *r.Version, r.Dataset, count(r.Rows, "row"))
			default:
				line(w, "put %s into %s: version %d", r.contents(), r.Dataset, *r.Version)
			}
			if r.Existing > 0 {
				line(w, "%s", r.summary())
			}
		})
	})
}

func newSyncCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "sync DATASET SOURCE...",
		Short: "Make a dataset's rows those of folders, tars or manifests, in one version",
		Long: `Does what put --update does, and removes the rows under --prefix whose file is gone. Columns that
were added since are kept. It asks before it changes anything, and makes no version if nothing
differs. A source that is empty or cannot be read stops it.`,
		Example: `  lance-flight sync pets photos/ --label-from-dir --dry-run
  lance-flight sync pets more-photos/ --label-from-dir --prefix more/ --yes`,
	}
	f := loadFlags{Options: load.Options{Update: true, Remove: true, Put: client.PutOptions{Mode: wire.Append}}}
	command.Flags().SortFlags = false
	yes := command.Flags().BoolP("yes", "y", false, "do not ask")
	f.bindSources(command)
	return clientCommand(command, func(c *call) error {
		var approved *load.Changes
		f.approve = func(changes *load.Changes) error {
			// Another writer may make it plan again, and find more to replace or remove.
			if *yes || approved != nil && changes.Removed <= approved.Removed && changes.Updated <= approved.Updated {
				return nil
			}
			approved = new(*changes)
			return c.confirm(c.ctx, fmt.Sprintf("In %s, %s?", c.dataset.Name(), proposal(changes)))
		}
		r, err := f.load(c, "sync")
		if err != nil {
			return err
		}
		switch {
		case r.Uploads == 0:
			return c.say(r, "%s is in sync: %s", r.Dataset, r.summary())
		case r.DryRun:
			return c.say(r, "would sync %s: %s", r.Dataset, r.summary())
		}
		return c.say(r, "synced %s: version %d, with %s", r.Dataset, *r.Version, r.summary())
	})
}

func proposal(changes *load.Changes) string {
	suchAs := func(key string) string {
		if key == "" {
			return ""
		}
		return " (such as " + key + ")"
	}
	return fmt.Sprintf("add %s, update %d%s and remove %d%s", count(changes.Added, "row"),
		changes.Updated, suchAs(changes.Changed), changes.Removed, suchAs(changes.Gone))
}

func newMergeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "merge DATASET FILE...",
		Short: "Replace or add columns of existing rows, matched by a key",
		Long: `Matches the rows of CSV, JSON Lines or Parquet files to the dataset's by the columns --on. Their
other columns replace those of the matching rows, or are added to the dataset. No blob is rewritten,
and only --mode upsert adds rows. Values are read as the dataset's types, and an empty cell is null.
Every row must name each of the dataset's columns that any row names.`,
		Example: `  lance-flight merge pets captions.csv --on path
  lance-flight merge pets thumbnails.csv --on path --blob-columns thumbnail`,
	}
	var f loadFlags
	command.Flags().SortFlags = false
	f.Put.Mode = wire.Merge
	f.Merging = true
	command.Flags().StringSliceVar(&f.Put.Key, "on", nil,
		"the key `COLUMNS` (default path, or the primary key of a dataset without that column)")
	bindChoice(command, &f.Put.Mode, "mode", "`MODE` merge refuses a key that matches no row; upsert adds its row",
		"merge", "upsert")
	bindChoice(command, &f.Format, "format", "what the files hold (default by their names)", "csv", "jsonl", "parquet")
	f.bind(command)
	return clientCommand(command, func(c *call) error {
		r, err := f.load(c, "merge")
		if err != nil {
			return err
		}
		return c.answer(r, func(w io.Writer) {
			if r.DryRun {
				line(w, "would merge %s into %s", r.contents(), r.Dataset)
			} else {
				line(w, "merged %s into %s: version %d", r.contents(), r.Dataset, *r.Version)
			}
			if f.Put.Mode == wire.Upsert {
				line(w, "%s", r.summary())
			}
			for _, column := range r.Columns {
				role := "replaced"
				if column.key {
					role = "key"
				} else if column.New {
					role = "added"
				}
				line(w, "  %s\t%s\t%s", printable(column.Name), column.Type, role)
			}
		})
	})
}
