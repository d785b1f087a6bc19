package store_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/storetest"
)

var nack = &model.Rejection{Envoy: "edge-1", Reason: "no such field"}

// A versioned is site acme/web, which starts at a good version 1.
type versioned struct {
	*storetest.Fixture
	t *testing.T
}

func newVersioned(t *testing.T) versioned {
	t.Helper()
	return versioned{withTenants(t, "acme"), t}
}

func (v versioned) site() *model.Site { return v.Site(v.t, "acme", "web") }

// edit writes a new version.
func (v versioned) edit(raw bool) {
	s := v.site()
	s.Config = &shinglev1.SiteConfig{Origins: map[string]*shinglev1.Origin{"app": {Url: fmt.Sprintf("https://v%d.example.net", s.GetVersion()+1)}}}
	if raw {
		s.Config.Envoy = &structpb.Struct{Fields: map[string]*structpb.Value{"raw": structpb.NewBoolValue(true)}}
	}
	v.Write(v.t, func(tx *store.Tx) error {
		tx.SetAuthor("alice")
		return sitedb.Put(tx, s)
	})
}

func (v versioned) hear(n int64, rejection *model.Rejection) {
	s := v.site()
	v.Hear(v.t, model.Version{Key: s.Key(), UID: s.GetMeta().GetUid(), Number: n}, rejection)
}

func (v versioned) history() (history []*model.HistoryEntry) {
	must(v.t, v.View(v.t.Context(), func(tx *store.Tx) (err error) {
		history, err = sitedb.History(tx, v.site())
		return err
	}))
	return history
}

func (v versioned) want(version, lastGood int64) {
	v.t.Helper()
	if s := v.site(); s.GetVersion() != version || s.GetLastGood().GetVersion() != lastGood {
		v.t.Fatalf("got version %d after good version %d, want %d after %d", s.GetVersion(), s.GetLastGood().GetVersion(), version, lastGood)
	}
}

func storedVersions(t *testing.T, f *storetest.Fixture) int {
	t.Helper()
	return len(slices.DeleteFunc(slices.Collect(maps.Keys(f.Dump(t))), func(key string) bool { return !strings.HasPrefix(key, "history/") }))
}

func wantNoWrite(t *testing.T, f *storetest.Fixture, what string, do func()) {
	t.Helper()
	revision := func() int64 {
		resp, err := f.Etcd.Get(t.Context(), "anything")
		must(t, err)
		return resp.Header.GetRevision()
	}
	before := revision()
	do()
	if revision() != before {
		t.Errorf("%s wrote to etcd", what)
	}
}

func TestOnlyAChangeOfConfigMakesAVersion(t *testing.T) {
	v := newVersioned(t)
	v.edit(true)
	v.hear(2, nack)
	s := v.site()
	s.Shared, s.Version, s.Trial, s.LastGood = true, 77, new(model.Trial), nil
	v.Write(t, func(tx *store.Tx) error { return sitedb.Put(tx, s) })
	v.want(2, 1)
	if history := v.history(); !v.site().Current().Withheld() || len(history) != 2 || history[0].GetAuthor() != "alice" || history[0].GetCreateUnixMilli() == 0 {
		t.Errorf("the site is %v with history %v", v.site(), history)
	}
}

func TestLastGoodVersionOutlivesAnyNumberOfBadOnes(t *testing.T) {
	v := newVersioned(t)
	const last = sitedb.MaxHistory + 5
	for n := int64(2); n <= last; n++ {
		v.edit(true)
		v.hear(n, nack)
	}
	v.want(last, 1)
	if history := v.history(); len(history) != sitedb.MaxHistory+1 || history[sitedb.MaxHistory].GetVersion().GetVersion() != 1 {
		t.Errorf("the history is %v", history)
	}
	wantError(t, v.View(t.Context(), func(tx *store.Tx) error {
		_, err := sitedb.Version(tx, v.site(), 2)
		return err
	}), store.ErrNotFound, "has no version 2; it is at version 25")

	v.edit(false)
	v.edit(false)
	v.want(last+2, last+1)
	if n := storedVersions(t, v.Fixture); n != sitedb.MaxHistory {
		t.Errorf("%d versions are stored", n)
	}
}

func TestLateVerdictsMoveTheLastGoodVersion(t *testing.T) {
	v := newVersioned(t)
	for range 3 {
		v.edit(true)
	}
	v.want(4, 1)
	v.hear(3, nil)
	v.want(4, 3)
	v.hear(2, nil)
	v.want(4, 3)
}

func TestOneOddEnvoyTakesNoOtherBack(t *testing.T) {
	v := newVersioned(t)
	v.hear(1, nack)
	v.edit(true)
	v.want(2, 1) // as there is no other
	v.hear(2, nil)
	v.hear(2, nack)
	v.edit(true)
	v.want(3, 2) // as another Envoy has accepted it

	v.edit(false)
	v.edit(false)
	v.want(5, 4)
	v.hear(4, nack)
	v.edit(true)
	v.hear(6, nack)
	v.hear(5, nack)
	v.want(6, 5) // as every Envoy is being given it
}

func TestHistoryGoesWithItsSite(t *testing.T) {
	v := newVersioned(t)
	v.edit(true)
	former := v.site()
	v.Write(t, func(tx *store.Tx) error {
		must(t, deleteSite("acme", "web")(tx))
		return sitedb.Put(tx, &model.Site{Tenant: "acme", Id: "web"})
	})
	v.want(1, 0)
	if n := storedVersions(t, v.Fixture); n != 1 {
		t.Errorf("%d versions are stored", n)
	}
	wantNoWrite(t, v.Fixture, "a verdict on the former site", func() {
		v.Hear(t, model.Version{Key: former.Key(), UID: former.GetMeta().GetUid(), Number: 1}, nack)
	})
}

func TestVerdictThatIsNoNewsWritesNothing(t *testing.T) {
	v := newVersioned(t)
	v.edit(true)
	before := v.site().GetMeta()
	v.hear(2, nil)
	wantNoWrite(t, v.Fixture, "a second acceptance", func() { v.hear(2, nil) })
	v.hear(2, nack)
	wantNoWrite(t, v.Fixture, "a verdict after a rejection", func() {
		v.hear(2, &model.Rejection{Envoy: "edge-2"})
		v.hear(2, nil)
	})
	wantNoWrite(t, v.Fixture, "accepting a version with no raw fields", func() { v.hear(1, nil) })
	wantNoWrite(t, v.Fixture, "a verdict on nothing", func() {
		v.hear(3, nack)
		for _, key := range []model.Key{{}, model.TenantKey("acme"), model.SiteKey("acme", "gone"), {Kind: model.KindDomain, ID: shop}} {
			v.Hear(t, model.Version{Key: key}, nack)
		}
	})
	s := v.site()
	before.Revision = s.GetMeta().GetRevision()
	if !proto.Equal(before, s.GetMeta()) || !s.GetTrial().GetAccepted() || s.GetTrial().GetRejection().GetEnvoy() != "edge-1" {
		t.Errorf("the site is %v, and had %v", s, before)
	}
}

func TestDomainKeepsARejectionUntilItsNextWrite(t *testing.T) {
	f := withTenants(t, "acme")
	d := storetest.Domain("acme", shop)
	f.Put(t, d)
	first := model.Version{Key: d.Key(), UID: d.GetMeta().GetUid(), Number: 1}
	wantNoWrite(t, f, "an acceptance", func() { f.Hear(t, first, nil) })
	long := strings.Repeat("é", 1<<16)
	f.Hear(t, first, &model.Rejection{Envoy: "\xff" + long, Reason: long})
	wantNoWrite(t, f, "a second rejection", func() { f.Hear(t, first, nack) })

	d = f.Serving(t, shop)
	r := d.GetRejection()
	if len(r.GetEnvoy()) > 256 || len(r.GetReason()) > 2048 || !utf8.ValidString(r.GetReason()) || !strings.HasPrefix(r.GetReason(), "éé") ||
		r.GetUnixMilli() == 0 || d.GetMeta().GetGeneration() != 1 {
		t.Errorf("the domain is %v", d)
	}
	f.Put(t, d)
	wantNoWrite(t, f, "a rejection of an earlier generation", func() { f.Hear(t, first, nack) })
	if d := f.Serving(t, shop); d.GetRejection() != nil {
		t.Errorf("after a write, the domain is %v", d)
	}
}

func TestSiteAgreesWithItsHistory(t *testing.T) {
	v, r := newVersioned(t), rand.New(rand.NewPCG(1, 0))
	v.edit(true)
	for step := range 200 {
		if r.IntN(2) == 0 {
			v.edit(r.IntN(25) > 0)
		} else {
			v.hear(v.site().GetVersion()-r.Int64N(sitedb.MaxHistory+3), pick(r, nil, nack, nack, nack))
		}
		s, history := v.site(), v.history()
		// It falls back on a version of its history that some Envoy could take, and passes over none that is good.
		good := s.GetLastGood()
		i := slices.IndexFunc(history, func(e *model.HistoryEntry) bool { return e.GetVersion().GetVersion() == good.GetVersion() })
		if i < 1 || !proto.Equal(good.GetConfig(), history[i].GetVersion().GetConfig()) || !good.Supersedes(nil) ||
			slices.ContainsFunc(history[1:i], func(e *model.HistoryEntry) bool { return e.GetVersion().Good() }) ||
			!proto.Equal(s.Current(), history[0].GetVersion()) || storedVersions(t, v.Fixture) != len(history) {
			t.Fatalf("step %d: the site is %v with history %v", step, s, history)
		}
	}
}
