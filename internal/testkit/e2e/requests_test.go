package e2e

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
)

func TestAColdNameIsServedByAnEnvoyThatHadNeverHeardOfIt(t *testing.T) {
	r := newRig(t)
	r.site("acme/web", newOrigin(t, "web"))
	r.serve("acme/web", "one.acme.test", "two.acme.test", "unvisited.acme.test")
	if hosts := r.hosts(); len(hosts) > 0 {
		t.Fatalf("before any visit, Envoy has %v", hosts)
	}

	for name, protocol := range map[string]string{"one.acme.test": http1, "two.acme.test": http2} {
		got := r.open(name, protocol).expect(name, "web")
		if want := map[string]string{http1: "HTTP/1.1", http2: "HTTP/2.0"}[protocol]; got.proto != want {
			t.Errorf("%s was served over %s, want %s", name, got.proto, want)
		}
		if host, scheme := got.header.Get("Saw-Host"), got.header.Get("Saw-Proto"); host != name || scheme != "https" {
			t.Errorf("the origin saw %s://%s, want https://%s", scheme, host, name)
		}
	}
	if hosts, want := r.hosts(), []string{"one.acme.test", "two.acme.test"}; !slices.Equal(hosts, want) {
		t.Errorf("Envoy has %v, want %v", hosts, want)
	}
	if clusters := r.dump("dynamic_active_clusters"); len(clusters) != 2+3 { // and those for its instance, misses and pages
		t.Errorf("Envoy has %d clusters for two origins", len(clusters))
	}
	for line := range strings.Lines(r.admin("/stats")) {
		if strings.Contains(line, ".test") || strings.Contains(line, "origin-") || strings.Contains(line, "site-") || strings.Contains(line, ".b1.") {
			t.Errorf("Envoy keeps a stat for a name, origin or table: %s", line)
		}
	}
}

// If the two sides disagreed on a name's table, its host would be pushed to one table,
// and then be asked for and held in another.
func TestTheHostIsPushedToTheTableThatItsConnectionUses(t *testing.T) {
	r := newRig(t)
	r.serveOwn("*.acme.test", "web")
	names := numbered("n%02d.acme.test", 60)
	var browsers []*browser
	for _, name := range names {
		browsers = append(browsers, r.open(name, http1))
	}
	if hosts := r.hosts(); !slices.Equal(hosts, names) {
		t.Errorf("after the handshakes alone, Envoy has %v", hosts)
	}
	for _, b := range browsers {
		b.expect(b.sni, "web")
	}
	if hosts := r.hosts(); !slices.Equal(hosts, names) {
		t.Errorf("Envoy has %v, want each name once", hosts)
	}
	for _, table := range r.dump("dynamic_route_configs") {
		if len(table.RouteConfig.VirtualHosts) == 0 {
			t.Error("a table has none of 60 hosts")
		}
	}
}

func TestAFirstRequestWithABodyArrivesOnceAndWhole(t *testing.T) {
	r := newRig(t)
	o := newOrigin(t, "web")
	r.site("acme/web", o)
	r.serve("acme/web", "*.acme.test")

	posts := int64(0)
	for _, protocol := range []string{http1, http2} {
		for _, loadedBy := range []string{"handshake", "request"} {
			for _, size := range []int{10, 8 << 20} {
				name := fmt.Sprintf("post%d.acme.test", posts)
				sni := map[string]string{"handshake": name, "request": "other.acme.test"}[loadedBy]
				body := bytes.Repeat([]byte("0123456789"), size/10)

				// The large body is slow: most of it is sent only once the origin has the rest.
				var content io.Reader = bytes.NewReader(body)
				if size > 10 {
					<-o.began // left by the small one
					content = io.MultiReader(bytes.NewReader(body[:100]), gate(o.began), bytes.NewReader(body[100:]))
				}
				got := must(r.open(sni, protocol).do(http.MethodPost, name, content))(t)
				posts++
				if got.String() != "web" || got.header.Get("Saw-Body") != fmt.Sprintf("%x", sha256.Sum256(body)) || o.requests.Load() != posts {
					t.Fatalf("%d bytes over %s, to a host loaded by the %s: got %s, and the origin has had %d requests of %d",
						size, protocol, loadedBy, got, o.requests.Load(), posts)
				}
			}
		}
	}
}

// A gate is an empty reader that ends when it receives.
type gate <-chan struct{}

func (g gate) Read([]byte) (int, error) {
	<-g
	return 0, io.EOF
}

// socket opens a WebSocket, and returns a function that checks that it still echoes.
func (v visitor) socket(name string) (echo func()) {
	t := v.t
	t.Helper()
	client := &http.Client{Transport: &http.Transport{
		DialTLSContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return v.dial(ctx, name, http1) },
	}}
	conn, _, err := websocket.Dial(patient(t), "wss://"+name+"/ws", &websocket.DialOptions{HTTPClient: client}) //nolint:bodyclose // The socket owns it.
	check(t, err)
	t.Cleanup(func() { conn.CloseNow() }) //nolint:errcheck // The test is over.
	return func() {
		t.Helper()
		check(t, conn.Write(patient(t), websocket.MessageText, []byte("ping")))
		if _, got, err := conn.Read(patient(t)); err != nil || string(got) != "ping" {
			t.Fatalf("the WebSocket echoed %q, %v", got, err)
		}
	}
}

func TestAFirstRequestMayBeAWebSocket(t *testing.T) {
	r := newRig(t)
	r.serveOwn("chat.acme.test", "chat")
	r.socket("chat.acme.test")()
}

func TestPlainHTTPIsRedirectedWithItsMethod(t *testing.T) {
	r := newRig(t)
	r.serveOwn("shop.acme.test", "web")
	req := must(http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+r.envoy.HTTP.String()+"/cart?item=1", nil))(t)
	req.Host = "shop.acme.test:80"
	resp, err := http.DefaultTransport.RoundTrip(req)
	check(t, err)
	resp.Body.Close()
	want := fmt.Sprintf("https://shop.acme.test:%d/cart?item=1", r.envoy.HTTPS.Port())
	if got := resp.Header.Get("Location"); resp.StatusCode != http.StatusPermanentRedirect || got != want {
		t.Errorf("got %d to %s, want 308 to %s", resp.StatusCode, got, want)
	}
}
