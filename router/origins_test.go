package router_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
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
		w.WatchTable(w.entry(names[0]).Table)
		w.Changes()
		report(origin.Resolution{Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.1")}})
		if changes := w.Changes(); len(changes.Names) > 0 || len(changes.Tables) != 1 {
			t.Errorf("the first addresses changed %d names and %d route tables", len(changes.Names), len(changes.Tables))
		}
		entry := w.routes(names[0])
		cluster, located := entry.Site.Clusters[0], entry.Located
		for _, addresses := range [][]netip.Addr{{netip.MustParseAddr("192.0.2.2")}, {}} {
			report(origin.Resolution{Addresses: addresses})
			if c := w.Changes(); len(c.Names)+len(c.Tables) > 0 || !slices.Equal(c.Moved, []string{"app.test"}) || w.routes(names[0]).Site != entry.Site {
				t.Errorf("at %v: the site has changed, or the changes are %+v", addresses, c)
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
