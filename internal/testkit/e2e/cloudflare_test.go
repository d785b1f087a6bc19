package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
)

func TestCloudflaresHostnamesAreServedAsTheyWereThere(t *testing.T) {
	r := newRig(t)
	r.useDNS().Set("eu.origin.test", "A 127.0.0.1")
	r.site("acme/web", newOrigin(t, "fallback"))
	r.run("site put acme/web --shared")
	custom := newOrigin(t, "custom", r.issue("eu.origin.test", "lb.origin.test", "host.test"))
	server := strings.TrimPrefix(named(custom, "eu.origin.test"), "https://")
	page := func(number int, hostnames string) string {
		return writeFile(t, fmt.Sprintf(`{"result":[%s],"success":true,"errors":[],"messages":[],
			"result_info":{"page":%d,"per_page":3,"count":3,"total_count":6,"total_pages":2}}`, strings.ReplaceAll(hostnames, "SERVER", server), number))
	}
	_, stderr, code := r.try("import --site acme/web --verified --create-tenants --tenant-from customerId --tenant acme --wait --timeout "+patience.String()+" --cloudflare",
		page(1, `{"id":"1","hostname":"shop.test","status":"active_redeploying","custom_metadata":{"customerId":"cus_Nffr7","plan":{"seats":5}}},
			{"id":"2","hostname":"wild.test","status":"active","ssl":{"status":"active","wildcard":true}},
			{"id":"3","hostname":"left.test","status":"moved"}`),
		page(2, `{"id":"4","hostname":"own.test","status":"active","custom_origin_server":"SERVER"},
			{"id":"5","hostname":"sni.test","status":"active","custom_origin_server":"SERVER","custom_origin_sni":"lb.origin.test"},
			{"id":"6","hostname":"host.test","status":"active","custom_origin_server":"SERVER","custom_origin_sni":":request_host_header:"}`))
	if code != 0 || !strings.Contains(stderr, "line 3: left.test: warning: left out") {
		t.Fatalf("exit %d: %s", code, stderr)
	}

	r.expect("wild.test", "fallback")
	r.expect("any.wild.test", "fallback")
	if r.hello("left.test") {
		t.Error("a name that had left Cloudflare is served")
	}
	header := must(r.fetch("shop.test"))(t).header
	notes := must(url.ParseQuery(header.Get("Got-X-Shingle-Metadata")))(t)
	if !strings.HasPrefix(header.Get("Got-X-Shingle-Tenant"), "cus-nffr7-") || notes.Get("customerId") != "cus_Nffr7" || notes.Get("plan") != `{"seats":5}` {
		t.Errorf("the origin got %v", header)
	}
	for name, sni := range map[string]string{"own.test": "eu.origin.test", "sni.test": "lb.origin.test", "host.test": "host.test"} {
		if p := must(r.fetch(name))(t); p.String() != "custom" || p.header.Get("Saw-Sni") != sni || p.header.Get("Saw-Host") != name {
			t.Errorf("%s gave %s, with %v", name, p, p.header)
		}
	}
}
