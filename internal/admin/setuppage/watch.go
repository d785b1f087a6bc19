package setuppage

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/shingle-proxy/shingle/internal/admin/limit"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/internal/util/recent"
)

const (
	// checkInterval is how often DNS is asked about a domain whose page is open.
	checkInterval = 10 * time.Second
	// freshFor is how long a check vouches for a domain's problems.
	freshFor     = time.Minute
	checkTimeout = 45 * time.Second
	maxChecks    = 64 // at once
	maxWatched   = 4096
)

// A watcher checks the DNS of domains whose pages are open. The verifier's own backoff grows
// to hours, and a customer who has just saved a record expects it to be seen.
type watcher struct {
	verifier *ownership.Verifier
	log      *slog.Logger
	now      func() time.Time
	// running bounds the checks, which outlive the requests that start them.
	running context.Context
	cancel  context.CancelFunc
	checks  sync.WaitGroup
	paces   limit.CheckPaces

	mu      sync.Mutex
	busy    int
	watches recent.Map[uint64, *watch] // by the domain's uid
}

func newWatcher(c Config) *watcher {
	w := &watcher{verifier: c.Verifier, log: c.Log, now: c.Now}
	w.running, w.cancel = context.WithCancel(context.Background())
	w.watches.Limit = maxWatched
	return w
}

type watch struct {
	started, succeeded time.Time
	zone               dnscheck.Zone
	done               chan struct{} // nil unless a check is running
}

// check starts one for a domain, if one is due or asked for and the limits allow it. It returns
// what is closed when the check that is running ends, or nil if none is.
func (w *watcher) check(grant *model.SetupGrant, d *model.SetupGrant_Domain, asked bool) <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	name, now := hostname.MustParse(d.GetHostname()), w.now()
	state := w.watches.Get(d.GetUid())
	if state == nil {
		state = &watch{zone: dnscheck.RegisteredZone(name)}
	}
	w.watches.Put(d.GetUid(), state)
	if state.done != nil || w.busy >= maxChecks || w.running.Err() != nil || !asked && now.Sub(state.started) < checkInterval ||
		w.paces.Take(now, &model.Domain{Tenant: grant.GetTenant(), Hostname: d.GetHostname()}, grant.GetByTenant()) != nil {
		return state.done
	}
	verify := w.verifier.Watch
	if asked {
		verify = w.verifier.Check
	}
	w.busy++
	state.started, state.done = now, make(chan struct{})
	w.checks.Go(func() {
		ctx, cancel := context.WithTimeout(w.running, checkTimeout)
		defer cancel()
		w.learn(state, w.verifier.DNS.Zone(ctx, name))
		w.finish(state, name, verify(ctx, grant.GetTenant(), name))
	})
	return state.done
}

// learn keeps a zone that is known through a lookup that fails.
func (w *watcher) learn(state *watch, zone dnscheck.Zone) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(zone.Servers) > 0 {
		state.zone = zone
	}
}

func (w *watcher) finish(state *watch, name hostname.Name, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil {
		state.succeeded = w.now()
	} else {
		w.log.Debug("cannot check a domain for its set-up page", "hostname", name, "error", err)
	}
	close(state.done)
	state.done = nil
	w.busy--
}

// known returns the zone of a domain, and whether it has just been checked.
func (w *watcher) known(d *model.SetupGrant_Domain) (zone dnscheck.Zone, checked bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if state := w.watches.Get(d.GetUid()); state != nil {
		return state.zone, w.now().Sub(state.succeeded) < freshFor
	}
	return dnscheck.RegisteredZone(hostname.MustParse(d.GetHostname())), false
}

// stop ends every check.
func (w *watcher) stop() {
	w.mu.Lock()
	w.cancel() // under the lock, so that no check starts afterwards
	w.mu.Unlock()
	w.checks.Wait()
}
