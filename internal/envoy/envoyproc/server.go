package envoyproc

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/util/unixsocket"
)

const (
	// askTimeout is for one page. A port that is open may have nobody to accept on it yet.
	askTimeout = 2 * time.Second
	smallPage  = 8 << 10
)

// A server is Envoy's admin interface or its health port, at an address or a Unix socket.
type server struct {
	addr   netip.AddrPort
	socket string
	// timeout is for one page. Zero is askTimeout.
	timeout time.Duration
	// maxPage is how much of one is read. Zero is smallPage.
	maxPage int64
}

func (s server) String() string { return cmp.Or(s.socket, s.addr.String()) }

func (s server) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	if s.socket != "" {
		return unixsocket.Dial(ctx, s.socket)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", s.addr.String())
}

// get returns the start of a page.
func (s server) get(ctx context.Context, path string) (status int, text string, err error) {
	return s.ask(ctx, http.MethodGet, path)
}

// post gives a command.
func (s server) post(ctx context.Context, path string) error {
	status, _, err := s.ask(ctx, http.MethodPost, path)
	if err == nil && status != http.StatusOK {
		return fmt.Errorf("%s answers POST %s with status %d", s, path, status)
	}
	return err
}

// stats returns those of Envoy's counters and gauges whose names match a pattern.
func (s server) stats(ctx context.Context, pattern string) (map[string]float64, error) {
	_, page, err := s.get(ctx, "/stats?filter="+url.QueryEscape(pattern))
	stats := make(map[string]float64)
	for line := range strings.Lines(page) {
		var name string
		var n float64
		if _, err := fmt.Sscan(line, &name, &n); err == nil {
			stats[strings.TrimSuffix(name, ":")] = n
		}
	}
	return stats, err
}

// ask uses no proxy, follows no redirect and leaves no connection open.
func (s server) ask(ctx context.Context, method, path string) (status int, text string, err error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(s.timeout, askTimeout))
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, "http://envoy"+path, nil)
	if err != nil {
		return 0, "", err
	}
	resp, err := (&http.Transport{DialContext: s.dial, DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, cmp.Or(s.maxPage, smallPage)))
	return resp.StatusCode, string(body), err
}
