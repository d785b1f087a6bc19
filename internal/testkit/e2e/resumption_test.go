package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"github.com/shingle-proxy/shingle/internal/certs/certstest"
)

const wildcardName = "*.apps.test"

// shareWildcard gives acme a shared wildcard that only lends its certificate, and a site "web".
func (r *rig) shareWildcard() {
	r.t.Helper()
	pair := r.issue(wildcardName)
	r.site("acme/web", newOrigin(r.t, "web"))
	r.run("domain add "+wildcardName+" --tenant acme --shared --certificate-only --verified --wait", r.upload(pair.ChainPEM, pair.KeyPEM)...)
}

// A returning visitor keeps session tickets, and makes a new connection for each visit.
type returning struct {
	t        *testing.T
	roots    *x509.CertPool
	sessions tls.ClientSessionCache
	version  uint16
}

func (r *rig) returning(version uint16) returning {
	return returning{r.t, r.roots, tls.NewLRUClientSessionCache(0), version}
}

// visit expects the page of the site "web", and returns the state of the connection that it came on.
func (b returning) visit(e *edge, name string) *tls.ConnectionState {
	b.t.Helper()
	transport := &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{RootCAs: b.roots, ClientSessionCache: b.sessions, MaxVersion: b.version},
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, e.envoy.HTTPS.String())
		},
	}
	_, state := fetch(b.t, transport, name, "web")
	return state
}

func fetch(t *testing.T, transport http.RoundTripper, name, want string) (http.Header, *tls.ConnectionState) {
	t.Helper()
	resp, err := transport.RoundTrip(must(http.NewRequestWithContext(patient(t), http.MethodGet, "https://"+name+"/", nil))(t))
	check(t, err)
	defer resp.Body.Close()
	if body := must(io.ReadAll(resp.Body))(t); resp.StatusCode != http.StatusOK || !strings.HasPrefix(string(body), want) {
		t.Fatalf("%s: got %s %q, want %q", name, resp.Status, body, want)
	}
	return resp.Header, resp.TLS
}

// awaitResumption visits a name until a visit resumes the session of the last.
func (b returning) awaitResumption(e *edge, name string) {
	b.t.Helper()
	eventually(b.t, "a session for "+name+" is resumed", func() bool { return b.visit(e, name).DidResume })
}

func TestNamesUnderASharedWildcardShareOneSecretAndResumeAcrossTheFleet(t *testing.T) {
	r := newRig(t)
	// This one is there before the wildcard is, so only a survey finds it.
	r.site("acme/web", newOrigin(t, "web"))
	early := r.issue("early.apps.test")
	r.run("domain add early.apps.test --site acme/web --verified --wait", r.upload(early.ChainPEM, early.KeyPEM)...)
	r.shareWildcard()
	r.serve("acme/web", "a.apps.test", "b.apps.test", "late.apps.test")
	r.serve("bystander/web", "other.apps.test")
	second := r.newEdge("second", r.grow(1)[1].XDS.String())
	open := r.open("a.apps.test", http2)
	stop := r.traffic("a.apps.test", "web")
	defer stop()

	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		r.returning(version).awaitResumption(second, "a.apps.test")
		b := r.returning(version)
		b.awaitResumption(r.edge, "a.apps.test")
		if !b.visit(second, "a.apps.test").DidResume {
			t.Errorf("TLS %x: another shard's Envoy does not take the ticket", version)
		}
	}
	r.expect("b.apps.test", "web")
	r.expect("other.apps.test", "bystander")
	r.expect("nobody.apps.test", "404")
	if _, held := r.secrets()["b.apps.test"]; held {
		t.Error("a name beneath the wildcard has a secret of its own")
	}

	shows := func(name string, want certstest.Pair) {
		t.Helper()
		if got := r.returning(0).visit(r.edge, name).PeerCertificates[0]; !got.Equal(want.Cert) {
			t.Errorf("%s is shown another certificate, for %v", name, got.DNSNames)
		}
	}
	shows("early.apps.test", early)
	late, renewed := r.issue("late.apps.test"), r.issue(wildcardName)
	r.run("domain update late.apps.test --wait", r.upload(late.ChainPEM, late.KeyPEM)...)
	shows("late.apps.test", late)
	r.run("domain update "+wildcardName+" --wait", r.upload(renewed.ChainPEM, renewed.KeyPEM)...)
	shows("b.apps.test", renewed)

	// Another server leaves the listener as it is.
	modified := r.stat("listener_manager.listener_modified")
	r.xds.Cut()
	r.xds.Restore()
	r.run("domain update b.apps.test --metadata after=cut --wait")
	if again := r.stat("listener_manager.listener_modified"); again != modified {
		t.Errorf("a reconnect has changed the listener %d times", again-modified)
	}
	open.expect("a.apps.test", "web")
}

func TestTheBusiestNameIsPromotedAndDemotedWithoutAFailure(t *testing.T) {
	const busy, next = "busy.acme.test", "next.acme.test"
	r := newRig(t)
	r.serveOwn(busy, "web")
	r.serve("acme/web", next)
	e := r.newEdge("promoting", r.shard.XDS.String(), "--promote", "1", "--idle-after", "1s")
	lazy := e.open(busy, http2)
	r.returning(0).awaitResumption(e, busy)
	promoted := e.open(busy, http2)
	renewed := r.issue(busy)
	r.run("domain update "+busy+" --wait", r.upload(renewed.ChainPEM, renewed.KeyPEM)...)
	if !r.returning(0).visit(e, busy).PeerCertificates[0].Equal(renewed.Cert) {
		t.Error("the promoted name is shown its old certificate")
	}

	// The first name is left alone, and makes way.
	r.returning(0).awaitResumption(e, next)
	b := r.returning(0)
	if b.visit(e, busy); b.visit(e, busy).DidResume {
		t.Error("two names are promoted")
	}
	lazy.expect(busy, "web")
	promoted.expect(busy, "web")
}

func TestHTTP3IsOfferedAndServedUnderASharedWildcard(t *testing.T) {
	r := newRig(t)
	r.shareWildcard()
	r.serve("acme/web", "a.apps.test", "b.apps.test")
	r.serve("bystander/web", "other.apps.test")
	e := r.newEdge("quic", r.shard.XDS.String(), "--http3")
	offer := func(name, want string) string { return e.open(name, http2).expect(name, want).header.Get("Alt-Svc") }
	eventually(t, "HTTP/3 is offered", func() bool {
		return offer("a.apps.test", "web") == fmt.Sprintf(`h3=":%d"; ma=3600`, e.envoy.HTTPS.Port())
	})
	if got := offer(bystanderName, "bystander"); got != "" {
		t.Errorf("a name that has no HTTP/3 is offered %s", got)
	}

	dial := func(sni string) (*quic.Conn, error) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		return quic.DialAddr(ctx, e.envoy.HTTPS.String(), &tls.Config{ServerName: sni, RootCAs: r.roots, NextProtos: []string{http3.NextProtoH3}}, nil)
	}
	var conn *quic.Conn
	eventually(t, "QUIC answers", func() bool { conn, _ = dial("b.apps.test"); return conn != nil })
	defer func() { check(t, conn.CloseWithError(0, "")) }()
	line := new(http3.Transport).NewClientConn(conn)
	if header, _ := fetch(t, line, "b.apps.test", "web"); header.Get("Saw-Proto") != "https" {
		t.Errorf("the origin saw the scheme %q", header.Get("Saw-Proto"))
	}
	fetch(t, line, "other.apps.test", "bystander")

	// A change to the listener keeps the connection, and a name with a certificate of its own is left out.
	own := r.issue("a.apps.test")
	r.run("domain update a.apps.test --wait", r.upload(own.ChainPEM, own.KeyPEM)...)
	fetch(t, line, "b.apps.test", "web")
	for _, name := range []string{"a.apps.test", bystanderName} {
		if _, err := dial(name); err == nil {
			t.Errorf("%s has HTTP/3", name)
		}
	}
}
