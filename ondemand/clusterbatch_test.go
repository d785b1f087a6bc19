package ondemand_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

func TestAVisitorDoesNotWaitForAllOfAnotherSitesClusters(t *testing.T) {
	w := newWorld(t)
	w.source.set("wide.test", served("a+b+c+d+e+f+g/wide", "one", 1))
	w.source.set("small.test", served("x", "two", 1))
	w.start()
	w.handshake("wide.test")
	w.exchange()
	w.handshake("small.test")

	type held struct{ clusters, stubs int }
	var got []held
	for range 8 {
		w.exchange()
		got = append(got, held{len(w.envoy.Listed(render.ClusterType)) - 2, len(w.envoy.Stubs())})
	}
	// The small site's stub comes at once, beside the second batch, and the wide one's with its last.
	got = slices.Compact(got)
	if want := []held{{2, 0}, {5, 1}, {7, 1}, {8, 2}}; !slices.Equal(got, want) {
		t.Errorf("Envoy's clusters and stubs went %v, want %v", got, want)
	}
}

func TestLargeSitesTakeTurns(t *testing.T) {
	w := newWorld(t)
	names := []string{"one.test", "two.test", "three.test"}
	for _, name := range names {
		origins := make([]string, 8)
		for i := range origins {
			origins[i] = fmt.Sprint(name[:3], i)
		}
		w.source.set(name, served(strings.Join(origins, "+")+"/wide", name[:3], 1))
	}
	w.start()
	for _, name := range names {
		w.handshake(name)
	}
	for round, held := 0, 1; len(w.envoy.Stubs()) < len(names); round++ {
		w.exchange()
		now := len(w.envoy.Listed(render.ClusterType))
		if now > held+2 || round == 50 {
			t.Fatalf("in round %d Envoy's clusters went from %d to %d, and it has the stubs %v", round, held, now, w.envoy.Stubs())
		}
		if len(w.envoy.Stubs()) > 0 && now < 20 {
			t.Fatalf("one site has loaded while there are only %d clusters, so the others have had no turn", now)
		}
		held = now
	}
}

func TestAFirstCertificateWaitsForTheStubThatServesIt(t *testing.T) {
	w := newWorld(t)
	w.source.set("new.test", delta.Entry{Known: true, Table: tableOf("pending"), Schemes: render.OnlyHTTP, Label: label, Position: at(1)})
	w.start()
	w.request("new.test")
	for range 8 {
		w.exchange()
	}
	name := hostname.MustParse("new.test")
	pending := w.envoy.Stub(name)

	w.source.set("new.test", served("x", "one", 2))
	w.handshake("new.test")
	for range 8 {
		if w.exchange(); w.envoy.Content[render.SecretType]["new.test"] != 0 && w.envoy.Stub(name) == pending {
			t.Fatal("the handshake goes on while the stub refuses HTTPS")
		}
	}
	if pending == 0 || w.envoy.Content[render.SecretType]["new.test"] == 0 {
		t.Errorf("Envoy has %v", w.envoy.Content)
	}
}
