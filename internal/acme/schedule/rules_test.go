package schedule_test

import (
	"strings"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/model"
)

func TestLimitsAsText(t *testing.T) {
	limits := schedule.DefaultLimits()
	if err := limits.Set("orders=1500/90m, failures=unlimited,renewals=counted"); err != nil {
		t.Fatal(err)
	}
	if got, want := limits.String(), "orders=1500/1h30m0s,certificates=50/168h,duplicates=5/168h,failures=unlimited,renewals=counted"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, text := range []string{"", "order=1/1h", "orders", "orders=0/1h", "orders=5", "orders=5/0s", "orders=5/week", "renewals=free"} {
		if err := limits.Set(text); err == nil || !strings.Contains(err.Error(), "want") {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func TestRenewalInfoIsFollowedWithinReason(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	window := func(start, end time.Duration) schedule.Window {
		return schedule.Window{Start: now.Add(start), End: now.Add(end)}
	}
	for name, tt := range map[string]struct {
		window   schedule.Window
		from, to time.Duration
	}{
		"none":            {schedule.Window{}, 52 * day, 60 * day},
		"backwards":       {window(9*day, day), 52 * day, 60 * day},
		"usual":           {window(59*day, 61*day), 59 * day, 61 * day},
		"over already":    {window(-2*day, -day), time.Hour, time.Hour},
		"beyond the life": {window(95*day, 97*day), 81 * day, 81 * day},
	} {
		d := &model.Domain{Meta: &model.Meta{Uid: 7}, Certificate: &model.Certificate{
			Source: shinglev1.Certificate_ACME, NotBeforeUnix: now.Unix(), NotAfterUnix: now.Add(quarter).Unix(),
		}}
		tt.window.Begin(now, d)
		if at, _ := schedule.RenewTime(d); at.Sub(now) < tt.from || at.Sub(now) > tt.to {
			t.Errorf("%s: the renewal is after %v", name, at.Sub(now))
		}
		if tt.window.Follow(now.Add(2*time.Hour), d) {
			t.Errorf("%s: the same advice moves the renewal", name)
		}
	}
}

func TestSlowTenantLeavesJobsForOthers(t *testing.T) {
	now, p := time.Now(), schedule.NewPlanner(unlimited)
	p.Lead(model.AllPartitions())
	for i := range 2 * schedule.MaxRunning {
		p.Offer(now, &model.Domain{Hostname: strings.Repeat("a", i+1) + ".com", TenantUid: 1})
	}
	for range schedule.MaxRunning {
		p.Next(now) // and none ends
	}
	p.Offer(now, &model.Domain{Hostname: "other.com", TenantUid: 2})
	if job, _ := p.Next(now); job.Name != "other.com" {
		t.Errorf("the next job is %v", job)
	}
}
