package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// move gives a domain to a site and its tenant, and waits for that to take effect.
func (r *rig) move(name, site string) {
	r.t.Helper()
	tenant, id, _ := strings.Cut(site, "/")
	check(r.t, r.api.Wait(patient(r.t), must(r.api.MoveDomain(patient(r.t), &shinglev1.MoveDomainRequest{
		Name: "tenants/-/domains/" + name, DestinationTenant: "tenants/" + tenant, DestinationSite: "tenants/" + tenant + "/sites/" + id,
	}))(r.t)))
}

func TestADomainMovesWithNoFailedRequestAndIsRestoredWithItsCertificate(t *testing.T) {
	const name, rounds = "shop.acme.test", 4
	r := newRig(t)
	edges := []*edge{r.edge, r.newEdge("second", r.grow(1)[1].XDS.String())}
	r.run("tenant create globex")
	sites := []string{"acme/blog", "globex/web", "acme/web"}
	for _, site := range sites {
		r.site(site, newOrigin(t, site))
	}
	cold := numbered("cold%d.acme.test", rounds)
	r.serve("acme/web", append(cold, name)...)
	leaf := r.open(name, http1).leaf
	expect := func(name, want string) {
		t.Helper()
		for _, e := range edges {
			e.expect(name, want)
		}
	}

	// Each is first asked for as it moves.
	for _, name := range cold {
		var visits sync.WaitGroup
		for _, e := range edges {
			visits.Go(func() {
				if got := e.visit(name); got != "acme/web" && got != "globex/web" {
					t.Errorf("the first visit to %s: got %s", name, got)
				}
			})
		}
		r.move(name, "globex/web")
		visits.Wait()
		expect(name, "globex/web")
	}
	r.run("site delete globex/web --force --wait") // so that neither router still has it
	expect(cold[0], refused)
	r.site("globex/web", newOrigin(t, "globex/web"))

	var stops []func()
	for _, e := range edges {
		stops = append(stops, e.traffic(name, sites...), e.open(name, http2).load(name, sites...))
	}
	for range rounds {
		for _, site := range sites {
			r.move(name, site)
			expect(name, site)
		}
	}
	r.run("domain move " + name + " --to-tenant globex --site globex/web")
	r.run("tenant delete acme --force --wait")
	for _, stop := range stops {
		stop()
	}

	r.run("domain delete " + name + " --wait")
	expect(name, refused)
	r.run("domain restore " + name + " --tenant globex --wait")
	expect(name, "globex/web")
	for _, e := range edges {
		if !e.open(name, http1).leaf.Equal(leaf) {
			t.Error("the domain has another certificate than at first")
		}
	}

	var got []string
	for line := range strings.Lines(r.run("events -o json --resource " + name)) {
		e := new(shinglev1.Event)
		check(t, protojson.Unmarshal([]byte(line), e))
		author, _, _ := strings.Cut(e.GetAuthor(), "/")
		got = append(got, fmt.Sprint(author, " ", e.GetAction(), " ", strings.TrimPrefix(e.GetTenant(), "tenants/")))
	}
	move := func(from, to string) []string {
		return []string{"tokens MOVED_OUT " + from, "tokens MOVED_IN " + to, "tokens STOPPED_SERVING " + from, "tokens WENT_LIVE " + to}
	}
	round := slices.Concat([]string{"tokens UPDATED acme"}, move("acme", "globex"), move("globex", "acme"))
	want := slices.Concat([]string{"tokens CREATED acme", "shingle CERTIFICATE_ISSUED acme", "shingle WENT_LIVE acme"}, slices.Repeat(round, rounds),
		move("acme", "globex"), []string{"tokens DELETED globex", "tokens STOPPED_SERVING globex", "tokens UNDELETED globex", "tokens WENT_LIVE globex"})
	if !slices.Equal(got, want) {
		t.Errorf("the events are\n%q, want\n%q", got, want)
	}
}
