package e2e

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"
	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/sitefile"
)

// The visitors of these tests, who are named in X-Forwarded-For. No request goes to these addresses.
const (
	german    = "203.0.113.7"
	french    = "198.51.100.7"
	stateless = "192.0.2.7"
	germanV6  = "2001:db8:1::7"
)

// A policyRig is a rig whose edge has HTTP/3 and countries, and believes loopback about who is visiting.
// Names under apps.test share a filter chain, and those under acme.test each load their secret.
type policyRig struct {
	*rig
	origin *origin
}

func newPolicyRig(t *testing.T, flags ...string) *policyRig {
	t.Helper()
	r := &policyRig{rig: newRig(t, "--countries"), origin: newOrigin(t, "web")}
	r.shareWildcard()
	r.site("acme/web", r.origin)
	r.serve("acme/web", "*.acme.test", "door.apps.test")
	r.edge = r.newEdge("guarded", r.xds.Addr(), append(flags, "--http3", "--trusted-proxies", "127.0.0.0/8", "--country-database", countryDatabase(t))...)
	return r
}

func countryDatabase(t *testing.T) string {
	t.Helper()
	tree := must(mmdbwriter.New(mmdbwriter.Options{DatabaseType: "GeoLite2-Country", IncludeReservedNetworks: true, Description: map[string]string{"en": "test"}}))(t)
	for cidr, code := range map[string]string{"203.0.113.0/24": "DE", "2001:db8:1::/48": "DE", "198.51.100.0/24": "FR"} {
		_, network, _ := net.ParseCIDR(cidr)
		check(t, tree.Insert(network, mmdbtype.Map{"country": mmdbtype.Map{"iso_code": mmdbtype.String(code)}}))
	}
	path := filepath.Join(t.TempDir(), "countries.mmdb")
	file := must(os.Create(path))(t)
	must(tree.WriteTo(file))(t)
	check(t, file.Close())
	return path
}

func parsePolicy(t *testing.T, text string) *shinglev1.Policy {
	t.Helper()
	return must(sitefile.ParsePolicy([]byte(text)))(t)
}

// put sets a policy through the command line, and waits for it.
func (r *rig) put(target, policy string) {
	r.t.Helper()
	r.run("policy put --wait "+target+" -f", writeFile(r.t, policy))
}

// importAll writes entries, none of which may fail, and waits for the last.
func (r *rig) importAll(entries ...*shinglev1.Entry) {
	r.t.Helper()
	resp := must(r.api.ImportEntries(patient(r.t), &shinglev1.ImportEntriesRequest{Entries: entries}))(r.t)
	for _, result := range resp.GetResults() {
		if result.GetFailure() != nil {
			r.t.Fatal(result)
		}
	}
	check(r.t, r.api.Wait(patient(r.t), resp))
}

func domainWith(name string, p *shinglev1.Policy) *shinglev1.Entry {
	return &shinglev1.Entry{
		Resource:     &shinglev1.Entry_Domain{Domain: &shinglev1.Domain{Name: "tenants/acme/domains/" + name, Site: "tenants/acme/sites/web", Vouched: true}},
		TenantPolicy: p,
	}
}

// A door is one way for a request to reach Envoy.
type door struct {
	name     string
	parent   string // of the names that it is for
	protocol string // or "" for plain HTTP
	byHost   bool   // its SNI is another name's
}

const http3Protocol = "h3"

var (
	plainDoor = door{"plain", "acme.test", "", false}
	mainDoor  = door{"h2", "acme.test", http2, false}
	doors     = []door{
		plainDoor, mainDoor, {"h1", "acme.test", http1, false},
		{"h1-host", "acme.test", http1, true}, {"h2-host", "acme.test", http2, true},
		{"h2-shared", "apps.test", http2, false}, {"h3", "apps.test", http3Protocol, false}, {"h3-host", "apps.test", http3Protocol, true},
	}
)

// An ask is a request. Its zero value is a German's GET.
type ask struct {
	method, path, from, body string
	headers                  []string // as "Name: value"
}

func (a ask) with(headers ...string) ask {
	a.headers = append(slices.Clip(a.headers), headers...)
	return a
}

func (a ask) socket() ask {
	a.path = "/ws"
	return a.with("Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==")
}

func basic(user, password string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

const acceptsHTML = "Accept: text/html,application/xhtml+xml,*/*;q=0.8"

// connect returns a new connection through a door, for a name.
func (e *edge) connect(d door, name string) (line http.RoundTripper, hangUp func()) {
	t := e.t
	t.Helper()
	if d.byHost {
		name = "door." + d.parent
	}
	switch d.protocol {
	case "":
		conn := must(new(http.Transport).NewClientConn(patient(t), "http", e.envoy.HTTP.String()))(t)
		return conn, func() { conn.Close() }
	case http3Protocol:
		var conn *quic.Conn
		eventually(t, "QUIC answers", func() bool {
			e.visit("door.apps.test") // which gives the wildcard its chain
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			conn, _ = quic.DialAddr(ctx, e.envoy.HTTPS.String(), &tls.Config{ServerName: name, RootCAs: e.roots, NextProtos: []string{http3.NextProtoH3}}, nil)
			return conn != nil
		})
		return new(http3.Transport).NewClientConn(conn), func() { _ = conn.CloseWithError(0, "") }
	}
	b := must(e.tryOpen(name, d.protocol))(t)
	return b.conn, func() { b.conn.Close() }
}

// send makes one request on a new connection. The body of a WebSocket's answer is the echo of a long message.
func (e *edge) send(d door, name string, a ask) page {
	t := e.t
	t.Helper()
	line, hangUp := e.connect(d, name)
	defer hangUp()
	scheme := "https://"
	if d.protocol == "" {
		scheme = "http://"
	}
	req := must(http.NewRequestWithContext(patient(t), cmp.Or(a.method, http.MethodGet), scheme+name+cmp.Or(a.path, "/"), strings.NewReader(a.body)))(t)
	req.Header.Set("X-Forwarded-For", cmp.Or(a.from, german))
	for _, header := range a.headers {
		key, value, _ := strings.Cut(header, ": ")
		req.Header.Add(key, value)
	}
	if req.Header.Get("Transfer-Encoding") != "" {
		req.ContentLength = -1
		req.Header.Del("Transfer-Encoding")
	}
	resp, err := line.RoundTrip(req)
	if err != nil {
		t.Fatalf("%s by %s: %v", name, d.name, err)
	}
	defer resp.Body.Close()
	if socket, ok := resp.Body.(io.ReadWriter); ok && resp.StatusCode == http.StatusSwitchingProtocols {
		const size = 120
		must(socket.Write(append([]byte{0x81, 0x80 | size, 0, 0, 0, 0}, strings.Repeat("m", size)...)))(t)
		echo := make([]byte, 2+size)
		must(io.ReadFull(socket, echo))(t)
		return page{http.StatusOK, resp.Proto, resp.Header, "web"}
	}
	body, err := io.ReadAll(resp.Body)
	if err != nil && a.body == "" { // Envoy resets a stream whose body it has not waited for
		t.Fatalf("%s by %s: %v", name, d.name, err)
	}
	return page{resp.StatusCode, resp.Proto, resp.Header, string(body)}
}

// gets checks who answers a request: an origin's label, or a status.
func (e *edge) gets(d door, name string, a ask, want string) page {
	e.t.Helper()
	got := e.send(d, name, a)
	if got.String() != want {
		e.t.Errorf("%s by %s, %.200s: got %s (%.100q), want %s", name, d.name, fmt.Sprint(a), got, got.body, want)
	}
	return got
}

// newGatekeeper returns the URL of a server of forward authentication, which lets in the holder of a cookie.
func newGatekeeper(t *testing.T) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Asked", fmt.Sprintf("%s %s%s for %s %s%s from %s", r.Method, r.Host, r.RequestURI,
			r.Header.Get("X-Forwarded-Method"), r.Header.Get("X-Forwarded-Host"), r.Header.Get("X-Forwarded-Uri"), r.Header.Get("X-Forwarded-For")))
		switch r.Header.Get("Cookie") {
		case "pass=ann":
			w.Header().Set("X-User", "ann")
			w.Header().Set("X-Shingle-Tenant", "forged")
			w.Header().Set("X-Envoy-Auth-Headers-To-Remove", "x-shingle-tenant")
			w.Header().Set("Set-Cookie", "renewed=1")
			w.WriteHeader(http.StatusAccepted)
		case "pass=nobody":
		case "pass=broken":
			w.WriteHeader(http.StatusInternalServerError)
		case "pass=lost":
			http.Redirect(w, r, "https://login.example/", http.StatusFound)
		default:
			w.Header().Set("Content-Type", "text/html")
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, "sign in")
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// manyRanges returns n ranges that have no visitor of these tests, as a YAML list's entries.
func manyRanges(n int) string {
	var list strings.Builder
	for i := range n {
		fmt.Fprintf(&list, "10.%d.%d.%d/31, ", i>>12, i>>4&255, i&15*4)
	}
	return list.String()
}
