// Command lance-flight serves Lance datasets of blobs over Arrow Flight and HTTP.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/lance-flight/lance-flight/actions"
	"github.com/lance-flight/lance-flight/internal/auth"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for an orderly stop, and a second one kills.
	context.AfterFunc(ctx, stop)
	if err := newRootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "lance-flight:", auth.Redact(err.Error()))
		os.Exit(exitCode(err))
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "lance-flight",
		Short:         "An Arrow Flight service for Lance datasets of images, audio, video and other blobs",
		Version:       actions.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return usagef("%w; see %s --help", err, command.CommandPath())
	})
	root.AddCommand(
		newServeCommand(),
		newDemoCommand(),
		newTokenCommand(),
	)
	addClientCommands(root)
	return root
}
