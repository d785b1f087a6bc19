package envoyproc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"time"
)

const pollInterval = 10 * time.Millisecond

// adminClient uses no proxy and leaves no connection open.
var adminClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// AdminURL returns the base of Envoy's admin API, such as "http://127.0.0.1:40321".
func (p *Process) AdminURL() string { return p.adminURL }

// WaitReady waits until the admin server's /ready answers 200, and fails at once
// if Envoy exits. Envoy also calls itself ready when it gives up waiting for its
// control plane, so this does not prove that it has any configuration.
func (p *Process) WaitReady(ctx context.Context) error {
	return p.poll(ctx, "be ready", func() error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, p.adminURL+"/ready", nil)
		if err != nil {
			return err
		}
		resp, err := adminClient.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			state, _ := io.ReadAll(io.LimitReader(resp.Body, 64))
			return fmt.Errorf("its state is %s", strings.TrimSpace(string(state)))
		}
		return nil
	})
}

func (p *Process) awaitAdmin(ctx context.Context, addressFile string) error {
	return p.poll(ctx, "start", func() error {
		text, _ := os.ReadFile(addressFile) // missing, then empty, then complete
		address, err := netip.ParseAddrPort(strings.TrimSpace(string(text)))
		if err != nil {
			return errors.New("it has reported no admin address")
		}
		p.adminURL = "http://" + address.String()
		return nil
	})
}

// poll calls check until it succeeds, Envoy exits or ctx ends.
func (p *Process) poll(ctx context.Context, goal string, check func() error) error {
	tick := time.NewTicker(pollInterval)
	defer tick.Stop()
	var obstacle error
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
		case <-p.done:
			return fmt.Errorf("wait for Envoy to %s: %w", goal, cmp.Or(p.err, errors.New("it was stopped")))
		case <-ctx.Done():
			return fmt.Errorf("wait for Envoy to %s: %w: %w%s", goal, context.Cause(ctx), obstacle, p.log.quote())
		}
	}
}
