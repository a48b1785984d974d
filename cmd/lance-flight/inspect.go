package main

import (
	"bufio"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/spf13/cobra"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/progress"
	"github.com/lance-flight/lance-flight/internal/web/jsonrows"
	"github.com/lance-flight/lance-flight/wire"
)

func newListCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "ls [PREFIX]", Aliases: []string{"list"}, Short: "List the datasets",
		Example: "  lance-flight ls\n  lance-flight ls raw/",
	}
	return clientCommand(command, func(c *call) error {
		names, err := c.client.DatasetsWithPrefix(c.ctx, strings.Join(c.args, ""))
		if err != nil {
			return err
		}
		return c.answer(wire.DatasetsResult{Datasets: names}, func(w io.Writer) {
			for _, name := range names {
				line(w, "%s", printable(name))
			}
		})
	})
}

func newDescribeCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "describe DATASET", Short: "Show a dataset's rows, key, indexes and columns",
		Example: "  lance-flight describe pets\n  lance-flight describe pets --version 3 --json",
	}
	at := bindVersion(command)
	return clientCommand(command, func(c *call) error {
		_, d, err := at.pin(c, c.dataset)
		if err != nil {
			return err
		}
		return c.answer(d, func(w io.Writer) {
			line(w, "dataset\t%s\nversion\t%d, of %s", d.Dataset, d.Version, moment(d.Timestamp))
			line(w, "rows\t%d", d.Rows)
			if d.DeletedRows > 0 {
				line(w, "deleted\t%d, whose bytes stay until compact --purge-deleted and cleanup", d.DeletedRows)
			}
			line(w, "fragments\t%d\nformat\tLance %s", d.Fragments, d.DataStorageVersion)
			if d.FragmentsToCompact > 0 {
				line(w, "upkeep\tneeded: %s to compact", count(d.FragmentsToCompact, "fragment"))
			} else if d.NeedsUpkeep {
				line(w, "upkeep\tneeded: rows to index")
			}
			if len(d.PrimaryKey) > 0 {
				line(w, "primary key\t%s", some(d.PrimaryKey))
			}
			if d.StableRowIDs {
				line(w, "row ids\tstable")
			}
			for _, index := range d.IndexDetails {
				line(w, "index\t%s", describeIndex(index))
			}
			for _, name := range slices.Sorted(maps.Keys(d.Bases)) {
				line(w, "base\t%s = %s", printable(name), printable(d.Bases[name]))
			}
			line(w, "columns")
			printColumns(w, d.Columns, "  ")
		})
	})
}

func describeIndex(index wire.IndexInfo) string {
	text := fmt.Sprintf("%s: %s on %s", printable(index.Name), printable(index.Type), printable(index.Column))
	if index.UnindexedRows > 0 {
		text += ", without " + count(index.UnindexedRows, "row")
	}
	if !index.Used {
		text += ", not used by this server"
	}
	return text
}

func moment(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func printColumns(w io.Writer, columns []wire.ColumnInfo, indent string) {
	for _, column := range columns {
		kind := printable(column.Type)
		if !column.Nullable {
			kind += " not null"
		}
		line(w, "%s%s\t%s", indent, printable(column.Name), kind)
		printColumns(w, column.Children, indent+"  ")
	}
}

func newScanCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "scan DATASET", Short: "Print rows as JSON Lines",
		Long:    "Prints a JSON object for each row, one on a line. With --json they are one array.",
		Example: "  lance-flight scan pets --limit 5\n  lance-flight scan pets --columns path,blob --blobs urls --where \"label = 'cat'\"",
	}
	options, flags := bindOutput(command), command.Flags()
	flags.Uint64Var(&options.Limit, "limit", 0, "print at most this many rows")
	flags.Uint64Var(&options.Offset, "offset", 0, "skip this many rows")
	var sample, seed optionalNumber
	flags.Var(&sample, "sample", "draw this many rows at random")
	flags.Var(&seed, "seed", "draw the same sample each time")
	rows, at := bindRows(command), bindVersion(command)
	return clientCommand(command, func(c *call) (err error) {
		if options.Rows, err = rows.selector(); err != nil {
			return err
		}
		if flags.Changed("limit") && options.Limit == 0 {
			options.Rows = client.Indices()
		} else {
			options.Sample = sample.value
			options.Seed = seed.value
		}
		dataset, _, err := at.pin(c, c.dataset)
		if err != nil {
			return err
		}
		return printRows(c, dataset.Scan(c.ctx, *options))
	})
}

// bindOutput adds the flags that choose what is printed of each row.
func bindOutput(command *cobra.Command) *client.ScanOptions {
	options := &client.ScanOptions{Blobs: wire.BlobDescriptors}
	flags := command.Flags()
	flags.StringSliceVar(&options.Columns, "columns", nil, "the `COLUMNS` to print (default all)")
	flags.BoolVar(&options.WithRowID, "with-row-id", false, "add _rowid")
	flags.BoolVar(&options.WithRowAddress, "with-row-address", false, "add _rowaddr")
	bindChoice(command, &options.Blobs, "blobs", "what a blob column shows; bytes are base64",
		"descriptors", "urls", "bytes", "source", "sha256", "md5")
	return options
}

func printRows(c *call, rows iter.Seq2[arrow.RecordBatch, error]) error {
	// A bufio.Writer keeps its first error for Flush.
	out := bufio.NewWriter(c.out)
	elements := jsonrows.NewWriter(out, wire.RowID, wire.RowAddress)
	if c.json {
		_ = out.WriteByte('[')
	}
	for batch, err := range rows {
		if err == nil && c.json {
			c.answered, err = true, elements.Write(batch)
		}
		for row := int64(0); err == nil && !c.json && row < batch.NumRows(); row++ {
			err = jsonrows.NewWriter(out, wire.RowID, wire.RowAddress).Write(batch.NewSlice(row, row+1))
			_ = out.WriteByte('\n')
		}
		if err != nil {
			return err
		}
	}
	if c.json {
		line(out, "]")
	}
	return out.Flush()
}

func newUploadsCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "uploads DATASET", Aliases: []string{"list-uploads"}, Short: "List the uploads that wait for a commit",
		Example: "  lance-flight uploads pets",
	}
	return clientCommand(command, func(c *call) error {
		uploads, err := c.dataset.Uploads(c.ctx)
		if err != nil {
			return err
		}
		return c.answer(wire.UploadsResult{Uploads: uploads}, func(w io.Writer) {
			line(w, "UPLOAD\tROWS\tBLOBS\tEXPIRES")
			for _, upload := range uploads {
				expires := ""
				if upload.ExpiresAt != nil {
					expires = moment(*upload.ExpiresAt)
				}
				line(w, "%s\t%d\t%s\t%s", printable(upload.Upload), upload.Rows, progress.Bytes(upload.BlobBytes), expires)
			}
		})
	})
}

func newInfoCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "server-info", Aliases: []string{"info"}, Short: "Show the server's version and limits",
		Example: "  lance-flight server-info --server grpc+tls://lance.example.com:8815",
	}
	return clientCommand(command, func(c *call) error {
		info, err := c.client.ServerInfo(c.ctx)
		if err != nil {
			return err
		}
		return c.answer(info, func(w io.Writer) {
			line(w, "version\t%s", printable(info.Version))
			for _, name := range slices.Sorted(maps.Keys(info.Limits)) {
				line(w, "%s\t%d", printable(name), info.Limits[name])
			}
		})
	})
}
