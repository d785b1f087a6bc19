//go:build cluster

package cluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// visitorIP is the address that start.sh gives the visitors.
	visitorIP = "198.51.100.7"
	// visitTimeout is longer than Envoy waits for a cold name.
	visitTimeout = 15 * time.Second

	warmName = "warm.acme.test"
	// Each beat has a cold request, a warm one on a new connection, and a warm one on a kept connection.
	beat = 200 * time.Millisecond
	// coldNames last for 20 minutes.
	coldNames = 6000
)

func coldName(i int) string { return fmt.Sprintf("cold-%d.acme.test", i) }

// A visitor reaches Envoy through its Service, from outside the node.
type visitor struct {
	addr  string
	roots *x509.CertPool
	// proxyHeader starts each connection, as a load balancer's would.
	proxyHeader string
}

func (v visitor) client() *http.Client {
	return &http.Client{Timeout: visitTimeout, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: v.roots}, ForceAttemptHTTP2: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := dialFromOutside(ctx, v.addr)
			if err == nil {
				_, err = io.WriteString(conn, v.proxyHeader)
			}
			return conn, err
		},
	}}
}

// dialFromOutside uses a thread of its own, as a socket belongs to its thread's network namespace.
func dialFromOutside(ctx context.Context, addr string) (conn net.Conn, err error) {
	visitors, err := os.Open("/run/netns/visitors")
	if err != nil {
		return nil, err
	}
	defer visitors.Close()
	var dialling sync.WaitGroup
	dialling.Go(func() {
		runtime.LockOSThread() // for good, so that the thread ends with the goroutine
		if err = unix.Setns(int(visitors.Fd()), unix.CLONE_NEWNET); err == nil {
			conn, err = new(net.Dialer).DialContext(ctx, "tcp", addr)
		}
	})
	dialling.Wait()
	return conn, err
}

// visit asks for a name on a new connection, and returns the address that the origin was told.
func (v visitor) visit(name string) (string, error) {
	client := v.client()
	defer client.CloseIdleConnections()
	return visitWith(client, name)
}

func visitWith(client *http.Client, name string) (string, error) {
	req, err := http.NewRequest(http.MethodGet, "https://"+name+"/", nil)
	if err != nil {
		return "", err
	}
	body, err := fetch(client, req)
	host, address, _ := strings.Cut(string(body), " ")
	if err == nil && host != name {
		err = fmt.Errorf("%s: the answer is %q", name, body)
	}
	return address, err
}

// A tally counts requests of one kind.
type tally struct {
	sent, failed int
	slowest      time.Duration
}

func (c tally) String() string {
	return fmt.Sprintf("%d of %d failed, slowest %s", c.failed, c.sent, c.slowest.Round(time.Millisecond))
}

// Traffic goes to the names of one release. Nothing is retried, and no cold name is used twice.
type traffic struct {
	visitor
	kept     *http.Client
	nextCold int

	mu         sync.Mutex
	warm, cold tally
}

// newTraffic adds the names, and returns once they can all be served.
func newTraffic(t *testing.T, r *release) *traffic {
	t.Helper()
	names := []string{warmName}
	for i := range coldNames {
		names = append(names, coldName(i))
	}
	must(run(strings.Join(names, "\n"), "shingle import - --site acme/web --verified --wait --timeout "+patience.String(), r.client...))(t)
	v := visitor{addr: r.address(t, "shingle-envoy") + ":443", roots: x509.NewCertPool()}
	v.roots.AppendCertsFromPEM([]byte(must(r.exec("", "store ca"))(t)))
	tr := &traffic{visitor: v, kept: v.client()}
	t.Cleanup(func() { t.Logf("in all, warm: %s; cold: %s", tr.warm, tr.cold) })
	return tr
}

// during sends traffic while do runs, and fails the test for each request that fails.
func (tr *traffic) during(t *testing.T, do func()) {
	t.Helper()
	var warm, cold tally
	send := func(step, total *tally, visit func() (string, error)) {
		began := time.Now()
		_, err := visit()
		tr.mu.Lock()
		defer tr.mu.Unlock()
		for _, c := range []*tally{step, total} {
			c.sent, c.slowest = c.sent+1, max(c.slowest, time.Since(began))
			if err != nil {
				c.failed++
			}
		}
		if err != nil && step.failed <= 10 {
			t.Errorf("from %s, after %s: %v", began.Format("15:04:05.000"), time.Since(began).Round(time.Millisecond), err)
		}
	}

	var requests sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	requests.Go(func() {
		for beats := time.Tick(beat); ctx.Err() == nil; <-beats {
			if tr.nextCold == coldNames {
				t.Error("the cold names have run out")
				return
			}
			name := coldName(tr.nextCold)
			tr.nextCold++
			requests.Go(func() { send(&cold, &tr.cold, func() (string, error) { return tr.visit(name) }) })
			requests.Go(func() { send(&warm, &tr.warm, func() (string, error) { return tr.visit(warmName) }) })
			requests.Go(func() { send(&warm, &tr.warm, func() (string, error) { return visitWith(tr.kept, warmName) }) })
		}
	})
	defer func() {
		stop()
		requests.Wait()
		t.Logf("warm: %s; cold: %s", warm, cold)
	}()
	do()
}
