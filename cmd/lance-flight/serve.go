package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/blobstore/cloud"
	"github.com/lance-flight/lance-flight/internal/server"
)

func newServeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Serve the datasets under a directory or bucket",
		Long: "Serves the datasets under a directory or bucket over Arrow Flight and HTTP.\n\n" +
			"Each flag is also an environment variable: --memory-limit is LANCE_FLIGHT_MEMORY_LIMIT.\n" +
			"A repeatable flag's variable holds its values with commas between them.",
		Args: cobra.NoArgs,
	}
	options := bindServeFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error { return options.run(command, nil) }
	return command
}

// errStopServing, from a function that runs once the server is up, ends the command well.
var errStopServing = errors.New("stop serving")

// run serves until the command's context ends, or until started, which may be nil, returns an error.
func (o *serveOptions) run(command *cobra.Command, started func(context.Context, *server.Server) error) error {
	logger, err := newLogger(command.ErrOrStderr(), o.logFormat, o.logLevel)
	if err != nil {
		return err
	}
	config := o.config
	config.Logger = logger
	if config.MemoryLimit == 0 {
		config.MemoryLimit = server.DefaultMemoryLimit()
	}
	defer server.LimitRuntime(config.MemoryLimit)()
	config.Root = cloud.WithPublicEndpoint(config.Root, o.publicEndpoint)
	config.NewOpener = func(registerer prometheus.Registerer) blobstore.Opener {
		return cloud.NewOpener(cloud.Options{UploadMemory: config.MemoryLimit / 8, Registerer: registerer})
	}

	ctx := command.Context()
	running, err := server.Start(ctx, config)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	if started != nil {
		err = started(ctx, running)
	}
	if err == nil {
		select {
		case <-ctx.Done():
		case err = <-running.Failed():
		}
	}
	shutDown(running, o.shutdownTimeout, logger)
	if errors.Is(err, errStopServing) {
		return nil
	}
	return err
}

// shutDown does not fail: a call that had to be cut short has told its own client so.
func shutDown(running *server.Server, timeout time.Duration, logger *slog.Logger) {
	logger.Info("stopping", "timeout", timeout)
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if err := running.Shutdown(ctx); err != nil {
		logger.Warn("stopped before every call had finished", "error", err)
		return
	}
	logger.Info("stopped")
}
