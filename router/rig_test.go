package router_test

import (
	"bytes"
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/ondemand"
	"github.com/shingle-proxy/shingle/ondemand/delta"
	"github.com/shingle-proxy/shingle/router"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a router, and the link and resolver behind it. Answers move only when
// the test delivers them.
type rig struct {
	*router.Router
	t   *testing.T
	log bytes.Buffer
	// panics has the keys and addresses on which the link and the resolver panic.
	panics map[any]bool

	records  map[model.Key]model.Record
	revision int64
	unheld   model.PartitionSet
	queue    []model.Answer

	mu         sync.Mutex
	subscribed map[model.Key]bool                 // true while an answer is due
	reports    map[string]func(origin.Resolution) // of the names being followed
}

// newRig returns a rig with tenants "acme" and "other", each with a site "web".
func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{t: t, records: map[model.Key]model.Record{}, subscribed: map[model.Key]bool{}, reports: map[string]func(origin.Resolution){}}
	r.Router = router.New(r, r, slog.New(slog.NewTextHandler(&r.log, nil)))
	r.put(chain, tenant("acme"), site("acme", "http://192.0.2.1"), tenant("other"), site("other", "http://192.0.2.2"))
	return r
}

func (r *rig) Subscribe(key model.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, ok := r.subscribed[key]; ok {
		r.t.Errorf("subscribed to %s twice", key)
	}
	r.subscribed[key] = true
	if r.panics[key] {
		panic("bad key")
	}
}

func (r *rig) Unsubscribe(key model.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, ok := r.subscribed[key]; !ok {
		r.t.Errorf("unsubscribed from %s without a subscription", key)
	}
	delete(r.subscribed, key)
}

func (r *rig) Reachable(p model.Partition) bool { return !r.unheld.Has(p) }

func (*rig) Wake() <-chan struct{} { return nil }

func (r *rig) Await(_ context.Context, p model.Position) error {
	for key, due := range r.subscribed {
		if due && p != (model.Position{}) {
			r.subscribed[key], r.queue = false, append(r.queue, r.answer(key))
		}
	}
	return nil
}

func (r *rig) Allows(addr netip.Addr, allowed []netip.Prefix) bool {
	if r.panics[addr] {
		panic("bad address")
	}
	return !addr.IsPrivate() || len(allowed) > 0
}

func (r *rig) Drain() (answers []model.Answer) {
	answers, r.queue = r.queue, nil
	return answers
}

func (r *rig) Follow(ctx context.Context, name string, allowed []netip.Prefix, report func(origin.Resolution)) {
	if len(allowed) > 0 {
		name += " in " + allowed[0].String()
	}
	r.mu.Lock()
	r.reports[name] = report
	r.mu.Unlock()
	<-ctx.Done()
	r.mu.Lock()
	delete(r.reports, name)
	r.mu.Unlock()
}

func (r *rig) put(records ...model.Record) {
	for _, record := range records {
		r.set(record.Key(), proto.CloneOf(record))
	}
}

// set writes a record, or deletes it if that is nil.
func (r *rig) set(key model.Key, record model.Record) {
	r.records[key] = record
	r.revision++
	if _, ok := r.subscribed[key]; ok {
		r.subscribed[key] = true
	}
}

func (r *rig) answer(key model.Key) model.Answer {
	return model.Answer{Key: key, Position: model.Position{Epoch: 1, Revision: r.revision}, Record: r.records[key], PrivateKey: certs.Key(key.ID)}
}

func (r *rig) deliver(answers ...model.Answer) {
	r.queue = answers
	if err := r.Sync(r.t.Context(), model.Position{}); err != nil {
		r.t.Fatal(err)
	}
}

// settle delivers answers, in no set order, until none is due but for the key withheld.
func (r *rig) settle(withheld ...model.Key) {
	for again := true; again; {
		again = false
		for key, due := range r.subscribed {
			if due && (len(withheld) == 0 || key != withheld[0]) {
				r.subscribed[key], again = false, true
				r.deliver(r.answer(key))
			}
		}
	}
}

func (r *rig) watch(names ...string) watcher {
	w := watcher{r.NewWatcher()}
	for _, name := range names {
		w.Watch(hostname.MustParse(name))
	}
	return w
}

type watcher struct{ ondemand.Watcher }

func (w watcher) entry(name string) delta.Entry { return w.Lookup(hostname.MustParse(name)) }

// routes returns what the route table of a name holds.
func (w watcher) routes(name string) delta.Routes {
	return w.Routes(w.entry(name).Table)
}

func (w watcher) fallback() delta.Routes { return w.Fallback(w.entry(app).Table) }

// An outcome is an entry by its content.
type outcome struct {
	Known         bool
	Table, Secret render.Hash
}

var cannotTell, notServed = outcome{}, outcome{Known: true}

func (w watcher) outcome(name string) outcome {
	e, site := w.entry(name), w.routes(name).Site
	if site == nil || e.Secret == nil { // a name with no certificate has only a page on plain HTTP
		return outcome{Known: e.Known && (e.Table == "" || site != nil)}
	}
	return outcome{e.Known, site.Table.Hash, e.Secret.Hash}
}

// served is the outcome of a tenant's site as it now is, with the certificate of lender.
func (r *rig) served(tenant, lender string) outcome {
	config := r.records[model.SiteKey(tenant, "web")].(*model.Site).GetConfig()
	bundle := certs.Bundle{Leaf: []byte(lender), Intermediates: chain.GetCertificates(), Key: certs.Key(lender)}
	return outcome{true, render.NewSite(config, render.Network{}).Table.Hash, render.Secret(bundle).Hash}
}

func (r *rig) want(w watcher, name string, want outcome) {
	r.t.Helper()
	if got := w.outcome(name); got != want {
		r.t.Errorf("%s: got %+v, want %+v", name, got, want)
	}
}

var chain = &model.Chain{Certificates: [][]byte{[]byte("intermediate")}}

func meta(id string) *model.Meta { return &model.Meta{Uid: uint64(len(id)), Generation: 1} }

func tenant(id string) *model.Tenant { return &model.Tenant{Meta: meta(id), Id: id} }

func site(tenant, url string) *model.Site {
	config := &shinglev1.SiteConfig{Origins: map[string]*shinglev1.Origin{"app": {Url: url}}}
	return &model.Site{Meta: meta(tenant), Tenant: tenant, Id: "web", Config: config}
}

// domain returns a domain on its tenant's site, with a certificate unless an option says otherwise.
func domain(tenant, name string, options ...func(*model.Domain)) *model.Domain {
	uid := meta(tenant).GetUid()
	d := &model.Domain{
		Hostname: name, Tenant: tenant, TenantUid: uid,
		Site:        &model.SiteRef{Tenant: tenant, Id: "web", Uid: uid, Generation: 1},
		Certificate: &model.Certificate{Leaf: []byte(name), ChainId: chain.Key().ID},
	}
	for _, option := range options {
		option(d)
	}
	return d
}

func noCertificate(d *model.Domain) { d.Certificate = nil }
func noSite(d *model.Domain)        { d.Site = nil }
func shared(d *model.Domain)        { d.Shared = true }
