package dnscheck

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/acme/challenge"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

const (
	// requestTimeout bounds one request of a probe, with its redirects.
	requestTimeout = 3 * time.Second
	maxRedirects   = 4
	maxHeaderBytes = 32 << 10
	maxDials       = 2
)

// An outcome is what became of a probe. Of two, the greater says more.
type outcome int

const (
	missed      outcome = iota // it came to nothing, or to some other server
	intercepted                // a CDN answered by itself
	reached
	looped // it set out as HTTPS, and came to us as plain HTTP
)

var (
	webPorts = map[string]uint16{"80": 80, "443": 443}
	// cdnHeaders are added by Cloudflare, CloudFront, Fastly, Akamai, Azure Front Door,
	// Bunny, Sucuri, Imperva, and proxies at large.
	cdnHeaders = []string{"Cf-Ray", "X-Amz-Cf-Id", "X-Served-By", "Akamai-Grn", "X-Azure-Ref", "Cdn-Pullzone", "X-Sucuri-Id", "X-Iinfo", "X-Cache", "Via"}

	errNotAllowed = errors.New("a probe may not connect there")
)

// probe finds out whether requests to addrs for host come to us. The caller learns only
// the outcome, and nothing that the server said.
func (c *Checker) probe(ctx context.Context, host string, addrs []netip.Addr) (outcome, error) {
	name, err := hostname.Parse(host)
	if err != nil || c.Probe == nil {
		return missed, nil //nolint:nilerr // No visitor can ask for such a name.
	}
	probe, err := c.Probe(ctx, name)
	if err != nil {
		return missed, err
	}
	client := &http.Client{
		Timeout: requestTimeout,
		Transport: &http.Transport{
			DialContext: func(ctx context.Context, _, to string) (net.Conn, error) { return c.dial(ctx, addrs, to) },
			// The reply proves itself, and the name may have no certificate yet.
			TLSClientConfig:        &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // As above.
			TLSHandshakeTimeout:    requestTimeout,
			DisableKeepAlives:      true,
			DisableCompression:     true,
			MaxResponseHeaderBytes: maxHeaderBytes,
		},
		// A name that redirects to another does not point at us, even if that one does.
		CheckRedirect: func(req *http.Request, via []*http.Request) error {
			if len(via) > maxRedirects || !strings.EqualFold(req.URL.Hostname(), host) {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
	return max(send(ctx, client, "http", host, probe), send(ctx, client, "https", host, probe)), nil
}

// dial connects to the port of to, at one of addrs. Every connection of a probe is made
// here, so neither a redirect nor a second answer from DNS can lead it anywhere else.
func (c *Checker) dial(ctx context.Context, addrs []netip.Addr, to string) (conn net.Conn, err error) {
	_, text, _ := net.SplitHostPort(to)
	port, ok := webPorts[text]
	if !ok {
		return nil, errNotAllowed
	}
	err = errNotAllowed
	addrs = slices.DeleteFunc(slices.Clone(addrs), func(addr netip.Addr) bool { return !c.Origins.Allows(addr) })
	for _, addr := range addrs[:min(len(addrs), maxDials)] {
		conn, err = c.Dial(ctx, netip.AddrPortFrom(addr, port))
		if err == nil {
			break
		}
	}
	return conn, err
}

func dialTCP(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	return (&net.Dialer{Timeout: requestTimeout / maxDials}).DialContext(ctx, "tcp", to.String())
}

func send(ctx context.Context, client *http.Client, scheme, host string, probe challenge.Probe) outcome {
	target := url.URL{Scheme: scheme, Host: host, Path: probe.Path()}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return missed
	}
	req.Header.Set("User-Agent", "shingle-probe")
	resp, err := client.Do(req)
	if err != nil {
		return missed
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, challenge.MaxProbeReply)) // a part does not verify
	switch overHTTPS, ours := probe.Verify(body); {
	case ours && !overHTTPS && resp.Request.URL.Scheme == "https":
		return looped
	case ours:
		return reached
	case slices.ContainsFunc(cdnHeaders, func(h string) bool { return resp.Header.Get(h) != "" }):
		return intercepted
	}
	return missed
}
