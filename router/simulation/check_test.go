package simulation

import (
	"maps"
	"math"
	"slices"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/ondemand/envoymodel"
)

// A resource is a secret, or a stub together with the route table that it leads to.
type resource struct{ typeURL, name string }

// floors has, for each record, the oldest write that can account for what a resource
// has been for as long as Envoy has held it.
type floors map[model.Key]int64

func (e *envoy) holdings() map[resource]render.Hash {
	held := make(map[resource]render.Hash)
	for name, hash := range e.Content[render.SecretType] {
		held[resource{render.SecretType, name}] = hash
	}
	for _, name := range e.Stubs() {
		if site := e.site(name); site != 0 {
			held[resource{render.HostType, name.String()}] = site
		}
	}
	return held
}

// pending is the table of a name that has no certificate, which serves no site.
var pending = render.Policies{}.Pending().Table.Hash

func (e *envoy) site(name hostname.Name) render.Hash {
	if table := e.Routes(name); table != pending {
		return table
	}
	return 0
}

// checkProgress fails if any resource has gone back, if only by being removed.
func (e *envoy) checkProgress(before map[resource]render.Hash) {
	now := e.holdings()
	for r := range before {
		if now[r] == 0 {
			e.account(r, before[r], 0)
			delete(e.floors, r)
		}
	}
	for r, hash := range now {
		if hash != before[r] {
			e.account(r, before[r], hash)
		}
	}
}

// account looks for versions of the records that give r its new content, none older
// than its floor, and raises the floors to the oldest that do. Partitions move on
// independently, so they need not have been in the store at one time.
func (e *envoy) account(r resource, was, is render.Hash) {
	s := e.w.store
	if e.floors[r] == nil {
		e.floors[r] = floors{}
	}
	floor, content := e.floors[r], s.byHash[is]
	exactKey, aboveKey := keysOf(r.name)
	oldestExact, oldestAbove := int64(math.MaxInt64), int64(math.MaxInt64)
	for _, exact := range s.since(exactKey, floor[exactKey]) {
		for _, above := range s.since(aboveKey, floor[aboveKey]) {
			site, secret := join(exact, above)
			if secret == is || is != 0 && site == content.key && content.revision >= floor[site] {
				oldestExact, oldestAbove = min(oldestExact, exact.revision), min(oldestAbove, above.revision)
			}
		}
	}
	if oldestExact == math.MaxInt64 {
		e.w.Fatalf("%s went back from %s to %s, having reached %v", r.name, s.describe(was), s.describe(is), floor)
	}
	floor[exactKey], floor[aboveKey] = oldestExact, oldestAbove
	if is != 0 {
		floor[content.key] = content.revision
	}
}

// checkAtRest compares Envoy with a rebuild from the store.
func (e *envoy) checkAtRest() {
	s := e.w.store
	for _, typeURL := range envoymodel.Types {
		if waiting := e.Waiting[typeURL]; len(waiting) > 0 {
			e.w.Fatalf("left waiting: %v", waiting)
		}
	}
	wanted := e.holdings()
	for _, name := range names {
		if e.Denies(hostname.MustParse(name)) || e.Content[render.SecretType][name] != 0 {
			wanted[resource{render.HostType, name}] = e.site(hostname.MustParse(name))
		}
	}
	clusters := make(map[string]render.Hash)
	for _, own := range []string{render.MissCluster, render.PagesCluster} {
		clusters[own] = e.Content[render.ClusterType][own]
	}
	for r, got := range wanted {
		site, want := s.rebuild(r.name)
		if r.typeURL == render.HostType {
			want = site.hash
			for _, c := range site.clusters {
				clusters[c.Name] = c.Hash
			}
		}
		if got != want {
			e.w.Fatalf("%s is %s at rest, want %s", r.name, s.describe(got), s.describe(want))
		}
	}
	if got := e.Content[render.ClusterType]; !maps.Equal(got, clusters) {
		e.w.Fatalf("Envoy has clusters %v, want %v", slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(clusters)))
	}
}
