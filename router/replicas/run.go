package replicas

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/shingle-proxy/shingle/internal/model/link"
)

const (
	// checkInterval is how often the peers are judged even if none has said anything.
	checkInterval = 100 * time.Millisecond
	// redialDelay is about how long a shard that cannot be reached is left alone.
	redialDelay = 250 * time.Millisecond
	// staleGrace keeps a start, or a moment between replicas, out of the log.
	staleGrace = time.Second
)

// Run keeps a link to every shard until ctx ends. The shards hear of envoys, and can ask
// whether they have a change.
func (h *Client) Run(ctx context.Context, envoys Envoys) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	if h.Local != nil {
		tasks.Go(func() { h.keep(ctx, h.ID, func() error { return h.converse(ctx, envoys, "", h.connect) }) })
	}

	dialled := make(map[string]context.CancelFunc)
	check := time.NewTicker(checkInterval)
	defer check.Stop()
	alarm := staleAlarm{lastFresh: time.Now()}
	for {
		addresses := h.addresses()
		for address, stop := range dialled {
			if !addresses[address] {
				stop()
				delete(dialled, address)
			}
		}
		for address := range addresses {
			if dialled[address] == nil {
				ctx, stop := context.WithCancel(ctx)
				dialled[address] = stop
				tasks.Go(func() { h.keep(ctx, address, func() error { return h.dial(ctx, address, envoys) }) })
			}
		}

		select {
		case <-h.review:
		case <-check.C:
			h.mu.Lock()
			h.reconsider(time.Now(), false)
			h.mu.Unlock()
			alarm.check(h)
		case <-ctx.Done():
			return
		}
	}
}

// addresses returns those to dial: the other members', and while none of them is
// answering, the seeds.
func (h *Client) addresses() map[string]bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	addresses := make(map[string]bool)
	for _, m := range h.roster.GetMembers() {
		if m.GetAddress() != "" && (h.Local == nil || m.GetId() != h.ID) {
			addresses[m.GetAddress()] = true
			if h.needsFallback(m) {
				addresses[m.GetFallbackAddress()] = true
			}
		}
	}
	for p := range h.peers {
		if p.responsive && addresses[p.address] {
			return addresses
		}
	}
	for _, seed := range h.Seeds {
		addresses[seed] = true
	}
	return addresses
}

// keep runs a link again and again until ctx ends or the router leaves.
func (h *Client) keep(ctx context.Context, shard string, run func() error) {
	for trouble := ""; ; {
		err := run()
		if ctx.Err() != nil || h.hasLeft() {
			return
		}
		if err.Error() != trouble {
			trouble = err.Error()
			h.Log.Info("no link to a shard; retrying", "shard", shard, "error", err)
		}
		select {
		case <-time.After(redialDelay/2 + rand.N(redialDelay)):
		case <-ctx.Done():
			return
		}
	}
}

func (h *Client) connect(ctx context.Context) (link.End[link.Up, link.Down], error) {
	return h.Local(ctx), ctx.Err()
}

// dial runs one link, on a connection of its own, so that a name is resolved afresh.
func (h *Client) dial(ctx context.Context, address string, envoys Envoys) error {
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(h.Credentials), grpc.WithNoProxy())
	if err != nil {
		return err
	}
	defer conn.Close()
	return h.converse(ctx, envoys, address, func(ctx context.Context) (link.End[link.Up, link.Down], error) {
		return link.NewShardClient(conn).Link(ctx, grpc.MaxCallRecvMsgSize(link.MaxMessage))
	})
}

// A staleAlarm logs when the router becomes stale, and when it stops being.
type staleAlarm struct {
	lastFresh time.Time
	raised    bool
}

func (a *staleAlarm) check(h *Client) {
	switch stale := h.Stale(); {
	case !stale:
		if a.raised {
			h.Log.Info("no longer stale")
		}
		a.lastFresh, a.raised = time.Now(), false
	case !a.raised && time.Since(a.lastFresh) > staleGrace:
		a.raised = true
		h.Log.Warn("stale: some partitions have no holder that answers and follows etcd; serving what is known")
	}
}
