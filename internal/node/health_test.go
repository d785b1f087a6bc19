package node

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/liveness"
	"github.com/shingle-proxy/shingle/router"
	"github.com/shingle-proxy/shingle/router/replicas"
)

// A jammedLink holds up the router that drains it, with its lock held.
type jammedLink struct {
	router.Link
	wake, freed chan struct{}
}

func (l jammedLink) Wake() <-chan struct{} { return l.wake }

func (l jammedLink) Drain() []model.Answer {
	<-l.freed
	return nil
}

// The front reaches no shard, and so no etcd, at any time.
func TestLivezFailsOnlyWhileARouterIsStuck(t *testing.T) {
	xds, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	c := Common{ID: "relay", XDS: xds, Liveness: &liveness.Monitor{Interval: 10 * time.Millisecond}, Log: slog.New(slog.DiscardHandler)}
	f, err := c.newFront(t.Context(), "router", replicas.Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer f.telemetry.Stop()
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var group errgroup.Group
	link := jammedLink{f.shards, make(chan struct{}), make(chan struct{})}
	f.start(ctx, &group, link, nil)
	await := func(path string, status int, text string) {
		t.Helper()
		for ; ; time.Sleep(time.Millisecond) {
			got := httptest.NewRecorder()
			f.health(nil).ServeHTTP(got, httptest.NewRequest(http.MethodGet, path, nil))
			if got.Code == status && strings.Contains(got.Body.String(), text) {
				return
			} else if ctx.Err() != nil {
				t.Fatalf("%s answers %d %q, want %d %q", path, got.Code, got.Body, status, text)
			}
		}
	}

	await("/livez", http.StatusOK, "ok")
	link.wake <- struct{}{}
	await("/livez", http.StatusServiceUnavailable, "stuck: router\n")
	await("/healthz", http.StatusServiceUnavailable, "stuck: router\n")
	close(link.freed)
	await("/livez", http.StatusOK, "ok")
	stop()
	if err := group.Wait(); err != nil {
		t.Error(err)
	}
}
