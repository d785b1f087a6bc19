package issuing

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/acme/acmeclient"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/shard/jobs"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

const (
	// ariPause is the least time between a shard's questions to a CA about renewal.
	ariPause = 100 * time.Millisecond
	// A certificate is asked about again when the CA says, within these bounds.
	minRenewalInfoGap, defaultRenewalInfoGap, maxRenewalInfoGap = time.Second, 6 * time.Hour, 24 * time.Hour
)

// renewalWindow returns the window in which the CA would have a leaf renewed (ARI), which is zero
// if it has none.
func (ca *authority) renewalWindow(ctx context.Context, leaf []byte) (schedule.Window, error) {
	a, err := ca.client.RenewalInfo(ctx, leaf)
	if !a.RetryAfter.IsZero() {
		ca.renewalInfoGap.Store(int64(min(max(time.Until(a.RetryAfter), minRenewalInfoGap), maxRenewalInfoGap)))
	}
	return schedule.Window{Start: a.Start, End: a.End}, err
}

// pollARI goes round the shard's certificates from one CA until ctx ends, asking whether it wants
// them renewed at another time, as it does before revoking them. It keeps nothing for a
// certificate, and writes only when the answer has changed.
func (s *Scheduler) pollARI(ctx context.Context, ca *authority) {
	// In a random order, so that frequent restarts leave no partition out.
	timetable := jobs.Timetable{First: func(_ model.Partition, now time.Time) time.Time { return now.Add(-rand.N(time.Second)) }}
	gap := func() time.Duration { return time.Duration(ca.renewalInfoGap.Load()) }
	jobs.NewRunner(onDuty{s.Copy, s.Duties}, jobs.Job{
		Next: func(duties model.PartitionSet, now time.Time) (model.Partition, time.Time, bool) {
			timetable.AllBy(now.Add(gap())) // the CA may have shortened it
			p, at, ok := timetable.Next(duties, now)
			directory := ca.account.Load().directory
			return p, at, ok && directory != nil && directory.RenewalInfo != ""
		},
		Visit: func(ctx context.Context, p model.Partition, domains []*model.Domain, _ error) { // a scan logs the error
			timetable.Set(p, time.Now().Add(gap()))
			s.pollDomains(ctx, ca, domains)
		},
	}).Run(ctx)
}

func (s *Scheduler) pollDomains(ctx context.Context, ca *authority, domains []*model.Domain) {
	for _, d := range domains {
		c := d.GetCertificate()
		if issuer, ok := s.rules.Load().Issuer(c); !ok || issuer != ca.index || time.Now().Unix() >= c.GetNotAfterUnix() {
			continue
		}
		if !wake.Sleep(ctx, max(ariPause, time.Until(time.UnixMilli(ca.held.Load())))) {
			return
		}
		window, err := ca.renewalWindow(ctx, c.GetLeaf())
		if e, ok := errors.AsType[*acmeclient.Error](err); ok && !e.Final() {
			wake.Sleep(ctx, min(max(time.Until(e.RetryAfter), time.Minute), maxRenewalInfoGap))
		}
		if window.Follow(time.Now(), proto.CloneOf(d)) {
			_ = s.follow(ctx, d, window) // there is a next time
		}
	}
}

// follow stores the time that window suggests for renewing the certificate of seen, unless
// that has been replaced.
func (s *Scheduler) follow(ctx context.Context, seen *model.Domain, window schedule.Window) error {
	name, err := hostname.Parse(seen.GetHostname())
	if err != nil {
		return err
	}
	return s.Store.Update(ctx, func(tx *store.Tx) error {
		d, err := domaindb.Serving(tx, name)
		if err != nil || !model.NewOrder(seen).For(d) || !window.Follow(time.Now(), d) {
			return err
		}
		return domaindb.PutRenewTime(tx, d)
	})
}
