package standalone

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
)

const hangTimeout = time.Minute

// supervisor returns what will run Envoy, and finds now what would keep that from being ready.
func (d *deployment) supervisor() (s envoyproc.Supervisor, err error) {
	b := render.Bootstrap{NodeID: d.Name, Admin: d.Admin.AddrPort, MaxConnections: d.MaxConnections, MaxMemory: d.MaxMemory, Settings: d.Settings}
	b.Settings.HTTPS, b.Settings.HTTP, b.Settings.Health = d.HTTPS.AddrPort, d.HTTP.AddrPort, d.Health.AddrPort
	b.Settings.PublicHTTPSPort = cmp.Or(b.Settings.PublicHTTPSPort, d.HTTPS.Port())
	b.OriginRoots, err = d.originRoots()
	if err != nil {
		return s, err
	}
	if err := checkCountries(b.Settings.CountryDatabase); err != nil {
		return s, err
	}
	if err := checkAccessLog(b.Settings.AccessLog); err != nil {
		return s, fmt.Errorf("the access log: %w", err)
	}
	envoy := envoyproc.Config{
		Path: d.Envoy, Dir: d.dir.path(envoyDir), WorkDir: d.dir.root, Workers: d.Workers,
		AdminSocket: d.adminSocket(), Out: d.Out,
	}
	// Envoy gets its sockets' paths from where it runs, as the whole ones may be too long.
	if d.XDS.IsValid() {
		b.XDS = []render.Server{{Host: d.XDS.Addr().String(), Port: d.XDS.Port()}}
	} else {
		b.XDSSocket = xdsSocket
	}
	if !d.Admin.IsValid() {
		b.AdminSocket = adminSocket
	}
	envoy.Bootstrap, err = b.JSON()
	return envoyproc.Supervisor{
		Envoy: envoy, Lineage: d.lineage, Health: d.Health.AddrPort, HangTimeout: hangTimeout, DrainTimeout: d.DrainTimeout, Log: d.Shard.Log,
		LastStats: d.storeLastReading,
	}, err
}

// adminSocket returns the path of Envoy's admin interface, or "" if that is on a port.
func (d *deployment) adminSocket() string {
	if d.Admin.IsValid() {
		return ""
	}
	return d.dir.path(adminSocket)
}

func checkAccessLog(path string) error {
	if path == "" || path == render.Stdout {
		return nil
	}
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return log.Close()
}

// originRoots returns the file that was named, or that of this machine's trusted roots, or
// with none, the local CA's.
func (d *deployment) originRoots() (string, error) {
	if d.OriginRoots != "" {
		if _, err := os.Stat(d.OriginRoots); err != nil {
			return "", fmt.Errorf("the origins' roots: %w", err)
		}
		return filepath.Abs(d.OriginRoots)
	}
	for _, path := range []string{
		os.Getenv("SSL_CERT_FILE"),
		render.DefaultOriginRoots,          // Debian
		"/etc/pki/tls/certs/ca-bundle.crt", // Fedora
		"/etc/ssl/ca-bundle.pem",           // openSUSE
		"/etc/ssl/cert.pem",                // macOS
	} {
		if _, err := os.Stat(path); err == nil {
			return filepath.Abs(path)
		}
	}
	if d.LocalCA {
		return d.dir.path(caFile), nil
	}
	return "", errors.New("this machine has no trusted roots with which to verify origins; install ca-certificates, or give --origin-roots")
}

// checkCountries fails if a database of countries is given, and cannot be read.
func checkCountries(path string) error {
	if path == "" {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("--country-database: %w", err)
	}
	return file.Close()
}
