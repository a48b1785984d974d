package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/progress"
)

func newWarmCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "warm DATASET",
		Short: "Bring rows and their blobs into a server's disk cache",
		Long:  "Each replica has a cache of its own, so run this against each of them.",
		Example: `  lance-flight warm pets
  lance-flight warm pets --columns image,label --where "split = 'train'"`,
	}
	var options client.WarmOptions
	command.Flags().StringSliceVar(&options.Columns, "columns", nil, "only these `COLUMNS` (default all of them)")
	rows, at := bindRows(command), bindVersion(command)
	return clientCommand(command, func(c *call) (err error) {
		if options.Rows, err = rows.selector(); err != nil {
			return err
		}
		dataset, _, err := at.pin(c, c.dataset)
		if err != nil {
			return err
		}
		var bar *progress.Bar
		options.OnStart = func(rows int64) { bar = progress.Start(os.Stderr, "warm", rows, 0) }
		options.OnProgress = func(rows, bytes int64) { bar.Add(rows, bytes) }
		r, err := dataset.Warm(c.ctx, options)
		bar.Finish()
		if err != nil {
			return err
		}
		if r.Bytes == 0 {
			c.note("a server caches only what it reads from a bucket, and only with --cache-dir")
		}
		return c.say(r, "warmed %s of %s", progress.Bytes(uint64(r.Bytes)), dataset.Name())
	})
}
