package resolver

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/shingle-proxy/shingle/internal/util/wake"
)

const (
	probeInterval = 5 * time.Second
	// probeLife is how long one probe answers for every question that fails.
	probeLife = time.Second
)

// A probe is the result of asking for the root's name servers. Every recursive resolver can
// answer that, and no customer's zone has a part in it.
type probe struct {
	ended   time.Time
	failure error
}

// Failure returns why the resolver failed its last probe, or nil. It names the resolver, and
// so is not for tenants.
func (r *Resolver) Failure() error { return r.last.Load().failure }

// Down reports whether the resolver itself is failing now. After a question that got no
// answer, that tells a fault of the platform from one of the name's own servers.
func (r *Resolver) Down(ctx context.Context) bool {
	if time.Since(r.last.Load().ended) > probeLife {
		select {
		case <-r.probes.DoChan("", func() (any, error) { r.probe(context.WithoutCancel(ctx)); return struct{}{}, nil }):
		case <-ctx.Done():
		}
	}
	return r.Failure() != nil
}

func (r *Resolver) probe(ctx context.Context) {
	servers, err := r.Servers()
	if err == nil {
		if _, err = r.Ask(ctx, ".", dns.TypeNS); err != nil {
			err = fmt.Errorf("%s, asked for the root's name servers: %w", strings.Join(servers, " and "), err)
		}
	}
	switch was := r.last.Swap(&probe{time.Now(), err}).failure; {
	case err != nil && was == nil:
		r.log.Error("the DNS resolver is failing; no domain can be proved or get a certificate, and origins keep their last addresses", "error", err)
	case err == nil && was != nil:
		r.log.Info("the DNS resolver works again")
	}
}

// Run keeps [Resolver.Failure] current until ctx ends. The system's resolver is probed only
// from when a question fails until it works again, as a deployment may have no use for it.
func (r *Resolver) Run(ctx context.Context) {
	for doubted := false; ; {
		if doubted || r.addr.IsValid() || r.Failure() != nil {
			r.Down(ctx)
		}
		if !wake.Sleep(ctx, probeInterval) {
			return
		}
		doubted = r.doubted.Swap(false)
	}
}
