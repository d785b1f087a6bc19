package main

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

// visit times a first request: a new TCP connection, a TLS handshake and a GET. It then
// checks that both the certificate and the answer were that domain's.
//
// The client does as little as it can inside the timing. Whatever it adds, it adds to
// both sides, and brings their ratio closer to 1 than it is.
func visit(ctx context.Context, addr netip.AddrPort, d domain) (time.Duration, error) {
	_, took, err := fetch(ctx, addr, d)
	return took, err
}

// fetch is a visit that also returns the answer's headers.
func fetch(ctx context.Context, addr netip.AddrPort, d domain) (http.Header, time.Duration, error) {
	start := time.Now()
	conn, err := dial(ctx, addr, d.Name)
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
	return resp.Header, took, d.check(reply{resp.StatusCode, resp.Header, string(body), conn.ConnectionState().PeerCertificates})
}

type reply struct {
	status int
	header http.Header
	body   string
	chain  []*x509.Certificate
}

func (d domain) check(got reply) error {
	switch {
	case got.status != http.StatusOK || got.body != d.Name:
		return fmt.Errorf("%s: got %d: %q", d.Name, got.status, got.body)
	case len(got.chain) != 2 || !bytes.Equal(got.chain[0].Raw, d.Bundle.Leaf):
		return fmt.Errorf("%s: got another certificate, for %v", d.Name, got.chain[0].DNSNames)
	}
	return nil
}

// clientTLS is cheap: certificates are compared, not verified.
func clientTLS(sni string) *tls.Config {
	return &tls.Config{ServerName: sni, InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}
}

// dial connects, and leaves the handshake to the caller. The connection ends in a reset,
// so that no port is left in TIME_WAIT.
func dial(ctx context.Context, addr netip.AddrPort, sni string) (*tls.Conn, error) {
	raw, err := new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, addr)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(raw.SetLinger(0), raw.SetDeadline(time.Now().Add(visitTimeout))); err != nil {
		return nil, errors.Join(err, raw.Close())
	}
	return tls.Client(raw, clientTLS(sni)), nil
}

// visitUnknown checks that the handshake for a name is refused, and not just left to time out.
func visitUnknown(ctx context.Context, addr netip.AddrPort, sni string) error {
	start := time.Now()
	conn, err := dial(ctx, addr, sni)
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

// A line is an HTTP/2 connection that stays open. It never dials again or retries.
type line struct {
	domain
	*http.ClientConn
}

func openLine(ctx context.Context, addr netip.AddrPort, d domain) (*line, error) {
	transport := &http.Transport{TLSClientConfig: clientTLS(d.Name), Protocols: new(http.Protocols), DisableCompression: true}
	transport.Protocols.SetHTTP2(true)
	conn, err := transport.NewClientConn(ctx, "https", addr.String())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.Name, err)
	}
	return &line{d, conn}, nil
}

func (l *line) get(ctx context.Context, host, path string) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, visitTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+host+path, nil)
	if err != nil {
		return reply{}, err
	}
	resp, err := l.RoundTrip(req)
	if err != nil {
		return reply{}, fmt.Errorf("%s, on an open connection: %w", host, err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Header, string(body), resp.TLS.PeerCertificates}, err
}

// visit asks for the line's own domain.
func (l *line) visit(ctx context.Context) error {
	got, err := l.get(ctx, l.Name, "/")
	if err != nil {
		return err
	}
	return l.check(got)
}

// visitUnknown checks that a host is not found.
func (l *line) visitUnknown(ctx context.Context, host string) error {
	got, err := l.get(ctx, host, "/")
	if err == nil && got.status != http.StatusNotFound {
		return fmt.Errorf("%s: got %d: %q", host, got.status, got.body)
	}
	return err
}

// crawlers is how many visits a crawl makes at once.
const crawlers = 8

// crawl visits each domain once.
func crawl(ctx context.Context, addr netip.AddrPort, domains []domain, atOnce int) (timing, error) {
	times, start := make([]time.Duration, len(domains)), time.Now()
	err := each(ctx, atOnce, len(domains), func(ctx context.Context, i int) (err error) {
		times[i], err = visit(ctx, addr, domains[i])
		return err
	})
	return timing{times, time.Since(start)}, err
}

// each calls do with every number below n, so many at once, until one call fails.
func each(ctx context.Context, atOnce, n int, do func(ctx context.Context, i int) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := 0; i < n && groupCtx.Err() == nil; i++ {
		group.Go(func() error { return do(groupCtx, i) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
