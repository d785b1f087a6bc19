package review

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/traffic"
	"github.com/shingle-proxy/shingle/internal/traffic/ledger"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/eventlog"
	"github.com/shingle-proxy/shingle/store/storetest"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

// A rig is a store with the tenant acme, whose alert is at 10 requests. It is also the copy of a shard that has every duty.
type rig struct {
	*storetest.Fixture
	t      *testing.T
	ledger *ledger.Ledger
	tenant *model.Tenant
}

func (*rig) Duties() model.PartitionSet { return model.AllPartitions() }

func (r *rig) Get(key model.Key) (model.Answer, bool) {
	if key == r.tenant.Key() {
		return model.Answer{Record: r.tenant}, true
	}
	return model.Answer{}, true
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{Fixture: storetest.New(t), t: t}
	r.AddTenant(t, "acme")
	r.check(r.View(t.Context(), func(tx *store.Tx) (err error) { r.tenant, err = tenantdb.Get(tx, "acme"); return err }))
	r.tenant.UsageAlert = &shinglev1.UsageAlert{Requests: 10}
	l, err := ledger.SQLite(filepath.Join(t.TempDir(), "usage.db"))
	r.check(err)
	t.Cleanup(func() { l.Close() })
	r.ledger = l
	return r
}

func (r *rig) reviewer() *Reviewer {
	return &Reviewer{Ledger: r.ledger, Retention: ledger.DefaultRetention, Store: r.Store, Copy: r}
}

func (r *rig) read(at time.Time, requests int64) {
	r.check(r.ledger.AddReading(r.t.Context(), traffic.Reading{Process: "a", Name: "edge", Sequence: at.Unix(), Received: at, Counters: map[traffic.Counter]int64{
		{Account: traffic.AccountOf("acme", r.tenant.GetMeta().GetUid())}: requests,
	}}))
}

func (r *rig) expectEvents(want ...string) {
	r.t.Helper()
	var got []string
	r.check(r.View(r.t.Context(), func(tx *store.Tx) error {
		page, err := eventlog.Read(tx, eventlog.Cursor{})
		for _, e := range page.Events {
			got = append(got, e.GetAction().String()+" "+e.GetDetail())
		}
		return err
	}))
	if !slices.Equal(got, want) {
		r.t.Errorf("got the events %q, want %q", got, want)
	}
}

var march = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

func TestAnAlertComesOnceAMonthWhicheverShardHasTheDuty(t *testing.T) {
	r := newRig(t)
	for i, requests := range []int64{9, 10, 50} {
		now := march.AddDate(0, 0, i)
		r.read(now, requests)
		r.check(r.reviewer().Round(t.Context(), now, true))
	}
	for i, requests := range []int64{59, 60} {
		now := march.AddDate(0, 1, i)
		r.expectEvents("USAGE_ALERT 2027-03: requests reached 10")
		r.read(now, requests)
		r.check(r.reviewer().Round(t.Context(), now, true))
	}
	r.expectEvents("USAGE_ALERT 2027-03: requests reached 10", "USAGE_ALERT 2027-04: requests reached 10")
}

func TestAFaultStartsOnceAndEndsWhenItsOriginHasLongHadNoRequest(t *testing.T) {
	r, b := newRig(t), traffic.NewBatch()
	for _, site := range []string{"acme/web", "acme/deleted"} {
		b.Origins[traffic.Origin{Site: site, Cluster: "app"}] = &traffic.Outcomes{Failed: 3, Cause: traffic.OriginRefused}
	}
	r.check(r.ledger.AddBatch(t.Context(), ledger.Source{ID: "r", Time: march}, b))
	for later := time.Duration(0); later < 2*faultMemory; later += 10 * time.Minute {
		r.check(r.reviewer().Round(t.Context(), march.Add(later), false))
	}
	r.expectEvents("ORIGIN_FAILING an origin refuses connections", "ORIGIN_RECOVERED ")
	if left, err := r.ledger.Suspects(t.Context()); err != nil || len(left) > 0 {
		t.Errorf("%v are left, %v", left, err)
	}
}

func TestNoSourceIsGivenUpJustAfterAnOutage(t *testing.T) {
	r := newRig(t)
	r.read(march, 1)
	reviewer, back := r.reviewer(), march.Add(2*patience)
	for _, later := range []time.Duration{0, time.Minute, catchUp} {
		r.check(reviewer.Round(t.Context(), back.Add(later), true))
		if complete, _, err := r.ledger.Completeness(t.Context(), ledger.Period{Start: march, End: march.Add(time.Hour)}, back); err != nil || complete != (later == catchUp) {
			t.Errorf("after %v: got %v, %v", later, complete, err)
		}
	}
}
