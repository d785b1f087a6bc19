package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shingle-proxy/shingle/internal/harness"
)

const visitTimeout = 30 * time.Second

// visit times a first request: a new TCP connection, a TLS handshake and a GET. It then
// checks that both the certificate and the answer were that domain's.
//
// The client does as little as it can inside the timing. Whatever it adds, it adds to
// both sides, and brings their ratio closer to 1 than it is.
func visit(ctx context.Context, e *harness.Envoy, d domain) (time.Duration, error) {
	start := time.Now()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", e.HTTPS.String())
	if err != nil {
		return 0, err
	}
	conn := tls.Client(raw, &tls.Config{ServerName: d.Name, InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}})
	defer conn.Close()
	if err := conn.SetDeadline(start.Add(visitTimeout)); err != nil {
		return 0, err
	}
	if _, err := fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", d.Name); err != nil {
		return 0, fmt.Errorf("%s: %w", d.Name, err)
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", d.Name, err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	took := time.Since(start)

	switch chain := conn.ConnectionState().PeerCertificates; {
	case err != nil:
		return 0, fmt.Errorf("%s: %w", d.Name, err)
	case resp.StatusCode != http.StatusOK || string(body) != d.Name:
		return 0, fmt.Errorf("%s: got %s: %q", d.Name, resp.Status, body)
	case len(chain) != 2 || !bytes.Equal(chain[0].Raw, d.Bundle.Leaf):
		return 0, fmt.Errorf("%s: got another certificate, for %v", d.Name, chain[0].DNSNames)
	}
	return took, nil
}

// crawlers is how many visits a crawl makes at once.
const crawlers = 8

// crawl visits each domain once, and returns how long that took in all.
func crawl(ctx context.Context, e *harness.Envoy, domains []domain) (time.Duration, error) {
	start := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(crawlers)
	for _, d := range domains {
		group.Go(func() error {
			_, err := visit(ctx, e, d)
			return err
		})
	}
	err := group.Wait()
	return time.Since(start), err
}
