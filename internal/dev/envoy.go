package dev

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoyproc"
	"github.com/shingle-proxy/shingle/internal/render"
)

const (
	startTimeout = time.Minute
	restartDelay = 200 * time.Millisecond
)

// checkSettings completes Envoy's settings, and finds now what would keep it from being ready.
func (d *deployment) checkSettings() error {
	d.PublicHTTPSPort = d.HTTPS.Port()
	if err := d.Validate(); err != nil || d.AccessLog == "" || d.AccessLog == render.Stdout {
		return err
	}
	log, err := os.OpenFile(d.AccessLog, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return fmt.Errorf("the access log: %w", err)
	}
	return log.Close()
}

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
		Settings:    d.Settings,
	}.JSON()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	envoy, err := envoyproc.Start(ctx, envoyproc.Config{
		Path: d.Envoy, Dir: d.dir.path(envoyDir), Bootstrap: bootstrap, Workers: d.Workers, Log: d.EnvoyLog, Out: d.Out,
	})
	if err != nil {
		return nil, err
	}
	if err := envoy.WaitServing(ctx, d.Health); err != nil {
		envoy.Stop()
		return nil, err
	}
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
