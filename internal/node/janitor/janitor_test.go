package janitor_test

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/node/janitor"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/deleteddb"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/storetest"
)

const written = 200

var keep = store.Retention{DeletedFor: time.Hour, DeletedPerTenant: 1, EventBytes: 1}

// littered returns a store with a deleted domain and some events.
func littered(t *testing.T) *storetest.Fixture {
	t.Helper()
	const name = "shop.example.com"
	f := storetest.New(t)
	f.AddTenant(t, "acme")
	f.Put(t, storetest.Domain("acme", name))
	f.Write(t, func(tx *store.Tx) error {
		d, err := domaindb.Get(tx, "acme", hostname.MustParse(name))
		if err == nil {
			_, err = deleteddb.Discard(tx, d, keep, true)
		}
		return err
	})
	for range written {
		f.Write(t, func(tx *store.Tx) error { tx.Record(&model.Event{Resources: []string{"x"}}); return nil })
	}
	return f
}

func classes(t *testing.T, f *storetest.Fixture) map[string]int {
	t.Helper()
	counts := make(map[string]int)
	for key := range f.Dump(t) {
		class, _, _ := strings.Cut(key, "/")
		counts[class]++
	}
	return counts
}

func TestEachShardClearsOnlyItsOwnPartAndTellsTheAgeOfTheLog(t *testing.T) {
	f := littered(t)
	for _, step := range []struct {
		held           model.Partition
		swept, trimmed bool
	}{{1, false, false}, {model.PartitionOf("acme"), true, false}, {0, true, true}} {
		metrics := telemetry.NewMetrics()
		j := janitor.Janitor{Store: f.Store, Retention: keep, Meter: metrics.Meter, Duties: func() (only model.PartitionSet) {
			only.Add(step.held)
			return only
		}}
		if err := j.Round(t.Context(), time.Now().Add(2*time.Hour)); err != nil {
			t.Fatal(err)
		}
		if left := classes(t, f); left["deleted"] == 0 != step.swept || left["event"] < written != step.trimmed {
			t.Errorf("the holder of partition %d left %v", step.held, left)
		}
		page := httptest.NewRecorder()
		metrics.ServeHTTP(page, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
		if !regexp.MustCompile(`\nshingle_oldest_event_age_seconds 7\d{3}\n`).Match(page.Body.Bytes()) {
			t.Errorf("the metrics lack an age of two hours:\n%s", page.Body)
		}
	}
}

func TestAFailedTrimHoldsUpNoSweep(t *testing.T) {
	f := littered(t)
	f.PutRaw(t, "events/tail", "damaged")
	j := janitor.Janitor{Store: f.Store, Retention: keep, Meter: telemetry.NewMetrics().Meter, Duties: model.AllPartitions}
	if err := j.Round(t.Context(), time.Now().Add(2*time.Hour)); err == nil || classes(t, f)["deleted"] > 0 {
		t.Errorf("the round ended with error %v, and left %v", err, classes(t, f))
	}
}
