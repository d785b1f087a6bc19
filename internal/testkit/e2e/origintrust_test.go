package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/certs/certstest"
)

func TestAnEnvoyPrefersItsRegionsOriginsWhileItCanReachThem(t *testing.T) {
	r := newRig(t)
	eu, us := newOrigin(t, "eu"), newOrigin(t, "us")
	r.run("site put acme/web -f", writeFile(t, fmt.Sprintf("origins: {app: {regions: [{name: EU, urls: [%q]}, {name: us, urls: [%q]}]}}",
		eu.URL, strings.Replace(us.URL, "127.0.0.1", "localhost", 1))))
	r.serve("acme/web", "shop.acme.test")
	edges := map[string]*edge{"eu": r.newEdge("eu", r.xds.Addr(), "--region", "eu"), "us": r.newEdge("us", r.xds.Addr(), "--region", "us")}
	for range 10 {
		for region, e := range edges {
			e.expect("shop.acme.test", region)
		}
	}
	seen := make(map[string]bool)
	eventually(t, "an Envoy in no region has used both", func() bool { seen[r.visit("shop.acme.test")] = true; return seen["eu"] && seen["us"] })
	eu.Close()
	for range 10 {
		edges["eu"].expect("shop.acme.test", "us")
	}
}

func TestAnOriginCanTrustTheEdgeByACertificateOrAHeader(t *testing.T) {
	r := newRig(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprint(w, req.TLS.PeerCertificates[0].DNSNames[0], " ", req.Header["X-Edge"], req.Header["X_edge"])
	}))
	own := r.issue("app.test")
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{must(tls.X509KeyPair([]byte(own.ChainPEM), []byte(own.KeyPEM)))(t)},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: r.ca.Pool(),
	}
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.StartTLS()
	defer server.Close()
	put := func(client, secret string) certstest.Pair {
		pair := r.ca.Issue(t, certstest.Spec{Names: []string{client}, Tweak: func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} }})
		// The key is in the certificate's file, as many tools write it.
		r.run("site put acme/web --wait -f", writeFile(t, fmt.Sprintf(`
origins:
  app: {url: %q, tls: {server_name: app.test, client_certificate_pem: %q}, secret_header: {name: X-Edge, value: %q}}
routes: [{split: [{origin: app, weight: 1}]}]`, server.URL, pair.KeyPEM+pair.ChainPEM, secret)))
		return pair
	}
	first := put("first.edge.test", "100% hush")
	r.serve("acme/web", "shop.acme.test")
	r.gets(mainDoor, "shop.acme.test", ask{}.with("X-Edge: forged", "X_Edge: forged"), "first.edge.test [100% hush] []")

	file := r.run("site get acme/web -o yaml")
	shown := file + r.run("site history acme/web -o json") + r.run("export") + r.run("explain shop.acme.test -o json") + r.run("events -o json")
	if strings.Contains(shown, "hush") || strings.Contains(shown, "PRIVATE KEY") || strings.Contains(r.admin("/config_dump"), strings.Split(first.KeyPEM, "\n")[1]) {
		t.Errorf("a secret is shown:\n%s", shown)
	}
	r.run("site put acme/web --wait -f", writeFile(t, file+"compression: true\n"))
	r.expect("shop.acme.test", "first.edge.test [100% hush] []")

	put("second.edge.test", "quiet")
	r.expect("shop.acme.test", "second.edge.test [quiet] []")
	r.run("site rollback acme/web --wait")
	r.expect("shop.acme.test", "first.edge.test [100% hush] []")

	// A neighbour with the same URL shares no connection that has the certificate.
	r.run("site put bystander/thief -f", writeFile(t, fmt.Sprintf("origins: {app: {url: %q, tls: {server_name: app.test}}}", server.URL)))
	r.serve("bystander/thief", "thief.bystander.test")
	r.expect("thief.bystander.test", "503")
}
