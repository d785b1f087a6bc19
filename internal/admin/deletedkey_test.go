package admin_test

import (
	"fmt"
	"testing"

	"google.golang.org/grpc/codes"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
)

func TestDeletingANameAgainErasesNoUploadedKey(t *testing.T) {
	t.Parallel()
	c := start(t)
	var deleted []*pb.Domain
	for range 8 {
		must(c.addDomain(acme, "shop.example.com", certified(t, acmeWeb, "shop.example.com")))
		deleted = append(deleted, c.deleteDomain(shop))
	}
	equal(t, must(c.GetDomain(c.ctx, &pb.GetDomainRequest{Name: shop, ShowDeleted: true})).GetUid(), deleted[7].GetUid())
	restored := must(c.UndeleteDomain(c.ctx, &pb.UndeleteDomainRequest{Name: shop, Uid: deleted[0].GetUid()}))
	equal(t, restored.GetCertificate(), deleted[0].GetCertificate())
	c.deleteDomain(shop)

	must(c.addDomain(acme, "shop.example.com", certified(t, acmeWeb, "shop.example.com")))
	fails(t, errOf(c.DeleteDomain(c.ctx, &pb.DeleteDomainRequest{Name: shop})), codes.ResourceExhausted, "LIMIT_REACHED", "purge")
	must(c.DeleteDomain(c.ctx, &pb.DeleteDomainRequest{Name: shop, Purge: true}))
	equal(t, c.deletedDomains(acme), nil)
}

func TestAClaimThatGivesWayToAMoveCanBeRestored(t *testing.T) {
	t.Parallel()
	c := start(t)
	must(c.addDomain(acme, "shop.example.com", certified(t, acmeWeb, "shop.example.com")))
	claim := must(c.addDomain(globex, "shop.example.com", &pb.Domain{Site: globexWeb, CertificateUpload: chained(t, "shop.example.com")}))
	must(c.MoveDomain(c.ctx, toGlobex(shop)))
	c.deleteDomain(movedShop)
	restored := must(c.UndeleteDomain(c.ctx, &pb.UndeleteDomainRequest{Name: movedShop, Uid: claim.GetUid()}))
	equal(t, restored.GetCertificate(), claim.GetCertificate())
}

func TestAllTheDomainsOfASiteThatIsDeletedByForceCanBeRestored(t *testing.T) {
	t.Parallel()
	const domains = 60
	operator := start(t, func(c *admin.Config) { c.Retention.DeletedPerTenant = domains / 3 })
	for tenant, c := range map[string]*client{acme: operator, globex: operator.asTenant(globex)} {
		var entries []*pb.Entry
		for i := range domains {
			entries = append(entries, domainEntry(tenant, fmt.Sprintf("d%d.example.com", i), &pb.Domain{Site: tenant + "/sites/web"}))
		}
		c.bring(entries...)
		must(c.DeleteSite(c.ctx, &pb.DeleteSiteRequest{Name: tenant + "/sites/web", Force: true}))
		equal(t, len(c.deletedDomains(tenant)), domains)
	}
}

func TestOnlyForceDeletesATenantWithADeletedUpload(t *testing.T) {
	t.Parallel()
	c := start(t)
	must(c.addDomain(acme, "shop.example.com", certified(t, acmeWeb, "shop.example.com")))
	must(c.DeleteSite(c.ctx, &pb.DeleteSiteRequest{Name: acmeWeb, Force: true}))
	fails(t, errOf(c.DeleteTenant(c.ctx, &pb.DeleteTenantRequest{Name: acme})), codes.FailedPrecondition, "IN_USE", "shop.example.com", "force")
	must(c.DeleteTenant(c.ctx, &pb.DeleteTenantRequest{Name: acme, Force: true}))
}

func TestATenantsRestoreDoesNotBringBackMetadataThatThePlatformHasReplaced(t *testing.T) {
	t.Parallel()
	operator := start(t)
	c := operator.asTenant(acme)
	for i, then := range []func(name string){
		func(string) {},
		func(name string) { c.deleteDomain(name) },
		func(name string) { operator.deleteDomain(name) },
	} {
		host := fmt.Sprintf("d%d.example.com", i)
		pro := certified(t, acmeWeb, host)
		pro.Metadata = map[string]string{"plan": "pro"}
		name := must(operator.addDomain(acme, host, pro)).GetName()
		c.deleteDomain(name)
		must(c.addDomain(acme, host, &pb.Domain{Site: acmeWeb})) // which does not clear it either
		then(name)
		equal(t, must(c.undelete(name)).GetMetadata(), pro.GetMetadata())
		c.deleteDomain(name)

		free := must(operator.addDomain(acme, host, &pb.Domain{Site: acmeWeb, Metadata: map[string]string{"plan": "free"}}))
		then(name)
		restored := must(c.undelete(name))
		equal(t, restored.GetMetadata(), free.GetMetadata())
		equal(t, restored.GetCertificate().GetSource(), pb.Certificate_UPLOADED)
	}
}
