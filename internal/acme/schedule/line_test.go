package schedule_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/acme/schedule"
)

func (w *world) certified(tenant uint64) (n int) {
	for _, s := range w.sites {
		if s.GetTenantUid() == tenant && s.GetCertificate() != nil {
			n++
		}
	}
	return n
}

func TestTenantsTakeTurnsBeneathARegisteredDomain(t *testing.T) {
	t.Parallel()
	const token = 7 * day / 49 // a little over the time for one
	w := start(t, schedule.DefaultLimits())
	w.addMany(500, "n%d.platform.net", 1)
	w.run(day)

	late := w.add("late.platform.net", 2, quarter)
	w.run(3 * token)
	if late.first.IsZero() {
		t.Error("another tenant's one name waits for more than three tokens")
	}

	for tenant := uint64(3); tenant <= 4; tenant++ {
		w.addMany(100, fmt.Sprintf("n%%d.t%d.platform.net", tenant), tenant)
	}
	first, before := w.certified(1), w.ca.issued
	w.run(30 * token)
	shares := []int{w.certified(1) - first, w.certified(3), w.certified(4)}
	for _, n := range shares {
		if n < 9 || n > 11 || w.ca.issued-before < 29 {
			t.Fatalf("of 30 tokens, three tenants with backlogs got %v", shares)
		}
	}
}

func TestTenantsNamesKeepTheirOrderWhileOthersHaveTurns(t *testing.T) {
	t.Parallel()
	w := start(t, schedule.DefaultLimits())
	w.addMany(100, "n%d.platform.net", 1)
	w.run(time.Hour)
	var line []*site
	for i := range 5 {
		line = append(line, w.add(fmt.Sprintf("own%d.platform.net", i), 2, quarter))
		w.run(time.Minute)
	}
	w.run(2 * day)
	for i, s := range line {
		if s.first.IsZero() || i > 0 && s.first.Before(line[i-1].first) {
			t.Errorf("name %d got its certificate at %v", i, s.first)
		}
	}
}
