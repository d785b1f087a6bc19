package admin_test

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"

	"google.golang.org/genproto/googleapis/api/annotations"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
)

// varied gives acme resources in every state that the API can bring about, with a value in each
// field that only some roles may write. It returns their names.
func varied(c *client, dns *dnstest.Server) []string {
	plan := map[string]string{"plan": "pro"}
	must(c.editTenant(&pb.Tenant{Name: acme, DisplayName: "Acme", Metadata: plan, Quota: limits("writes-per-minute=unlimited")}))
	ranged, shared, raw := routed("https://app.example.net", 3), site("https://app.example.net"), site("https://app.example.net")
	ranged.Name, ranged.AllowedOriginRanges, shared.Shared = "", []string{"10.0.0.0/8"}, true
	raw.Config.Envoy = must(structpb.NewStruct(map[string]any{"per_request_buffer_limit_bytes": 1000}))
	for id, s := range map[string]*pb.Site{"ranged": ranged, "shared": shared, "raw": raw} {
		must(c.CreateSite(c.ctx, &pb.CreateSiteRequest{Parent: acme, SiteId: id, Site: s}))
	}

	c.provedByCNAME(dns, acme)
	handedOver := certified(c.tb, acmeWeb, "handed.example.com")
	handedOver.HandOver = true
	for host, d := range map[string]*pb.Domain{
		"vouched.example.com": {Site: acmeWeb, Vouched: true, Metadata: plan}, "pending.example.com": {Site: acmeWeb},
		"txt.example.org": {Site: acmeWeb}, "handed.example.com": handedOver, "*.own.example": vouchedOn(acmeWeb),
		"example.com":      {Redirect: &pb.DomainRedirect{Hostname: "vouched.example.com", Status: 301}, Vouched: true},
		"*.common.example": {Vouched: true, Shared: true, CertificateOnly: true, CertificateUpload: upload(pairFor(c.tb, "*.common.example"))},
	} {
		if added := must(c.addDomain(acme, host, d)); host == "txt.example.org" {
			setRecord(dns, added.GetDnsRecords(), "TXT")
			must(c.checkDomain(added.GetName()))
		}
	}
	must(c.addDomain(acme, "a.own.example", &pb.Domain{Site: acmeWeb}))
	moved := must(c.addDomain(globex, "moved.example.net", &pb.Domain{Site: globexWeb}))
	setRecord(dns, moved.GetDnsRecords(), "CNAME")
	must(c.checkDomain(moved.GetName()))
	must(c.MoveDomain(c.ctx, &pb.MoveDomainRequest{Name: moved.GetName(), DestinationTenant: acme, DestinationSite: acmeWeb}))

	domains, proofs := must(c.ListDomains(c.ctx, &pb.ListDomainsRequest{Parent: acme})).GetDomains(), make(map[pb.Domain_Proof]bool)
	for _, d := range domains {
		proofs[d.GetProof()] = true
	}
	equal(c.tb, len(proofs), len(pb.Domain_Proof_name))
	hook := must(c.asTenant(acme).addHook(acme, "crm", "https://crm.example.net", "site.*", "domain.created"))
	must(c.editTenant(&pb.Tenant{Name: globex, Suspended: true, SuspendedStatus: 402}))
	return append(append(names(domains), names(must(c.ListSites(c.ctx, &pb.ListSitesRequest{Parent: acme})).GetSites())...), acme, globex, hook.GetName())
}

// An update is a method that writes a resource, and the method that reads it.
type update struct{ get, put admintest.Method }

// updates returns every method that has an update_mask.
func updates() (all []update) {
	byName := make(map[protoreflect.Name]admintest.Method)
	for _, m := range admintest.Methods() {
		byName[m.Name()] = m
	}
	for _, m := range admintest.Methods() {
		if m.Input().Fields().ByName("update_mask") != nil {
			all = append(all, update{byName["Get"+m.Output().Name()], m})
		}
	}
	return all
}

func set(m proto.Message, field protoreflect.Name, v protoreflect.Value) {
	m.ProtoReflect().Set(m.ProtoReflect().Descriptor().Fields().ByName(field), v)
}

// masks returns the ways to say which fields of a resource are meant: none, all, and each alone.
// A field that is only for input is never read, so to name it is to ask that it be cleared.
func masks(resource protoreflect.MessageDescriptor) [][]string {
	all := [][]string{nil, {"*"}}
	for i := range resource.Fields().Len() {
		field := resource.Fields().Get(i)
		behaviors := proto.GetExtension(field.Options(), annotations.E_FieldBehavior).([]annotations.FieldBehavior)
		if !slices.Contains(behaviors, annotations.FieldBehavior_INPUT_ONLY) {
			all = append(all, []string{field.TextName()})
		}
	}
	return all
}

func TestAResourceThatIsReadAndSentBackChangesNothing(t *testing.T) {
	t.Parallel()
	dns := dnstest.New(t)
	operator := start(t, admintest.Checking(t, dns, firstEdge))
	resources := varied(operator, dns)
	roles := map[string]*client{"operator": operator, "provisioner": operator.asProvisioner(), "tenant": operator.asTenant(acme)}
	equal(t, len(roles), len(pb.Token_Role_name)-2) // all but the viewer, which sends nothing back

	for _, u := range updates() {
		collection, sent := strings.ToLower(string(u.put.Output().Name()))+"s", 0
		for _, name := range resources {
			if parts := strings.Split(name, "/"); parts[len(parts)-2] != collection {
				continue
			}
			for role, c := range roles {
				for _, overREST := range []bool{false, true} {
					sent += c.sendBack(u, name, overREST)
					if t.Failed() {
						t.Fatalf("after the %s sent back %s (over REST: %t)", role, name, overREST)
					}
				}
			}
		}
		if sent == 0 {
			t.Errorf("%s was never called; add its resources to varied", u.put.Name())
		}
	}
}

// sendBack reads a resource and writes it with each mask. It returns how many writes were accepted.
func (c *client) sendBack(u update, name string, overREST bool) (accepted int) {
	get, resource := u.get.NewRequest(), u.get.NewReply()
	set(get, "name", protoreflect.ValueOfString(name))
	text, err := c.send(u.get, get, overREST)
	if status.Code(err) == codes.PermissionDenied { // it is another tenant's
		return 0
	}
	check(err)
	check(protojson.Unmarshal([]byte(text), resource))

	for _, paths := range masks(u.put.Output()) {
		put := u.put.NewRequest()
		set(put, u.put.Input().Fields().Get(0).Name(), protoreflect.ValueOfMessage(resource.ProtoReflect()))
		if paths != nil {
			set(put, "update_mask", protoreflect.ValueOfMessage(mask(paths...).ProtoReflect()))
		}
		c.writesNothing(func() { _, err = c.send(u.put, put, overREST) })
		switch code := status.Code(err); {
		case err == nil:
			accepted++
		case code == codes.PermissionDenied: // the role may not edit this resource at all
		case code != codes.InvalidArgument || paths == nil || paths[0] == "*": // a mask may not name every field
			c.tb.Errorf("with the mask %q: %v", paths, err)
		}
	}
	return accepted
}
