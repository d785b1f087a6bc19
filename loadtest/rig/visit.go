package rig

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	visitTimeout = 30 * time.Second
	// envoyHandshakeTimeout is when the listener gives up on a secret.
	envoyHandshakeTimeout = 10 * time.Second
)

// Visit times a first request: a new TCP connection, a TLS handshake and a GET. It then
// checks that both the certificate and the answer were that domain's.
//
// The client does as little as it can inside the timing. Whatever it adds, it adds to
// both sides, and brings their ratio closer to 1 than it is.
func Visit(ctx context.Context, addr netip.AddrPort, d Domain) (time.Duration, error) {
	_, took, err := Fetch(ctx, addr, d)
	return took, err
}

// Fetch is a visit that also returns the answer's headers.
func Fetch(ctx context.Context, addr netip.AddrPort, d Domain) (http.Header, time.Duration, error) {
	start := time.Now()
	conn, err := Dial(ctx, addr, d.Name)
	if err != nil {
		return nil, 0, err
	}
	defer conn.Close()
	if _, err := fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", d.Name); err != nil {
		return nil, 0, fmt.Errorf("%s: %w", d.Name, err)
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return nil, 0, fmt.Errorf("%s: %w", d.Name, err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	took := time.Since(start)

	if err != nil {
		return nil, 0, fmt.Errorf("%s: %w", d.Name, err)
	}
	return resp.Header, took, d.Check(Reply{resp.StatusCode, resp.Header, string(body), conn.ConnectionState().PeerCertificates})
}

// A Reply is a response, and the chain that its connection had.
type Reply struct {
	Status int
	Header http.Header
	body   string
	chain  []*x509.Certificate
}

// Check fails unless both the certificate and the page are those of d.
func (d Domain) Check(got Reply) error {
	switch {
	case got.Status != http.StatusOK || got.body != d.Name:
		return fmt.Errorf("%s: got %d: %q", d.Name, got.Status, got.body)
	case len(got.chain) != 1+len(d.Bundle.Intermediates) || !bytes.Equal(got.chain[0].Raw, d.Bundle.Leaf):
		return fmt.Errorf("%s: got another certificate, for %v", d.Name, got.chain[0].DNSNames)
	}
	return nil
}

// clientTLS is cheap: certificates are compared, not verified.
func clientTLS(sni string) *tls.Config {
	return &tls.Config{ServerName: sni, InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}
}

// Dial connects, and leaves the handshake to the caller. The connection ends in a reset,
// so that no port is left in TIME_WAIT.
func Dial(ctx context.Context, addr netip.AddrPort, sni string) (*tls.Conn, error) {
	raw, err := new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, addr)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(raw.SetLinger(0), raw.SetDeadline(time.Now().Add(visitTimeout))); err != nil {
		return nil, errors.Join(err, raw.Close())
	}
	return tls.Client(raw, clientTLS(sni)), nil
}

// VisitUnknown checks that the handshake for a name is refused, and not just left to time out.
func VisitUnknown(ctx context.Context, addr netip.AddrPort, sni string) error {
	start := time.Now()
	conn, err := Dial(ctx, addr, sni)
	if err != nil {
		return err
	}
	defer conn.Close()
	switch err := conn.HandshakeContext(ctx); {
	case err == nil:
		return fmt.Errorf("%s: got a certificate, for %v", sni, conn.ConnectionState().PeerCertificates[0].DNSNames)
	case time.Since(start) >= envoyHandshakeTimeout:
		return fmt.Errorf("%s: the handshake was never answered: %w", sni, err)
	}
	return nil
}

// A Line is an HTTP/2 connection that stays open. It never dials again or retries.
type Line struct {
	Domain
	*http.ClientConn
}

// OpenLine connects with the name of d as the SNI.
func OpenLine(ctx context.Context, addr netip.AddrPort, d Domain) (*Line, error) {
	transport := &http.Transport{TLSClientConfig: clientTLS(d.Name), Protocols: new(http.Protocols), DisableCompression: true}
	transport.Protocols.SetHTTP2(true)
	conn, err := transport.NewClientConn(ctx, "https", addr.String())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.Name, err)
	}
	return &Line{d, conn}, nil
}

// Get sends any Host, whatever the SNI was.
func (l *Line) Get(ctx context.Context, host, path string) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, visitTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+host+path, nil)
	if err != nil {
		return Reply{}, err
	}
	resp, err := l.RoundTrip(req)
	if err != nil {
		return Reply{}, fmt.Errorf("%s, on an open connection: %w", host, err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return Reply{resp.StatusCode, resp.Header, string(body), resp.TLS.PeerCertificates}, err
}

// Visit asks for the line's own domain.
func (l *Line) Visit(ctx context.Context) error {
	got, err := l.Get(ctx, l.Name, "/")
	if err != nil {
		return err
	}
	return l.Check(got)
}

// VisitUnknown checks that a host is not found.
func (l *Line) VisitUnknown(ctx context.Context, host string) error {
	got, err := l.Get(ctx, host, "/")
	if err == nil && got.Status != http.StatusNotFound {
		return fmt.Errorf("%s: got %d: %q", host, got.Status, got.body)
	}
	return err
}

// A Timing is how long each of some visits took, and all of them.
type Timing struct {
	Each []time.Duration
	All  time.Duration
}

// Millis returns a percentile of the visits.
func (t Timing) Millis(percent int) float64 { return Milliseconds(Percentile(t.Each, percent)) }

// PerSecond returns their rate.
func (t Timing) PerSecond() float64 { return float64(len(t.Each)) / t.All.Seconds() }

// Crawlers is how many visits a crawl makes at once.
const Crawlers = 8

// Crawl visits each domain once.
func Crawl(ctx context.Context, addr netip.AddrPort, domains []Domain, atOnce int) (Timing, error) {
	times, start := make([]time.Duration, len(domains)), time.Now()
	err := Each(ctx, atOnce, len(domains), func(ctx context.Context, i int) (err error) {
		times[i], err = Visit(ctx, addr, domains[i])
		return err
	})
	return Timing{times, time.Since(start)}, err
}

// Each calls do with every number below n, so many at once, until one call fails.
func Each(ctx context.Context, atOnce, n int, do func(ctx context.Context, i int) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := 0; i < n && groupCtx.Err() == nil; i++ {
		group.Go(func() error { return do(groupCtx, i) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
