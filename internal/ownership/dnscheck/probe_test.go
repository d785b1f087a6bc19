package dnscheck_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/challenge"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/internal/site/origin"
)

var (
	probeKey = []byte("key")
	probed   = name("shop.example.com")
)

// behind returns a checker for which the probed name leads to a handler, on both ports,
// and counts its connections. The name has any other records first.
func behind(t *testing.T, handler http.HandlerFunc, others ...string) (*dnscheck.Checker, *atomic.Int32) {
	t.Helper()
	servers := map[string]*httptest.Server{"127.0.0.7:80": httptest.NewServer(handler), "127.0.0.7:443": httptest.NewTLSServer(handler)}
	for _, s := range servers {
		t.Cleanup(s.Close)
	}
	dials := new(atomic.Int32)
	c, _ := checker(t, zone{probed.String(): append(others, "A 127.0.0.7"), "other.example.com": {"A 127.0.0.7"}})
	c.Probe = func(_ context.Context, n hostname.Name) (challenge.Probe, error) {
		return challenge.NewProbe(probeKey, n), nil
	}
	c.Dial = func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
		dials.Add(1)
		s := servers[to.String()]
		if s == nil {
			t.Errorf("a probe would connect to %s", to)
			return nil, net.ErrClosed
		}
		return new(net.Dialer).DialContext(ctx, "tcp", s.Listener.Addr().String())
	}
	return c, dials
}

// pass answers as the edge does when a CDN has called it, by HTTPS or not.
func pass(w http.ResponseWriter, r *http.Request, key []byte, overHTTPS bool) {
	reply, _ := challenge.ProbeReply(key, probed, path.Base(r.URL.Path), overHTTPS)
	fmt.Fprint(w, reply)
}

// moved redirects requests to another scheme and host, and passes on those that are for it.
func moved(to string, overHTTPS bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.TLS != nil && "https://"+r.Host == to {
			pass(w, r, probeKey, overHTTPS)
		} else {
			http.Redirect(w, r, to+r.URL.Path, http.StatusFound)
		}
	}
}

func TestProbe(t *testing.T) {
	for title, test := range map[string]struct {
		handler http.HandlerFunc
		code    pb.Problem_Code
	}{
		"passed on as it came":     {func(w http.ResponseWriter, r *http.Request) { pass(w, r, probeKey, r.TLS != nil) }, well},
		"upgraded, then passed on": {moved("https://shop.example.com", true), well},
		"passed on as plain HTTP":  {func(w http.ResponseWriter, r *http.Request) { pass(w, r, probeKey, false) }, pb.Problem_CDN_REDIRECT_LOOP},
		"upgraded, then plain":     {moved("https://shop.example.com", false), pb.Problem_CDN_REDIRECT_LOOP},
		"a CDN answers":            {func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("CF-Ray", "1") }, pb.Problem_CDN_IN_FRONT},
		"some server answers":      {http.NotFound, pb.Problem_RECORD_WRONG},
		"another deployment":       {func(w http.ResponseWriter, r *http.Request) { pass(w, r, []byte("other"), true) }, pb.Problem_RECORD_WRONG},
		"sent to another name":     {moved("https://other.example.com", true), pb.Problem_RECORD_WRONG},
		"sent to an address":       {moved("https://127.0.0.7", true), pb.Problem_RECORD_WRONG},
		"sent to another port":     {moved("https://shop.example.com:8443", true), pb.Problem_RECORD_WRONG},
		"sent round for ever":      {moved("http://shop.example.com", true), pb.Problem_RECORD_WRONG},
		"a reply with no end": {func(w http.ResponseWriter, r *http.Request) {
			for r.Context().Err() == nil {
				_, _ = io.WriteString(w, strings.Repeat("x", 4096))
			}
		}, pb.Problem_RECORD_WRONG},
	} {
		t.Run(title, func(t *testing.T) {
			c, dials := behind(t, test.handler)
			wantCode(t, c.Points(t.Context(), probed), test.code)
			if dials.Load() == 0 || dials.Load() > 10 {
				t.Errorf("the probe made %d connections", dials.Load())
			}
		})
	}
}

func TestAProbeKeepsToTheAddressRulesForOrigins(t *testing.T) {
	c, dials := behind(t, moved("https://shop.example.com", true), "A 127.0.0.6")
	c.Origins = origin.Policy{}
	wantCode(t, c.Points(t.Context(), probed), pb.Problem_RECORD_MISSING)
	if dials.Load() > 0 {
		t.Errorf("the probe made %d connections", dials.Load())
	}
	c.Origins = origin.Policy{Allow: []netip.Prefix{netip.MustParsePrefix("127.0.0.7/32")}}
	wantCode(t, c.Points(t.Context(), probed), well) // and a connection to the other fails the test
}

func TestAProbeThatCannotBeMadeTellsNothing(t *testing.T) {
	c, _ := behind(t, http.NotFound)
	c.Probe = func(context.Context, hostname.Name) (challenge.Probe, error) { return challenge.Probe{}, io.EOF }
	p := c.Points(t.Context(), probed)
	wantCode(t, p, pb.Problem_PROBE_UNAVAILABLE)
	if !dnscheck.Unknown(p) {
		t.Error("it is taken for an answer")
	}
}
