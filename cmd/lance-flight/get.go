package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/download"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/progress"
	"github.com/lance-flight/lance-flight/internal/mediatype"
	"github.com/lance-flight/lance-flight/wire"
)

func newGetCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "get DATASET [FOLDER]",
		Short: "Download blobs to files, or to standard output",
		Long: `Writes a file for each blob, named by the dataset's path or key column, or else numbered. Files
that are there already are replaced. Nothing is written outside FOLDER or through a symbolic
link. With - as FOLDER, the blobs go to standard output, one after another. For one
listed row, FOLDER may also be a file's name.`,
		Example: `  lance-flight get pets out/
  lance-flight get pets cats/ --where "label = 'cat'"
  lance-flight get pets pet.jpg --indices 7
  lance-flight get songs - --indices 7 | mpv -`,
	}
	var column, nameColumn, target string
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVarP(&target, "output", "o", "", "another way to give `FOLDER`")
	flags.StringVar(&column, "column", "", "the blob `COLUMN` (default all of them)")
	flags.StringVar(&nameColumn, "name-column", "", "the `COLUMN` that names the files")
	rows, at := bindRows(command), bindVersion(command)
	return clientCommand(command, func(c *call) error {
		selector, err := rows.selector()
		toTerminal := term.IsTerminal(int(os.Stdout.Fd()))
		switch {
		case err != nil:
			return err
		case len(c.args) > 1 && target != "":
			return usagef("give FOLDER or --output, not both")
		case len(c.args) > 1:
			target = c.args[1]
		case target == "" && len(selector.Listed()) == 1 && !toTerminal:
			target = "-"
		}
		if target == "" || (target == "-" && c.json) {
			return usagef("give the FOLDER to write to or, without --json, - for standard output")
		}
		dataset, description, err := at.pin(c, c.dataset)
		if err != nil {
			return err
		}
		options := download.Options{Rows: selector, NameColumns: map[string]string{}, Columns: description.BlobColumns}
		skipped := []string{}
		if column == "" {
			skipped = append(skipped, listsOfBlobs(description.Columns, "")...)
		}
		if len(skipped) > 0 {
			c.note("blobs inside lists are skipped, and scan --blobs bytes prints them: %s", some(skipped))
		}
		if column != "" || target == "-" || len(options.Columns) == 0 {
			if column, err = blobColumn(column, description); err != nil {
				return err
			}
			options.Columns = []string{column}
		}
		if target != "-" || !toTerminal {
			options.Bar = progress.Start(os.Stderr, "get", selectedRows(selector, description)*int64(len(options.Columns)), 0)
			defer options.Bar.Finish()
		}
		if target == "-" {
			return getToStdout(c, dataset, options)
		}
		if options.Schema, err = dataset.Schema(c.ctx); err != nil {
			return err
		}
		if len(selector.Listed()) == 1 && len(options.Columns) == 1 && namesAFile(target) {
			target, options.Name = filepath.Dir(target), filepath.Base(target)
		}
		for _, blobs := range options.Columns {
			options.NameColumns[blobs] = cmp.Or(nameColumn, download.NameColumn(description.Columns, blobs+"_path"))
		}
		return getToFolder(c, dataset, description.Version, target, options, skipped)
	})
}

// namesAFile reports whether a target such as cat.jpg is plainly not meant as a folder.
func namesAFile(target string) bool {
	info, err := os.Stat(target)
	return mediatype.OfName(target) != "" && (err != nil || !info.IsDir())
}

// listsOfBlobs names the list columns that hold blobs, which read_blobs cannot serve.
func listsOfBlobs(columns []wire.ColumnInfo, prefix string) (names []string) {
	for _, column := range columns {
		if column.Type == "struct" {
			names = append(names, listsOfBlobs(column.Children, prefix+column.Name+".")...)
		} else if !column.Blob && download.HoldsBlob(column) {
			names = append(names, prefix+column.Name)
		}
	}
	return names
}

func getToStdout(c *call, dataset *client.Dataset, options download.Options) error {
	out, found := bufio.NewWriter(c.out), false
	for chunk, err := range dataset.ReadBlobs(c.ctx, options.Columns[0], client.ReadOptions{Rows: options.Rows, ChunkBytes: download.ChunkBytes}) {
		if err == nil {
			_, err = out.Write(chunk.Data)
		}
		if err != nil {
			return err
		}
		found = found || chunk.Data != nil
		if chunk.Offset == 0 {
			options.Bar.Add(1, 0)
		}
		options.Bar.Add(0, int64(len(chunk.Data)))
	}
	if !found {
		return wire.Errorf(wire.RowNotFound, "no selected row of %q has a blob in %q", dataset.Name(), options.Columns[0])
	}
	return out.Flush()
}

func getToFolder(c *call, dataset *client.Dataset, version uint64, target string, options download.Options,
	skipped []string,
) error {
	report := struct {
		Dataset string            `json:"dataset"`
		Version uint64            `json:"version"`
		Folder  string            `json:"folder"`
		Files   int               `json:"files"`
		Bytes   uint64            `json:"bytes"`
		Renamed map[string]string `json:"renamed"`
		Failed  map[string]string `json:"failed"`
		Skipped []string          `json:"skipped_columns"`
	}{
		Dataset: dataset.Name(), Version: version, Folder: target,
		Renamed: map[string]string{}, Failed: map[string]string{}, Skipped: skipped,
	}
	var renamed, failed []string
	options.OnFile = func(file download.File) {
		if file.Err != nil {
			report.Failed[file.Path], failed = file.Err.Error(), append(failed, fmt.Sprintf("%q: %v", file.Path, file.Err))
			return
		}
		report.Files++
		report.Bytes += file.Size
		if file.Asked != "" {
			report.Renamed[file.Path], renamed = file.Asked, append(renamed, fmt.Sprintf("%q is %q", file.Asked, file.Path))
		}
	}
	err := download.ToFolder(c.ctx, dataset, target, options)
	options.Bar.Finish()
	if err != nil {
		return err
	}
	if len(renamed) > 0 {
		c.note("names that were taken or led out of the folder were changed: %s", some(renamed))
	}
	err = c.say(report, "wrote %s (%s) to %s", count(report.Files, "file"), progress.Bytes(report.Bytes), target)
	if len(failed) > 0 {
		return fmt.Errorf("%s could not be written: %s", count(len(failed), "file"), some(failed))
	}
	return err
}

func newURLCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "url DATASET [INDEX...]",
		Short: "Print URLs of blobs",
		Long: `Prints a line for each selected row. By default that is a signed URL that serves exactly the
blob, needs no token and expires. Where a URL serves more than the blob, the blob's offset and
length follow it. A row that has no such URL gets an empty line.`,
		Example: `  lance-flight url pets 0
  lance-flight url pets --where "label = 'cat'" --expires-in 7d
  lance-flight url pets 0 --thumbnail 320
  lance-flight url pets 0 --kind object`,
	}
	var column string
	sign := client.SignOptions{Inexact: true} // so that --exact alone decides
	kind, expiry := "signed", duration(time.Hour)
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&column, "column", "", "the blob `COLUMN` (default the only one)")
	bindChoice(command, &kind, "kind", "a signed URL, one under a --public-base, or the object's address in its store", "signed", "public", "object")
	flags.Var(&expiry, "expires-in", "how long a signed URL lasts, at most 7d")
	flags.BoolVar(&sign.Exact, "exact", true, "a signed URL serves the blob alone; with --exact=false it may open the whole object")
	flags.StringVar(&sign.ContentType, "content-type", "", "the `TYPE` that a signed URL is served as (default from the blob's first bytes)")
	flags.Uint64Var(&sign.Thumbnail, "thumbnail", 0,
		"serve an image scaled to fit a square of this many `PIXELS`, from 16 to 2048")
	rows, at := bindRows(command), bindVersion(command)
	return clientCommand(command, func(c *call) error {
		for _, index := range c.args[1:] {
			if err := rows.indices.Set(index); err != nil {
				return usagef("INDEX: %w", err)
			}
		}
		selector, err := rows.selector()
		if err != nil {
			return err
		}
		if sign.ExpiresIn = time.Duration(expiry); expiry == 0 {
			return usagef("--expires-in must be at least a second")
		}
		if flags.Changed("thumbnail") && (kind != "signed" || sign.Thumbnail == 0) {
			return usagef("--thumbnail takes from %d to %d pixels, and a signed URL",
				wire.MinThumbnail, wire.MaxThumbnail)
		}
		dataset, description, err := at.pin(c, c.dataset)
		if err == nil {
			column, err = blobColumn(column, description)
		}
		if err != nil {
			return err
		}
		var result *wire.URLsResult
		switch kind {
		case "public":
			result, err = dataset.PublicURLs(c.ctx, column, selector)
		case "object":
			result, err = dataset.ObjectURLs(c.ctx, column, selector)
		default:
			result, err = dataset.SignedURLs(c.ctx, column, selector, sign)
		}
		if err != nil {
			return err
		}
		return errors.Join(c.answer(result, func(io.Writer) { printURLs(c.out, result.URLs) }), noURLs(result.URLs, kind))
	})
}

func printURLs(w io.Writer, urls []*wire.URL) {
	for _, url := range urls {
		switch {
		case url == nil:
			line(w, "")
		case url.Whole:
			line(w, "%s", url.URL)
		default:
			line(w, "%s\t%d\t%d", url.URL, url.Offset, url.Length)
		}
	}
}

func noURLs(urls []*wire.URL, kind string) error {
	if len(urls) == 0 || slices.ContainsFunc(urls, func(url *wire.URL) bool { return url != nil }) {
		return nil
	}
	cause := map[string]string{"signed": ", or the server's HTTP port is off", "public": ", or under none of the server's --public-base prefixes"}
	return fmt.Errorf("no selected row has a %s URL: its blob is null%s", kind, cause[kind])
}
