package ownership

import (
	"testing"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

const stale = pb.Problem_FRESH_PROOF_REQUIRED

// refresh sets the record that a claim is asked for, beside any others given.
func (r *rig) refresh(tenant, name string, others ...string) {
	r.t.Helper()
	r.expect(tenant, name, pending, stale)
	_, problems := r.domain(tenant, name)
	txt := problems[0].GetExpected()[0]
	r.dns.Set(txt.GetName(), append(others, "TXT "+txt.GetValue())...)
}

func (r *rig) suspend(tenant string, suspended bool) {
	r.store.Write(r.t, func(tx *store.Tx) error {
		t, err := tenantdb.Get(tx, tenant)
		r.must(err)
		t.Suspended = suspended
		return tenantdb.Put(tx, t)
	})
}

func TestAnOldRecordDoesNotTakeANameWhoseCNAMEIsHidden(t *testing.T) {
	r := newRig(t)
	r.dns.Set("_shingle.example.com", r.txt("globex"))
	r.dns.Set(shop, "A 127.0.0.1")
	r.dns.Set(wild, "A 127.0.0.1")
	r.hold("acme", shop, byCNAME)
	r.claim("globex", shop)
	r.expect("globex", shop, pending, stale)
	r.claim("globex", wild)
	r.expect("globex", wild, byTXT)
	r.expect("acme", shop, byCNAME)
	r.store.Delete(t, "globex", wild)

	r.refresh("globex", shop)
	r.expect("globex", shop, byTXT)

	// The record that won the name does not win it a second time.
	r.dns.Set("_shingle.example.com")
	r.dns.Set(shop, r.cname("acme"))
	r.refresh("acme", shop, r.takeovers(shop)...)
	r.expect("acme", shop, byCNAME)
	r.dns.Set("_shingle.example.com", r.txt("globex"))
	r.dns.Set(shop, "A 127.0.0.1")
	r.expect("globex", shop, pending, stale)
}

// takeovers returns the record by which globex has won name from acme.
func (r *rig) takeovers(name string) []string {
	winner, _ := r.domain("globex", name)
	loser, _ := r.domain("acme", name)
	_, value := takeoverToken(winner, loser).TXT(hostname.MustParse(name))
	return []string{"TXT " + value}
}

func TestACNAMEIsFreshOnlyIfItHasReplacedTheHolders(t *testing.T) {
	r := newRig(t)
	r.hold("acme", shop, byCNAME)
	r.claim("globex", shop)
	r.dns.Set(wild, r.cname("globex"))
	r.expect("globex", shop, pending, stale)
	r.dns.Set(wild)
	r.dns.Set(shop, r.cname("globex"))
	r.expect("globex", shop, byCNAME)

	const www = "www.example.com"
	r.hold("acme", www, byTXT)
	r.claim("globex", www)
	r.dns.Set(www, r.cname("globex"))
	r.expect("globex", www, pending, stale)
}

func TestANameBeneathAnothersWildcardNeedsARecordOfItsOwn(t *testing.T) {
	r := newRig(t)
	r.hold("globex", wild, pb.Domain_VOUCHED)
	r.claim("acme", shop)
	r.dns.Set(wild, r.cname("acme"))
	r.expect("acme", shop, pending, stale)
	r.dns.Set(wild, r.cname("globex"))
	r.dns.Set("_shingle.example.com", r.txt("acme"))
	r.expect("acme", shop, pending, stale)
	r.dns.Set(shop, r.cname("acme"))
	r.expect("acme", shop, byCNAME)
}

func TestASuspendedTenantWinsAndOrdersNothing(t *testing.T) {
	const www = "www.example.com"
	r := newRig(t)
	r.hold("acme", shop, byCNAME)
	r.hold("acme", www, byCNAME)
	r.hold("globex", wild, byTXT)
	r.claim("globex", shop)
	r.dns.Set(shop, r.cname("globex"))
	r.dns.Set(www, r.cname("globex"))
	r.suspend("globex", true)
	r.expect("globex", shop, pending)
	r.expect("acme", www, byCNAME)
	p, err := r.Confirm(t.Context(), "globex", hostname.MustParse(wild))
	r.must(err)
	if p.GetCode() != pb.Problem_TENANT_SUSPENDED {
		t.Errorf("an order is answered with {%v}", p)
	}

	r.suspend("globex", false)
	r.expect("globex", shop, pb.Domain_CNAME_RECORD)
	r.expect("acme", www, pending, pb.Problem_PROOF_WRONG)
}
