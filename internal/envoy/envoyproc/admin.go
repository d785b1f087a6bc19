package envoyproc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"time"
)

const pollInterval = 10 * time.Millisecond

// AdminURL returns the base of Envoy's admin API, such as "http://127.0.0.1:40321".
// It is not for an Envoy with a [Config.AdminSocket].
func (p *Process) AdminURL() string { return "http://" + p.admin.addr.String() }

// WaitReady waits until the admin server's /ready answers 200, and fails at once
// if Envoy exits. Envoy also calls itself ready when it gives up waiting for its
// control plane, so this does not prove that it has any configuration.
func (p *Process) WaitReady(ctx context.Context) error {
	return p.poll(ctx, "be ready", func() error {
		status, state, err := p.admin.get(ctx, "/ready")
		if err == nil && status != http.StatusOK {
			return fmt.Errorf("its state is %.64s", strings.TrimSpace(state))
		}
		return err
	})
}

// WaitServing waits until the health port at an address says that Envoy is ready, and
// fails at once if Envoy exits.
func (p *Process) WaitServing(ctx context.Context, health netip.AddrPort) error {
	return p.poll(ctx, "serve", func() error { return checkReady(ctx, server{addr: health}, p.admin) })
}

func (p *Process) awaitAdmin(ctx context.Context, addressFile string) error {
	return p.poll(ctx, "start", func() error {
		text, _ := os.ReadFile(addressFile) // missing, then empty, then complete
		address, err := netip.ParseAddrPort(strings.TrimSpace(string(text)))
		if len(text) == 0 || err != nil && p.admin.socket == "" {
			return errors.New("it has reported no admin address")
		}
		p.admin.addr = address
		return nil
	})
}

// poll calls check until it succeeds, Envoy exits or ctx ends.
func (p *Process) poll(ctx context.Context, goal string, check func() error) error {
	var exit error
	obstacle := retry(ctx, pollInterval, func() error {
		select {
		case <-p.done:
			exit = cmp.Or(p.err, errors.New("it was stopped"))
			return nil
		default:
			return check()
		}
	})
	switch {
	case exit != nil:
		return fmt.Errorf("wait for Envoy to %s: %w", goal, exit)
	case obstacle != nil:
		return fmt.Errorf("wait for Envoy to %s: %w: %w%s", goal, context.Cause(ctx), obstacle, p.log.quote())
	}
	return nil
}

// retry calls check until it succeeds. If ctx ends first, it returns the last failure.
func retry(ctx context.Context, interval time.Duration, check func() error) (obstacle error) {
	tick := time.NewTicker(interval)
	defer tick.Stop()
	for {
		err := check()
		if err == nil {
			return nil
		}
		if obstacle == nil || ctx.Err() == nil { // a check cut short by ctx says nothing new
			obstacle = err
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return obstacle
		}
	}
}
