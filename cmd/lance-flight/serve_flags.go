package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lance-flight/lance-flight/internal/server"
)

type serveOptions struct {
	config              server.Config
	publicEndpoint      string
	shutdownTimeout     time.Duration
	logFormat, logLevel string
}

// bindServeFlags gives a command the flags of serve, and their environment
// variables. Once it runs, a flag counts as changed whichever way it was set.
func bindServeFlags(command *cobra.Command) *serveOptions {
	o := &serveOptions{}
	c := &o.config
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	flags.SortFlags, command.Flags().SortFlags = false, false

	flags.StringVar(&c.Root, "root", "./data", "where the datasets are: a directory, mem://, or an s3://, gs:// or azblob:// `URL`")
	flags.StringVar(&c.Listen, "listen", "127.0.0.1:8815", "`ADDRESS` of the Flight port")
	flags.StringVar(&c.HTTPListen, "http-listen", "127.0.0.1:8816", "`ADDRESS` of the HTTP port, or off")
	flags.StringVar(&c.PublicURL, "public-url", "", "`URL` at which clients reach the HTTP port (default from --http-listen)")
	flags.StringVar(&o.publicEndpoint, "public-endpoint", "", "`URL` at which clients reach the S3 server, for presigned URLs (default the root's endpoint)")
	flags.StringArrayVar(&c.AllowExternal, "allow-external", nil, "`URL_PREFIX` under which external blobs may be, repeatable")
	flags.StringArrayVar(&c.PublicBases, "public-base", nil, "`STORE_PREFIX=HTTP_PREFIX` of objects that anyone can read, repeatable")
	flags.StringArrayVar(&c.AllowOrigins, "allow-origin", nil, "`ORIGIN` of web pages that may call the HTTP port, repeatable")

	flags.StringVar(&c.AuthFile, "auth-file", "", "JSON `FILE` of tokens and grants, reloaded when it changes")
	flags.BoolVar(&c.Insecure, "insecure", false, "listen beyond loopback without --auth-file")
	flags.StringVar(&c.TLSCert, "tls-cert", "", "PEM `FILE` with the certificate chain for both ports, reloaded when it changes")
	flags.StringVar(&c.TLSKey, "tls-key", "", "PEM `FILE` with the certificate's key")
	flags.StringVar(&c.TLSClientCA, "tls-client-ca", "", "PEM `FILE` of authorities; clients must show a certificate from one")
	flags.StringVar(&c.SigningKeyFile, "signing-key-file", "", "`FILE` with the secret for server links, at least 32 bytes (default a key under the root)")

	flags.StringVar(&c.CacheDir, "cache-dir", "", "local `FOLDER` in which to keep what was read from buckets")
	flags.Var((*byteSize)(&c.CacheSize), "cache-size", "disk space for that, as in 200GiB (default half of what is free)")
	flags.Var((*byteSize)(&c.MemoryLimit), "memory-limit", "memory to stay within, as in 512MiB (default 3/4 of the container's, or half the machine's)")
	bindDuration(flags, &c.UploadTTL, "upload-ttl", server.DefaultUploadTTL, "when an uncommitted upload expires")
	bindDuration(flags, &c.UpkeepEvery, "upkeep-every", 0,
		"how often to compact, extend indexes and clean up, where there is work (default never)")
	bindDuration(flags, &c.StallTimeout, "stall-timeout", server.DefaultStallTimeout, "end a stream whose client does nothing for this long")
	bindDuration(flags, &o.shutdownTimeout, "shutdown-timeout", 20*time.Second, "how long running calls may take after SIGTERM")

	flags.StringVar(&o.logLevel, "log-level", "info", "`LEVEL` of the log: debug (which adds every read), info, warn or error")
	flags.StringVar(&o.logFormat, "log-format", "text", "`FORMAT` of the log: text or json")
	flags.BoolVar(&c.Pprof, "pprof", false, "serve profiles at /debug/pprof/ on the HTTP port")

	command.Flags().AddFlagSet(flags)
	command.PreRunE = func(*cobra.Command, []string) error { return applyEnvironment(flags) }
	return o
}

// applyEnvironment sets each flag that the command line left alone from its variable.
func applyEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "LANCE_FLIGHT_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		values := []string{os.Getenv(variable)}
		if flag.Changed {
			return
		}
		if _, repeatable := flag.Value.(pflag.SliceValue); repeatable {
			values = strings.FieldsFunc(values[0], func(r rune) bool { return r == ',' || r == '\n' })
		}
		for _, value := range values {
			if value = strings.TrimSpace(value); value == "" || err != nil {
				continue
			}
			if err = flags.Set(flag.Name, value); err != nil {
				err = fmt.Errorf("%s: %w", variable, err)
			}
		}
	})
	return err
}
