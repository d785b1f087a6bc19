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
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
	"github.com/shingle-proxy/shingle/shard/jobs"
	"github.com/shingle-proxy/shingle/store"
)

const (
	// sweepInterval is how often each partition is looked through for what is due for renewal.
	sweepInterval = time.Hour
	// retryDelay is the wait before a sweep that is to make up for a failure.
	retryDelay = 5 * time.Second
)

// Config is what [Run] needs.
type Config struct {
	Store *store.Store
	Copy  Copy
	// Duties returns the partitions that are this shard's to sweep.
	Duties func() model.PartitionSet
	Issuer Issuer
	Log    *slog.Logger
	// Now is the time by which certificates are due. It is time.Now if nil.
	Now func() time.Time
}

// A manager looks at each domain as it changes, and at all of them in sweeps.
type manager struct {
	Config
	*finder

	timetable jobs.Timetable
	paused    time.Time // sweeps wait until then, as the store has failed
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
	sweeps := jobs.NewRunner(onDuty{c.Copy, c.Duties}, jobs.Job{Next: m.next, Visit: m.sweep})
	loans := time.NewTicker(loanInterval)
	defer loans.Stop()
	for {
		select {
		case <-loans.C:
			m.reviewLoans(ctx)
		case key := <-m.changes:
			m.attend(ctx, m.changed(key))
		case <-m.resweep:
			m.timetable.AllBy(time.Now())
		case <-sweeps.Plan():
			sweeps.Step(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (m *manager) next(duties model.PartitionSet, now time.Time) (model.Partition, time.Time, bool) {
	p, at, ok := m.timetable.Next(duties, now)
	return p, timeutil.Later(at, m.paused), ok
}

// sweep looks at every domain of a partition.
func (m *manager) sweep(ctx context.Context, p model.Partition, domains []*model.Domain, err error) {
	if err != nil {
		m.Log.Error("cannot look for certificates to renew", "error", err)
	}
	m.timetable.Set(p, time.Now().Add(sweepInterval))
	m.attend(ctx, domains)
}

// attend gets certificates for those of domains that are due one. A sweep of their partitions
// makes up for a failure.
func (m *manager) attend(ctx context.Context, domains []*model.Domain) {
	due, err := m.withoutBorrowers(ctx, slices.Clone(domains))
	if err != nil { // the shard logs what is wrong with etcd
		m.paused = m.retry(domains)
		return
	}
	due = slices.DeleteFunc(due, func(d *model.Domain) bool { return !m.due(d) })
	for batch := range slices.Chunk(due, store.MaxBatch) {
		failed, err := m.issue(ctx, batch)
		if failure := errors.Join(failed, err); failure != nil && ctx.Err() == nil {
			m.Log.Warn("cannot issue certificates; will retry", "error", failure)
			m.retry(batch)
		}
		if err != nil { // every other domain would fail too
			m.paused = m.retry(due)
			return
		}
	}
}

// retry has the partitions of domains swept soon, and returns when.
func (m *manager) retry(domains []*model.Domain) time.Time {
	at := time.Now().Add(retryDelay)
	for _, d := range domains {
		p := d.Key().Partition()
		m.timetable.Set(p, timeutil.Earlier(m.timetable.Due(p), at))
	}
	return at
}

// due reports whether d, which borrows no certificate, needs one now. One from another
// issuer is left alone, unless it is an upload that is to be handed over.
func (m *manager) due(d *model.Domain) bool {
	at, managed := schedule.RenewTime(d)
	source := d.GetCertificate().GetSource()
	ours := d.GetCertificate() == nil || source == m.Issuer.Source() || source == shinglev1.Certificate_UPLOADED
	return managed && ours && m.Now().After(at)
}
