package siteconfig_test

import (
	stdcmp "cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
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

// route returns a site whose one route goes to its one origin.
func route(fields string) string { return one + `routes {origin: "a" ` + fields + `}` }

func matching(fields string) string { return route("match {" + fields + "}") }
func regex(text string) string      { return matching(fmt.Sprintf("regex: %q", text)) }
func redirect(fields string) string { return "routes {redirect {" + fields + "}}" }

func sticky(prefix, fields string, weight int) string {
	return fmt.Sprintf(`routes {match {prefix: %q} split {origin: "a" weight: 1} split {origin: "b" weight: %d} sticky {%s}}`, prefix, weight, fields)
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
		`routes {respond {}}`,
		redirect(`hostname: "www.example.com" prefix: "/v2/"`),
		redirect(`url: "/a?b#c" status: 302`),
		originOf(`urls: "http://a.example.net" urls: "http://b.example.net" backup_urls: "http://c.example.net" protocol: HTTP2`),
		regex(`^/o/[a-z0-9-]{1,63}$`),
		regex(`/orders/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(/.*)?`),
		regex(`(?i)/[^/]+/.*\.(css|js|png|jpe?g|woff2?)`),
		regex(`/a\\p`),
		route(`match {prefix: "/api/"} rewrite {prefix: "/" host: "a.example.net:81"}`),
		route(`retry {on_statuses: 502 per_try_timeout {seconds: 120}} idle_timeout {seconds: 3600}`),
		route(`retry {attempts: 5} idle_timeout {seconds: 3600}`),
		matching(`methods: "GET"`) + `routes {match {methods: "GET" methods: "PUT"} origin: "a"} routes {origin: "a"}`,
		two + sticky("/a", "", 1) + sticky("/b", "", 5) + sticky("/c", `cookie: "other"`, 0),
		one + `hsts {max_age {}}`,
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
		{one + repeat(1001, `routes {origin: "%d"}`), "routes", "the limit is 1000"},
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

		{originOf(`url: "http://a.example.net" urls: "http://b.example.net"`), `origins["a"]`, "both url and urls"},
		{originOf(`urls: "http://a.example.net" urls: "HTTP://A.example.net:80"`), `origins["a"].urls[1]`, "given twice"},
		{originOf(`url: "https://a.example.net" backup_urls: "http://b.example.net"`), `origins["a"].backup_urls[0]`, "another scheme"},
		{originOf(repeat(9, `urls: "http://h%d.example.net" `)), `origins["a"].urls`, "the limit is 8"},
		{repeat(5, `origins {key: "%d" value {`+repeat(7, `urls: "http://h%d.example.net" `)+"}}") + `routes {origin: "0"}`, "origins", "35 URLs"},
		{originOf(`url: "http://a.example.net" protocol: 7`), `origins["a"].protocol`, "HTTP1 or HTTP2"},

		{regex(`^/o/[a-z0-9-]{120}$`), "routes[0].match.regex", "too complex"},
		{regex(`((a{10}){10}){10}`), "routes[0].match.regex", "too complex"},
		{regex(``), "routes[0].match.regex", "is empty"},
		{regex(`(`), "routes[0].match.regex", "missing closing )"},
		{regex(`/\pL`), "routes[0].match.regex", "printable ASCII"},
		{regex(`/\\\x{100}`), "routes[0].match.regex", "printable ASCII"},
		{regex(strings.Repeat("a", 257)), "routes[0].match.regex", "the limit is 256"},
		{matching(`exact: ""`), "routes[0].match.exact", `start with "/"`},
		{matching(`exact: "/a//b"`), "routes[0].match.exact", "merges slashes"},
		{matching(`prefix: "/a/../b"`), "routes[0].match.prefix", "as a segment"},
		{matching(`prefix: "/" regex: "/"`), "routes[0].match", "at most one"},
		{matching(`methods: "GET, POST"`), "routes[0].match.methods[0]", "one method"},
		{matching(`headers {name: "a"}`), "routes[0].match.headers[0]", "must set one of"},
		{matching(`headers {name: "a" prefix: ""}`), "routes[0].match.headers[0].prefix", "set present"},
		{matching(`headers {name: "a" regex: ""}`), "routes[0].match.headers[0].regex", "is empty"},
		{matching(`headers {name: ":path" present: true}`), "routes[0].match.headers[0].name", "pseudo-header"},
		{matching(`headers {name: "x-shingle-tenant" present: true}`), "routes[0].match.headers[0].name", "reserved"},
		{matching(`headers {name: "a" present: true negate: true}`), "routes[0].match.headers[0].negate", "true or false"},
		{matching(`query {name: "a=b" present: true}`), "routes[0].match.query[0].name", "parameter's name"},
		{matching(`query {name: "a" exact: "b c"}`), "routes[0].match.query[0]", "percent-encode"},
		{matching(`query {name: "a" exact: "b" negate: true}`), "routes[0].match.query[0].negate", "only for headers"},
		{matching(`prefix: "/a" methods: "get" methods: "put"`) + `routes {match {exact: "/ab" methods: "PUT"} origin: "a"}`, "routes[1]", "takes all"},
		{regex("/a.") + `routes {match {regex: "/a." query {name: "b" present: true}} origin: "a"}`, "routes[1]", "takes all"},

		{redirect(""), "routes[0].redirect", "same URL"},
		{redirect(`url: "/a" path: "/b"`), "routes[0].redirect.url", "whole target"},
		{redirect(`url: "www.example.com"`), "routes[0].redirect.url", "must start with"},
		{redirect(`url: "//example.com"`), "routes[0].redirect.url", "must start with"},
		{redirect(`url: "javascript:a()"`), "routes[0].redirect.url", "must start with"},
		{redirect(`hostname: "*.example.com"`), "routes[0].redirect.hostname", "wildcard"},
		{redirect(`path: "/a" status: 304`), "routes[0].redirect.status", "301, 302"},
		{`routes {redirect {path: "/a"} timeout {seconds: 1}}`, "routes[0]", "goes to no origin"},
		{`routes {respond {status: 302}}`, "routes[0].respond.status", "use redirect"},
		{`routes {respond {status: 600}}`, "routes[0].respond.status", "200 to 599"},
		{`routes {respond {status: 204 body: "a"}}`, "routes[0].respond.body", "status 204"},
		{route(`rewrite {path: "/a" prefix: "/"}`), "routes[0].rewrite", "keep one"},
		{route(`rewrite {path: "/100%"}`), "routes[0].rewrite", "two hex digits"},
		{route(`rewrite {path: "/\\1"}`), "routes[0].rewrite.path", "backslashes"},
		{route(`match {prefix: "/app"} rewrite {prefix: "/files/"}`), "routes[0].rewrite.prefix", "both must end"},
		{route(`match {regex: "/a"} rewrite {prefix: "/"}`), "routes[0].rewrite.prefix", "matches on a prefix"},
		{route(`rewrite {host: "https://a.example.net"}`), "routes[0].rewrite.host", "hostname with any port"},

		{route(`timeout {}`), "routes[0].timeout", "from 1ms to 1d"},
		{route(`idle_timeout {seconds: 1 nanos: -1}`), "routes[0].idle_timeout", "from 1ms to 1d"},
		{route(`retry {attempts: 6}`), "routes[0].retry.attempts", "from 1 to 5"},
		{route(`retry {attempts: 1 on_reset: true}`), "routes[0].retry.attempts", "none for a retry"},
		{route(`retry {on_statuses: 200}`), "routes[0].retry.on_statuses[0]", "400 to 599"},
		{route(`retry {on_reset: true} idle_timeout {seconds: 541}`), "routes[0].retry", "more than 9m"},
		{route(`retry {per_try_timeout {seconds: 121}}`), "routes[0].retry.per_try_timeout", "to 2m"},
		{route(`retry {per_try_timeout {seconds: 5}} timeout {seconds: 5}`), "routes[0].retry.per_try_timeout", "no time"},
		{route(`sticky {}`), "routes[0].sticky", "only for a split"},
		{two + sticky("/", `cookie: "a;b"`, 1), "routes[0].sticky.cookie", "letters, digits"},
		{two + sticky("/a", "", 1) + sticky("/b", "", 0), "routes[1].sticky.cookie", "name another cookie"},
		{two + sticky("/", "", 1) + `response_headers {remove: "Set-Cookie"}`, "routes[0].sticky", "needs set-cookie"},
		{one + `hsts {preload: true}`, "hsts.preload", "include_subdomains"},
		{one + `hsts {max_age {nanos: 5}}`, "hsts.max_age", "whole number"},
		{header("Strict-Transport-Security", "a") + `hsts {}`, "response_headers", "keep one"},

		{one + repeat(101, `routes {match {regex: "/%d"} origin: "a"}`), "", "101 regular expressions"},
		{one + repeat(17, `routes {match {regex: "/%da{300}"} origin: "a"}`), "", "5141 as the total size"},
		{two + repeat(334, sticky("/%d/", "", 1)), "", "1002 routes; the limit is 1000, and a sticky"},
		{one + repeat(667, `routes {match {prefix: "/%d/" query {name: "a" present: true}} origin: "a" request_headers {remove: ["a", "b"]}}`), "", "2001 header changes"},

		{one + `request_headers {set {key: "Host"}}`, `request_headers.set["Host"]`, "rewrite.host"},
		{one + `request_headers {add {key: "X_Shingle_Tenant"}}`, `request_headers.add["X_Shingle_Tenant"]`, "reserved"},
		{one + `request_headers {set {key: "Forwarded"}}`, `request_headers.set["Forwarded"]`, "about the visitor"},
		{route(`request_headers {remove: "X-Forwarded-For"}`), "routes[0].request_headers.remove[0]", "about the visitor"},
		{route(`response_headers {add {key: "a" value: "b\r\nc: d"}}`), `routes[0].response_headers.add["a"]`, "one line"},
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
		{two + repeat(30, strings.Replace(sticky("/%d/", "", 1), "routes {", `routes {request_headers {set {key: "a" value: "`+strings.Repeat("v", 4000)+`"}} `, 1)), "", "bytes of routes, headers and Envoy fields"},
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

func TestOriginsMustBePublicWhereverTheyAreNamed(t *testing.T) {
	for _, host := range []string{"localhost.", "127.0.0.1", "[::1]", "0.0.0.0", "[::]", "169.254.0.1", "[fe80::1]", "192.168.0.1", "[fd00::1]", "[::ffff:127.0.0.1]"} {
		for _, fields := range []string{`url: %q`, `urls: %q`, `url: "http://a.example.net" backup_urls: %q`} {
			text := originOf(fmt.Sprintf(fields, "http://"+host))
			if got := siteconfig.Validate(parse(t, text), origin.Policy{}); len(got) != 1 || !strings.Contains(got[0].Description, "not a public address") {
				t.Errorf("%s: got %v", text, got)
			}
		}
	}
}

func TestValidateRedirect(t *testing.T) {
	good := &shinglev1.DomainRedirect{Hostname: "WWW.Bücher.example.", Status: 301}
	if got := siteconfig.ValidateRedirect(good); got != nil || good.GetHostname() != "www.xn--bcher-kva.example" {
		t.Errorf("got %v and %v", got, good)
	}
	var fields []string
	for _, v := range siteconfig.ValidateRedirect(&shinglev1.DomainRedirect{Status: 200, Hsts: &shinglev1.Hsts{Preload: true}}) {
		fields = append(fields, v.Field)
	}
	if diff := cmp.Diff([]string{"hostname", "status", "hsts.preload"}, fields); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestRawFields(t *testing.T) {
	const unlinked = `{"@type": "type.googleapis.com/not.Linked", "a": 1}`
	for _, tt := range []struct{ host, route, want string }{
		{route: `{"metadata": {"filter_metadata": {"a": ` + unlinked + `}}}`},
		{route: `{"route": {"regex_rewrite": {"pattern": {"regex": ""}}}}`}, // for Envoy to reject
		{host: `{"colour": 1}`, want: `envoy is not the JSON form of envoy.config.route.v3.VirtualHost: unknown field "colour"`},
		{route: `{"route": {"timeout": 5}}`, want: `routes[0].envoy is not the JSON form of envoy.config.route.v3.Route: unexpected token 5`},
		{host: `{"name": "a"}`, want: "cannot set name"},
		{host: `{"domains": ["*"]}`, want: "cannot set name"},
		{host: `{"routes": [{}]}`, want: "cannot set name"},
		{host: `{"matcher": {}}`, want: "cannot set name"},
		{route: `{"route": {"clusterHeader": "a"}}`, want: "cannot choose the cluster"},
		{route: `{"request_headers_to_remove": ["X-Shingle-Tenant"]}`, want: "which origins trust"},
		{host: `{"typed_per_filter_config": {"host-guard": ` + unlinked + `}}`, want: `["host-guard"] is not a filter that a site can configure`},
		{host: strings.Repeat(`{"a": `, 25) + "1" + strings.Repeat("}", 25), want: "more than 24 levels"},
		{route: `{"name": "` + strings.Repeat("n", 256<<10) + `"}`, want: "262144"},
	} {
		c := new(shinglev1.SiteConfig)
		text := fmt.Sprintf(`{"envoy": %s, "routes": [{"respond": {}, "envoy": %s}]}`, stdcmp.Or(tt.host, "{}"), stdcmp.Or(tt.route, "{}"))
		if err := protojson.Unmarshal([]byte(text), c); err != nil {
			t.Fatal(err)
		}
		given := proto.CloneOf(c)
		got := siteconfig.Validate(c, origin.Policy{})
		if (got == nil) != (tt.want == "") || !strings.Contains(fmt.Sprint(got), tt.want) || !proto.Equal(c, given) {
			t.Errorf("%.200s:\ngot %v, want %q and no change", text, got, tt.want)
		}
	}
}
