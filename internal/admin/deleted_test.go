package admin_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership"
)

func (c *client) deleteDomain(name string) *pb.Domain {
	return must(c.DeleteDomain(c.ctx, &pb.DeleteDomainRequest{Name: name}))
}

func (c *client) undelete(name string) (*pb.Domain, error) {
	return c.UndeleteDomain(c.ctx, &pb.UndeleteDomainRequest{Name: name})
}

func (c *client) deletedDomains(parent string) []string {
	return names(must(c.ListDomains(c.ctx, &pb.ListDomainsRequest{Parent: parent, ShowDeleted: true, Filter: "state = DELETED", PageSize: 1000})).GetDomains())
}

func TestADeletedDomainBlocksNothingAndIsRestoredAsItWas(t *testing.T) {
	c := start(t)
	must(c.editTenant(&pb.Tenant{Name: acme, Quota: &pb.Quota{Domains: proto.Int32(1)}}))
	want := certified(t, acmeWeb, "shop.example.com")
	want.Metadata = map[string]string{"plan": "gold"}
	before, cursor := must(c.addDomain(acme, "shop.example.com", want)), c.now()
	deleted := c.deleteDomain(shop)
	equal(t, deleted.GetState(), pb.Domain_DELETED)
	equal(t, deleted.GetPurgeTime().AsTime().Sub(deleted.GetDeleteTime().AsTime()), 7*24*time.Hour)
	equal(t, must(c.GetDomain(c.ctx, &pb.GetDomainRequest{Name: shop, ShowDeleted: true})), deleted)
	fails(t, errOf(c.domain(shop)), codes.NotFound, "NOT_FOUND")
	fails(t, errOf(c.undelete("tenants/-/domains/shop.example.com")), codes.FailedPrecondition, "AMBIGUOUS_TENANT")
	fails(t, errOf(c.undelete(movedShop)), codes.NotFound, "NOT_FOUND", "no deleted domain")

	other := must(c.addDomain(acme, "other.example.com", vouchedOn(acmeWeb)))
	fails(t, errOf(c.undelete(shop)), codes.ResourceExhausted, "QUOTA_EXCEEDED")
	c.deleteDomain(other.GetName())
	must(c.addDomain(globex, "shop.example.com", vouchedOn(globexWeb)))
	fails(t, errOf(c.undelete(shop)), codes.AlreadyExists, "ALREADY_EXISTS", "another tenant")
	must(c.editDomain(&pb.Domain{Name: movedShop}, "vouched")) // a pending claim is in nobody's way
	must(c.DeleteSite(c.ctx, &pb.DeleteSiteRequest{Name: acmeWeb}))
	fails(t, errOf(c.undelete(shop)), codes.FailedPrecondition, "NO_SUCH_SITE", "site: ", "name one")

	blog := must(c.CreateSite(c.ctx, &pb.CreateSiteRequest{Parent: acme, SiteId: "blog", Site: site("https://app.example.net")})).GetName()
	req := &pb.UndeleteDomainRequest{Name: shop, Site: blog, Etag: "stale"}
	fails(t, errOf(c.UndeleteDomain(c.ctx, req)), codes.Aborted, "STALE_ETAG")
	req.Etag, req.ValidateOnly = deleted.GetEtag(), true
	c.writesNothing(func() { must(c.UndeleteDomain(c.ctx, req)) })
	req.ValidateOnly = false
	restored := must(c.UndeleteDomain(c.ctx, req))
	before.Site, before.UpdateTime, before.Etag, before.ChangeToken = blog, restored.GetUpdateTime(), restored.GetEtag(), restored.GetChangeToken()
	equal(t, restored, before)
	equal(t, must(c.domain(shop)), restored)
	equal(t, story(c.events(&pb.ListEventsRequest{Parent: acme, Resource: shop, After: cursor})), []string{
		"DELETED " + shop, "STOPPED_SERVING " + shop, "UNDELETED " + shop + " site", "WENT_LIVE " + shop,
	})
	fails(t, errOf(c.undelete(shop)), codes.NotFound, "NOT_FOUND")
}

func TestATenantRestoresNoProofAndNothingThatThePlatformDeleted(t *testing.T) {
	operator := start(t)
	c := operator.asTenant(acme)
	before := must(operator.addDomain(acme, "shop.example.com", certified(t, acmeWeb, "shop.example.com")))
	c.deleteDomain(shop)
	restored := must(c.undelete("tenants/-/domains/shop.example.com"))
	equal(t, []any{restored.GetState(), restored.GetVouched(), restored.GetCertificate()}, []any{pb.Domain_PENDING_VERIFICATION, false, before.GetCertificate()})

	must(operator.addDomain(acme, "*.example.com", vouchedOn(acmeWeb)))
	c.deleteDomain(shop)
	restored = must(c.undelete(shop))
	equal(t, []any{restored.GetState(), restored.GetProof()}, []any{pb.Domain_ACTIVE, pb.Domain_OWN_WILDCARD})

	c.deleteDomain(shop)
	strict := operator.server.Replica(t, func(c *admin.Config) { c.Reserved = ownership.Reserved{hostname.MustParse("shop.example.com")} })
	fails(t, errOf(connect(t, strict, c.secret).undelete(shop)), codes.InvalidArgument, "INVALID_FIELD", "reserved")
	must(c.undelete(shop))

	operator.deleteDomain(shop)
	fails(t, errOf(c.undelete(shop)), codes.PermissionDenied, "WRONG_ROLE", "the platform deleted")
	must(operator.editDomain(&pb.Domain{Name: acmeWildcard, Shared: true}))
	operator.deleteDomain(acmeWildcard)
	fails(t, errOf(operator.asProvisioner().undelete(acmeWildcard)), codes.PermissionDenied, "WRONG_ROLE", "shared")
	fails(t, errOf(c.DeleteDomain(c.ctx, &pb.DeleteDomainRequest{Name: acmeWildcard, Purge: true})), codes.PermissionDenied, "WRONG_ROLE", "the platform deleted")
	platform := operator.asProvisioner()
	fails(t, errOf(platform.DeleteDomain(platform.ctx, &pb.DeleteDomainRequest{Name: acmeWildcard, Purge: true})), codes.PermissionDenied, "WRONG_ROLE", "shared")
}

func TestAddingANameAgainDoesNotLoseTheDeletedOne(t *testing.T) {
	operator := start(t)
	c := operator.asTenant(acme)
	must(operator.editTenant(&pb.Tenant{Name: acme, Quota: &pb.Quota{Domains: proto.Int32(1)}}))
	first := must(operator.addDomain(acme, "shop.example.com", certified(t, acmeWeb, "shop.example.com")))
	c.deleteDomain(shop)
	second, cursor := must(c.addDomain(acme, "shop.example.com", &pb.Domain{Site: acmeWeb})), c.now()
	equal(t, c.deleteDomain(shop).GetPurgeTime(), nil)
	third := must(operator.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))
	restored := must(c.undelete(shop))
	equal(t, []any{restored.GetUid(), restored.GetCertificate(), restored.GetState()}, []any{first.GetUid(), first.GetCertificate(), pb.Domain_ACTIVE})
	equal(t, c.domainCount(acme), 1)

	c.deleteDomain(shop)
	fourth := must(operator.addDomain(acme, "shop.example.com", certified(t, acmeWeb, "shop.example.com")))
	fails(t, errOf(c.undelete(shop)), codes.AlreadyExists, "ALREADY_EXISTS", "has a certificate")
	c.deleteDomain(shop)

	nth := map[string]int{first.GetUid(): 1, second.GetUid(): 2, third.GetUid(): 3, fourth.GetUid(): 4}
	var got []string
	for _, e := range c.eventsAfter(cursor) {
		got = append(got, fmt.Sprint(e.GetAction(), " ", nth[e.GetResourceUids()[0]]))
	}
	equal(t, got, []string{
		"DELETED 2", "PURGED 2", "CREATED 3", "DELETED 3", "UNDELETED 1", "WENT_LIVE 1", "DELETED 1", "STOPPED_SERVING 1",
		"CREATED 4", "WENT_LIVE 4", "DELETED 4", "STOPPED_SERVING 4",
	})
}

func TestATenantRestoresAClaimWhoeverServesTheName(t *testing.T) {
	operator := start(t)
	c := operator.asTenant(acme)
	must(operator.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))
	c.deleteDomain(shop)
	theirs := must(operator.addDomain(globex, "shop.example.com", vouchedOn(globexWeb)))
	equal(t, must(c.undelete(shop)).GetState(), pb.Domain_PENDING_VERIFICATION)
	equal(t, must(operator.domain(movedShop)), theirs)
}

func TestATenantKeepsTwiceItsQuotaAndCannotDislodgeWhatThePlatformDeleted(t *testing.T) {
	operator := start(t)
	c := operator.asTenant(acme)
	must(operator.editTenant(&pb.Tenant{Name: acme, Quota: &pb.Quota{Domains: proto.Int32(1)}}))
	before := must(operator.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))
	operator.deleteDomain(shop)
	fails(t, errOf(c.DeleteDomain(c.ctx, &pb.DeleteDomainRequest{Name: shop, Purge: true})), codes.PermissionDenied, "WRONG_ROLE", "cannot purge")
	for _, purge := range []bool{false, true} { // the second purges the first, which is kept for its key
		must(c.addDomain(acme, "shop.example.com", &pb.Domain{Site: acmeWeb, CertificateUpload: chained(t, "shop.example.com")}))
		must(c.DeleteDomain(c.ctx, &pb.DeleteDomainRequest{Name: shop, Purge: purge}))
	}
	for i := range 5 {
		c.deleteDomain(must(c.addDomain(acme, fmt.Sprintf("d%d.example.com", i), &pb.Domain{Site: acmeWeb})).GetName())
	}
	equal(t, c.deletedDomains(acme), []string{acme + "/domains/d3.example.com", acme + "/domains/d4.example.com", shop})
	equal(t, must(operator.undelete(shop)).GetUid(), before.GetUid())
}

func TestARestoreMakesNoRedirectLoop(t *testing.T) {
	c := start(t)
	must(c.addDomain(acme, "shop.example.com", &pb.Domain{Vouched: true, Redirect: &pb.DomainRedirect{Hostname: "www.example.com"}}))
	c.deleteDomain(shop)
	must(c.addDomain(acme, "www.example.com", &pb.Domain{Vouched: true, Redirect: &pb.DomainRedirect{Hostname: "shop.example.com"}}))
	fails(t, errOf(c.undelete(shop)), codes.FailedPrecondition, "REDIRECT_LOOP")
}

func TestAPurgeLeavesNothingToRestore(t *testing.T) {
	c := start(t)
	add := func() { must(c.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb))) }
	purge := &pb.DeleteDomainRequest{Name: shop, Purge: true}
	cursor := c.now()
	for _, live := range []bool{true, false} {
		add()
		c.deleteDomain(shop)
		if live {
			add()
		}
		equal(t, must(c.DeleteDomain(c.ctx, purge)).GetPurgeTime(), nil)
		equal(t, c.deletedDomains(acme), nil)
	}
	created, deleted, purged := "CREATED "+shop, "DELETED "+shop, "PURGED "+shop
	equal(t, story(c.eventsAfter(cursor)), []string{created, deleted, created, deleted, purged, purged, created, deleted, purged})
	fails(t, errOf(c.DeleteDomain(c.ctx, purge)), codes.NotFound, "NOT_FOUND")
	purge.AllowMissing = true
	must(c.DeleteDomain(c.ctx, purge))
	purge.Name = "tenants/-/domains/shop.example.com"
	fails(t, errOf(c.DeleteDomain(c.ctx, purge)), codes.FailedPrecondition, "AMBIGUOUS_TENANT")
}

func TestDeletedDomainsAreListedFirstPageByPage(t *testing.T) {
	c := start(t)
	var deleted, live []string
	for i := range 7 {
		d := must(c.addDomain(acme, fmt.Sprintf("d%d.example.com", i), vouchedOn(acmeWeb)))
		if i < 4 {
			deleted = append(deleted, c.deleteDomain(d.GetName()).GetName())
		} else {
			live = append(live, d.GetName())
		}
	}
	must(c.addDomain(globex, "shop.example.com", vouchedOn(globexWeb)))
	c.deleteDomain(movedShop)
	for size := range int32(5) {
		var all []*pb.Domain
		req := &pb.ListDomainsRequest{Parent: acme, ShowDeleted: true, PageSize: size}
		for more := true; more; more = req.GetPageToken() != "" {
			page := must(c.ListDomains(c.ctx, req))
			all, req.PageToken = append(all, page.GetDomains()...), page.GetNextPageToken()
		}
		equal(t, [][]string{names(all[:4]), names(all[4:])}, [][]string{deleted, live})
	}
	equal(t, c.deletedDomains(everyTenant), append(slices.Clone(deleted), movedShop))
	equal(t, c.asTenant(globex).deletedDomains(everyTenant), []string{movedShop})
	equal(t, names(must(c.ListDomains(c.ctx, &pb.ListDomainsRequest{Parent: everyTenant})).GetDomains()), live)
}
