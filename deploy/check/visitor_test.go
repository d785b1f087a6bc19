//go:build deploy

package check

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

const domain = "shop.acme.test"

// An operator runs the CLI inside a shard's container, as the manual says.
type operator struct {
	shard *box
	token string
}

// run takes a line whose words have no spaces, and then words that are not mapped.
func (o operator) run(line string, more ...string) {
	o.shard.t.Helper()
	cmd := o.shard.command(strings.Fields("shingle " + line + " --token-file -")...)
	cmd.Args, cmd.Stdin = append(cmd.Args, more...), strings.NewReader(o.token)
	must(output(cmd))(o.shard.t)
}

// addSite adds acme/web, whose origin answers with the visitor's address. At /slow it first
// sends on the channel that is returned, and then waits for that to be sent on.
func (o operator) addSite() chan struct{} {
	t, slow := o.shard.t, make(chan struct{})
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			select {
			case slow <- struct{}{}:
			case <-t.Context().Done():
			}
			select {
			case <-slow:
			case <-t.Context().Done():
			}
		}
		fmt.Fprint(w, r.Header.Get("X-Forwarded-For"))
	}))
	t.Cleanup(origin.Close)
	o.run("tenant create acme")
	o.run("site put acme/web", "--origin", origin.URL)
	return slow
}

// localRoots returns those of the local CA.
func (o operator) localRoots() *x509.CertPool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(must(o.shard.exec("shingle", "store", "ca"))(o.shard.t)))
	return roots
}

// A visitor reaches the domain at one Envoy.
type visitor struct {
	addr  string
	roots *x509.CertPool
}

// visit asks for a page on a new connection.
func (v visitor) visit(path string) error {
	transport := &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: v.roots},
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, v.addr)
		},
	}
	defer transport.CloseIdleConnections()
	resp, err := (&http.Client{Transport: transport, Timeout: patience}).Get("https://" + domain + path)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && string(body) != "127.0.0.1" {
		return fmt.Errorf("got %s and %q, want the visitor's address", resp.Status, body)
	}
	return err
}

func (v visitor) await(t *testing.T) {
	t.Helper()
	eventually(t, func() error { return v.visit("/") })
}

// expectDrain runs a hook while a request is open, which must outlast Envoy's port.
func (v visitor) expectDrain(envoy *box, hook []string, slow chan struct{}) {
	t := envoy.t
	answered, drained := make(chan error, 1), make(chan error, 1)
	go func() { answered <- v.visit("/slow") }()
	select {
	case <-slow:
	case err := <-answered:
		t.Fatalf("the slow request has ended: %v", err)
	}
	// Later flags win, so the test is neither slow nor hurried.
	cmd := envoy.command(append(slices.Clone(hook), "--delay=0s", "--timeout="+patience.String())...)
	go func() { _, err := output(cmd); drained <- err }()
	eventually(t, func() error { return failure(connect(v.addr), "the port is open") })
	_, err := envoy.exec(append(slices.Clone(hook), "--delay=0s", "--timeout=1200ms")...)
	expectError(t, err, "requests still open: 1")
	select {
	case err := <-drained:
		t.Fatalf("the hook has not waited for the request: %v", err)
	case slow <- struct{}{}:
	}
	check(t, <-answered)
	check(t, <-drained)
}

// failure turns the success of something that is to fail into an error.
func failure(err error, complaint string) error {
	if err == nil {
		return errors.New(complaint)
	}
	return nil
}
