package ondemand_test

import (
	"slices"
	"testing"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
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
		got = append(got, held{len(w.envoy.Listed(render.ClusterType)) - 1, len(w.envoy.Stubs())})
	}
	// The small site's stub comes at once, beside the second batch, and the wide one's with its last.
	got = slices.Compact(got)
	if want := []held{{2, 0}, {5, 1}, {7, 1}, {8, 2}}; !slices.Equal(got, want) {
		t.Errorf("Envoy's clusters and stubs went %v, want %v", got, want)
	}
}
