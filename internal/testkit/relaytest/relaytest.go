// Package relaytest puts a TCP relay on loopback between a client and a
// server, so that a test can cut, stall, slow or move the link between them.
package relaytest

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"
)

// A Relay passes bytes between its clients and a target. Its methods may be
// called from any goroutine.
type Relay struct {
	listener net.Listener
	running  sync.WaitGroup

	mu     sync.Mutex
	target string
	delay  time.Duration
	open   chan struct{}      // closed while bytes may pass
	link   context.Context    // the life of every connection; done while cut
	cut    context.CancelFunc // ends link
}

// New starts a relay to target, a host and port. It stops when the test ends.
func New(tb testing.TB, target string) *Relay {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatalf("start a relay: %v", err)
	}
	r := &Relay{listener: listener, target: target, open: make(chan struct{})}
	r.link, r.cut = context.WithCancel(context.Background())
	close(r.open)
	r.running.Go(r.accept)
	tb.Cleanup(func() {
		listener.Close()
		r.Cut()
		r.running.Wait()
	})
	return r
}

// Addr returns the host and port that clients dial in place of the target's.
func (r *Relay) Addr() string { return r.listener.Addr().String() }

// Cut closes every connection, and closes new ones at once until Restore.
// Nothing sent after Cut has returned gets through.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut()
}

// Restore lets clients connect again after Cut.
func (r *Relay) Restore() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.link.Err() != nil {
		r.link, r.cut = context.WithCancel(context.Background())
	}
}

// Hold keeps connections open and accepts new ones, but passes no bytes until
// Release, like a network that drops packets.
func (r *Relay) Hold() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.held() {
		r.open = make(chan struct{})
	}
}

// Release delivers what Hold kept back, and lets bytes pass again.
func (r *Relay) Release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held() {
		close(r.open)
	}
}

// SetDelay makes each chunk from the target wait for d before it is passed on.
func (r *Relay) SetDelay(d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.delay = d
}

// Retarget sends new connections to addr. Open ones stay where they are.
func (r *Relay) Retarget(addr string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.target = addr
}

// held reports whether Hold is in force. The caller holds r.mu.
func (r *Relay) held() bool {
	select {
	case <-r.open:
		return false
	default:
		return true
	}
}

func (r *Relay) accept() {
	for {
		client, err := r.listener.Accept()
		if err != nil {
			return
		}
		r.mu.Lock()
		link, target := r.link, r.target
		r.mu.Unlock()
		r.running.Go(func() { r.serve(link, client, target) })
	}
}

// serve joins client to target until either hangs up or ctx ends.
func (r *Relay) serve(ctx context.Context, client net.Conn, target string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	defer server.Close()

	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	r.running.Go(func() {
		defer hangUp()
		r.pass(ctx, server, client, false)
	})
	r.running.Go(func() {
		defer hangUp()
		r.pass(ctx, client, server, true)
	})
	<-ctx.Done()
}

// pass copies from src to dst until either fails or ctx ends.
func (r *Relay) pass(ctx context.Context, dst, src net.Conn, delayed bool) {
	chunk := make([]byte, 32<<10)
	for {
		n, err := src.Read(chunk)
		if !r.await(ctx, delayed) {
			return
		}
		if _, writeErr := dst.Write(chunk[:n]); writeErr != nil || err != nil {
			return
		}
	}
}

// await blocks until a chunk is due, and reports whether it may still pass.
func (r *Relay) await(ctx context.Context, delayed bool) bool {
	r.mu.Lock()
	open, delay := r.open, r.delay
	r.mu.Unlock()
	select {
	case <-open:
	case <-ctx.Done():
	}
	if delayed && delay > 0 {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
