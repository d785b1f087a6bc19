package admin_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
)

// uploads returns the domains that have an uploaded certificate, live or deleted, by its serial number.
func (c *client) uploads() map[string]*pb.Domain {
	found := make(map[string]*pb.Domain)
	for _, tenant := range must(c.ListTenants(c.ctx, new(pb.ListTenantsRequest))).GetTenants() {
		for _, d := range must(c.ListDomains(c.ctx, &pb.ListDomainsRequest{Parent: tenant.GetName(), ShowDeleted: true, PageSize: 1000})).GetDomains() {
			if d.GetCertificate().GetSource() == pb.Certificate_UPLOADED {
				found[d.GetCertificate().GetSerialNumber()] = d
			}
		}
	}
	return found
}

// destroys reports whether a request says in so many words that a key is to go: by a purge, by the
// forced deletion of a tenant, or by naming a domain's certificate as what is to be replaced.
func destroys(req proto.Message) (says bool) {
	check(protorange.Range(req.ProtoReflect(), func(v protopath.Values) error {
		if field := v.Index(-1).Step.FieldDescriptor(); field != nil {
			says = says || field.Name() == "purge" || field.Name() == "certificate_upload" ||
				field.FullName() == "shingle.v1.DeleteTenantRequest.force" ||
				(field.Name() == "paths" || field.Name() == "update_fields") && strings.Contains(fmt.Sprint(req), "certificate_upload")
		}
		return nil
	}))
	return says
}

func TestNoCallsButAPurgeLoseAnUploadedKey(t *testing.T) {
	t.Parallel()
	const rounds, calls = 3, 500
	hosts := []string{"shop.example.com", "www.example.com", "*.example.com"}
	g := &admintest.Generator{
		IDs: map[string][]string{"tenants": {"acme", "acme", "globex", "globex", "-"}, "sites": {"web"}, "versions": {"1"}, "domains": hosts, "tokens": {"none"}},
		Strings: map[string][]string{
			"site": {"tenants/*/sites/web"}, "tenant": {acme, globex}, "tenant_id": {"acme", "globex"}, "site_id": {"web"}, "domain_id": hosts, "hostname": hosts,
		},
		Samples: []proto.Message{site("https://app.example.net").GetConfig()},
	}
	var writes []admintest.Method
	for _, m := range admintest.Methods() {
		if m.Input().Fields().ByName("validate_only") != nil {
			writes = append(writes, m)
		}
	}
	restored := 0
	for seed := range uint64(rounds) {
		g.Rand = rand.New(rand.NewPCG(seed, 0))
		operator := start(t)
		callers := []*client{operator, operator, operator.asProvisioner(), operator.asTenant(acme), operator.asTenant(globex)}
		kept, revision := operator.uploads(), operator.revision()
		for range calls {
			m := writes[g.Rand.IntN(len(writes))]
			req := g.Request(m)
			if g.Rand.IntN(8) == 0 {
				operator.uploadSomewhere(g.Rand, hosts)
			} else if !destroys(req) {
				if _, err := callers[g.Rand.IntN(len(callers))].send(m, req, g.Rand.IntN(2) == 0); status.Code(err) == codes.Internal {
					t.Errorf("%s %v: %v", m.Name(), req, err)
				}
			}
			if now := operator.revision(); now != revision {
				before := kept
				kept, revision = operator.uploads(), now
				for serial, d := range before {
					if kept[serial] == nil {
						t.Fatalf("with seed %d, %s %v lost the upload of %s", seed, m.Name(), req, d.GetName())
					}
				}
			}
		}
		restored += operator.restoreEach(kept)
	}
	if restored == 0 {
		t.Error("no domain with an upload was ever deleted")
	}
}

// uploadSomewhere adds a domain with a new key, unless its tenant has one of that name.
func (c *client) uploadSomewhere(r *rand.Rand, hosts []string) {
	tenant, host := []string{acme, globex}[r.IntN(2)], hosts[r.IntN(len(hosts))]
	c.mend(tenant)
	_, _ = c.addDomain(tenant, host, &pb.Domain{Site: tenant + "/sites/web", Vouched: r.IntN(2) == 0, CertificateUpload: upload(pairFor(c.tb, host))})
}

// mend gives a tenant back what random calls may have taken from it.
func (c *client) mend(tenant string) {
	must(c.UpdateTenant(c.ctx, &pb.UpdateTenantRequest{Tenant: &pb.Tenant{Name: tenant}, UpdateMask: mask("suspended", "suspended_status", "quota"), AllowMissing: true}))
	web := site("https://app.example.net")
	web.Name = tenant + "/sites/web"
	must(c.UpdateSite(c.ctx, &pb.UpdateSiteRequest{Site: web, AllowMissing: true}))
}

// restoreEach restores in a dry run every deleted domain among some, and says how many there were.
// What stands in a domain's way is deleted first, as the error tells an operator to.
func (c *client) restoreEach(domains map[string]*pb.Domain) (n int) {
	for serial, d := range domains {
		if d.GetState() != pb.Domain_DELETED {
			continue
		}
		tenant, _, _ := strings.Cut(d.GetName(), "/domains/")
		c.mend(tenant)
		for _, rival := range []string{acme, globex} {
			_, _ = c.DeleteDomain(c.ctx, &pb.DeleteDomainRequest{Name: rival + "/domains/" + d.GetHostname()}) // there may be none
		}
		req := &pb.UndeleteDomainRequest{Name: d.GetName(), Uid: d.GetUid(), ValidateOnly: true}
		if d.GetSite() != "" {
			req.Site = tenant + "/sites/web"
		}
		back, err := c.UndeleteDomain(c.ctx, req)
		if err != nil || back.GetCertificate().GetSerialNumber() != serial {
			c.tb.Errorf("restore %s with the certificate %s: got %v, %v", d.GetName(), serial, back.GetCertificate(), err)
		}
		n++
	}
	return n
}
