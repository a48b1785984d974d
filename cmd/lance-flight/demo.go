package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/demo"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/server"
)

type demoOptions struct {
	*serveOptions
	once  bool
	token string
}

func newDemoCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "demo",
		Short: "Start a server and fill it with sample images, audio and video",
		Long: "Starts a server, uploads generated media through Flight from several writers, commits it\n" +
			"as " + demo.Dataset + ", checks what it reads back, and keeps serving. It takes the flags of serve.",
		Args: cobra.NoArgs,
	}
	o := &demoOptions{}
	command.Flags().BoolVar(&o.once, "once", false, "exit after the check instead of serving")
	command.Flags().StringVar(&o.token, "token", "",
		"with --auth-file, a `TOKEN` with an admin grant on "+demo.Dataset+" (default LANCE_FLIGHT_TOKEN)")
	o.serveOptions = bindServeFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if err := o.adjustDefaults(command); err != nil {
			return err
		}
		return o.run(command, func(ctx context.Context, running *server.Server) error {
			err := o.show(ctx, command, running)
			if ctx.Err() != nil || (err == nil && o.once) {
				return errStopServing
			}
			return err
		})
	}
	return command
}

// adjustDefaults changes only what the user left alone.
func (o *demoOptions) adjustDefaults(command *cobra.Command) error {
	o.token = cmp.Or(o.token, os.Getenv("LANCE_FLIGHT_TOKEN"))
	if o.token == "" && o.config.AuthFile != "" {
		return errors.New("with --auth-file, the demo needs --token to upload its samples")
	}
	if o.config.TLSClientCA != "" {
		return errors.New(
			"the demo has no client certificate; run it without --tls-client-ca, then serve the same root")
	}
	if !command.Flags().Changed("log-level") {
		o.logLevel = "warn"
	}
	for flag, address := range map[string]*string{"listen": &o.config.Listen, "http-listen": &o.config.HTTPListen} {
		if !command.Flags().Changed(flag) && !isFree(command.Context(), *address) {
			command.PrintErrf("%s is in use, so the demo takes another port.\n", *address)
			*address = "127.0.0.1:0"
		}
	}
	return nil
}

func isFree(ctx context.Context, address string) bool {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	return err == nil && listener.Close() == nil
}

func (o *demoOptions) show(ctx context.Context, command *cobra.Command, running *server.Server) (err error) {
	at := demo.Addresses{
		Flight:     running.FlightURL(),
		HTTP:       strings.TrimSuffix(running.PublicURL(), "/"),
		NeedsToken: o.config.AuthFile != "",
	}
	if !strings.Contains(o.config.Root, "://") {
		if at.Folder, err = filepath.Abs(filepath.Join(o.config.Root, demo.Dataset+lance.DatasetSuffix)); err != nil {
			return err
		}
	}
	config := client.Config{Token: o.token}
	if o.config.TLSCert != "" {
		if config.TLS, err = trustOwnCertificate(o.config); err != nil {
			return err
		}
	}
	connection, err := client.Connect(at.Flight, config)
	if err != nil {
		return err
	}
	defer func() { _ = connection.Close() }()

	out := command.OutOrStdout()
	_, _ = fmt.Fprintf(out, "lance-flight is up: flight=%s http=%s\n\n", running.FlightAddr(), running.HTTPAddr())
	if err := demo.Run(ctx, connection, out); err != nil || o.once {
		return err
	}
	return demo.Advise(out, at)
}

// trustOwnCertificate accepts exactly this server's certificate, which need not name the loopback address.
func trustOwnCertificate(config server.Config) (*tls.Config, error) {
	own, err := tls.LoadX509KeyPair(config.TLSCert, config.TLSKey)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		InsecureSkipVerify: true, // VerifyConnection compares the certificate itself
		VerifyConnection: func(state tls.ConnectionState) error {
			if !bytes.Equal(state.PeerCertificates[0].Raw, own.Certificate[0]) {
				return errors.New("the server did not show the certificate in --tls-cert")
			}
			return nil
		},
	}, nil
}
