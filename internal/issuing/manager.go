package issuing

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

const (
	// changeBuffer bounds the changes waiting to be looked at. A sweep finds what
	// would not fit.
	changeBuffer = 16 << 10
	// A sweep of the whole copy starts this often, to find what is due for renewal.
	sweepInterval = time.Hour
	// Sweeps that are asked for sooner rest this many times as long as the last took,
	// so that no run of changes or failures can keep a processor busy with them.
	sweepRest = 10
	// retryDelay is the wait before a sweep that is to make up for a failure.
	retryDelay = 5 * time.Second
	// Another shard's wildcards cannot be observed. Every loanInterval, up to loanBatch
	// of those that lend to our names are looked at in etcd.
	loanInterval = time.Second
	loanBatch    = 100
)

// A Copy is a shard's copy of its serving records. Looking there costs etcd nothing.
type Copy interface {
	Ready() <-chan struct{}
	Observe(func(model.Key))
	Get(model.Key) (model.Answer, bool)
	Domains(model.Partition) ([]*model.Domain, error)
}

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
	changes chan model.Key
	resweep chan struct{} // changes did not fit

	// loans has, for each wildcard that was seen to lend its certificate, a stand-in for
	// its borrowers. When that may no longer borrow, it takes a sweep to find them.
	loans map[model.Key]*model.Domain

	nextSweep    time.Time
	restingUntil time.Time
}

// Run keeps every serving domain in certificates until ctx ends. Several processes
// may run it on one store: at worst a certificate is issued and not used.
func Run(ctx context.Context, c Config) {
	if c.Now == nil {
		c.Now = time.Now
	}
	select {
	case <-c.Copy.Ready():
	case <-ctx.Done():
		return
	}
	m := &manager{Config: c, changes: make(chan model.Key, changeBuffer), resweep: make(chan struct{}, 1), loans: make(map[model.Key]*model.Domain)}
	c.Copy.Observe(m.observe)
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

func (m *manager) observe(key model.Key) {
	if key.Kind != model.KindDomain {
		return
	}
	select {
	case m.changes <- key:
	default:
		select {
		case m.resweep <- struct{}{}:
		default:
		}
	}
}

func (m *manager) sweepBy(t time.Time) {
	if t.Before(m.nextSweep) {
		m.nextSweep = t
	}
}

// changed returns the domain at key and those of the changes waiting behind it, once each.
func (m *manager) changed(key model.Key) (domains []*model.Domain) {
	keys := []model.Key{key}
	for range min(len(m.changes), store.MaxBatch-1) {
		if key := <-m.changes; !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	for _, key := range keys {
		d, _ := m.domain(key)
		if d != nil {
			domains = append(domains, d)
		}
		m.checkLoan(key, d)
	}
	return domains
}

func (m *manager) domain(key model.Key) (d *model.Domain, known bool) {
	answer, known := m.Copy.Get(key)
	d, _ = answer.Record.(*model.Domain)
	return d, known
}

// sweep looks at every domain. Those that change meanwhile do not wait for it.
func (m *manager) sweep(ctx context.Context) {
	start := time.Now()
	m.nextSweep = start.Add(sweepInterval)
	for p := range model.Partition(model.Partitions) {
		if len(m.changes) > 0 {
			m.attend(ctx, m.changed(<-m.changes))
		}
		domains, err := m.Copy.Domains(p)
		if err != nil {
			m.Log.Error("cannot look for certificates to renew", "error", err)
		}
		if !m.attend(ctx, domains) {
			return
		}
	}
	m.restingUntil = time.Now().Add(min(sweepRest*time.Since(start), time.Minute))
}

// attend gets certificates for those of domains that are due one. It reports false if
// the store cannot be written, as there is then no use in going on.
func (m *manager) attend(ctx context.Context, domains []*model.Domain) bool {
	wildcards, err := m.wildcardsAbove(ctx, domains)
	if err != nil {
		m.sweepBy(time.Now().Add(retryDelay)) // the shard logs what is wrong with etcd
		return false
	}
	domains = slices.DeleteFunc(domains, func(d *model.Domain) bool {
		wildcard := wildcards[above(d)]
		if d.GetCertificate() == nil && d.MayBorrow(wildcard) {
			m.noteLoan(wildcard, d)
		}
		return !m.due(d, wildcard)
	})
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

// due reports whether d, beneath wildcard, needs a certificate now: it has none and
// can borrow none, or the issuer's has a third of its life left.
func (m *manager) due(d, wildcard *model.Domain) bool {
	c := d.GetCertificate()
	if c == nil {
		return !d.MayBorrow(wildcard)
	}
	life := c.GetNotAfterUnix() - c.GetNotBeforeUnix()
	return c.GetSource() == m.Issuer.Source() && m.Now().Unix() > c.GetNotAfterUnix()-life/3
}
