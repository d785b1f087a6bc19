package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

// search follows a list to its end, asking another of the shards for each page.
func search(t *testing.T, query string, shards ...*shard) (names []string) {
	t.Helper()
	req := &shinglev1.ListDomainsRequest{Parent: "tenants/-", Query: query, PageSize: 7}
	for i := 0; ; i++ {
		page := must(shards[i%len(shards)].api.ListDomains(patient(t), req))(t)
		for _, d := range page.GetDomains() {
			names = append(names, d.GetHostname())
		}
		if req.PageToken = page.GetNextPageToken(); req.GetPageToken() == "" {
			if int(page.GetTotalSize()) != len(names) {
				t.Errorf("a search for %q has %d domains, and a total of %d", query, len(names), page.GetTotalSize())
			}
			return names
		}
	}
}

func TestEveryShardFindsEveryDomain(t *testing.T) {
	r := newRig(t)
	r.fill(200)
	shards := r.grow(2)
	want := slices.DeleteFunc(numbered("d%d.many.test", 200), func(name string) bool { return !strings.Contains(name, "7") })
	expect := func(shards ...*shard) {
		t.Helper()
		slices.Sort(want)
		if got := search(t, "7", shards...); !slices.Equal(got, want) {
			t.Fatalf("found %v, want %v", got, want)
		}
	}
	expect(shards...)

	// A pending claim, which no shard serves, shows at once on a shard that did not write it.
	for i, s := range shards {
		want = append(want, fmt.Sprintf("claim7-%d.test", i))
		s.run("domain add --site acme/web " + want[len(want)-1])
		expect(shards[(i+1)%len(shards)])
	}
	r.run("tenant suspend acme")
	if got := shards[1].run("domain list 7 --actor operator --count"); got != fmt.Sprintln(len(want)) {
		t.Errorf("the operator must act on %s domains, want %d", got, len(want))
	}

	// One shard misses a write while it is dead, and one has no catalog, as after an upgrade.
	for i, s := range shards[1:] {
		s.Kill()
		if i == 1 {
			check(t, os.Remove(filepath.Join(s.Dir, "catalog.db")))
		}
		r.run("domain delete " + want[0])
		want = want[1:]
		expect(r.shard)
		s.start()
		s.await(harness.ReadyLine)
		expect(s)
	}
}
