package console

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// A period is a stretch of time up to now, in steps that make one bar each.
type period struct {
	key, Label string
	step       pb.GetUsageRequest_Step
	width      time.Duration
	bars       int
	layout     string
}

var periods = []period{
	{"hour", "Last hour", pb.GetUsageRequest_MINUTE, time.Minute, 60, "15:04"},
	{"day", "Last 24 hours", pb.GetUsageRequest_HOUR, time.Hour, 24, "15:04"},
	{"month", "Last 30 days", pb.GetUsageRequest_DAY, 24 * time.Hour, 30, "2 Jan"},
}

type traffic struct {
	*pb.Usage // nil if the deployment keeps no figures
	Period    period
	Periods   []tab
	Chart     chart
}

// traffic returns the figures of a tenant, or of one of its domains, for the period that the URL asks for.
func (v *visit) traffic(tenant, host string, top pb.GetUsageRequest_Grouping) (t traffic, err error) {
	t.Period = periods[1]
	if i := slices.IndexFunc(periods, func(p period) bool { return p.key == v.Query("period") }); i >= 0 {
		t.Period = periods[i]
	}
	for _, p := range periods {
		t.Periods = append(t.Periods, tab{p.Label, v.With("period", p.key), p == t.Period})
	}
	end := time.Now().Truncate(t.Period.width).Add(t.Period.width)
	t.Usage, err = v.api.GetUsage(v.ctx, &pb.GetUsageRequest{
		Parent: tenant, Hostname: host, Step: t.Period.step, GroupBy: top, PageSize: 2 * glance,
		StartTime: timestamppb.New(end.Add(-time.Duration(t.Period.bars) * t.Period.width)), EndTime: timestamppb.New(end),
	})
	if hasReason(err, "USAGE_OFF") {
		return t, nil
	}
	t.Chart = chartOf(t.GetSeries(), t.Period.layout)
	return t, err
}

func trafficPanel(v *visit) error {
	t, err := v.traffic("tenants/"+cmp.Or(v.Query("tenant"), "-"), "", pb.GetUsageRequest_GROUPING_UNSPECIFIED)
	if err != nil {
		return err
	}
	return v.render("panel-traffic", t)
}

func trafficPage(v *visit) error {
	top := pb.GetUsageRequest_DOMAIN
	if v.Domain != nil {
		top = pb.GetUsageRequest_GROUPING_UNSPECIFIED
	} else if v.Tenant == nil && v.User.IsPlatform() {
		top = pb.GetUsageRequest_TENANT
	}
	t, err := v.traffic(v.tenantName(), v.Domain.GetHostname(), top)
	if err != nil {
		return err
	}
	v.Title = "Traffic"
	return v.render("traffic", t)
}

// A chart is bars of requests, in a box that is 100 high and 10 wide for each.
type chart struct {
	Width       int
	Top         int64 // the requests at its upper edge
	Bars        []bar
	First, Last string
}

type bar struct {
	X     int
	Title string
	Parts []barPart
}

// A barPart is the requests of one class: "served", "refused" or "failed".
type barPart struct {
	Class     string
	Y, Height float64
}

func chartOf(series []*pb.UsageStep, layout string) chart {
	c := chart{Width: 10 * len(series), Top: 1}
	for _, s := range series {
		c.Top = max(c.Top, s.GetFigures().GetRequests())
	}
	c.Top = roundUp(c.Top)
	for i, s := range series {
		f, at := s.GetFigures(), s.GetStartTime().AsTime().Format(layout)
		b := bar{X: 10*i + 1, Title: fmt.Sprintf("%s UTC: %s requests, %s with 4xx, %s with 5xx", at, number(f.GetRequests()), number(f.GetStatus_4Xx()), number(f.GetStatus_5Xx()))}
		y := 100.0
		for _, part := range []struct {
			class string
			n     int64
		}{{"served", f.GetRequests() - f.GetStatus_4Xx() - f.GetStatus_5Xx()}, {"refused", f.GetStatus_4Xx()}, {"failed", f.GetStatus_5Xx()}} {
			if height := math.Ceil(1000*float64(part.n)/float64(c.Top)) / 10; part.n > 0 {
				y -= height
				b.Parts = append(b.Parts, barPart{part.class, math.Round(10*y) / 10, height})
			}
		}
		c.Bars, c.First, c.Last = append(c.Bars, b), cmp.Or(c.First, at), at
	}
	return c
}

// roundUp returns the least of 1, 2, 5, 10, 20 and so on that is at least n.
func roundUp(n int64) int64 {
	for power := int64(1); ; power *= 10 {
		for _, digit := range []int64{1, 2, 5} {
			if digit*power >= n {
				return digit * power
			}
		}
	}
}
