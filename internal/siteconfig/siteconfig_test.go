package siteconfig_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/testing/protocmp"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/origin"
	"github.com/shingle-proxy/shingle/internal/siteconfig"
)

const (
	one = `origins {key: "a" value {url: "https://a.example.net"}} `
	two = one + `origins {key: "b" value {url: "http://b.example.net:8080"}} `
)

func parse(t *testing.T, text string) *shinglev1.SiteConfig {
	t.Helper()
	c := new(shinglev1.SiteConfig)
	if err := prototext.Unmarshal([]byte(text), c); err != nil {
		t.Fatal(err)
	}
	return c
}

func repeat(n int, format string) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, format, i)
	}
	return b.String()
}

func originOf(fields string) string { return `origins {key: "a" value {` + fields + `}}` }

func prefixed(prefix string) string {
	return fmt.Sprintf(`routes {match {prefix: %q} origin: "a"} `, prefix)
}

func split(a, b int) string {
	return two + fmt.Sprintf(`routes {split {origin: "a" weight: %d} split {origin: "b" weight: %d}}`, a, b)
}

func header(name, value string) string {
	return one + fmt.Sprintf(`response_headers {set {key: %q value: %q}}`, name, value)
}

func headers(n, size int) string {
	return one + "response_headers {" + repeat(n, `set {key: "h%d" value: "`+strings.Repeat("v", size)+`"}`) + "}"
}

func TestAccepts(t *testing.T) {
	for _, text := range []string{
		one,
		split(100, 0),
		split(1_000_000, 1_000_000),
		one + prefixed("/api/v2") + prefixed("/api") + prefixed("/caf%C3%A9") + `routes {match {} origin: "a"}`,
		one + prefixed("/"+strings.Repeat("p", 1023)),
		one + repeat(63, `routes {match {prefix: "/%d/"} origin: "a"}`) + prefixed("/"),
		one + repeat(15, `origins {key: "A_.-%d" value {url: "http://[2600::1]"}}`) + prefixed("/"),
		header(strings.Repeat("n", 128), strings.Repeat("v", 4096)),
		header("x-offer", "100% off, %REQ(host)% für dich"),
		headers(32, 1),
		one + prefixed("/a*b"),
		header("Date", "Thu, 01 Jan 2026 00:00:00 GMT"),
	} {
		if got := siteconfig.Validate(parse(t, text), origin.Policy{}); got != nil {
			t.Errorf("%.200s: refused with %v", text, got)
		}
	}
}

func TestRefuses(t *testing.T) {
	for _, tt := range []struct{ text, field, cause string }{
		{"", "origins", "at least one origin"},
		{repeat(17, `origins {key: "o%d" value {}}`) + `routes {origin: "o0"}`, "origins", "the limit is 16"},
		{`origins {key: "a b" value {url: "http://a.example.net"}}`, `origins["a b"]`, "1 to 63 letters"},
		{originOf(""), `origins["a"].url`, `"http://" or "https://"`},
		{originOf(`url: "http://localhost."`), `origins["a"].url`, "not a public address"},
		{originOf(`url: "http://[::ffff:10.0.0.1]"`), `origins["a"].url`, "not a public address"},
		{originOf(`url: "http://a.example.net" tls {}`), `origins["a"].tls`, "only for https"},
		{originOf(`url: "https://a.example.net" tls {server_name: "a b"}`), `origins["a"].tls.server_name`, "ASCII letters"},
		{originOf(`url: "https://a.example.net" tls {ca_pem: "roots.pem"}`), `origins["a"].tls.ca_pem`, "PEM"},

		{two, "routes", "needs routes"},
		{one + repeat(65, `routes {origin: "%d"}`), "routes", "the limit is 64"},
		{one + `routes {}`, "routes[0]", "exactly one of origin, split"},
		{one + `routes {origin: "a" split {origin: "a" weight: 1}}`, "routes[0]", "exactly one of origin, split"},
		{one + `routes {origin: "b"}`, "routes[0].origin", `no origin "b"`},
		{one + prefixed("api"), "routes[0].match.prefix", `start with "/"`},
		{one + prefixed("/"+strings.Repeat("p", 1024)), "routes[0].match.prefix", "the limit is 1024"},
		{one + prefixed("/a?b"), "routes[0].match.prefix", "path alone"},
		{one + prefixed("/api/*"), "routes[0].match.prefix", "literal and needs none"},
		{one + prefixed("/a b"), "routes[0].match.prefix", "percent-encode"},
		{one + prefixed("/café"), "routes[0].match.prefix", "percent-encode"},
		{one + `routes {origin: "a"}` + prefixed("/api"), "routes[1]", "routes[0] takes all"},
		{one + prefixed("/") + `routes {origin: "a"}`, "routes[1]", "routes[0] takes all"},
		{one + prefixed("/b") + prefixed("/api") + prefixed("/api/v2"), "routes[2]", "routes[1] takes all"},

		{split(0, 0), "routes[0].split", "only weights of 0"},
		{split(1, -1), "routes[0].split[1].weight", "from 0 to 1000000"},
		{split(1<<31-1, 1), "routes[0].split[0].weight", "from 0 to 1000000"},
		{one + `routes {split {origin: "a" weight: 1} split {origin: "a"}}`, "routes[0].split[1].origin", "again"},
		{one + `routes {split {weight: 1}}`, "routes[0].split[0].origin", `no origin ""`},

		{header("Host", "a"), `response_headers.set["Host"]`, "Host header"},
		{header(":path", "a"), `response_headers.set[":path"]`, "pseudo-header"},
		{header("a b", "a"), `response_headers.set["a b"]`, "1 to 128 letters"},
		{header("", "a"), `response_headers.set[""]`, "1 to 128 letters"},
		{header("\u212a", "a"), "response_headers.set[\"\u212a\"]", "1 to 128 letters"}, // in lower case it is "k"
		{header("Content-Length", "1"), `response_headers.set["Content-Length"]`, "framing"},
		{header("X-Envoy-Retry-On", "a"), `response_headers.set["X-Envoy-Retry-On"]`, "reserved"},
		{header("a", "one\ntwo\n"), `response_headers.set["a"]`, "one line"},
		{header("a", strings.Repeat("v", 4097)), `response_headers.set["a"]`, "the limit is 4096"},
		{one + `response_headers {set {key: "A"} set {key: "a"}}`, `response_headers.set["a"]`, `same header as response_headers.set["A"]`},
		{one + `response_headers {set {key: "a"} remove: "A"}`, "response_headers.remove[0]", "same header"},
		{one + `response_headers {remove: "x-shingle-tenant"}`, "response_headers.remove[0]", "reserved"},
		{one + "response_headers {" + repeat(33, `remove: "h%d" `) + "}", "response_headers.remove", "the limit is 32"},
		{one + `response_headers {remove: "Date"}`, "response_headers.remove[0]", "cannot be removed"},
		{headers(33, 1), "response_headers.set", "the limit is 32"},
		{headers(8, 4096), "", "the limit is 32768"},
	} {
		got := siteconfig.Validate(parse(t, tt.text), origin.Policy{})
		if len(got) != 1 || got[0].Field != tt.field || !strings.Contains(got[0].Description, tt.cause) {
			t.Errorf("%.200s:\ngot %v, want %s refused with %q", tt.text, got, tt.field, tt.cause)
		}
	}
}

func TestNormalises(t *testing.T) {
	const format = `origins {key: "App" value {url: %q tls {server_name: %q ca_pem: %q}}}
		response_headers {set {key: %q value: "DENY"} remove: %q}`
	root := certstest.NewCA(t).RootPEM()
	got := parse(t, fmt.Sprintf(format, " https://127.0.0.1:8443\n", "App.Internal.", "Our root:\r\n"+root+root, "X-Frame-Options", "Server"))
	want := parse(t, fmt.Sprintf(format, "https://127.0.0.1:8443", "app.internal", root, "x-frame-options", "server"))
	for range 2 {
		if violations := siteconfig.Validate(got, origin.Policy{Allow: origin.Loopback()}); violations != nil {
			t.Fatal(violations)
		}
		if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}
