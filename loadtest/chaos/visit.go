package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/shingle-proxy/shingle/loadtest/chaos/judge"
)

// visitTimeout is longer than Envoy lets a handshake wait.
const visitTimeout = 15 * time.Second

var (
	// errNotServed means that Envoy turned a name away, as it does one that nobody has.
	errNotServed = errors.New("not served")
	// errGarbled means that the page was not one of the name's own.
	errGarbled = errors.New("a wrong page")
)

// A page is what a visitor learns from a response.
type page struct {
	tenant  string
	version int
}

// visit requests a name on a new connection, and notes the version that it got.
func (e *edge) visit(ctx context.Context, name string) (page, error) {
	start := time.Now()
	p, err := get(ctx, e.envoy.HTTPS.String(), name)
	if err != nil {
		return p, fmt.Errorf("%s on the %s Envoy, asked at %s: %w", name, e.id, judge.Clock(start), err)
	}
	e.bill.add(e, p.tenant, len(name)) // which is the page
	e.versions.note(sighting{name, p, start, time.Now()})
	return p, nil
}

// expect visits a name that is to be served by its tenant's site.
func (e *edge) expect(ctx context.Context, d domain) (page, error) {
	p, err := e.visit(ctx, d.name)
	if err == nil && p.tenant != d.tenant {
		err = fmt.Errorf("%s on the %s Envoy: %w: of %s, and not of %s", d.name, e.id, errGarbled, p.tenant, d.tenant)
	}
	return p, err
}

func get(ctx context.Context, addr, name string) (page, error) {
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return page{}, err
	}
	conn := tls.Client(raw, &tls.Config{ServerName: name, InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}})
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(visitTimeout)); err != nil {
		return page{}, err
	}
	switch err := conn.HandshakeContext(ctx); {
	case errors.Is(err, os.ErrDeadlineExceeded) || ctx.Err() != nil:
		return page{}, fmt.Errorf("the handshake did not end: %w", errors.Join(err, ctx.Err()))
	case err != nil:
		return page{}, fmt.Errorf("%w: handshake: %w", errNotServed, err)
	}
	if err := conn.ConnectionState().PeerCertificates[0].VerifyHostname(name); err != nil {
		return page{}, err
	}
	if _, err := fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", name); err != nil {
		return page{}, err
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return page{}, err
	}
	defer resp.Body.Close()
	switch body, err := io.ReadAll(resp.Body); {
	case err != nil:
		return page{}, err
	case resp.StatusCode == http.StatusNotFound:
		return page{}, fmt.Errorf("%w: %s", errNotServed, resp.Status)
	case resp.StatusCode != http.StatusOK:
		return page{}, fmt.Errorf("got %s: %q", resp.Status, body)
	case string(body) != name || resp.Header.Get(canaryHeader) != canary:
		return page{}, fmt.Errorf("%w: %q, with %v", errGarbled, body, resp.Header)
	}
	version, err := strconv.Atoi(resp.Header.Get(versionHeader))
	return page{resp.Header.Get(tenantHeader), version}, err
}
