package admin_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
)

var nackTime = timestamppb.New(time.Unix(1, 0))

// told returns nack as a caller is told it who may know the reason.
func told(resource string, version int64, envoy string) *pb.Rejection {
	return &pb.Rejection{Resource: resource, SiteVersion: version, Reason: "bad filter", Envoy: envoy, RejectTime: nackTime}
}

func (c *client) changeStatus(token string) *pb.ChangeStatus {
	return must(c.GetChangeStatus(c.ctx, &pb.GetChangeStatusRequest{ChangeToken: token}))
}

// rejected checks that both ways of asking about a change tell of one rejection, and
// returns the error's message.
func (c *client) rejected(token string, want *pb.Rejection) string {
	c.tb.Helper()
	err, rejected := c.wait(token, nil), &pb.ChangeStatus{State: pb.ChangeStatus_REJECTED, Rejection: want}
	fails(c.tb, err, codes.FailedPrecondition, "CHANGE_REJECTED", want.GetReason(), want.GetEnvoy())
	equal(c.tb, detail[*pb.ChangeStatus](err), rejected)
	equal(c.tb, c.changeStatus(token), rejected)
	message := status.Convert(err).Message()
	if want.GetEnvoy() == "" && strings.Contains(message, "edge") || want.GetReason() == "" && strings.Contains(message, "filter") {
		c.tb.Errorf("the message tells too much: %s", message)
	}
	return message
}

func TestAStoredRejectionFailsAWaitThatNoEnvoyObjectsTo(t *testing.T) {
	operator := start(t)
	tenant := operator.asTenant(acme)
	onWeb := must(operator.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb))).GetChangeToken()
	edit := must(operator.editSite(rawSite(0))).GetChangeToken()
	check(operator.wait(edit, nil))
	operator.server.Judge(t, "acme", "web", nack)
	equal(t, operator.rejected(edit, told(acmeWeb, 2, "edge-1")), "Envoy edge-1 rejected version 2 of site acme/web: bad filter; the write stands")
	tenant.rejected(edit, told(acmeWeb, 2, ""))
	equal(t, operator.changeStatus(onWeb), &pb.ChangeStatus{State: pb.ChangeStatus_IN_EFFECT}) // with version 1

	// One Envoy's late objection takes back no version that another has accepted.
	edit = must(operator.editSite(rawSite(1))).GetChangeToken()
	operator.server.Judge(t, "acme", "web", nil)
	operator.server.Judge(t, "acme", "web", nack)
	check(operator.wait(edit, nil))

	const broken = acme + "/sites/broken"
	must(operator.CreateSite(operator.ctx, &pb.CreateSiteRequest{Parent: acme, SiteId: "broken", Site: rawSite(0)}))
	operator.server.Judge(t, "acme", "broken", nack)
	onBroken := must(operator.editDomain(&pb.Domain{Name: shop, Site: broken})).GetChangeToken()
	tenant.rejected(onBroken, told(broken, 1, ""))
	check(operator.asTenant(globex).wait(onBroken, nil))
	operator.server.Changes.Set(new(model.LagError))
	tenant.rejected(onBroken, told(broken, 1, ""))
}

func TestATenantIsToldTheReasonOnlyForItsOwnUnsharedRecords(t *testing.T) {
	operator := start(t)
	tenant, hidden := operator.asTenant(acme), &pb.Rejection{RejectTime: nackTime}
	token := must(operator.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb))).GetChangeToken()
	must(operator.addDomain(globex, "globex.example.com", vouchedOn(globexWeb)))
	blame := func(v model.Version) {
		operator.server.Changes.Set(&model.RejectedError{Envoy: "edge-1", Reason: "bad filter", Culprit: v})
	}

	blame(operator.server.RejectDomain(t, "globex.example.com", nack))
	tenant.rejected(token, hidden)
	blame(operator.server.Judge(t, "globex", "web", nack))
	tenant.rejected(token, hidden)
	operator.asProvisioner().rejected(token, told(globexWeb, 1, "edge-1"))
	blame(operator.server.RejectDomain(t, "shop.example.com", nack))
	contains(t, tenant.rejected(token, told(shop, 0, "")), "rejected domain shop.example.com")

	own := operator.server.Judge(t, "acme", "web", nack)
	blame(model.Version{Key: own.Key, UID: own.UID + 1, Number: 1}) // an earlier site of that name
	tenant.rejected(token, new(pb.Rejection))
	blame(own)
	tenant.rejected(token, told(acmeWeb, 1, ""))
	equal(t, tenant.webSite().GetStatus().GetRejection(), told(acmeWeb, 1, ""))
	must(operator.editSite(&pb.Site{Name: acmeWeb, Shared: true}))
	tenant.rejected(token, hidden)
	equal(t, tenant.webSite().GetStatus().GetRejection(), hidden)
}

func TestADomainShowsItsOwnRejectionThenItsLendersThenItsSites(t *testing.T) {
	operator := start(t)
	tenant := operator.asTenant(acme)
	must(operator.addDomain(globex, "*.example.com", &pb.Domain{Vouched: true, Shared: true, CertificateOnly: true}))
	must(operator.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))
	want := func(r *pb.Rejection) {
		t.Helper()
		equal(t, must(tenant.domain(shop)).GetRejection(), r)
		equal(t, len(must(tenant.ListDomains(tenant.ctx, &pb.ListDomainsRequest{Parent: acme, Filter: "rejection:*"})).GetDomains()) == 1, r != nil)
	}
	want(nil)
	operator.server.Judge(t, "acme", "web", nack)
	want(told(acmeWeb, 1, ""))
	operator.server.RejectDomain(t, "*.example.com", nack)
	want(&pb.Rejection{RejectTime: nackTime})
	equal(t, must(operator.domain(shop)).GetRejection(), told(globex+"/domains/*.example.com", 0, "edge-1"))
	operator.server.RejectDomain(t, "shop.example.com", nack)
	want(told(shop, 0, ""))
	must(operator.editDomain(&pb.Domain{Name: shop, CertificateUpload: upload(pairFor(t, "shop.example.com"))}))
	want(told(acmeWeb, 1, ""))
	invalid(t, errOf(tenant.ListDomains(tenant.ctx, &pb.ListDomainsRequest{Parent: acme, Filter: "rejection = yes"})), "filter")
}

func TestLaggingEnvoysAreDataAndBounded(t *testing.T) {
	operator := start(t)
	lag := new(model.LagError)
	for i := range 5000 {
		lag.Envoys = append(lag.Envoys, fmt.Sprintf("edge-%04d", i))
	}
	operator.server.Changes.Set(lag)
	want := &pb.ChangeStatus{State: pb.ChangeStatus_PENDING, LaggingEnvoys: lag.Envoys[:93], LaggingEnvoyCount: 5000}
	err := operator.wait(someChange, nil)
	fails(t, err, codes.DeadlineExceeded, "CHANGE_LAGGING", "edge-0092 yet, nor by 4907 more")
	equal(t, detail[*pb.ChangeStatus](err), want)
	equal(t, detail[*pb.ChangeStatus](operator.rest("POST /v1/changes:wait", `{"change_token": "`+someChange+`"}`).err()), want)

	got := new(pb.ChangeStatus)
	check(protojson.Unmarshal([]byte(operator.rest("GET /v1/changes:status?change_token="+someChange, "").body), got))
	equal(t, got, want)
	equal(t, operator.asTenant(acme).changeStatus(someChange), &pb.ChangeStatus{State: pb.ChangeStatus_PENDING})
}
