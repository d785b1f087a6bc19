package dev

import (
	"context"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoyproc"
	"github.com/shingle-proxy/shingle/internal/render"
)

const (
	startTimeout = time.Minute
	restartDelay = 200 * time.Millisecond
)

// superviseEnvoy runs Envoy until ctx ends, and calls ready the first time that it
// serves. An Envoy that exits is replaced; one that does not start is an error.
func (d *deployment) superviseEnvoy(ctx context.Context, ready func() error) error {
	for first := true; ; first = false {
		envoy, err := d.startEnvoy(ctx)
		if err != nil {
			return err
		}
		if first {
			if err := ready(); err != nil {
				envoy.Stop()
				return err
			}
		}
		select {
		case <-envoy.Done():
			d.Log.Error("Envoy exited; starting another", "error", envoy.Err())
			time.Sleep(restartDelay)
		case <-ctx.Done():
			envoy.Stop()
			return nil
		}
	}
}

func (d *deployment) startEnvoy(ctx context.Context) (*envoyproc.Process, error) {
	bootstrap, err := render.Bootstrap{
		NodeID:      "dev",
		XDS:         []render.Server{{Host: d.XDS.Addr().String(), Port: d.XDS.Port()}},
		Admin:       d.admin,
		OriginRoots: d.originRoots(),
		Settings: render.Settings{
			HTTPS: d.HTTPS, HTTP: d.HTTP, PublicHTTPSPort: d.HTTPS.Port(), Tables: d.Tables,
			Budget: render.DefaultBudget, IdleTimeout: render.DefaultIdleTimeout,
		},
	}.JSON()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	envoy, err := envoyproc.Start(ctx, envoyproc.Config{
		Path: d.Envoy, Dir: d.dir.path(envoyDir), Bootstrap: bootstrap, Workers: d.Workers, Log: d.EnvoyLog,
	})
	if err != nil {
		return nil, err
	}
	if err := envoy.WaitReady(ctx); err != nil {
		envoy.Stop()
		return nil, err
	}
	// Envoy also says that it is ready if it has rejected its listener.
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", d.HTTPS.String())
	if err != nil {
		envoy.Stop()
		return nil, fmt.Errorf("reach Envoy's HTTPS listener: %w", err)
	}
	conn.Close()
	d.Log.Info("Envoy is serving", "pid", envoy.PID(), "https", d.HTTPS.String())
	return envoy, nil
}

// originRoots returns the file of this machine's trusted roots, or with none, the
// local CA's.
func (d *deployment) originRoots() string {
	for _, path := range []string{
		os.Getenv("SSL_CERT_FILE"),
		render.DefaultOriginRoots,          // Debian
		"/etc/pki/tls/certs/ca-bundle.crt", // Fedora
		"/etc/ssl/ca-bundle.pem",           // openSUSE
		"/etc/ssl/cert.pem",                // macOS
	} {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return d.dir.path(caFile)
}
