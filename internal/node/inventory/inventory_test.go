package inventory

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/metric/noop"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/structpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/telemetry"
)

// A countedCopy has one partition's domains, and counts how often they are read.
type countedCopy struct {
	sites   []*model.Site
	domains []*model.Domain
	duties  model.PartitionSet
	reads   int
	changed func(model.Key)
}

func (c *countedCopy) Observe(fn func(model.Key)) { c.changed = fn }

func (c *countedCopy) Sites(model.Partition) ([]*model.Site, error) { return c.sites, nil }

func (c *countedCopy) Domains(model.Partition) ([]*model.Domain, error) {
	c.reads++
	return c.domains, nil
}

func (c *countedCopy) Duties() model.PartitionSet { return c.duties }

// catchUp makes the visits that are due at a time, and those for the changes up to then.
func (c *countedCopy) catchUp(inventory *Inventory, now time.Time) {
	inventory.next(c.duties, now.Add(-interval))
	for p, at, ok := inventory.next(c.duties, now); ok && !at.After(now); p, at, ok = inventory.next(c.duties, now) {
		domains, err := c.Domains(p)
		inventory.visit(p, domains, err, now)
	}
}

func TestTheInventoryFollowsTimeChangesAndDuties(t *testing.T) {
	const day = 24 * time.Hour
	issued, key := time.Unix(2_000_000_000, 0), model.Key{Kind: model.KindDomain, ID: "shop.test"}
	domain := func(source shinglev1.Certificate_Source) *model.Domain {
		return &model.Domain{Certificate: &model.Certificate{Source: source, NotBeforeUnix: issued.Unix(), NotAfterUnix: issued.Add(90 * day).Unix()}}
	}
	shard := &countedCopy{domains: []*model.Domain{domain(shinglev1.Certificate_UPLOADED), domain(shinglev1.Certificate_LOCAL_CA), {}}}
	shard.duties.Add(key.Partition())
	metrics := telemetry.NewMetrics()
	inventory := New(shard, metrics.Meter)
	series := regexp.MustCompile(`shingle_certificates{source="(\w+)",state="(\w+)"} ([1-9])`)
	expect := func(age time.Duration, reads int, want string) {
		t.Helper()
		shard.catchUp(inventory, issued.Add(age))
		page := httptest.NewRecorder()
		metrics.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		var counts []string
		for _, m := range series.FindAllStringSubmatch(page.Body.String(), -1) {
			counts = append(counts, fmt.Sprint(m[3], " ", m[1], " ", m[2]))
		}
		if got := strings.Join(counts, ", "); got != want || shard.reads != reads {
			t.Errorf("at %v: %q after %d reads, want %q after %d", age, got, shard.reads, want, reads)
		}
	}
	expect(60*day-time.Hour, 1, "1 managed valid, 1 uploaded valid")
	expect(60*day-time.Second, 1, "1 managed valid, 1 uploaded valid")
	expect(60*day, 2, "1 managed valid, 1 uploaded expiring")
	expect(76*day, 3, "1 managed expiring, 1 uploaded expiring")
	expect(90*day, 4, "1 managed expired, 1 uploaded expired")
	shard.domains = shard.domains[:1]
	shard.changed(key)
	expect(90*day, 5, "1 uploaded expired")
	shard.duties = model.PartitionSet{}
	expect(90*day, 5, "")
}

func TestTheTotalNamesTheFirstFewThatNeedSeeingTo(t *testing.T) {
	const day = 24 * time.Hour
	now, rejection := time.Unix(2_000_000_000, 0), &model.Rejection{Reason: "no"}
	shard := &countedCopy{domains: []*model.Domain{{Hostname: "rejected.test", Rejection: rejection}}}
	add := func(name string, source shinglev1.Certificate_Source, left time.Duration) {
		shard.domains = append(shard.domains, &model.Domain{Hostname: name, Certificate: &model.Certificate{
			Source: source, NotBeforeUnix: now.Add(left - 90*day).Unix(), NotAfterUnix: now.Add(left).Unix(),
		}})
	}
	add("fine.test", shinglev1.Certificate_ACME, 20*day)
	add("overdue.test", shinglev1.Certificate_ACME, day)
	add("upload.test", shinglev1.Certificate_UPLOADED, 20*day)
	for _, name := range []string{"d.test", "c.test", "b.test", "a.test"} {
		add(name, shinglev1.Certificate_ACME, -day)
	}
	key := model.SiteKey("acme", "web")
	shard.duties.Add(key.Partition())
	inventory := New(shard, noop.Meter{})
	shard.catchUp(inventory, now)

	raw := &shinglev1.SiteConfig{Envoy: &structpb.Struct{Fields: map[string]*structpb.Value{"cors": structpb.NewNullValue()}}}
	shard.sites = []*model.Site{
		{Tenant: "acme", Id: "untried", Config: raw},
		{Tenant: "acme", Id: "new", Config: raw, Trial: &model.Trial{Rejection: rejection}},
		{Tenant: "acme", Id: "web", Config: raw, Trial: &model.Trial{Rejection: rejection}, LastGood: new(model.SiteVersion)},
	}
	shard.changed(key)
	shard.catchUp(inventory, now)
	if diff := cmp.Diff(&model.Inventory{
		Partitions: shard.duties.Bytes(), Certificates: 7,
		Expired: &model.Tally{Count: 4, Examples: []string{"a.test", "b.test", "c.test"}},
		Overdue: model.TallyOf("overdue.test"), UploadsExpiring: model.TallyOf("upload.test"),
		RejectedSites: model.TallyOf("acme/web"), UnavailableSites: model.TallyOf("acme/new"), RejectedDomains: model.TallyOf("rejected.test"),
	}, inventory.Total(), protocmp.Transform()); diff != "" {
		t.Error(diff)
	}
}
