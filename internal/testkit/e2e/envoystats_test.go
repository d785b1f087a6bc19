package e2e

import (
	"crypto/tls"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

// ownExpiry is the series that the alert on Envoy's certificate reads.
var ownExpiry = regexp.MustCompile(`(?m)^envoy_cluster_ssl_certificate_expiration_unix_time_seconds\{.*envoy_cluster_name="shingle".*\} (\d+)$`)

func TestEnvoysStatsAreServedWithoutItsAdminInterface(t *testing.T) {
	r := newTLSRig(t)
	metrics, admin := must(harness.FreeAddr())(t), must(harness.FreeAddr())(t)
	e := r.newEdge("secure", r.xdsAddr, "--tls-dir", r.path("envoy"), "--metrics-addr", metrics.String(), "--admin-addr", admin.String())
	r.expectCold(e, "shop.acme.test")
	ask := func(method, path string) (int, string) {
		resp, err := http.DefaultClient.Do(must(http.NewRequestWithContext(patient(t), method, "http://"+metrics.String()+path, nil))(t))
		check(t, err)
		defer resp.Body.Close()
		return resp.StatusCode, string(must(io.ReadAll(resp.Body))(t))
	}

	status, page := ask(http.MethodGet, "/metrics")
	if status != http.StatusOK || !strings.Contains(page, "envoy_http_downstream_rq_total") || strings.Contains(page, "acme") {
		t.Errorf("the stats have status %d, lack the requests, or name a customer:\n%s", status, tail(page))
	}
	for _, request := range []string{
		"GET /", "GET /config_dump", "GET /stats/prometheus", "GET /metrics/", "GET /metrics?filter=.",
		"GET /metrics/../../config_dump", "POST /metrics", "POST /quitquitquit",
	} {
		method, path, _ := strings.Cut(request, " ")
		if status, page := ask(method, path); status != http.StatusNotFound || page != "" {
			t.Errorf("%s: %d, %.200q", request, status, page)
		}
	}

	for _, lifetime := range []string{"72h", "720h"} {
		r.run("pki --lifetime "+lifetime+" --out", r.pki)
		want := must(tls.LoadX509KeyPair(r.path("envoy/tls.crt"), r.path("envoy/tls.key")))(t).Leaf.NotAfter.Unix()
		eventually(t, "the stats say when Envoy's renewed certificate ends", func() bool {
			_, page := ask(http.MethodGet, "/metrics")
			series := ownExpiry.FindStringSubmatch(page)
			return series != nil && series[1] == strconv.FormatInt(want, 10)
		})
	}
}
