package e2e

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

// An edge is an Envoy, seen from outside and through its admin interface.
type edge struct {
	visitor
	envoy *harness.Envoy
}

func (e *edge) stat(name string) int {
	e.t.Helper()
	return must(e.envoy.Stat(patient(e.t), name))(e.t)
}

func (e *edge) admin(path string) string {
	e.t.Helper()
	return must(e.envoy.Admin(patient(e.t), path))(e.t)
}

// received returns the bytes that have come from Shingle, pings included.
func (e *edge) received() int { return e.stat("cluster.shingle.upstream_cx_rx_bytes_total") }

type dumped struct {
	Name        string `json:"name"`
	LastUpdated string `json:"last_updated"`
	RouteConfig struct {
		VirtualHosts []struct {
			Name string `json:"name"`
		} `json:"virtual_hosts"`
	} `json:"route_config"`
}

func (e *edge) dump(resource string) []dumped {
	e.t.Helper()
	var page struct{ Configs []dumped }
	check(e.t, json.Unmarshal([]byte(e.admin("/config_dump?resource="+resource)), &page))
	return page.Configs
}

// hosts returns the names that Envoy has stubs for, besides the bystander's.
func (e *edge) hosts() (hosts []string) {
	for _, table := range e.dump("dynamic_route_configs") {
		for _, vhost := range table.RouteConfig.VirtualHosts {
			if _, host, _ := strings.Cut(vhost.Name, "/"); host != bystanderName && strings.Contains(host, ".") {
				hosts = append(hosts, host)
			}
		}
	}
	slices.Sort(hosts)
	return hosts
}

// secrets returns when each secret was last received.
func (e *edge) secrets() map[string]string {
	received := make(map[string]string)
	for _, secret := range e.dump("dynamic_active_secrets") {
		received[secret.Name] = secret.LastUpdated
	}
	return received
}
