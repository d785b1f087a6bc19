package e2e

import (
	"bufio"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/shingle-proxy/shingle/internal/certs/certstest"
)

// An origin that closes a connection just as it is used again is, to Envoy, one that hangs up on a request.
func TestASafeRequestOutlivesAConnectionThatTheOriginCloses(t *testing.T) {
	r := newRig(t)
	var tries atomic.Int64
	serve := func(conn net.Conn) {
		defer conn.Close()
		if _, err := http.ReadRequest(bufio.NewReader(conn)); err == nil && tries.Add(1) > 1 {
			fmt.Fprint(conn, "HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
		}
	}
	r.edit("web", `
origins: {app: {url: "http://%s"}}
routes:
  - {match: {exact: /once}, origin: app, retry: {attempts: 1}}
  - {match: {exact: /thrice}, origin: app, retry: {attempts: 3}}
  - origin: app
`, serveRaw(t, serve))
	r.serve("acme/web", "www.acme.test")
	b := r.open("www.acme.test", http2)
	for _, c := range []struct {
		method, path, want string
		tries              int64
	}{
		{"GET", "/", "204", 2}, {"HEAD", "/", "204", 2}, {"OPTIONS", "/thrice", "204", 2},
		{"POST", "/", "503", 1}, {"DELETE", "/thrice", "503", 1}, {"GET", "/once", "503", 1},
	} {
		tries.Store(0)
		if got := must(b.do(c.method, b.sni+c.path, nil))(t); got.String() != c.want || tries.Load() != c.tries {
			t.Errorf("%s %s: got %s after %d tries, want %s after %d", c.method, c.path, got, tries.Load(), c.want, c.tries)
		}
	}
}

func TestOriginsWithUncommonTLSAreReached(t *testing.T) {
	r := newRig(t)
	_, edwards, err := ed25519.GenerateKey(nil)
	check(t, err)
	for name, c := range map[string]struct {
		spec   certstest.Spec
		config *tls.Config
	}{
		"p384":     {certstest.Spec{Key: certstest.ECDSAKey(elliptic.P384())}, &tls.Config{MaxVersion: tls.VersionTLS12}},
		"p521":     {certstest.Spec{Key: certstest.ECDSAKey(elliptic.P521())}, new(tls.Config)},
		"ed25519":  {certstest.Spec{Key: edwards}, new(tls.Config)},
		"exchange": {certstest.Spec{}, &tls.Config{CurvePreferences: []tls.CurveID{tls.CurveP384}}},
		"chacha":   {certstest.Spec{}, &tls.Config{MaxVersion: tls.VersionTLS12, CipherSuites: []uint16{tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256}}},
		"windows": {
			certstest.Spec{Key: must(rsa.GenerateKey(nil, 2048))(t)},
			&tls.Config{MaxVersion: tls.VersionTLS12, CipherSuites: []uint16{tls.TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA}},
		},
	} {
		c.spec.Names = []string{"origin.test"}
		pair := r.ca.Issue(t, c.spec)
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) }))
		server.TLS = c.config
		server.TLS.Certificates = []tls.Certificate{must(tls.X509KeyPair([]byte(pair.ChainPEM), []byte(pair.KeyPEM)))(t)}
		server.StartTLS()
		t.Cleanup(server.Close)
		r.edit(name, "origins: {app: {url: %q, tls: {server_name: origin.test}}}", server.URL)
		r.serve("acme/"+name, name+".acme.test")
		r.expect(name+".acme.test", name)
	}
}
