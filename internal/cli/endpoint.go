package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/shingle-proxy/shingle/internal/certs"
)

const (
	connectTimeout = 5 * time.Second
	maxReplyBytes  = 256 << 20 // a page of large sites exceeds gRPC's 4 MiB
)

// An endpoint is a place to which it is safe to send a token.
type endpoint struct {
	address string // HOST:PORT
	tls     bool
}

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// parseEndpoint reads the API's address. Its errors do not repeat a malformed
// one, which may hold a password.
func parseEndpoint(text string) (endpoint, error) {
	errForm := errors.New("give the API's address as HOST:PORT, http://HOST:PORT or https://HOST[:PORT]")
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "//" + text
	}
	u, err := url.Parse(strings.TrimSuffix(text, "/"))
	if err != nil || u.Hostname() == "" || *u != (url.URL{Scheme: u.Scheme, Host: u.Host}) {
		return endpoint{}, errForm
	}
	defaultPort, known := defaultPorts[u.Scheme]
	port := cmp.Or(u.Port(), defaultPort)
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || (u.Scheme != "" && !known) {
		return endpoint{}, errForm
	}
	e := endpoint{net.JoinHostPort(u.Hostname(), port), u.Scheme == "https"}
	if !e.tls && !isLoopback(u.Hostname()) {
		return endpoint{}, fmt.Errorf("%s is not a loopback address, so the token would cross the network in the clear; use https://%s", u.Hostname(), u.Host)
	}
	return e, nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return (err == nil && ip.IsLoopback()) || strings.EqualFold(host, "localhost")
}

// readRoots returns the roots that verify the API, or nil for the system's.
func (c *client) readRoots(ctx context.Context) (*x509.CertPool, error) {
	if !c.endpoint.tls && c.apiCA != "" {
		return nil, usagef("--api-ca is for an API with TLS; give its address as https://%s", c.endpoint.address)
	}
	path := cmp.Or(c.apiCA, c.env.Getenv("SHINGLE_API_CA"))
	if !c.endpoint.tls || path == "" {
		return nil, nil
	}
	text, err := parseFile(ctx, c, path, certs.ParseRoots)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(text)
	return roots, nil
}

// dial returns a connection that is made on first use.
func (e endpoint) dial(roots *x509.CertPool) (*grpc.ClientConn, error) {
	opts := []grpc.DialOption{
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: connectTimeout}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplyBytes)),
	}
	if e.tls {
		opts = append(opts, grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: roots})))
	} else {
		opts = append(opts, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	}
	// gRPC's own resolver would also ask DNS for a service config, and wait for it.
	return grpc.NewClient("passthrough:///"+e.address, opts...)
}
