package admin

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/traffic"
	"github.com/shingle-proxy/shingle/internal/traffic/ledger"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

const (
	maxSteps                 = 1500
	defaultRanked, maxRanked = 100, 10_000
	maxPeriod                = 3660 * 24 * time.Hour
)

// usageLanes bound the queries that are under way, so that the ledger has connections left to store by,
// and tenants' queries do not hold up the platform's.
type usageLanes struct{ platform, tenants chan struct{} }

func newUsageLanes() usageLanes { return usageLanes{make(chan struct{}, 2), make(chan struct{}, 1)} }

// run calls query in its turn. A tenant's gets less time, as other tenants' wait for it.
func (l usageLanes) run(ctx context.Context, confined bool, query func(context.Context) error) error {
	lane, allowed := l.platform, time.Minute
	if confined {
		lane, allowed = l.tenants, 10*time.Second
	}
	select {
	case lane <- struct{}{}:
		defer func() { <-lane }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, allowed)
	defer cancel()
	return query(ctx)
}

var steps = map[shinglev1.GetUsageRequest_Step]ledger.Grain{
	shinglev1.GetUsageRequest_MINUTE: ledger.Minute, shinglev1.GetUsageRequest_HOUR: ledger.Hour, shinglev1.GetUsageRequest_DAY: ledger.Day,
}

type usageService struct {
	shinglev1.UnimplementedUsageServiceServer
}

// A usageQuery is a request for figures that has been checked.
type usageQuery struct {
	ledger.Query
	asked   ledger.Period
	now     time.Time
	step    ledger.Grain    // or zero for no series
	ranking *ledger.Ranking // or nil for none
}

func (usageService) GetUsage(ctx context.Context, req *shinglev1.GetUsageRequest) (*shinglev1.Usage, error) {
	c := callOf(ctx)
	q := usageQuery{now: c.Now(), step: steps[req.GetStep()], ranking: checkRanking(c, req)}
	q.checkPeriod(c, req)
	if err := q.findSubject(c, req); err != nil {
		return nil, err
	}
	if c.Ledger == nil {
		return nil, apierr.UsageOff.Errorf("traffic figures are off; the operator turns them on by giving every shard and router a PostgreSQL URL in --usage-db")
	}
	var m *shinglev1.Usage
	if err := c.usageLanes.run(ctx, c.caller.Confined(), func(ctx context.Context) (err error) { m, err = q.run(ctx, c.Ledger); return err }); err != nil {
		c.Log.Warn("cannot read traffic figures", "error", err)
		return nil, apierr.UsageUnavailable.Errorf("the database of traffic figures does not answer in time; try again, or ask for less. Traffic is still being counted")
	}
	if !c.caller.SeesEnvoys() {
		m.WaitingFor = nil
	}
	return m, nil
}

func checkRanking(c *call, req *shinglev1.GetUsageRequest) *ledger.Ranking {
	by, known := traffic.ParseMeasure(cmp.Or(req.GetOrderBy(), traffic.Requests.String()))
	if !known {
		c.check.Invalid("order_by", `must be a count in Figures that domains have, such as "requests", "bytes_out" or "status_5xx"`)
	}
	offset, err := strconv.ParseUint(cmp.Or(req.GetPageToken(), "0"), 36, 31)
	if err != nil {
		c.check.Invalid("page_token", "is not one that this method has returned")
	}
	if req.GetPageSize() < 0 {
		c.check.Invalid("page_size", "must not be negative")
	}
	switch req.GetGroupBy() {
	case shinglev1.GetUsageRequest_GROUPING_UNSPECIFIED:
		return nil
	case shinglev1.GetUsageRequest_TENANT, shinglev1.GetUsageRequest_DOMAIN:
	default:
		c.check.Invalid("group_by", "must be TENANT or DOMAIN")
	}
	limit := min(cmp.Or(int(req.GetPageSize()), defaultRanked), maxRanked)
	return &ledger.Ranking{Domains: req.GetGroupBy() == shinglev1.GetUsageRequest_DOMAIN, By: by, Offset: int(offset), Limit: limit}
}

func (q *usageQuery) checkPeriod(c *call, req *shinglev1.GetUsageRequest) {
	q.Period = ledger.MonthOf(q.now)
	if req.GetStartTime() != nil {
		q.Start = req.GetStartTime().AsTime()
	}
	if req.GetEndTime() != nil {
		q.End = req.GetEndTime().AsTime()
	}
	switch q.asked = q.Period; {
	case q.Start.Unix() < 0 || q.End.Sub(q.Start) > maxPeriod || q.End.Sub(q.now) > maxPeriod:
		c.check.Invalid("start_time", "must be at most ten years before end_time, and that at most ten years from now")
	case !q.Start.Before(q.End):
		c.check.Invalid("start_time", "must be before end_time")
	case q.step == 0 && req.GetStep() != 0:
		c.check.Invalid("step", "must be MINUTE, HOUR or DAY")
	case q.step == 0:
		q.Period = c.UsageRetention.Round(q.Period, q.now)
	default:
		q.Period = q.Widen(q.step)
		if oldest := c.UsageRetention.Oldest(q.step, q.now); q.Start.Before(oldest) {
			c.check.Invalid("step", "is kept only from %s on; give a later start_time, or any longer step", oldest.UTC().Format(time.RFC3339))
		} else if past := q.past(); past.End.Unix()-past.Start.Unix() > maxSteps*int64(q.step) {
			c.check.Invalid("step", "makes more than %d parts of the period; give a shorter period, or a longer step", maxSteps)
		}
	}
}

// past returns the steps of the period that have begun.
func (q *usageQuery) past() ledger.Period {
	p := q.Period
	if next := q.now.Add(time.Second); next.Before(p.Start) {
		p.End = p.Start
	} else if next.Before(p.End) {
		p.End = next
	}
	return p.Widen(q.step)
}

// findSubject chooses whose figures the caller is to get.
func (q *usageQuery) findSubject(c *call, req *shinglev1.GetUsageRequest) error {
	tenant := c.check.ListParent(req.GetParent())
	var domain request.DomainName
	if req.GetHostname() != "" {
		domain = c.check.DomainOf(cmp.Or(tenant, request.AnyTenant), "hostname", req.GetHostname())
		q.Domain = domain.Host.String()
	}
	if req.GetTenantUid() != "" {
		uid, err := strconv.ParseUint(req.GetTenantUid(), 16, 64)
		switch {
		case c.caller.Confined():
			return apierr.WrongRole.Errorf("a tenant's token cannot give tenant_uid, as it sees only its own figures")
		case err != nil || tenant == "":
			c.check.Invalid("tenant_uid", "must be a uid, beside the id that its tenant had in parent")
		}
		q.Account = traffic.AccountOf(tenant, uid)
	}
	return c.work.View(func(tx *store.Tx) error {
		switch {
		case c.caller.Confined():
			q.Account = traffic.AccountOf(c.caller.GetTenant(), c.caller.GetTenantUid())
		case q.Account == "" && tenant != "":
			t, err := tenantdb.Get(tx, tenant)
			q.Account = traffic.AccountOf(tenant, t.GetMeta().GetUid())
			return err
		case q.Account == "" && q.Domain != "":
			d, err := loadDomain(tx, domain)
			q.Account = traffic.AccountOf(d.GetTenant(), d.GetTenantUid())
			return err
		}
		return nil
	})
}

func (q *usageQuery) run(ctx context.Context, l *ledger.Ledger) (m *shinglev1.Usage, err error) {
	m = &shinglev1.Usage{StartTime: timestamppb.New(q.Start), EndTime: timestamppb.New(q.End)}
	m.Rounded = max(q.Start.Sub(q.asked.Start).Abs(), q.End.Sub(q.asked.End).Abs()) >= time.Minute
	// This is asked first, so that figures which are called complete were read when they were.
	if m.Complete, m.WaitingFor, err = l.Completeness(ctx, q.Period, q.now); err != nil {
		return nil, err
	}
	total, err := l.Total(ctx, q.Query)
	if m.Total = total.Message(); err == nil && q.step != 0 {
		m.Series, err = q.series(ctx, l)
	}
	if err == nil && q.ranking != nil {
		m.Top, m.NextPageToken, err = q.rank(ctx, l)
	}
	return m, err
}

func (q *usageQuery) series(ctx context.Context, l *ledger.Ledger) (list []*shinglev1.UsageStep, _ error) {
	past := q.Query
	past.Period = q.past()
	series, err := l.Series(ctx, past, q.step)
	for i := range series {
		list = append(list, &shinglev1.UsageStep{StartTime: &timestamppb.Timestamp{Seconds: q.Start.Unix() + int64(i)*int64(q.step)}, Figures: series[i].Message()})
	}
	return list, err
}

func (q *usageQuery) rank(ctx context.Context, l *ledger.Ledger) (list []*shinglev1.RankedUsage, nextPage string, _ error) {
	oneMore := *q.ranking
	oneMore.Limit++
	ranked, err := l.Rank(ctx, q.Query, oneMore)
	if len(ranked) == oneMore.Limit {
		ranked, nextPage = ranked[:q.ranking.Limit], strconv.FormatInt(int64(q.ranking.Offset+q.ranking.Limit), 36)
	}
	for _, r := range ranked {
		id, uid := r.Account.Tenant()
		list = append(list, &shinglev1.RankedUsage{Tenant: model.TenantName(id), TenantUid: formatUID(uid), Hostname: r.Domain, Figures: r.Figures.Message()})
	}
	return list, nextPage, err
}
