package e2e

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

// A habit is something that real clients or servers do. Its zero fields are those of a plain GET.
type habit struct {
	method, target string
	headers        []string
	body           string
	chunked        bool
	// reply is all that the origin writes. An origin that is early writes it without reading the body.
	reply string
	early bool

	http1Only bool
	// safeguard is part of what Shingle does otherwise on purpose, as the manual states.
	safeguard string
	// unlikeCaddy says why Caddy does not pass the habit either.
	unlikeCaddy string
}

const plainReply = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

// replyWith returns a plain reply with more headers.
func replyWith(headers ...string) string {
	return strings.Replace(plainReply, "\r\n", "\r\n"+strings.Join(headers, "\r\n")+"\r\n", 1)
}

const stageName = "www.acme.test"

// A stage has an origin that acts out one habit at a time, byte by byte.
type stage struct {
	t    *testing.T
	addr string

	mu    sync.Mutex
	habit habit
	saw   []string
}

func newStage(t *testing.T) *stage {
	t.Helper()
	s := &stage{t: t}
	s.addr = serveRaw(t, s.serve)
	return s
}

// serve answers one request. It reads on until the other end hangs up, as closing with bytes unread would reset the connection.
func (s *stage) serve(conn net.Conn) {
	defer conn.Close()
	in := textproto.NewReader(bufio.NewReader(conn))
	line, _ := in.ReadLine()
	header, err := in.ReadMIMEHeader()
	if err != nil {
		return
	}
	s.mu.Lock()
	h := s.habit
	s.mu.Unlock()

	var body []byte
	if !h.early {
		if header.Get("Expect") != "" {
			fmt.Fprint(conn, "HTTP/1.1 100 Continue\r\n\r\n")
		}
		length, _ := strconv.ParseInt(header.Get("Content-Length"), 10, 64)
		content := io.LimitReader(in.R, length)
		if header.Get("Transfer-Encoding") == "chunked" {
			content = httputil.NewChunkedReader(in.R)
		}
		body, _ = io.ReadAll(content)
	}
	s.mu.Lock()
	s.saw = slices.Concat([]string{"origin: " + line}, echoes("origin: ", http.Header(header), h.headers), []string{fmt.Sprintf("origin: body %q", body)})
	s.mu.Unlock()

	// Each habit gets a connection of its own.
	reply := cmp.Or(h.reply, plainReply)
	status := strings.LastIndex(reply, "HTTP/1.")
	fmt.Fprint(conn, reply[:status]+strings.Replace(reply[status:], "\r\n", "\r\nConnection: close\r\n", 1))
	conn.(*net.TCPConn).CloseWrite() //nolint:errcheck // The visitor will notice.
	io.Copy(io.Discard, conn)        //nolint:errcheck // The same.
}

// echoes returns what got has for each of the end-to-end headers that were sent. A list of values
// means the same on one line as on several, but for Set-Cookie.
func echoes(prefix string, got http.Header, sent []string) (lines []string) {
	for _, line := range sent {
		name, _, ok := strings.Cut(line, ": ")
		switch name = strings.ToLower(name); {
		case !ok, slices.Contains([]string{"connection", "upgrade", "http2-settings", "keep-alive", "transfer-encoding"}, name):
		case name == "set-cookie":
			lines = append(lines, fmt.Sprintf("%s%s: %q", prefix, name, got.Values(name)))
		default:
			lines = append(lines, prefix+name+": "+strings.ReplaceAll(strings.Join(got.Values(name), ","), ", ", ","))
		}
	}
	return slices.Compact(lines)
}

// A way opens a connection that leads to the stage's origin.
type way func(context.Context) (*http.ClientConn, error)

func plainWay(addr string) way {
	return func(ctx context.Context) (*http.ClientConn, error) {
		return habitTransport().NewClientConn(ctx, "http", addr)
	}
}

func (v visitor) way(sni, protocol string) way {
	transport := habitTransport()
	transport.DialTLSContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return v.dial(ctx, sni, protocol) }
	return func(ctx context.Context) (*http.ClientConn, error) {
		return transport.NewClientConn(ctx, "https", v.addr)
	}
}

func habitTransport() *http.Transport {
	return &http.Transport{ForceAttemptHTTP2: true, DisableCompression: true, ExpectContinueTimeout: patience}
}

// play returns what the origin and the visitor each get of a habit.
func (s *stage) play(h habit, open way) (transcript []string) {
	s.mu.Lock()
	s.habit, s.saw = h, nil
	s.mu.Unlock()

	ctx := httptrace.WithClientTrace(patient(s.t), &httptrace.ClientTrace{Got1xxResponse: func(code int, header textproto.MIMEHeader) error {
		transcript = append(transcript, fmt.Sprint("visitor: interim ", code, " ", header.Get("Link")))
		return nil
	}})
	var body io.Reader = strings.NewReader(h.body)
	if h.chunked {
		body = io.MultiReader(body) // whose length package http cannot tell
	}
	req := must(http.NewRequestWithContext(ctx, h.method, "https://"+stageName, body))(s.t)
	path, query, asks := strings.Cut(cmp.Or(h.target, "/"), "?")
	req.URL = &url.URL{Scheme: "https", Host: stageName, Opaque: path, RawQuery: query, ForceQuery: asks}
	for _, line := range h.headers {
		name, value, _ := strings.Cut(line, ": ")
		req.Header[name] = append(req.Header[name], value)
	}
	conn := must(open(ctx))(s.t)
	defer conn.Close()
	resp, err := conn.RoundTrip(req)
	if err != nil {
		return []string{"visitor: " + err.Error()}
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)

	reply := cmp.Or(h.reply, plainReply)
	head, _, _ := strings.Cut(reply[strings.LastIndex(reply, "HTTP/1."):], "\r\n\r\n")
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Concat(s.saw, transcript, []string{fmt.Sprint("visitor: status ", resp.StatusCode)},
		echoes("visitor: ", resp.Header, strings.Split(head, "\r\n")), []string{fmt.Sprintf("visitor: body %q %v %v", text, resp.Trailer, err)})
}

// caddy returns the address of a Caddy that leads to the origin, or "" if SHINGLE_CADDY names none.
func (s *stage) caddy() string {
	t, binary := s.t, os.Getenv("SHINGLE_CADDY")
	if binary == "" {
		return ""
	}
	addr := must(harness.FreeAddr())(t).String()
	cmd := exec.Command(binary, "run", "--config", writeFile(t, fmt.Sprintf(`{
		"admin": {"disabled": true, "config": {"persist": false}},
		"apps": {"http": {"servers": {"edge": {
			"listen": [%q], "automatic_https": {"disable": true},
			"routes": [{"handle": [{"handler": "reverse_proxy", "upstreams": [{"dial": %q}], "transport": {"protocol": "http", "compression": false}}]}]
		}}}}
	}`, addr, s.addr)))
	cmd.Env = []string{"HOME=" + t.TempDir()}
	p := must(harness.Start(cmd))(t)
	t.Cleanup(func() { p.Kill() })
	check(t, p.Await(patient(t), "serving initial configuration", 1))
	return addr
}
