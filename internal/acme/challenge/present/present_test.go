package present_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/acme/challenge"
	"github.com/shingle-proxy/shingle/internal/acme/challenge/present"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/issuingdb"
	"github.com/shingle-proxy/shingle/store/storetest"
)

var (
	shop  = hostname.MustParse("shop.example.com")
	other = hostname.MustParse("other.example.com")
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// routers notes what it is asked to wait for.
type routers struct {
	waits []model.Change
	err   error
}

func (r *routers) Wait(_ context.Context, change model.Change) error {
	r.waits = append(r.waits, change)
	return r.err
}

func stored(t *testing.T, f *storetest.Fixture, key model.Key) (record *model.Challenges) {
	t.Helper()
	must(t, f.View(t.Context(), func(tx *store.Tx) (err error) {
		record, err = issuingdb.Challenges(tx, key)
		return err
	}))
	return record
}

func TestAnAnswerIsStoredOnceAwaitedAndClearedWithoutTrace(t *testing.T) {
	t.Parallel()
	f, r := storetest.New(t), new(routers)
	empty := len(f.Dump(t))
	p, answer, key := present.New(f.Store, r), challenge.HTTP01(shop, "t", "t.key"), model.ChallengesKey("shop.example.com/t")
	must(t, p.Present(t.Context(), answer))
	r.err = new(model.LagError)
	if err := p.Present(t.Context(), answer); !errors.Is(err, r.err) {
		t.Errorf("with a router that lags, got %v", err)
	}
	record := stored(t, f, key)
	if want := (model.Change{Key: key, Position: record.GetMeta().Position()}); len(record.GetAnswers()) != 1 || r.waits[1] != want {
		t.Errorf("stored %v, and waited for %v", record, r.waits)
	}
	for range 2 {
		must(t, present.New(f.Replica(), r).Clear(t.Context(), answer))
	}
	if keys := f.Dump(t); len(keys) != empty {
		t.Errorf("%d keys are left over", len(keys)-empty)
	}
}

func TestAnswersAreBoundedAndAbandonedOnesMakeRoom(t *testing.T) {
	t.Parallel()
	f := storetest.New(t)
	p, key := present.New(f.Store, new(routers)), model.ChallengesKey("shop.example.com/t")
	if err := p.Present(t.Context(), challenge.HTTP01(shop, "t", strings.Repeat("x", 2000))); err == nil {
		t.Error("a huge answer is taken")
	}
	var err error
	for i := 0; err == nil && i < 200; i++ {
		err = p.Present(t.Context(), challenge.HTTP01(shop, "t", fmt.Sprint(i)))
	}
	if !errors.Is(err, present.ErrBusy) {
		t.Fatalf("after many answers, got %v", err)
	}
	f.Write(t, func(tx *store.Tx) error {
		record, err := issuingdb.Challenges(tx, key)
		must(t, err)
		for _, a := range record.GetAnswers()[1:] {
			a.ExpireUnix -= 2 * int64(present.Life.Seconds())
		}
		return issuingdb.PutChallenges(tx, record)
	})
	must(t, p.Present(t.Context(), challenge.HTTP01(shop, "t", "new")))
	var values []string
	for _, a := range stored(t, f, key).GetAnswers() {
		values = append(values, a.GetValue())
	}
	if !slices.Equal(values, []string{"0", "new"}) {
		t.Errorf("the answers are %v", values)
	}
}

func TestAProbesReplyIsGoodForNothingElse(t *testing.T) {
	t.Parallel()
	f, r := storetest.New(t), new(routers)
	p := present.New(f.Store, r)
	earlier, err := p.Probe(t.Context(), shop)
	must(t, err)
	key := stored(t, f, model.ProbeKey).GetProbeKey()
	probe, err := p.Probe(t.Context(), shop)
	must(t, err)
	if len(r.waits) != 1 || len(key) != 32 {
		t.Errorf("two probes made %d waits, and a key of %d bytes", len(r.waits), len(key))
	}

	reply := func(key []byte, name hostname.Name, to challenge.Probe, overHTTPS bool) string {
		body, _ := challenge.ProbeReply(key, name, strings.TrimPrefix(to.Path(), model.ChallengePath), overHTTPS)
		return body
	}
	for _, want := range []bool{false, true} {
		body := reply(key, shop, probe, want)
		if got, ok := probe.Verify([]byte(body)); !ok || got != want || len(body) > challenge.MaxProbeReply {
			t.Errorf("the reply %q gives %t, %t", body, got, ok)
		}
	}
	for what, body := range map[string]string{
		"nothing":               "",
		"the path":              probe.Path(),
		"another deployment's":  reply([]byte("another key"), shop, probe, false),
		"that for another name": reply(key, other, probe, false),
		"an earlier one":        reply(key, shop, earlier, false),
		"one with a new scheme": strings.Replace(reply(key, shop, probe, false), "http", "https", 1),
	} {
		if _, ok := probe.Verify([]byte(body)); ok {
			t.Errorf("%s passes for the reply", what)
		}
	}
}
