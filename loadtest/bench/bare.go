package bench

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

// bareConfig has Envoy end TLS for one certificate, and send everything to the origin, with no filter but the router.
const bareConfig = `{
  "admin": {"address": {"socket_address": {"address": "127.0.0.1", "port_value": 0}}},
  "static_resources": {
    "listeners": [{
      "address": {"socket_address": {"address": "127.0.0.1", "port_value": %d}},
      "filter_chains": [{
        "transport_socket": {"name": "tls", "typed_config": {
          "@type": "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext",
          "common_tls_context": {"tls_certificates": [{"certificate_chain": {"inline_string": %q}, "private_key": {"inline_string": %q}}]}
        }},
        "filters": [{"name": "http", "typed_config": {
          "@type": "type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
          "stat_prefix": "https",
          "use_remote_address": true,
          "route_config": {"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": [{"match": {"prefix": "/"}, "route": {"cluster": "origin"}}]}]},
          "http_filters": [{"name": "router", "typed_config": {"@type": "type.googleapis.com/envoy.extensions.filters.http.router.v3.Router"}}]
        }}]
      }]
    }],
    "clusters": [{"name": "origin", "load_assignment": {"cluster_name": "origin", "endpoints": [{"lb_endpoints": [
      {"endpoint": {"address": {"socket_address": {"address": "127.0.0.1", "port_value": %d}}}}
    ]}]}}]
  }
}`

func startBare(ctx context.Context, r *rig.Rig, workers int, d rig.Domain) (*side, error) {
	s := &side{name: bareSide}
	if err := harness.Reserve(&s.https); err != nil {
		return nil, err
	}
	var log harness.Log
	bootstrap, start := fmt.Appendf(nil, bareConfig, s.https.Port(), d.Bundle.ChainPEM(), d.Bundle.KeyPEM(), r.OriginAddr().Port()), time.Now()
	p, err := envoyproc.Start(ctx, envoyproc.Config{Path: r.EnvoyBinary(), Dir: filepath.Join(r.Dir, "bare"), Bootstrap: bootstrap, Workers: workers, Log: &log})
	if err != nil {
		return nil, err
	}
	r.Later(p.Stop)
	s.pid, s.stop = p.PID(), p.Stop
	return s, s.awaitFirst(ctx, start, d, &log)
}
