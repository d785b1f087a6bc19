package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/node"
	"github.com/shingle-proxy/shingle/internal/util/wholefile"
)

var (
	usualAdmin = netip.MustParseAddrPort("127.0.0.1:9901")
	// usualHealth is on every address, since probes come from other machines.
	usualHealth = netip.MustParseAddrPort("0.0.0.0:9902")
)

func envoyCommand(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{Use: "envoy", Short: "Set up, check and drain an Envoy of your own"}
	cmd.AddCommand(bootstrapCommand(getenv), readyCommand(getenv), liveCommand(getenv), drainCommand(getenv))
	return cmd
}

func bootstrapCommand(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bootstrap",
		Short: "Print the bootstrap file for an Envoy that Shingle serves",
		Example: `  shingle envoy bootstrap --https-addr :443 --http-addr :80 > envoy.json
  envoy -c envoy.json
  shingle envoy bootstrap --xds-addr shards.internal:7701 --tls-dir /etc/envoy/shingle > envoy.json`,
		Args: cobra.NoArgs,
	}
	b := render.Bootstrap{
		Admin: usualAdmin,
		Settings: render.Settings{
			HTTPS:       netip.MustParseAddrPort("0.0.0.0:443"),
			HTTP:        netip.MustParseAddrPort("0.0.0.0:80"),
			Health:      usualHealth,
			AccessLog:   render.Stdout,
			Tables:      render.DefaultTables,
			Budget:      render.DefaultBudget,
			IdleTimeout: render.DefaultIdleTimeout,
		},
	}
	var xds []string
	flags := cmd.Flags()
	flags.StringVar(&b.NodeID, "node-id", "envoy", "the `name` by which Shingle reports on this Envoy")
	flags.StringArrayVar(&xds, "xds-addr", nil, "a `HOST:PORT` where Shingle serves xDS; repeat it, or use commas, for several (default $SHINGLE_XDS, else "+node.DefaultXDS.String()+")")
	flags.StringVar(&b.TLSDir, "tls-dir", "", "the `DIR`, on Envoy's machine, of ca.crt, tls.crt and tls.key, for mutual TLS as envoy.shingle")
	flags.StringVar(&b.SDSDir, "sds-dir", "", "the `DIR` in which to write the two files that make Envoy watch --tls-dir; Envoy needs them at the same path (default --tls-dir)")
	flags.BoolVar(&b.Insecure, "insecure-plaintext", false, "allow an xDS address off loopback without TLS, though private keys then cross the network in the clear")
	addressFlag(flags, &b.Settings.HTTPS, "https-addr", "where Envoy serves HTTPS")
	addressFlag(flags, &b.Settings.HTTP, "http-addr", `where Envoy redirects HTTP to HTTPS; "" for nowhere`)
	addressFlag(flags, &b.Settings.Health, "health-addr", `where Envoy answers /ready and /live; "" for nowhere`)
	addressFlag(flags, &b.Admin, "admin-addr", `where Envoy's admin interface listens; "" for nowhere`)
	addressFlag(flags, &b.Metrics, "metrics-addr", "where Envoy serves its stats to Prometheus, at /metrics, and nothing else of its admin interface")
	flags.Uint16Var(&b.Settings.PublicHTTPSPort, "public-https-port", 0, "the `port` that visitors are redirected to (default that of --https-addr)")
	flags.StringVar(&b.OriginRoots, "origin-roots", render.DefaultOriginRoots, "the `FILE`, on Envoy's machine, of the roots that verify origins")
	flags.Uint32Var(&b.MaxConnections, "max-connections", render.DefaultMaxConnections, "the `number` of visitors' connections that Envoy accepts at once")
	memoryFlag(flags, &b.MaxMemory)
	visitorFlags(flags, &b.Settings)
	tlsFlags(flags, &b.Settings)
	placeFlags(flags, &b.Settings)
	usageIntervalFlag(flags, &b.Settings)
	holdingFlags(flags, &b.Settings)
	requireFlag(flags, &b.Settings.Required)
	out := flags.String("out", "", "the `FILE` to write the bootstrap to (default standard output)")
	self := flags.String("copy-shingle", "", "the `FILE` to copy this program to, for the probes and hooks of a container that lacks it")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if b.TLSDir != "" && b.Insecure {
			return cli.UsageError(errTLSAndPlaintext)
		}
		if b.MaxConnections == 0 {
			return cli.UsageError(errors.New("--max-connections must be at least 1"))
		}
		source := "--xds-addr"
		if len(xds) == 0 {
			source, xds = "SHINGLE_XDS", []string{cmp.Or(getenv("SHINGLE_XDS"), node.DefaultXDS.String())}
		}
		b.XDS, err = render.ParseServers(strings.Join(xds, ","))
		if err != nil {
			return cli.UsageError(fmt.Errorf("%s: %w", source, err))
		}
		b.SDSDir = cmp.Or(b.SDSDir, b.TLSDir)
		if err := makeAbsolute(&b.TLSDir, &b.SDSDir); err != nil {
			return err
		}
		if b.Settings.PublicHTTPSPort == 0 {
			b.Settings.PublicHTTPSPort = b.Settings.HTTPS.Port()
		}
		b.MaxMemory = maxMemory(b.MaxMemory, b.Settings.Budget)
		file, err := b.JSON()
		if err != nil {
			return cli.UsageError(err)
		}
		if err := writeSDSFiles(b); err != nil {
			return fmt.Errorf("write the files that make Envoy watch its certificate: %w; --sds-dir names another directory for them", err)
		}
		if *self != "" {
			if err := copyExecutable(*self); err != nil {
				return fmt.Errorf("--copy-shingle: %w", err)
			}
		}
		if *out != "" {
			return os.WriteFile(*out, file, 0o644)
		}
		_, err = cmd.OutOrStdout().Write(file)
		return err
	}
	return cmd
}

// makeAbsolute lets Envoy be started from any directory.
func makeAbsolute(paths ...*string) (err error) {
	for _, path := range paths {
		if *path != "" && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	return err
}

// writeSDSFiles leaves alone a file that is right, since it may be in use or read-only.
func writeSDSFiles(b render.Bootstrap) error {
	files, err := b.SDSFiles()
	if err != nil {
		return err
	}
	for path, text := range files {
		if old, _ := os.ReadFile(path); string(old) == string(text) {
			continue
		}
		if err := os.WriteFile(path, text, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// copyExecutable renames its copy into place, since the file that is there may be running.
func copyExecutable(path string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	source, err := os.Open(self)
	if err != nil {
		return err
	}
	defer source.Close()
	return wholefile.Replace(path, 0o600, func(draft *os.File) error {
		_, err := io.Copy(draft, source)
		return errors.Join(err, draft.Chmod(0o755))
	})
}
