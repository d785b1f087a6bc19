package e2e

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"
)

// A wire says how to connect, for requests that are written out byte by byte.
type wire struct {
	visitor
	from  string // a loopback address; any if empty
	proxy string // a PROXY header
	sni   string // plain HTTP if empty
}

// try sends a request line and headers on a new connection.
func (w wire) try(lines ...string) (page, error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(w.from)}}
	conn, err := dialer.DialContext(patient(w.t), "tcp", w.addr)
	if err != nil {
		return page{}, err
	}
	defer conn.Close()
	check(w.t, conn.SetDeadline(time.Now().Add(patience)))
	must(io.WriteString(conn, w.proxy))(w.t)
	if w.sni != "" {
		conn = tls.Client(conn, &tls.Config{ServerName: w.sni, RootCAs: w.roots})
	}
	if _, err := io.WriteString(conn, strings.Join(lines, "\r\n")+"\r\n\r\n"); err != nil {
		return page{}, err
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return page{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return page{resp.StatusCode, resp.Proto, resp.Header, string(body)}, err
}

// get asks for target, which is a Host and perhaps a path.
func (w wire) get(target string, headers ...string) page {
	w.t.Helper()
	host, path, _ := strings.Cut(target, "/")
	return must(w.try(append([]string{"GET /" + path + " HTTP/1.1", "Host: " + host}, headers...)...))(w.t)
}

// proxyV1 and proxyV2 return the header of a connection from an address.
func proxyV1(from string) string {
	if netip.MustParseAddr(from).Is4() {
		return "PROXY TCP4 " + from + " 192.0.2.200 40000 443\r\n"
	}
	return "PROXY TCP6 " + from + " 2001:db8::200 40000 443\r\n"
}

func proxyV2(from string) string {
	ip, family := netip.MustParseAddr(from), "\x21"
	if ip.Is4() {
		family = "\x11"
	}
	body := fmt.Sprintf("%s%[1]s\x9c\x40\x01\xbb", ip.AsSlice())
	return "\r\n\r\n\x00\r\nQUIT\n\x21" + family + string(binary.BigEndian.AppendUint16(nil, uint16(len(body)))) + body
}

// An echo is what an origin was sent.
type echo struct {
	Target string
	Header http.Header
}

// newEchoOrigin answers with an [echo], as the type that the query's "type" names.
func newEchoOrigin(t *testing.T) *origin {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", r.URL.Query().Get("type"))
		w.Header().Set("Etag", `"1"`)
		_ = json.NewEncoder(w).Encode(echo{r.RequestURI, r.Header}) // the visitor will notice
	}))
	t.Cleanup(server.Close)
	return &origin{Server: server}
}

func (w wire) echo(target string, headers ...string) (e echo) {
	w.t.Helper()
	got := w.get(target, headers...)
	if err := json.Unmarshal([]byte(got.body), &e); err != nil {
		w.t.Fatalf("GET %s: got %d %q", target, got.status, got.body)
	}
	return e
}
