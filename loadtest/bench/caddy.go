package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

// caddyConfig has Caddy load certificates from its storage on demand, and proxy every name to
// the origin. The origin also stands in for the service that Caddy insists on asking whether
// a name is allowed. The issuer is local, so no CA is ever called.
const caddyConfig = `{
  "admin": {"disabled": true, "config": {"persist": false}},
  "logging": {"logs": {"default": {"level": "ERROR"}}},
  "storage": {"module": "file_system", "root": %[1]q},
  "apps": {
    "pki": {"certificate_authorities": {"local": {"install_trust": false}}},
    "tls": {
      "cache": {"capacity": 1000000},
      "disable_ocsp_stapling": true,
      "disable_storage_clean": true,
      "automation": {
        "policies": [{"on_demand": true, "issuers": [{"module": "internal"}], "disable_ocsp_stapling": true}],
        "on_demand": {"permission": {"module": "http", "endpoint": "http://%[3]s/"}}
      }
    },
    "http": {"servers": {"edge": {
      "listen": ["%[2]s"],
      "protocols": ["h1", "h2"],
      "automatic_https": {"disable": true},
      "tls_connection_policies": [{}],
      "routes": [%[4]s{"handle": [{"handler": "reverse_proxy", "upstreams": [{"dial": "%[3]s"}]}]}]
    }}}
  }
}`

// caddyRoutes are those that the shared site has ahead of its last.
const caddyRoutes = `
  {"match": [{"path": ["/robots.txt"]}], "handle": [{"handler": "static_response", "body": "User-agent: *\n"}], "terminal": true},
  {"match": [{"path": ["/api/*"]}], "handle": [{"handler": "reverse_proxy", "upstreams": [{"dial": "%s"}]}], "terminal": true},`

// startCaddy stores a shape's certificates as Caddy does, and starts it.
func startCaddy(ctx context.Context, r *rig.Rig, binary string, of shape) (*side, error) {
	s := &side{name: caddySide}
	if err := harness.Reserve(&s.https); err != nil {
		return nil, err
	}
	home := filepath.Join(r.Dir, "caddy")
	storage, config := filepath.Join(home, "storage"), filepath.Join(home, "caddy.json")
	for _, d := range of.domains {
		dir := filepath.Join(storage, "certificates", "local", d.Name)
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		write := func(extension string, text []byte) error {
			return os.WriteFile(filepath.Join(dir, d.Name+extension), text, 0o600)
		}
		about := fmt.Appendf(nil, `{"sans": [%q]}`, d.Name)
		if err := errors.Join(write(".crt", d.Bundle.ChainPEM()), write(".key", d.Bundle.KeyPEM()), write(".json", about)); err != nil {
			return nil, err
		}
	}
	var routes string
	if of.tenancy.Shared() {
		routes = fmt.Sprintf(caddyRoutes, r.OriginAddr())
	}
	if err := os.WriteFile(config, fmt.Appendf(nil, caddyConfig, storage, s.https, r.OriginAddr(), routes), 0o600); err != nil {
		return nil, err
	}

	cmd, start := exec.Command(binary, "run", "--config", config), time.Now()
	cmd.Env = []string{"HOME=" + home} // and nothing of the user's own Caddy
	p, err := harness.Start(cmd)
	if err != nil {
		return nil, err
	}
	r.Later(p.Kill)
	s.pid, s.stop = p.PID(), p.Kill
	return s, s.awaitFirst(ctx, start, of.domains[0], &p.Log)
}
