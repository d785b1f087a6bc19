package costs

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
	"github.com/shingle-proxy/shingle/internal/site/sitefile"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

// usePath is what is asked of each copy. Only a shape's last route takes it.
const usePath = "/shop/items/12345/photos/large.jpg?size=2"

// A kind is one of the kinds of resource that count towards Envoy's budget.
type kind int

const (
	secretKind kind = iota
	stubKind
	tableKind
	clusterKind
	kinds
)

// A shape is a secret, or else a domain's stub, its site's route table, or the site's one cluster.
type shape struct {
	name   string
	kind   kind
	secret *render.Resource

	config *shinglev1.SiteConfig
	site   *render.Site
	label  *render.Label
	status int // of a request for usePath
}

func (s shape) resource() *render.Resource {
	switch s.kind {
	case secretKind:
		return s.secret
	case stubKind:
		return render.Stub("", render.OnlyHTTPS, s.label)
	case clusterKind:
		return s.site.Clusters[0].Resource
	default:
		return s.site.Table
	}
}

// A shapeList remembers what went wrong in making its shapes.
type shapeList struct {
	shapes []shape
	err    error
}

func allShapes(r *rig.Rig) ([]shape, error) {
	var l shapeList
	l.addSecrets()
	l.addSites(r.Origin.URL)
	l.addClusters(r)
	return l.shapes, l.err
}

func (l *shapeList) addSecrets() {
	add := func(name string, newKey keyMaker, intermediates, names int) {
		secret, err := testSecret(newKey, intermediates, names)
		l.shapes, l.err = append(l.shapes, shape{name: "secret: " + name, secret: secret}), errors.Join(l.err, err)
	}
	add("P-256, no intermediate", p256, 0, 1)
	add("P-256, 1 intermediate", p256, 1, 1)
	add("P-256, 4 intermediates", p256, 4, 1)
	add("P-256, 1 intermediate, 100 names", p256, 1, 100)
	add("P-384, 1 intermediate", func() (crypto.Signer, error) { return ecdsa.GenerateKey(elliptic.P384(), rand.Reader) }, 1, 1)
	add("Ed25519, 1 intermediate", func() (crypto.Signer, error) { _, key, err := ed25519.GenerateKey(rand.Reader); return key, err }, 1, 1)
	add("RSA 2048, 1 intermediate", func() (crypto.Signer, error) { return rsa.GenerateKey(rand.Reader, 2048) }, 1, 1)
	add("RSA 4096, 2 intermediates", func() (crypto.Signer, error) { return rsa.GenerateKey(rand.Reader, 4096) }, 2, 1)
}

// addSite completes s from a site file.
func (l *shapeList) addSite(s shape, file string) {
	config, err := sitefile.Parse([]byte(file))
	if err == nil {
		if violations := siteconfig.Validate(config, origin.Policy{Allow: origin.Loopback()}); len(violations) > 0 {
			err = fmt.Errorf("%v", violations)
		}
	}
	if err != nil {
		l.err = errors.Join(l.err, fmt.Errorf("%s: %w", s.name, err))
		return
	}
	s.config, s.site = config, rig.NewSite(config)
	s.label, s.status = cmp.Or(s.label, render.NewLabel(rig.TenantID, 1, "", nil)), cmp.Or(s.status, http.StatusOK)
	l.shapes = append(l.shapes, s)
}

// times returns n copies of text, with each one's number for its #, and commas after them.
func times(n int, text string) string {
	var all strings.Builder
	for i := range n {
		all.WriteString(strings.ReplaceAll(text, "#", strconv.Itoa(i)) + ", ")
	}
	return all.String()
}

func (l *shapeList) addSites(originURL string) {
	named := strings.Replace(originURL, "127.0.0.1", "app.test", 1)
	origins := fmt.Sprintf("origins: {%snamed: {url: %q}}\n", times(8, fmt.Sprintf("o#: {url: %q}", originURL)), named)
	add := func(name, routes, rest string) {
		l.addSite(shape{name: "route table: " + name, kind: tableKind}, origins+"routes: ["+routes+"{origin: o0}]\n"+rest)
	}
	long := strings.Repeat("x", 3000)
	for name, metadata := range map[string]map[string]string{"no metadata": nil, "1 KB of metadata": {"a": long[:1000]}} {
		l.addSite(shape{name: "stub: " + name, kind: stubKind, label: render.NewLabel(rig.TenantID, 1, "", metadata)}, origins+"routes: [{origin: o0}]")
	}
	add("1 route", "", "")
	l.addSite(shape{name: "route table: 1 route to a DNS name", kind: tableKind}, origins+"routes: [{origin: named}]")
	add("1 route, HSTS, compression", "", "hsts: {}\ncompression: true")
	add("21 routes", times(20, "{match: {prefix: /section-#/}, origin: o0}"), "")
	add("1,000 routes", times(999, "{match: {prefix: /section-#/}, origin: o0}"), "")
	add("20 retry policies", times(20, "{match: {prefix: /section-#/}, origin: named, retry: {on_statuses: [502, 503]}}"), "")
	add("20 redirects", times(20, "{match: {exact: /old-#}, redirect: {url: 'https://example.com/new-#'}}"), "")
	add("10 rewrites", times(10, "{match: {prefix: /section-#/}, origin: o0, rewrite: {path: /new}}"), "")
	add("10 short regexes", times(10, `{match: {regex: '/shop/items/\d+/v#'}, origin: o0}`), "")
	add("3 long regexes", times(3, `{match: {regex: '/[a-z]{1,30}/[a-z0-9/]{1,70}\.v#'}, origin: o0}`), "")
	add("10 regexes that start with .*", times(10, `{match: {regex: '.*/(css|js|photos)/.*\.(png|gif|woff2?|v#)'}, origin: o0}`), "")
	add("10 lists of methods", times(10, "{match: {prefix: /section-#/, methods: [GET, HEAD]}, origin: o0}"), "")
	add("40 conditions", times(10, "{match: {prefix: /section-#/, headers: ["+times(2, "{name: x-a#, exact: b}")+"], query: ["+times(2, "{name: q#, exact: b}")+"]}, origin: o0}"), "")
	add("30 headers", "", "response_headers: {set: {"+times(30, "x-header-#: some value")+"}}")
	add("30 removed headers", "", "response_headers: {remove: ["+times(30, "x-header-#")+"]}")
	add("5 headers of 3 KB", "", "response_headers: {set: {"+times(5, "x-header-#: "+long)+"}}")
	add("5 bodies of 3 KB", times(5, "{match: {exact: /file-#}, respond: {body: "+long+"}}"), "")
	add("5 splits of 8", times(5, "{match: {prefix: /section-#/}, split: ["+times(8, "{origin: o#, weight: 1}")+"]}"), "")
	add("5 sticky splits of 2", times(5, "{match: {prefix: /section-#/}, sticky: {}, split: ["+times(2, "{origin: o#, weight: 1}")+"]}"), "")
}

func (l *shapeList) addClusters(r *rig.Rig) {
	// These keep no connection open, as those are a cost of traffic and not of the cluster.
	serve := func(start func(*httptest.Server)) *httptest.Server {
		s := httptest.NewUnstartedServer(r.Origin.Config.Handler)
		s.Config.SetKeepAlivesEnabled(false)
		s.Config.ErrorLog = log.New(io.Discard, "", 0)
		start(s)
		r.Later(s.Close)
		return s
	}
	var plain []string
	for range 8 {
		plain = append(plain, strconv.Quote(serve((*httptest.Server).Start).URL))
	}
	secure := serve((*httptest.Server).StartTLS)
	named := func(name string) string { return strings.Replace(secure.URL, "127.0.0.1", name+".example.com", 1) }
	ca := certs.Bundle{Leaf: secure.Certificate().Raw}
	ownCA := fmt.Sprintf("tls: {ca_pem: %q}", ca.ChainPEM())
	for range 9 {
		other, err := testBundle(p256, 0, 1)
		ca.Intermediates, l.err = append(ca.Intermediates, other.Leaf), errors.Join(l.err, err)
	}

	add := func(name string, status int, format string, args ...any) {
		l.addSite(shape{name: "cluster: " + name, kind: clusterKind, status: status}, "origins: {o: {"+fmt.Sprintf(format, args...)+"}}")
	}
	add("plain", http.StatusOK, "url: %s", plain[0])
	add("plain, 2 addresses", http.StatusOK, "urls: [%s]", strings.Join(plain[:2], ","))
	add("plain, 8 addresses", http.StatusOK, "urls: [%s]", strings.Join(plain, ","))
	add("plain, with a backup", http.StatusOK, "url: %s, backup_urls: [%s]", plain[0], plain[1])
	add("TLS, its own CA", http.StatusOK, "url: %q, %s", named("a"), ownCA)
	add("TLS, its own CA, 2 names", http.StatusOK, "urls: [%q, %q], %s", named("a"), named("b"), ownCA)
	add("TLS, 10 CAs of its own", http.StatusOK, "url: %q, tls: {ca_pem: %q}", named("a"), ca.ChainPEM())
	// No origin here can have a certificate from one of those.
	add("TLS, the system's roots", http.StatusServiceUnavailable, "url: %q", named("a"))
}

type keyMaker func() (crypto.Signer, error)

func p256() (crypto.Signer, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

func testSecret(newKey keyMaker, intermediates, names int) (*render.Resource, error) {
	b, err := testBundle(newKey, intermediates, names)
	return render.Secret(b), err
}

// testBundle returns certificates with the fields that a public CA gives them. All have
// one key, and sign themselves, as Envoy does not verify its own chain. With no names, the leaf
// is a wildcard for all copies.
func testBundle(newKey keyMaker, intermediates, names int) (b certs.Bundle, err error) {
	key, err := newKey()
	if err != nil {
		return b, err
	}
	for i := range 1 + intermediates {
		template := &x509.Certificate{
			Subject:  pkix.Name{Country: []string{"US"}, Organization: []string{"Load test"}, CommonName: rand.Text()},
			NotAfter: time.Now().Add(time.Hour), BasicConstraintsValid: true, IsCA: i > 0,
			KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
			SubjectKeyId: make([]byte, 20), AuthorityKeyId: make([]byte, 20),
			IssuingCertificateURL: []string{"http://ca.test/issuer"}, CRLDistributionPoints: []string{"http://ca.test/1.crl"},
		}
		if i == 0 && names == 0 {
			template.DNSNames = []string{"*.costs.test"}
		}
		for ; names > 0; names-- {
			template.DNSNames = append(template.DNSNames, copyName(names))
		}
		der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
		if err != nil {
			return b, err
		}
		b.Intermediates = append(b.Intermediates, der)
	}
	b.Leaf, b.Intermediates = b.Intermediates[0], b.Intermediates[1:]
	b.Key, err = x509.MarshalPKCS8PrivateKey(key)
	return b, err
}
