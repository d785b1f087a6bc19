package issuing

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

const (
	// A sweep of the whole copy starts this often, to find what is due for renewal.
	sweepInterval = time.Hour
	// Sweeps that are asked for sooner rest this many times as long as the last took,
	// so that no run of changes or failures can keep a processor busy with them.
	sweepRest = 10
	// retryDelay is the wait before a sweep that is to make up for a failure.
	retryDelay = 5 * time.Second
)

// Config is what [Run] needs.
type Config struct {
	Store  *store.Store
	Copy   Copy
	Issuer Issuer
	Log    *slog.Logger
	// Now is the time by which certificates are due. It is time.Now if nil.
	Now func() time.Time
}

// A manager looks at each domain as it changes, and at all of them in sweeps.
type manager struct {
	Config
	*finder

	nextSweep    time.Time
	restingUntil time.Time
}

// Run keeps every serving domain in certificates from an [Issuer] until ctx ends. Several
// processes may run it on one store: at worst a certificate is issued and not used.
func Run(ctx context.Context, c Config) {
	if c.Now == nil {
		c.Now = time.Now
	}
	select {
	case <-c.Copy.Ready():
	case <-ctx.Done():
		return
	}
	m := &manager{Config: c, finder: newFinder(c.Store, c.Copy)}
	loans := time.NewTicker(loanInterval)
	defer loans.Stop()
	for {
		select {
		case <-loans.C:
			m.reviewLoans(ctx)
		case key := <-m.changes:
			m.attend(ctx, m.changed(key))
		case <-m.resweep:
			m.sweepBy(time.Now())
		case <-time.After(max(time.Until(m.nextSweep), time.Until(m.restingUntil))):
			m.sweep(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (m *manager) sweepBy(t time.Time) {
	if t.Before(m.nextSweep) {
		m.nextSweep = t
	}
}

// sweep looks at every domain. Those that change meanwhile do not wait for it.
func (m *manager) sweep(ctx context.Context) {
	start := time.Now()
	m.nextSweep = start.Add(sweepInterval)
	for p := range model.Partition(model.Partitions) {
		m.awaitScan(ctx)
		domains, err := m.domainsIn(p)
		if err != nil {
			m.Log.Error("cannot look for certificates to renew", "error", err)
		}
		if !m.attend(ctx, domains) {
			return
		}
	}
	m.restingUntil = time.Now().Add(min(sweepRest*time.Since(start), time.Minute))
}

// awaitScan sees to changes until the next partition may be read.
func (m *manager) awaitScan(ctx context.Context) {
	if len(m.changes) > 0 {
		m.attend(ctx, m.changed(<-m.changes))
	}
	for ctx.Err() == nil && time.Now().Before(m.nextScan) {
		select {
		case key := <-m.changes:
			m.attend(ctx, m.changed(key))
		case <-time.After(time.Until(m.nextScan)):
		case <-ctx.Done():
		}
	}
}

// attend gets certificates for those of domains that are due one. It reports false if
// the store cannot be written, as there is then no use in going on.
func (m *manager) attend(ctx context.Context, domains []*model.Domain) bool {
	domains, err := m.withoutBorrowers(ctx, domains)
	if err != nil {
		m.sweepBy(time.Now().Add(retryDelay)) // the shard logs what is wrong with etcd
		return false
	}
	domains = slices.DeleteFunc(domains, func(d *model.Domain) bool { return !m.due(d) })
	for batch := range slices.Chunk(domains, store.MaxBatch) {
		failed, err := m.issue(ctx, batch)
		if ctx.Err() != nil {
			return false
		}
		if failure := errors.Join(failed, err); failure != nil {
			m.Log.Warn("cannot issue certificates; will retry", "error", failure)
			m.sweepBy(time.Now().Add(retryDelay))
		}
		if err != nil {
			return false
		}
	}
	return ctx.Err() == nil
}

// due reports whether d, which borrows no certificate, needs one now. One from another
// issuer is left alone, unless it is an upload that is to be handed over.
func (m *manager) due(d *model.Domain) bool {
	at, managed := schedule.RenewTime(d)
	source := d.GetCertificate().GetSource()
	ours := d.GetCertificate() == nil || source == m.Issuer.Source() || source == shinglev1.Certificate_UPLOADED
	return managed && ours && m.Now().After(at)
}
