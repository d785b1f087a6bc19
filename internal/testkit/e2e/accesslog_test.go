package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"
)

// A logged is the part of an access log's entry that a test can foresee.
type logged struct {
	Tenant, Host, Path string
	ClientIP           string `json:"client_ip"`
	Status             int
}

func TestTheAccessLogNamesTheTenantInValidJSON(t *testing.T) {
	r := newRig(t)
	r.run("site put acme/web -f", writeFile(t, `
origins: {app: {url: "`+newEchoOrigin(t).URL+`"}}
routes:
  - {match: {prefix: /fixed}, respond: {status: 418}}
  - {match: {prefix: /moved}, redirect: {path: /here, status: 302}}
  - {origin: app, rewrite: {prefix: /inner/, host: inner.test}}
`))
	r.serve("acme/web", "*.acme.test")
	r.run("domain add acme.test --tenant acme --redirect www.acme.test --redirect-status 301 --verified --wait")
	file := filepath.Join(t.TempDir(), "access.log")
	e := r.newEdge("logging", r.xds.Addr(), "--access-log", file, "--tables", "1", "--proxy-protocol", "--trusted-proxies", "198.51.100.1")

	const client = "192.0.2.1"
	want := make(map[logged]bool)
	visit := func(sni, target, tenant string, status int, headers ...string) {
		t.Helper()
		w := wire{visitor: e.visitor, sni: sni, proxy: proxyV2("198.51.100.1")}
		if sni == "" {
			w.addr = e.envoy.HTTP.String()
		}
		if got := w.get(target+"?secret", append(headers, "X-Shingle-Tenant: forged", "X-Forwarded-For: "+client)...); got.status != status {
			t.Errorf("%s: got %d, want %d", target, got.status, status)
		}
		host, path, _ := strings.Cut(target, "/")
		want[logged{tenant, host, "/" + path, client, status}] = true
	}
	visit("www.acme.test", "www.acme.test/first", "acme", 200)
	visit("www.acme.test", "a.acme.test/loads-its-host", "acme", 200)
	visit("www.acme.test", "b.acme.test/fixed", "acme", 418)
	visit("www.acme.test", "c.acme.test/moved", "acme", 302)
	visit("acme.test", "acme.test/", "acme", 301)
	visit("www.acme.test", "no.www.acme.test/", "", 404)
	visit(bystanderName, bystanderName+"/", "bystander", 200)
	visit(bystanderName, "www.acme.test/not-reached", "", 421)
	visit("", "www.acme.test/plain", "acme", 308)
	visit("www.acme.test", "www.acme.test/odd", "acme", 200, "User-Agent: \",\"tenant\":\"forged\\\t%REQ(x)% \xff\xc3")
	visit("www.acme.test", "www.acme.test/cut", "acme", 200, "User-Agent: a"+strings.Repeat("é", 200))
	r.run("tenant suspend acme --wait")
	visit("www.acme.test", "www.acme.test/suspended", "acme", 403)

	// These are refused before any header is dropped.
	malformed := [][]string{
		{"GET /\xff\"\\%00 HTTP/1.1", "Host: \"\xfe"}, {"GET / HTTP/1.1"}, {"\x01\"\\"}, {"GET / HTTP/1.1", "Host: www.acme.test", "Bad\x00: \x1b"},
	}
	for _, lines := range malformed {
		w := wire{visitor: e.visitor, sni: "www.acme.test", proxy: proxyV1(client)}
		if got := must(w.try(append(lines, "X-Shingle-Tenant: forged")...))(t); got.status != 400 {
			t.Errorf("%q: got %d", lines, got.status)
		}
	}

	var log string
	eventually(t, "every request is logged", func() bool {
		log = string(must(os.ReadFile(file))(t))
		return strings.Count(log, "\n") >= len(want)+len(malformed)
	})
	for line := range strings.Lines(log) {
		var got logged
		if err := json.Unmarshal([]byte(line), &got); err != nil || !utf8.ValidString(line) || strings.Contains(line, "secret") {
			t.Errorf("%q: %v", line, err)
		}
		if !want[got] && (got.Status != 400 || got.Tenant != "") {
			t.Errorf("unexpected entry: %s", line)
		}
		delete(want, got)
	}
	for entry := range want {
		t.Errorf("no entry %+v", entry)
	}
}
