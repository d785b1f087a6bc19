package router_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/site/origin"
)

func TestNewAddressesTouchOnlyTheCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		shared := site("acme", "http://app.test")
		r.put(shared, domain("acme", wildcard))
		var names []string
		for i := range 300 {
			names = append(names, fmt.Sprintf("%d%s", i, wildcard[1:]))
		}
		w := r.watch(names...)
		r.settle()
		synctest.Wait()
		report := r.reports["app.test"]
		report(origin.Resolution{Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.1")}})
		atOnce := len(w.Changed())
		if err := r.Sync(t.Context(), model.Position{}); err != nil {
			t.Fatal(err)
		}
		if later := len(w.Changed()); later == 0 || atOnce+later != len(names) {
			t.Errorf("the first addresses reached %d hosts at once and %d later, want all %d, in batches", atOnce, later, len(names))
		}

		w.Moved()
		entry := w.entry(names[0])
		cluster, located := entry.Site.Clusters[0], entry.Located
		for _, addresses := range [][]netip.Addr{{netip.MustParseAddr("192.0.2.2")}, {}} {
			report(origin.Resolution{Addresses: addresses})
			if changed, moved := w.Changed(), w.Moved(); len(changed) > 0 || !slices.Equal(moved, []string{"app.test"}) || w.entry(names[0]).Site != entry.Site {
				t.Errorf("at %v: %d hosts have changed, or the site has, and %v have moved", addresses, len(changed), moved)
			}
			want := render.NewSite(shared.GetConfig(), render.Network{Addresses: map[string][]netip.Addr{"app.test": addresses}}).Clusters[0]
			cluster, located = w.Locate(cluster, located)
			if cluster.Hash != want.Hash || cluster.Unresolved {
				t.Errorf("the cluster is not at %v", addresses)
			}
		}
		for _, name := range names {
			w.Unwatch(hostname.MustParse(name))
		}
	})
}
