package ownership

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/storetest"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

const shop = "shop.example.com"

// A rig is a verifier over a real store, which has the tenants acme and globex.
type rig struct {
	*Verifier
	t     *testing.T
	store *storetest.Fixture
	dns   *dnstest.Server
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{t: t, store: storetest.New(t), dns: dnstest.New(t)}
	checker, err := dnscheck.New(dnscheck.Config{Resolver: r.dns.Resolver(), Edge: dnscheck.Edge{
		Target: hostname.MustParse("edge.platform.test"), Addresses: []netip.Addr{netip.MustParseAddr("127.0.0.1")},
	}})
	r.must(err)
	checker.Origins = origin.Policy{Allow: origin.Loopback()}
	r.Verifier = &Verifier{Store: r.store.Store, DNS: checker, Schedule: DefaultSchedule, Log: slog.New(slog.NewTextHandler(t.Output(), nil))}
	r.dns.Set("*.edge.platform.test", "A 127.0.0.1")
	r.store.AddTenant(t, "acme")
	r.store.AddTenant(t, "globex")
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) view(fn func(*store.Tx) error) {
	r.t.Helper()
	r.must(r.store.View(r.t.Context(), fn))
}

// claim stores a pending claim.
func (r *rig) claim(tenant, name string) { r.hold(tenant, name, pending) }

// hold stores a domain with a proof that DNS need not have.
func (r *rig) hold(tenant, name string, proof pb.Domain_Proof) {
	d := storetest.Domain(tenant, name)
	d.Proof = proof
	r.store.Put(r.t, d)
}

func (r *rig) token(tenant string) (token dnscheck.Token) {
	r.view(func(tx *store.Tx) error {
		t, err := tenantdb.Get(tx, tenant)
		token = dnscheck.NewToken(tx.UID(), t.GetMeta().GetUid())
		return err
	})
	return token
}

func (r *rig) cname(tenant string) string { return "CNAME " + r.token(tenant).Target(r.DNS.Target) }
func (r *rig) txt(tenant string) string   { return "TXT shingle-tenant=" + string(r.token(tenant)) }

func (r *rig) domain(tenant, name string) (d *model.Domain, problems []*pb.Problem) {
	r.t.Helper()
	r.view(func(tx *store.Tx) (err error) {
		d, err = domaindb.Get(tx, tenant, hostname.MustParse(name))
		if err != nil {
			return err
		}
		status, err := domaindb.Status(tx, d)
		if err == nil {
			problems, err = r.Problems(tx, d, status)
		}
		return err
	})
	return d, problems
}

func (r *rig) is(tenant, name string, proof pb.Domain_Proof, codes ...pb.Problem_Code) bool {
	d, problems := r.domain(tenant, name)
	return d.GetProof() == proof && slices.EqualFunc(problems, codes, func(p *pb.Problem, code pb.Problem_Code) bool { return p.GetCode() == code })
}

// expect checks a claim on request, and compares what comes of it.
func (r *rig) expect(tenant, name string, proof pb.Domain_Proof, codes ...pb.Problem_Code) {
	r.t.Helper()
	r.must(r.Check(r.t.Context(), tenant, hostname.MustParse(name)))
	if !r.is(tenant, name, proof, codes...) {
		d, problems := r.domain(tenant, name)
		r.t.Fatalf("%s of %s has %v and %v, want %v and %v", name, tenant, d.GetProof(), problems, proof, codes)
	}
}

// look checks a claim of acme's as the background work would.
func (r *rig) look(name string, why occasion) {
	r.t.Helper()
	r.must(r.check(r.t.Context(), "acme", hostname.MustParse(name), why))
}

func (r *rig) revision() (revision int64) {
	r.view(func(tx *store.Tx) error { revision = tx.Position().Revision; return nil })
	return revision
}

// stored counts the keys of a class.
func (r *rig) stored(class string) (n int) {
	for key := range r.store.Dump(r.t) {
		if strings.HasPrefix(key, class+"/") {
			n++
		}
	}
	return n
}

func (r *rig) await(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("it never came about that %s", what)
		}
	}
}

// A holder stands in for a shard.
type holder struct {
	duties  atomic.Pointer[model.PartitionSet]
	serving []*model.Domain
}

func (h *holder) Duties() model.PartitionSet { return *h.duties.Load() }

func (h *holder) Domains(p model.Partition) ([]*model.Domain, error) {
	return slices.DeleteFunc(slices.Clone(h.serving), func(d *model.Domain) bool { return d.Key().Partition() != p }), nil
}

func partitionsOf(names ...string) (set model.PartitionSet) {
	for _, name := range names {
		set.Add(model.PartitionOf(name))
	}
	return set
}

// run starts the background work.
func (r *rig) run(duties model.PartitionSet, serving ...*model.Domain) *holder {
	h := &holder{serving: serving}
	h.duties.Store(&duties)
	ctx, stop := context.WithCancel(r.t.Context())
	done := make(chan struct{})
	go func() { defer close(done); r.Run(ctx, h) }()
	r.t.Cleanup(func() { stop(); <-done })
	return h
}
