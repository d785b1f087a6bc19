package render

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
)

// A generator makes sites with no raw fields: ordinary ones, with some values made odd.
type generator struct {
	*rand.Rand
	roots   [][]byte // DER
	oddness int      // one value in this many is odd
}

func newGenerator(t *testing.T, seed uint64) *generator {
	t.Helper()
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	add := func(spec certstest.Spec) { g.roots = append(g.roots, certstest.SelfSigned(t, spec).Cert.Raw) }
	add(certstest.CASpec("root"))
	add(certstest.Spec{Names: []string{"leaf.test"}, NotAfter: time.Now().Add(-time.Minute)})
	add(certstest.Spec{Tweak: func(c *x509.Certificate) {
		c.Subject = pkix.Name{CommonName: "Ünï\x00code", Organization: []string{""}}
		c.ExtraExtensions = []pkix.Extension{{Id: asn1.ObjectIdentifier{1, 2, 3}, Critical: true}}
	}})
	return g
}

func pick[T any](g *generator, among ...T) T { return among[g.IntN(len(among))] }

// some returns up to most values, and more often few.
func some[T any](g *generator, most int, next func() T) (list []T) {
	for range g.IntN(1 + g.IntN(most+1)) {
		list = append(list, next())
	}
	return list
}

func maybe[T any](g *generator, next func() T) (v T) {
	if g.IntN(3) == 0 {
		v = next()
	}
	return v
}

func (g *generator) odd() bool { return g.IntN(g.oddness) == 0 }

var oddText = []string{
	"%", "%%", "%25", "%REQ(a)%", "%NO_SUCH%", "%CEL(1+)%", "_METADATA(", `%UPSTREAM_METADATA(["a"])%`, "%PER_REQUEST_STATE(a)%", `%DYNAMIC_METADATA(["\u0025"])%`,
	"$1", `\1`, `\`, "{a}", "*", "?", "#", "&", "=", ";", ",", ":", "/", "//", "/../", ".", "-", "_", "|", "(", `"`, "'", "@", "[::1]",
	" ", "\t", "\n", "\r", "\x00", "\x7f", "é", "\u0085", "\u212a", "\u2028", "😀", "a", "A", "0",
}

// text returns one of the ordinary values, perhaps with something odd put in or in its place.
func (g *generator) text(ordinary ...string) string {
	text := pick(g, ordinary...)
	if !g.odd() {
		return text
	}
	odd, at := pick(g, oddText...), g.IntN(len(text)+1)
	if g.IntN(3) == 0 { // as long as a limit allows, or just longer
		odd = strings.Repeat(odd, max(pick(g, 20, 63, 128, 253, 1024, 4096)-len(text)+g.IntN(2), 0)/len(odd))
	}
	return pick(g, text[:at]+odd+text[at:], text+odd, text+odd+pick(g, oddText...), odd, "")
}

func (g *generator) number(ordinary ...int32) int32 {
	if g.odd() {
		return pick[int32](g, math.MinInt32, -1, 0, 1, 5, 6, 99, 100, 101, 199, 200, 204, 304, 399, 400, 599, 600, 1_000_000, 1_000_001, math.MaxInt32)
	}
	return pick(g, ordinary...)
}

func (g *generator) duration(ordinary time.Duration) *durationpb.Duration {
	if g.odd() {
		return &durationpb.Duration{
			Seconds: pick[int64](g, math.MinInt64, -1, 0, 0, 0, 1, 120, 540, 86_400, 86_401, 1<<34, math.MaxInt64),
			Nanos:   pick[int32](g, -1, 0, 0, 1, 999_999, 1_000_000, 999_999_999, 1_000_000_000),
		}
	}
	return maybe(g, func() *durationpb.Duration { return durationpb.New(ordinary) })
}

var regexAtoms = []string{
	"a", "k", "s", "/", "ab", ".", `\d`, `\w`, `\W`, `\S`, `\b`, `\B`, "^", "$", `\A`, `\z`, `\Z`, `\C`, `\Q.*\E`, `\Q`, `\E`, `\_`, `\-`, `\ `, `\0`, `\1`, `\12`, `\377`,
	`\x7f`, `\xff`, `\x{17f}`, `\x{d800}`, `\x{10ffff}`, `\x{110000}`, `\pL`, `\p{Greek}`, `\p{Letter}`, `\\p`, "é", "{", "}", "{,2}", "]", "()", "(?:)", "(|)",
	"[a-z0-9-]", "[^/]", "[^k]", "[^ks]", `[\w.-]`, `[\w-a]`, "[a-b-c]", "[]a]", "[^]a]", "[[:alpha:]]", "[[:^space:]]", "[[:nope:]]", "[[:a]", `[\s\S]`, `[^\s\S]`, `[\D\d]`,
	`[\x{81}-\x{10fffe}]`, `[\x{7c1}-\x{10041}]`, `[\x{100}-\x{24f}]`, `[^\x{1234}]`, "[acegikmoqsuwy]", "(?i)", "(?s)", "(?U)", "(?m)", "(?-i)", "(?i-)", "(?)", "(?x)", "(?=a)",
}

func (g *generator) expression(depth int) string {
	if depth == 0 || g.IntN(5) == 0 {
		return pick(g, regexAtoms...)
	}
	a, n := g.expression(depth-1), pick(g, 0, 1, 2, 3, 5, 9, 17, 25, 29, 43, 87, 116, 174, 349, 1000, 1001)
	switch g.IntN(5) {
	case 0:
		return a + g.expression(depth-1)
	case 1:
		return "(?:" + a + "|" + pick(g, a+"x", g.expression(depth-1)) + ")"
	case 2:
		return pick(g, "(", "(?:", "(?i:", "(?P<n>", "(?<n>", "(?P<1>") + a + ")"
	}
	return pick(g, a, "(?:"+a+")") + pick(g, "*", "+", "?", "*?", fmt.Sprintf("{%d}", n), fmt.Sprintf("{%d,}", n), fmt.Sprintf("{0,%d}", n), fmt.Sprintf("{0%d}", n))
}

func (g *generator) regex() string {
	if g.odd() {
		return g.expression(4)
	}
	return g.text(`/users/[0-9]+`, `.*\.(css|js)`, `(?i)/[a-z]{2}/[^/]*`)
}

func (g *generator) pem() string {
	var file strings.Builder
	for range 1 + g.IntN(2) {
		der := slices.Clone(pick(g, g.roots...))
		if g.odd() {
			der[g.IntN(len(der))] ^= pick[byte](g, 1, 2, 0x10, 0x20, 0x80, byte(g.Uint32()))
		}
		file.WriteString(g.text(certstest.PEM(g.text("CERTIFICATE"), der)))
	}
	return file.String()
}

func (g *generator) origin() *shinglev1.Origin {
	scheme := pick(g, "http://", "https://")
	url := func() string {
		return scheme + g.text("app.test", "App.test.", "other.test", "svc", "127.0.0.1", "[::1]", "[::ffff:127.0.0.2]") + g.text("", ":81", ":65535/")
	}
	o := &shinglev1.Origin{Url: url(), BackupUrls: some(g, 2, url), Protocol: shinglev1.Origin_Protocol(g.number(0, 1, 2))}
	if more := some(g, 3, url); more != nil {
		o.Url, o.Urls = "", append([]string{o.GetUrl()}, more...)
	}
	if scheme == "https://" {
		o.Tls = &shinglev1.OriginTls{ServerName: g.text("", "", "Name.test."), CaPem: maybe(g, g.pem)}
	}
	return o
}

func (g *generator) headers() *shinglev1.HeaderChanges {
	name := func() string {
		if g.odd() {
			return pick(g, "Host", ":path", "content-type", "location", "set-cookie", "cookie", "via", "server", "date", "expect", "grpc-status", "x-request-id")
		}
		return g.text(fmt.Sprint("X-", g.IntN(1000)))
	}
	values := func() map[string]string {
		values := make(map[string]string)
		for _, name := range some(g, 4, name) {
			values[name] = g.text("value", "")
		}
		return values
	}
	return &shinglev1.HeaderChanges{Set: values(), Add: values(), Remove: some(g, 2, name)}
}

func (g *generator) condition() *shinglev1.ValueMatch {
	v := pick(g,
		&shinglev1.ValueMatch{Test: &shinglev1.ValueMatch_Exact{Exact: g.text("a", "")}},
		&shinglev1.ValueMatch{Test: &shinglev1.ValueMatch_Prefix{Prefix: g.text("a")}},
		&shinglev1.ValueMatch{Test: &shinglev1.ValueMatch_Regex{Regex: g.regex()}},
		&shinglev1.ValueMatch{Test: &shinglev1.ValueMatch_Present{Present: g.IntN(2) == 0}},
	)
	v.Name, v.Negate = g.text("x-a", "Host", "cookie"), g.odd()
	return v
}

func (g *generator) route(i int, origins []string) *shinglev1.Route {
	m := &shinglev1.RouteMatch{
		Methods: some(g, 3, func() string { return g.text("GET", "post", "M-SEARCH") }), Headers: some(g, 2, g.condition), Query: some(g, 2, g.condition),
	}
	var path, prefix string
	switch own := g.text(fmt.Sprintf("/%d/", i)); g.IntN(4) {
	case 0:
		m.Exact, path = &own, g.text("", "/new")
	case 1:
		m.Regex, path = new(g.regex()), g.text("", "/new")
	default:
		m.Prefix, prefix = own, g.text("", "/", "/new/")
	}
	r := &shinglev1.Route{Match: m, ResponseHeaders: maybe(g, g.headers)}
	switch kind := g.IntN(7); {
	case kind == 0:
		r.Redirect = &shinglev1.Redirect{Url: g.text("https://other.test/a?b#c", "/here"), Status: g.number(0, 301, 302)}
		return r
	case kind == 1:
		r.Redirect = &shinglev1.Redirect{Hostname: g.text("www.other.test"), Path: path, Prefix: prefix, DropQuery: g.odd(), Status: g.number(303, 307, 308)}
		return r
	case kind == 2, len(origins) == 0:
		r.Respond = &shinglev1.FixedResponse{Status: g.number(0, 201, 503), Body: g.text("", "text"), ContentType: g.text("", "text/html")}
		return r
	case kind == 3:
		for _, name := range origins {
			r.Split = append(r.Split, &shinglev1.WeightedOrigin{Origin: name, Weight: g.number(0, 1, 10, 90, 1_000_000)})
		}
		r.Sticky = pick(g, nil, &shinglev1.Sticky{Cookie: g.text(fmt.Sprint("c", i)), MaxAge: g.duration(time.Hour)})
	default:
		r.Origin = pick(g, origins...)
	}
	r.Rewrite = &shinglev1.Rewrite{Path: path, Prefix: prefix, Host: g.text("", "", "app.test:81")}
	r.Rewrite.HostFromUrl = r.GetRewrite().GetHost() == "" && g.IntN(2) == 0
	r.RequestHeaders, r.Timeout, r.IdleTimeout = maybe(g, g.headers), g.duration(time.Minute), g.duration(time.Minute)
	r.Retry = maybe(g, func() *shinglev1.Retry {
		return &shinglev1.Retry{
			Attempts: g.number(0, 2, 5), OnReset: g.IntN(2) == 0, PerTryTimeout: g.duration(time.Second),
			OnStatuses: some(g, 3, func() int32 { return g.number(429, 502) }),
		}
	})
	return r
}

func (g *generator) site() *shinglev1.SiteConfig {
	// A whole site is seldom valid with many odd values, so most are one part alone.
	c := new(shinglev1.SiteConfig)
	respond := new(shinglev1.FixedResponse)
	g.oddness = 3
	switch g.IntN(6) {
	case 0, 1:
		c.Routes = []*shinglev1.Route{{Match: &shinglev1.RouteMatch{Regex: new(g.expression(1 + g.IntN(5)))}, Respond: respond}}
		return c
	case 2:
		c.Origins = map[string]*shinglev1.Origin{"a": {Url: "https://app.test", Tls: &shinglev1.OriginTls{CaPem: g.pem()}}}
		return c
	case 3:
		g.oddness = 1
		c.Routes = []*shinglev1.Route{{Respond: respond, ResponseHeaders: &shinglev1.HeaderChanges{Set: map[string]string{"a": g.text("")}}}}
		return c
	}
	g.oddness = pick(g, 10, 30, 100, 1000)
	names := some(g, 4, func() string { return g.text(fmt.Sprint("o", g.IntN(1000))) })
	c.Origins = make(map[string]*shinglev1.Origin)
	for _, name := range names {
		c.Origins[name] = g.origin()
	}
	for i := range 1 + g.IntN(4) {
		c.Routes = append(c.Routes, g.route(i, names))
	}
	c.RequestHeaders, c.ResponseHeaders, c.Compression = maybe(g, g.headers), maybe(g, g.headers), g.IntN(2) == 0
	c.Hsts = maybe(g, func() *shinglev1.Hsts { return &shinglev1.Hsts{MaxAge: g.duration(time.Hour), Preload: g.odd()} })
	return c
}
