package admin_test

import (
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/traffic"
	"github.com/shingle-proxy/shingle/internal/traffic/ledger"
)

func (c *client) usage(req *pb.GetUsageRequest) (*pb.Usage, error) {
	return pb.NewUsageServiceClient(c.conn).GetUsage(c.ctx, req)
}

// withLedger gives a server traffic figures.
func withLedger(tb testing.TB) (*ledger.Ledger, func(*admin.Config)) {
	tb.Helper()
	l := must(ledger.SQLite(filepath.Join(tb.TempDir(), "usage.db")))
	tb.Cleanup(func() { l.Close() })
	return l, func(c *admin.Config) { c.Ledger, c.UsageRetention = l, ledger.DefaultRetention }
}

func TestATenantSeesOnlyItsOwnUsage(t *testing.T) {
	l, option := withLedger(t)
	operator, then := start(t, option), time.Now().Add(-3*time.Hour)
	counters := map[traffic.Counter]int64{{Account: traffic.AccountOf("acme", 7)}: 100, {Account: traffic.Nobody, Measure: traffic.FailedHandshakes}: 9}
	for i, tenant := range []string{"acme", "globex"} {
		uid := must(operator.GetTenant(operator.ctx, &pb.GetTenantRequest{Name: "tenants/" + tenant})).GetUid()
		counters[traffic.Counter{Account: traffic.Account(tenant + "/" + uid)}] = int64(1 + i)
	}
	check(l.AddReading(t.Context(), traffic.Reading{Process: "a", Name: "edge-1", Received: then, Counters: counters}))

	req := &pb.GetUsageRequest{
		Parent: "tenants/-", StartTime: timestamppb.New(then.Add(-time.Hour)), EndTime: timestamppb.New(then.Add(time.Hour)),
		Step: pb.GetUsageRequest_HOUR, GroupBy: pb.GetUsageRequest_TENANT, PageSize: 2,
	}
	own, all := must(operator.asTenant(acme).usage(req)), must(operator.asProvisioner().usage(req))
	equal(t, own.GetTotal(), &pb.Figures{Requests: 1})
	equal(t, [4]int{len(own.GetTop()), len(own.GetWaitingFor()), len(own.GetSeries()), int(own.GetSeries()[1].GetFigures().GetRequests())}, [4]int{1, 0, 3, 1})
	equal(t, all.GetTotal(), &pb.Figures{Requests: 103, FailedHandshakes: 9})
	equal(t, all.GetWaitingFor(), []string{"edge-1"})
	equal(t, all.GetTop()[0], &pb.RankedUsage{Tenant: acme, TenantUid: "0000000000000007", Figures: &pb.Figures{Requests: 100}})
	req.PageToken = all.GetNextPageToken()
	last := must(operator.usage(req))
	equal(t, last.GetTop(), own.GetTop())
	equal(t, last.GetNextPageToken(), "")

	fails(t, errOf(operator.asTenant(acme).usage(&pb.GetUsageRequest{Parent: acme, TenantUid: "7"})), codes.PermissionDenied, "WRONG_ROLE")
	_, err := operator.asTenant(acme).editTenant(&pb.Tenant{Name: acme, UsageAlert: &pb.UsageAlert{Requests: 1}}, "usage_alert")
	fails(t, err, codes.PermissionDenied, "WRONG_ROLE")
	check(operator.rest("GET /v1/"+acme+"/usage?step=DAY", "").err())

	pruned := must(operator.usage(&pb.GetUsageRequest{Parent: acme, StartTime: timestamppb.New(then.AddDate(-2, 0, 0))}))
	if !pruned.GetRounded() || pruned.GetStartTime().AsTime().Before(then.AddDate(0, 0, -402)) {
		t.Errorf("a period from before all that is kept is %v", pruned)
	}
}

func TestABadRequestForUsageNamesItsField(t *testing.T) {
	_, option := withLedger(t)
	c, ago := start(t, option), func(d time.Duration) *timestamppb.Timestamp { return timestamppb.New(time.Now().Add(-d)) }
	for _, bad := range []struct {
		field string
		req   *pb.GetUsageRequest
	}{
		{"start_time", &pb.GetUsageRequest{StartTime: ago(0), EndTime: ago(time.Hour)}},
		{"start_time", &pb.GetUsageRequest{StartTime: new(timestamppb.Timestamp)}},
		{"step", &pb.GetUsageRequest{StartTime: ago(48 * time.Hour), Step: pb.GetUsageRequest_MINUTE}},
		{"step", &pb.GetUsageRequest{StartTime: ago(2000 * 24 * time.Hour), Step: pb.GetUsageRequest_DAY}},
		{"order_by", &pb.GetUsageRequest{OrderBy: "requests; DROP TABLE shingle_tenants"}},
		{"page_token", &pb.GetUsageRequest{PageToken: "-1"}},
		{"hostname", &pb.GetUsageRequest{Hostname: "' OR 1=1"}},
		{"tenant_uid", &pb.GetUsageRequest{TenantUid: "acme"}},
	} {
		bad.req.Parent = acme
		invalid(t, errOf(c.usage(bad.req)), bad.field)
	}
	fails(t, errOf(start(t).usage(&pb.GetUsageRequest{Parent: acme})), codes.FailedPrecondition, "USAGE_OFF", "--usage-db")
}
