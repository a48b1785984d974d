package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/export"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/progress"
)

func newExportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "export DATASET TARGET",
		Short: "Write a dataset as Parquet, WebDataset tars or an imagefolder",
		Long: `Writes one version into TARGET, a folder that is absent or empty, and where nothing appears until
all is written. Hugging Face's datasets opens it, with a split for each value of a column called
split, and put reads the same rows back from it.`,
		Example: `  lance-flight export pets pets-parquet/
  lance-flight export pets shards/ --format webdataset --shard-size 1GB
  lance-flight export pets cats/ --format imagefolder --where "label = 'cat'" --tag v1`,
	}
	options, shardSize := export.Options{Format: export.Parquet}, byteSize(500e6)
	flags := command.Flags()
	flags.SortFlags = false
	bindChoice(command, &options.Format, "format", "what to write; an imagefolder also takes audio and video",
		export.Parquet, export.WebDataset, export.ImageFolder)
	flags.StringSliceVar(&options.Columns, "columns", nil, "the `COLUMNS` to export (default all)")
	flags.Var(&shardSize, "shard-size", "about the most that a Parquet file or a tar holds, as in 1GB")
	rows, at := bindRows(command), bindVersion(command)
	return clientCommand(command, func(c *call) (err error) {
		if options.Rows, err = rows.selector(); err != nil {
			return err
		}
		target := c.args[1]
		if target == "" || target == "-" || strings.Contains(target, "://") {
			return usagef("TARGET must be a local folder, not %q", target)
		}
		if options.Format == export.ImageFolder && flags.Changed("shard-size") {
			c.note("an imagefolder has no shards, so --shard-size changes nothing")
		}
		dataset, description, err := at.pin(c, c.dataset)
		if err != nil {
			return err
		}
		options.ShardBytes = int64(shardSize)
		options.Note = c.note
		options.Begin = func(rows int64) *progress.Bar { return progress.Start(os.Stderr, "export", rows, 0) }
		result, err := export.Run(c.ctx, dataset, description, target, options)
		if err != nil {
			return err
		}
		report := struct {
			*export.Result
			Folder string `json:"folder"`
		}{result, target}
		return c.say(report, "exported %s (%s) from version %d of %s to %s", count(result.Rows, "row"),
			progress.Bytes(uint64(result.Bytes)), result.Version, result.Dataset, target)
	})
}
