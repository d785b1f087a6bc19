package admin_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

func (c *client) explain(url string) *pb.Explanation {
	return must(pb.NewExplainServiceClient(c.conn).ExplainUrl(c.ctx, &pb.ExplainUrlRequest{Url: url}))
}

// serve gives a tenant a domain that has a certificate.
func (c *client) serve(tenant, host, site string) {
	must(c.addDomain(tenant, host, &pb.Domain{Site: site, Vouched: true, CertificateUpload: upload(pairFor(c.tb, host))}))
}

func TestExplainTellsATenantNothingOfOthersOrOfTheFleet(t *testing.T) {
	operator := start(t)
	c, provisioner := operator.asTenant(acme), operator.asProvisioner()
	must(operator.addDomain(acme, "claimed.example.com", &pb.Domain{Site: acmeWeb}))
	hosts := []string{"served.example.com", "pending.example.com", "deleted.example.com", "a.wild.example.com", "claimed.example.com"}
	before := make(map[string]*pb.Explanation)
	for _, host := range hosts {
		before[host] = c.explain(host)
	}
	equal(t, before["served.example.com"].GetOutcome(), pb.Explanation_NO_DOMAIN)
	equal(t, before["claimed.example.com"].GetOutcome(), pb.Explanation_PENDING_VERIFICATION)

	for _, host := range []string{"served.example.com", "deleted.example.com", "*.wild.example.com", "claimed.example.com"} {
		operator.serve(globex, host, globexWeb)
	}
	must(operator.addDomain(globex, "pending.example.com", &pb.Domain{Site: globexWeb}))
	must(operator.DeleteDomain(operator.ctx, &pb.DeleteDomainRequest{Name: globex + "/domains/deleted.example.com"}))
	for _, host := range hosts {
		equal(t, c.explain(host), before[host])
	}
	equal(t, operator.explain("pending.example.com").GetDomain().GetName(), globex+"/domains/pending.example.com")

	must(operator.editSite(&pb.Site{Name: globexWeb, Shared: true}, "shared"))
	operator.serve(acme, "shop.example.com", globexWeb)
	operator.writesNothing(func() {
		e := c.explain("shop.example.com")
		equal(t, e.GetOutcome(), pb.Explanation_SHARED_SITE)
		equal(t, e.GetSiteVersion(), 0)
		equal(t, e.GetOrigins(), nil)
		equal(t, e.GetEnvoys(), nil)
		e = provisioner.explain("shop.example.com")
		equal(t, e.GetOrigins()[0].GetUrls(), []string{"https://app.example.net"})
		equal(t, e.GetEnvoys().GetIds(), []string{"envoy-1"})
	})

	operator.serve(acme, "*.example.com", acmeWeb)
	equal(t, c.explain("other.example.com").GetOutcome(), pb.Explanation_FORWARDED)
	shadowed := c.explain("served.example.com")
	equal(t, shadowed.GetOutcome(), pb.Explanation_NO_DOMAIN)
	equal(t, shadowed.GetDomain(), nil)
}

func TestExplainSaysWhyANameIsNotServedYet(t *testing.T) {
	c := start(t)
	must(c.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))
	must(c.addDomain(acme, "*.new.example.com", vouchedOn(acmeWeb)))
	must(c.addDomain(acme, "*.claimed.example.com", &pb.Domain{Site: acmeWeb}))
	c.serve(globex, "*.example.com", globexWeb) // which lends to no other tenant
	equal(t, c.explain("shop.example.com").GetOutcome(), pb.Explanation_PENDING_CERTIFICATE)
	equal(t, c.explain("a.new.example.com").GetOutcome(), pb.Explanation_PENDING_CERTIFICATE)
	equal(t, c.explain("a.claimed.example.com").GetOutcome(), pb.Explanation_PENDING_VERIFICATION)
}

func TestExplainFollowsTheVersionThatIsServed(t *testing.T) {
	c := start(t)
	raw := site("https://raw.example.net")
	raw.Config.Envoy = must(structpb.NewStruct(map[string]any{"include_request_attempt_count": true}))
	must(c.CreateSite(c.ctx, &pb.CreateSiteRequest{Parent: acme, SiteId: "raw", Site: raw}))
	raw.Name = acmeWeb
	must(c.editSite(raw, "config"))
	c.serve(acme, "shop.example.com", acmeWeb)
	c.serve(acme, "raw.example.com", acme+"/sites/raw")

	e := c.explain("shop.example.com")
	equal(t, e.GetSiteVersion(), 2)
	equal(t, e.GetUncertain(), true)
	contains(t, strings.Join(e.GetNotes(), "\n"), "no Envoy has tried version 2", "raw Envoy fields")

	c.server.Judge(t, "acme", "web", &model.Rejection{Reason: "no"})
	c.server.Judge(t, "acme", "raw", &model.Rejection{Reason: "no"})
	e = c.explain("shop.example.com")
	equal(t, e.GetSiteVersion(), 1)
	equal(t, e.GetUncertain(), false)
	equal(t, e.GetOrigins()[0].GetUrls(), []string{"https://app.example.net"})
	equal(t, c.explain("raw.example.com").GetOutcome(), pb.Explanation_NO_GOOD_VERSION)
}

func TestExplainSaysThatACertificateHasEnded(t *testing.T) {
	var later atomic.Bool
	c := start(t, func(config *admin.Config) {
		config.Now = func() time.Time {
			if later.Load() {
				return time.Now().AddDate(50, 0, 0)
			}
			return time.Now()
		}
	})
	c.serve(acme, "*.example.com", acmeWeb)
	must(c.addDomain(acme, "borrower.example.com", vouchedOn(acmeWeb)))
	equal(t, c.explain("shop.example.com").GetNotes(), nil)
	later.Store(true)
	for _, host := range []string{"shop.example.com", "borrower.example.com"} {
		contains(t, strings.Join(c.explain(host).GetNotes(), "\n"), "the certificate has expired")
	}
}

type crowd struct{ admintest.Cluster }

func (crowd) Holding(context.Context, hostname.Name) model.Holding {
	held := model.Holding{Incomplete: true}
	for i := range 500 {
		held.Envoys = append(held.Envoys, fmt.Sprint(i))
	}
	return held
}

func TestExplainBoundsWhatItTakesAndGives(t *testing.T) {
	c := start(t, func(config *admin.Config) { config.Cluster = crowd{} })
	held := c.explain("shop.example.com").GetEnvoys()
	equal(t, fmt.Sprint(len(held.GetIds()), held.GetCount(), held.GetIncomplete()), "100 500 true")
	equal[any](t, c.rest("POST /v1/urls:explain", `{"url": "shop.example.com"}`).object()["outcome"], "NO_DOMAIN")
	invalid(t, c.rest("POST /v1/urls:explain", `{"url": "ftp://a.example", "method": "a b", "headers": {"Host": "a"}, "tenant": "acme"}`).err(),
		"url", "method", "headers", "tenant")
}
