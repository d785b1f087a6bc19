package e2e

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// A visitor makes requests to an Envoy's HTTPS port.
type visitor struct {
	t     *testing.T
	addr  string
	roots *x509.CertPool
}

// A browser sends every request on one connection, whatever its Host.
type browser struct {
	t    *testing.T
	sni  string
	conn *http.ClientConn
	leaf *x509.Certificate
}

// The protocols, as ALPN names them.
const (
	http1 = "http/1.1"
	http2 = "h2"
)

// dial makes a verified connection.
func (v visitor) dial(ctx context.Context, sni, protocol string) (*tls.Conn, error) {
	conn, err := (&tls.Dialer{Config: &tls.Config{ServerName: sni, RootCAs: v.roots, NextProtos: []string{protocol}}}).DialContext(ctx, "tcp", v.addr)
	if err != nil {
		return nil, err
	}
	return conn.(*tls.Conn), nil
}

func (v visitor) tryOpen(sni, protocol string) (*browser, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := v.dial(ctx, sni, protocol)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		ForceAttemptHTTP2: true,
		DialTLSContext:    func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	}
	b := &browser{t: v.t, sni: sni, leaf: conn.ConnectionState().PeerCertificates[0]}
	b.conn, err = transport.NewClientConn(ctx, "https", v.addr)
	return b, err
}

func (v visitor) open(sni, protocol string) *browser {
	v.t.Helper()
	b := must(v.tryOpen(sni, protocol))(v.t)
	v.t.Cleanup(func() { b.conn.Close() })
	return b
}

// A page is a response that has been read.
type page struct {
	status int
	proto  string
	header http.Header
	body   string
}

// String returns the label of the origin that answered, or else the status.
func (p page) String() string {
	if p.status == http.StatusOK {
		return p.body
	}
	return strconv.Itoa(p.status)
}

// do sends a request for target, which is a Host and perhaps a path.
func (b *browser) do(method, target string, body io.Reader) (page, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	host, path, _ := strings.Cut(target, "/")
	req, err := http.NewRequestWithContext(ctx, method, "https://"+b.sni+"/"+path, body)
	if err != nil {
		return page{}, err
	}
	req.Host = host
	resp, err := b.conn.RoundTrip(req)
	if err != nil {
		return page{}, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return page{resp.StatusCode, resp.Proto, resp.Header, string(text)}, err
}

// expect checks who answers a GET: an origin's label, or a status.
func (b *browser) expect(target, want string) page {
	b.t.Helper()
	got := must(b.do(http.MethodGet, target, nil))(b.t)
	if got.String() != want {
		b.t.Errorf("GET %.80s with SNI %s: got %s, want %s", target, b.sni, got, want)
	}
	return got
}

// fetch makes one request on a new connection.
func (v visitor) fetch(name string) (page, error) {
	b, err := v.tryOpen(name, http1)
	if err != nil {
		return page{}, err
	}
	defer b.conn.Close()
	return b.do(http.MethodGet, name, nil)
}

// visit fetches a page, and says who answered or what went wrong.
func (v visitor) visit(name string) string {
	got, err := v.fetch(name)
	if err != nil {
		return err.Error()
	}
	return got.String()
}

// refused is what a visit gives for a name that is not served. A handshake that timed
// out would end without this alert.
const refused = "remote error: tls: handshake failure"

func (v visitor) expect(name, want string) {
	v.t.Helper()
	if got := v.visit(name); got != want {
		v.t.Errorf("visit to %s: got %s, want %s", name, got, want)
	}
}

// traffic visits name steadily, on new connections, until the function that it returns
// is called. Each visit must be answered by one of the origins given.
func (v visitor) traffic(name string, origins ...string) (stop func()) {
	const most = 20_000
	quit := make(chan struct{})
	var group sync.WaitGroup
	visit := func() bool {
		got := v.visit(name)
		if slices.Contains(origins, got) {
			return true
		}
		v.t.Errorf("steady traffic to %s: got %s", name, got)
		return false
	}
	visit()
	group.Go(func() {
		tick := time.NewTicker(20 * time.Millisecond)
		defer tick.Stop()
		for range most {
			select {
			case <-quit:
				visit()
				return
			case <-tick.C:
				if !visit() {
					return
				}
			}
		}
	})
	stop = sync.OnceFunc(func() { close(quit); group.Wait() })
	v.t.Cleanup(stop)
	return stop
}

// hello sends a ClientHello with any bytes as its SNI, which crypto/tls will not, and
// reports whether Envoy goes on with the handshake.
func (v visitor) hello(sni string) bool {
	v.t.Helper()
	placeholder := strings.Repeat("x", len(sni))
	var record recorder
	_ = tls.Client(&record, &tls.Config{ServerName: placeholder, InsecureSkipVerify: true}).Handshake() // it gets no reply
	if !bytes.Contains(record.sent, []byte(placeholder)) {
		v.t.Fatalf("no place for SNI %q in the hello", sni)
	}
	length := fmt.Appendf(nil, "%c%s", 0, []byte{byte(len(sni) >> 8), byte(len(sni))})

	conn := must(net.Dial("tcp", v.addr))(v.t)
	defer conn.Close()
	check(v.t, conn.SetDeadline(time.Now().Add(patience)))
	must(conn.Write(bytes.Replace(record.sent, append(bytes.Clone(length), placeholder...), append(length, sni...), 1)))(v.t)
	const handshakeRecord = 22
	var first [1]byte
	n, _ := conn.Read(first[:])
	return n == 1 && first[0] == handshakeRecord
}

// A recorder is a connection that keeps what is sent, and has nothing to read.
type recorder struct {
	net.Conn
	sent []byte
}

func (r *recorder) Read([]byte) (int, error) { return 0, io.EOF }
func (r *recorder) Write(p []byte) (int, error) {
	r.sent = append(r.sent, p...)
	return len(p), nil
}
