package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os/exec"
	"regexp"
	"strconv"
	"strings"

	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc"
)

// EnvoyConfig says how to run an Envoy.
type EnvoyConfig struct {
	Binary  string // Envoy's
	Shingle string // prints the bootstrap
	Dir     string
	NodeID  string
	XDS     string // one address, or several with commas between
	Workers int
	Tables  int
	// Flags are further ones for `shingle envoy bootstrap`. Without them, there is no
	// health port, no access log and no preloading.
	Flags []string
}

// An Envoy is a running Envoy with the bootstrap that Shingle prints.
type Envoy struct {
	*envoyproc.Process
	HTTPS, HTTP netip.AddrPort
	Log         Log
}

// StartEnvoy starts an Envoy, and does not wait for it to be configured.
func StartEnvoy(ctx context.Context, c EnvoyConfig) (*Envoy, error) {
	https, err1 := FreeAddr()
	plain, err2 := FreeAddr()
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	e := &Envoy{HTTPS: https, HTTP: plain}
	cmd := exec.CommandContext(ctx, c.Shingle, append([]string{
		"envoy", "bootstrap", "--node-id", c.NodeID, "--xds-addr", c.XDS, "--https-addr", https.String(),
		"--http-addr", plain.String(), "--admin-addr", "127.0.0.1:0", "--tables", strconv.Itoa(c.Tables),
		"--health-addr", "", "--access-log", "off",
	}, c.Flags...)...)
	cmd.Env = append(cmd.Environ(), "SHINGLE_PRELOAD=0") // which the last release, too, can be given
	cmd.Stderr = &e.Log
	bootstrap, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("shingle envoy bootstrap: %w: %s", err, &e.Log)
	}
	e.Process, err = envoyproc.Start(ctx, envoyproc.Config{Path: c.Binary, Dir: c.Dir, Bootstrap: bootstrap, Workers: c.Workers, Log: &e.Log})
	if err != nil {
		return nil, err
	}
	return e, nil
}

// Admin returns a page of Envoy's admin interface.
func (e *Envoy) Admin(ctx context.Context, path string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, e.AdminURL()+path, nil)
	if err != nil {
		return "", err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("admin page %s: %s: %s", path, resp.Status, body)
	}
	return string(body), err
}

// SecretsHeld is the gauge of the secrets that Envoy has, or is waiting for.
const SecretsHeld = "listener.https.on_demand_secret.cert_active"

// Stat returns a counter or gauge.
func (e *Envoy) Stat(ctx context.Context, name string) (int, error) {
	page, err := e.Admin(ctx, "/stats?filter="+url.QueryEscape("^"+regexp.QuoteMeta(name)+"$"))
	if err != nil {
		return 0, err
	}
	value, ok := strings.CutPrefix(strings.TrimSpace(page), name+": ")
	if !ok {
		return 0, fmt.Errorf("there is no stat %s", name)
	}
	return strconv.Atoi(value)
}
