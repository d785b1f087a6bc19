package ownership

import (
	"errors"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

func (r *rig) move(name, to string) {
	r.store.Write(r.t, func(tx *store.Tx) error {
		old, err := domaindb.Serving(tx, hostname.MustParse(name))
		r.must(err)
		wildcard, err := domaindb.Wildcard(tx, hostname.MustParse(name))
		tenant, err2 := tenantdb.Get(tx, to)
		next := proto.CloneOf(old)
		next.Tenant, next.TenantUid, next.Site = to, tenant.GetMeta().GetUid(), &model.SiteRef{Tenant: to, Id: "web"}
		PassProof(old, wildcard, next)
		return errors.Join(err, err2, domaindb.Move(tx, old, next))
	})
}

func TestAMovedNameIsKeptByItsOldTenantsRecordUntilItsOwnerRemovesThat(t *testing.T) {
	r := newRig(t)
	r.store.AddTenant(t, "initech")
	r.store.AddTenant(t, "buyer")
	r.dns.Set(wild, "A 127.0.0.1")
	r.dns.Set("_shingle.example.com", r.txt("acme"), r.txt("buyer"))
	r.hold("acme", wild, byTXT)
	r.hold("acme", shop, byWildcard)
	r.move(shop, "initech")
	r.move(shop, "globex")
	r.expect("globex", shop, pb.Domain_MOVED) // beneath the old tenant's wildcard
	r.claim("acme", shop)
	r.expect("acme", shop, pending, pb.Problem_VOUCHING_REQUIRED)
	r.claim("buyer", shop)
	r.expect("buyer", shop, pending, pb.Problem_NAME_IN_USE)
	r.dns.Set("_shingle.example.com", r.txt("buyer"))
	r.refresh("buyer", shop)
	r.expect("buyer", shop, byTXT)
}

func TestTheOldTenantOfAMovedWildcardCannotTakeTheNamesThatItProves(t *testing.T) {
	r := newRig(t)
	r.dns.Set(wild, "A 127.0.0.1")
	r.dns.Set("_shingle.example.com", r.txt("acme"))
	r.hold("acme", wild, byTXT)
	r.move(wild, "globex")
	r.hold("globex", shop, byWildcard)
	for _, name := range []string{wild, shop} {
		r.claim("acme", name)
		r.expect("acme", name, pending, pb.Problem_VOUCHING_REQUIRED)
	}
}

func TestAMoveKeepsTheOperatorsWordAndRemembersFewTenants(t *testing.T) {
	d := &model.Domain{TenantUid: 1, Proof: byTXT}
	for uid := range uint64(3 * maxMoves) {
		next := &model.Domain{TenantUid: uid + 2}
		PassProof(d, nil, next)
		d = next
	}
	if from := d.GetMovedFrom(); len(from) != maxMoves || from[maxMoves-1] != d.GetTenantUid()-1 {
		t.Errorf("it came from %v", from)
	}
	d.Proof = pb.Domain_VOUCHED
	next := &model.Domain{TenantUid: 1}
	PassProof(d, nil, next)
	if next.GetProof() != pb.Domain_VOUCHED {
		t.Errorf("the proof is %v", next.GetProof())
	}
}
