package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/wire"
)

// addClientCommands adds the commands that talk to a server.
func addClientCommands(root *cobra.Command) {
	root.Long = root.Short + ".\n\n" +
		"The commands for datasets reach a server at --server grpc://HOST:PORT or LANCE_FLIGHT_SERVER,\n" +
		"with the token in LANCE_FLIGHT_TOKEN if it needs one. Each takes --json."
	// Knowing that this flag takes no value lets it stand before the command's name.
	root.Flags().Bool("json", false, "")
	_ = root.Flags().MarkHidden("json")
	root.SetGlobalNormalizationFunc(protocolSpelling)

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Moving data:", newPutCommand(), newSyncCommand(), newGetCommand(), newExportCommand(), newCopyCommand(),
		newURLCommand(), newWarmCommand())
	group("Looking:", newListCommand(), newDescribeCommand(), newScanCommand(), newSearchCommand(), newSQLCommand(),
		newVersionsCommand(), newDiffCommand(), newUploadsCommand(), newInfoCommand())
	group("Curating:", newMergeCommand(), newUpdateCommand(), newDeleteCommand(), newEraseCommand(),
		newDropColumnsCommand(), newRenameColumnsCommand())
	group("Upkeep:", newIndexCommand(), newDropIndexCommand(), newCompactCommand(), newCleanupCommand(), newVerifyCommand(),
		newTagCommand(), newUntagCommand(), newRestoreCommand(), newCommitCommand(), newAbortCommand(), newDropCommand())
}

// protocolSpelling lets a flag be typed as the protocol's key is.
func protocolSpelling(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	switch name = strings.ReplaceAll(name, "_", "-"); name {
	case "filter":
		name = "where"
	case "index":
		name = "indices"
	case "older-than-seconds", "expires-in-seconds":
		name = strings.TrimSuffix(name, "-seconds")
	}
	return pflag.NormalizedName(name)
}

// connection holds the flags that say how to reach a server.
type connection struct {
	server, token                    string
	authority, clientCert, clientKey string
	retryFor                         duration
	flags                            *pflag.FlagSet
}

func (c *connection) bind(command *cobra.Command) {
	c.flags, c.retryFor = pflag.NewFlagSet("connection", pflag.ContinueOnError), duration(30*time.Second)
	c.flags.SortFlags = false
	c.flags.StringVar(&c.server, "server", "grpc://127.0.0.1:8815", "`ADDRESS` of the server, grpc://HOST:PORT or grpc+tls://HOST:PORT, or LANCE_FLIGHT_SERVER")
	c.flags.StringVar(&c.token, "token", "", "`TOKEN` for the server; LANCE_FLIGHT_TOKEN keeps it out of the process list")
	c.flags.StringVar(&c.authority, "tls-ca", "", "PEM `FILE` of the authorities to trust in place of the system's")
	c.flags.StringVar(&c.clientCert, "tls-client-cert", "", "PEM `FILE` with a certificate, for a server that asks for one")
	c.flags.StringVar(&c.clientKey, "tls-client-key", "", "PEM `FILE` with that certificate's key")
	c.flags.Var(&c.retryFor, "retry-for", "how long to keep trying when the server is lost or busy")
	command.Flags().AddFlagSet(c.flags)
}

func (c *connection) tlsConfig() (*tls.Config, error) {
	if c.authority+c.clientCert+c.clientKey == "" {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.authority != "" {
		pem, err := os.ReadFile(c.authority)
		if err != nil {
			return nil, fmt.Errorf("--tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate", c.authority)
		}
	}
	if c.clientCert+c.clientKey != "" {
		pair, err := tls.LoadX509KeyPair(c.clientCert, c.clientKey)
		if err != nil {
			return nil, fmt.Errorf("--tls-client-cert and --tls-client-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (c *connection) open(server, token string) (*client.Client, error) {
	config := client.Config{Token: token, RetryFor: time.Duration(c.retryFor)}
	if config.RetryFor == 0 {
		config.RetryFor = -1
	}
	var err error
	// The files go with --server, and with any other address that asks for TLS.
	if server == c.server || !strings.HasPrefix(server, "grpc://") {
		if config.TLS, err = c.tlsConfig(); err != nil {
			return nil, usageError{err}
		}
	}
	connected, err := client.Connect(server, config)
	if err != nil {
		return nil, usageError{err}
	}
	return connected, nil
}

// call is one run of a client command.
type call struct {
	ctx context.Context
	output
	connection *connection
	client     *client.Client
	// dataset is the one that the first argument names.
	dataset *client.Dataset
	args    []string
}

// clientCommand completes a command whose own flags are bound. The words of its Use give the number of its arguments:
// one in brackets is optional, and one that ends in dots may be repeated.
func clientCommand(command *cobra.Command, run func(*call) error) *cobra.Command {
	var c call
	c.connection = new(connection)
	command.Flags().SortFlags = false
	command.Flags().BoolVar(&c.json, "json", false, "print JSON")
	c.connection.bind(command)
	command.Args = argumentsOfUse
	command.ValidArgsFunction = c.connection.completeArguments
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		c.ctx, c.args, c.out, c.log = command.Context(), args, command.OutOrStdout(), command.ErrOrStderr()
		defer func() { c.reportFailure(err) }()
		if err := applyEnvironment(c.connection.flags); err != nil {
			return usageError{err}
		}
		if c.client, err = c.connection.open(c.connection.server, c.connection.token); err != nil {
			return err
		}
		defer c.client.Close()
		if len(args) > 0 {
			c.dataset = c.client.Dataset(args[0])
		}
		return withAdvice(run(&c))
	}
	return command
}

func argumentsOfUse(command *cobra.Command, args []string) error {
	words := strings.Fields(command.Use)[1:]
	switch {
	case len(args) < len(words) && !strings.HasPrefix(words[len(args)], "["):
		return usagef("%s is missing; usage: %s", strings.TrimSuffix(words[len(args)], "..."), command.UseLine())
	case len(args) > len(words) && !strings.Contains(command.Use, "..."):
		return usagef("%q is one argument too many; usage: %s", args[len(words)], command.UseLine())
	}
	return nil
}

// completeArguments asks the server for the names of datasets and columns, and leaves files to the shell.
func (c *connection) completeArguments(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	words := strings.Fields(command.Use)[1:]
	if len(words) == 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	word := strings.Trim(words[min(len(args), len(words)-1)], "[].")
	if word == "SOURCE" || word == "FILE" || word == "FOLDER" || word == "TARGET" {
		return nil, cobra.ShellCompDirectiveDefault
	}
	ctx, cancel := context.WithTimeout(command.Context(), 2*time.Second)
	defer cancel()
	_ = applyEnvironment(c.flags)
	c.retryFor = 0
	connected, err := c.open(c.server, c.token)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer connected.Close()
	var names []string
	switch word {
	case "DATASET", "PREFIX", "FROM", "TO":
		names, _ = connected.Datasets(ctx)
	case "COLUMN", "OLD=NEW":
		if description, err := connected.Dataset(args[0]).Describe(ctx); err == nil {
			for _, column := range description.Columns {
				names = append(names, column.Name)
			}
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) }), cobra.ShellCompDirectiveNoFileComp
}

// withAdvice adds the flag that mends a failure, which the server cannot know.
func withAdvice(err error) error {
	switch {
	case errors.Is(err, client.ErrConnection):
		return fmt.Errorf("%w; --server or LANCE_FLIGHT_SERVER says where it is, with grpc+tls:// and perhaps --tls-ca for TLS", err)
	case wire.ReasonOf(err) == wire.Unauthenticated:
		return fmt.Errorf("%w; LANCE_FLIGHT_TOKEN or --token gives the token", err)
	case wire.ReasonOf(err) == wire.DatasetExists:
		return fmt.Errorf("%w; --mode append adds to it, and --mode overwrite replaces it", err)
	}
	return err
}
