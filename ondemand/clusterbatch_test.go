package ondemand_test

import (
	"slices"
	"testing"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

// wide returns an entry whose clusters are so costly that only two make a batch.
func wide(siteDescription string) delta.Entry {
	entry := served(siteDescription, "wide", 0)
	for _, c := range entry.Site.Clusters {
		c.Cost = 400 << 10
	}
	return entry
}

func TestAVisitorDoesNotWaitForAllOfAnotherSitesClusters(t *testing.T) {
	w := newWorld(t)
	w.source.set("wide.test", wide("a+b+c+d+e+f+g"))
	w.source.set("small.test", served("x", "two", 1))
	w.connect()
	for range 3 {
		exchange(t, w)
	}
	w.up = append(w.up, w.envoy.Need(render.SecretType, "wide.test")...)
	exchange(t, w)
	w.up = append(w.up, w.envoy.Need(render.SecretType, "small.test")...)

	type held struct{ clusters, hosts int }
	var got []held
	for range 8 {
		exchange(t, w)
		got = append(got, held{len(w.envoy.Listed(render.ClusterType)), len(w.envoy.Listed(render.HostType))})
	}
	// The small site's host comes at once, beside the second batch, and the wide one's with its last.
	got = slices.Compact(got)
	if want := []held{{2, 0}, {5, 1}, {7, 1}, {8, 2}}; !slices.Equal(got, want) {
		t.Errorf("Envoy's clusters and hosts went %v, want %v", got, want)
	}
}
