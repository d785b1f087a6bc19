package issuing_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/issuing"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/telemetry"
)

// A countedCopy has one partition's domains, and counts how often they are read.
type countedCopy struct {
	issuing.Copy
	domains []*model.Domain
	reads   int
	changed func(model.Key)
}

func (c *countedCopy) Observe(fn func(model.Key)) { c.changed = fn }

func (c *countedCopy) Domains(model.Partition) ([]*model.Domain, error) {
	c.reads++
	return c.domains, nil
}

func TestTheCensusFollowsTimeChangesAndDuties(t *testing.T) {
	const day = 24 * time.Hour
	issued, key := time.Unix(2_000_000_000, 0), model.Key{Kind: model.KindDomain, ID: "shop.test"}
	domain := func(source shinglev1.Certificate_Source) *model.Domain {
		return &model.Domain{Certificate: &model.Certificate{Source: source, NotBeforeUnix: issued.Unix(), NotAfterUnix: issued.Add(90 * day).Unix()}}
	}
	shard := &countedCopy{domains: []*model.Domain{domain(shinglev1.Certificate_UPLOADED), domain(shinglev1.Certificate_LOCAL_CA), {}}}
	var duties model.PartitionSet
	duties.Add(key.Partition())
	metrics := telemetry.NewMetrics()
	census := issuing.NewCensus(shard, func() model.PartitionSet { return duties }, metrics.Meter)
	series := regexp.MustCompile(`shingle_certificates{source="(\w+)",state="(\w+)"} ([1-9])`)
	expect := func(age time.Duration, reads int, want string) {
		t.Helper()
		census.Round(t.Context(), issued.Add(age))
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
	duties = model.PartitionSet{}
	expect(90*day, 5, "")
}
