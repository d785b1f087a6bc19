package herald

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"testing"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/eventlog"
	"github.com/shingle-proxy/shingle/store/storetest"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

const shop = "shop.example.com"

// A rig is a herald whose copy has one partition, and lags until it is awaited.
type rig struct {
	Copy
	*storetest.Fixture
	t      *testing.T
	herald *herald
	names  []string
	copied []*model.Domain
}

func newRig(t *testing.T, names ...string) *rig {
	t.Helper()
	r := &rig{Fixture: storetest.New(t), t: t, names: names}
	r.herald = &herald{store: r.Store, copy: r, log: slog.New(slog.NewTextHandler(t.Output(), nil))}
	r.AddTenant(t, "acme")
	return r
}

func (r *rig) Await(context.Context, model.Position) error {
	r.catchUp()
	return nil
}

func (r *rig) catchUp() {
	r.copied = nil
	for _, name := range r.names {
		r.copied = append(r.copied, r.Serving(r.t, name))
	}
}

func (r *rig) suspend(suspended bool) {
	r.Write(r.t, func(tx *store.Tx) error {
		tenant, err := tenantdb.Get(tx, "acme")
		if err != nil {
			return err
		}
		tenant.Suspended = suspended
		return tenantdb.Put(tx, tenant)
	})
}

// rewrite changes a record, and announces nothing.
func (r *rig) rewrite(name string, change func(*model.Domain)) {
	d := r.Serving(r.t, name)
	change(d)
	r.Write(r.t, func(tx *store.Tx) error { return store.Annotate(tx, d.Key(), d) })
}

// expect has the herald make a round, and compares the events of that round, once for each domain.
func (r *rig) expect(want ...pb.Event_Action) {
	r.t.Helper()
	var before eventlog.Cursor
	r.Write(r.t, func(tx *store.Tx) (err error) { before, err = eventlog.End(tx); return err })
	r.herald.heedStir(r.t.Context())
	r.herald.visit(r.t.Context(), 0, slices.Clone(r.copied), nil)
	var page eventlog.Page
	r.Write(r.t, func(tx *store.Tx) (err error) { page, err = eventlog.Read(tx, before); return err })
	var got []pb.Event_Action
	for _, e := range page.Events {
		for range e.GetResources() {
			got = append(got, e.GetAction())
		}
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("the events are %v, want %v", got, want)
	}
}

func TestACopyThatLagsLosesNoEvent(t *testing.T) {
	t.Parallel()
	r := newRig(t, shop)
	r.Upload(t, storetest.Domain("acme", shop), storetest.Bundle(t, shop))
	r.catchUp()
	r.suspend(true)
	r.expect(pb.Event_STOPPED_SERVING)
	r.suspend(false) // while the copy still says that the domain is live
	r.expect(pb.Event_WENT_LIVE)
}

func TestABorrowerOfAnEarlierReleaseIsSaidToStopWithItsWildcard(t *testing.T) {
	t.Parallel()
	const wildcard = "*.example.com"
	r := newRig(t, shop)
	r.Upload(t, storetest.Domain("acme", wildcard), storetest.Bundle(t, wildcard))
	r.Put(t, storetest.Domain("acme", shop))
	r.rewrite(shop, func(d *model.Domain) { d.Announced = nil })
	r.catchUp()
	r.expect()
	r.Delete(t, "acme", wildcard)
	r.catchUp()
	r.expect(pb.Event_STOPPED_SERVING)
}

func TestLargeCertificatesHoldUpNoEvent(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for i := range batch {
		name := "d" + strconv.Itoa(i) + ".example.com"
		r.Upload(t, storetest.Domain("acme", name), storetest.Bundle(t, name))
		r.rewrite(name, func(d *model.Domain) { d.Certificate.Leaf = make([]byte, 52<<10) }) // as much as a leaf and metadata can take
		r.names = append(r.names, name)
	}
	r.catchUp()
	r.suspend(true)
	r.expect(slices.Repeat([]pb.Event_Action{pb.Event_STOPPED_SERVING}, batch)...)
}
