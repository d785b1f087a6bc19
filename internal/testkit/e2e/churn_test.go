package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shingle-proxy/shingle/internal/testkit/relaytest"
)

var churnResponses = flag.Int64("churn", 10_000, "how many `responses` the churn test checks")

// A history is the values that something has been given. A request may see any of them from
// the one that was in effect when it began.
type history struct {
	mu       sync.Mutex
	values   []string
	inEffect int
}

// change adds a value, which is in effect once apply has returned.
func (h *history) change(value string, apply func()) {
	h.mu.Lock()
	h.values = append(h.values, value)
	h.mu.Unlock()
	apply()
	h.mu.Lock()
	h.inEffect = len(h.values) - 1
	h.mu.Unlock()
}

// begin returns a function that reports whether a request which begins now may have seen a value.
func (h *history) begin() (allows func(string) bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	from := h.inEffect
	return func(value string) bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		return slices.Contains(h.values[from:], value)
	}
}

// A churn is names that move among the sites of two tenants, while those are edited.
type churn struct {
	*rig
	origin    *origin
	names     []string
	siteOf    map[string]*history // of each name
	sites     []string
	versionOf map[string]*history // of each site
}

func (c *churn) edit(site string, version int) {
	c.versionOf[site].change(fmt.Sprint(version), func() {
		c.run("site put "+site+" --wait -f", writeFile(c.t, fmt.Sprintf(
			`{origins: {app: {url: %q}}, request_headers: {set: {Site: %s, Version: "%d"}}}`, c.origin.URL, site, version)))
	})
}

func (c *churn) move(name, site string) {
	c.siteOf[name].change(site, func() { c.rig.move(name, site) })
}

// verify requests a name, and returns what is wrong with the response.
func (c *churn) verify(name string, get func() (page, error)) error {
	allowsSite, allowsVersion := c.siteOf[name].begin(), make(map[string]func(string) bool)
	for site, h := range c.versionOf {
		allowsVersion[site] = h.begin()
	}
	got, err := get()
	site, version, tenant := got.header.Get("Got-Site"), got.header.Get("Got-Version"), got.header.Get("Got-X-Shingle-Tenant")
	switch {
	case err != nil || got.status != http.StatusOK:
		return fmt.Errorf("%s: got %d %q, %w", name, got.status, got.body, err)
	case !allowsSite(site) || !allowsVersion[site](version) || !strings.HasPrefix(site, tenant+"/") || got.header.Get("Saw-Host") != name:
		return fmt.Errorf("%s was served by version %s of %s, for the tenant %s", name, version, site, tenant)
	}
	return nil
}

func TestEveryResponseIsRightThroughEvictionsMovesEditsAndCuts(t *testing.T) {
	const visitors = 8
	responses := *churnResponses
	c := &churn{
		rig: newRig(t), origin: newOrigin(t, "app"), siteOf: make(map[string]*history), versionOf: make(map[string]*history),
		sites: []string{"acme/a", "acme/b", "globex/a", "globex/b"},
		names: slices.Concat(numbered("n%d.apps.test", 150), numbered("n%d.own.test", 50)),
	}
	c.run("tenant create globex")
	c.shareWildcard()
	for _, site := range c.sites {
		c.versionOf[site] = new(history)
		c.edit(site, 0)
	}
	for i, name := range c.names {
		site := c.sites[i%len(c.sites)]
		c.siteOf[name] = &history{values: []string{site}}
		c.serve(site, name)
	}
	shards := c.grow(1)
	relay := relaytest.New(t, c.shard.XDS.String())
	e := c.newEdge("small", relay.Addr(), "--budget", "1MiB")

	var done atomic.Int64
	var group sync.WaitGroup
	defer group.Wait()
	defer done.Store(responses)
	for seed := range uint64(visitors) {
		random, shared := rand.New(rand.NewPCG(seed, 0)), e.open(c.names[0], http2)
		group.Go(func() {
			for done.Add(1) <= responses && !t.Failed() {
				// Most requests come on a connection that outlives all that Envoy holds.
				name := c.names[random.IntN(150)]
				get := func() (page, error) { return shared.do(http.MethodGet, name, nil) }
				if random.IntN(50) == 0 {
					name = c.names[random.IntN(len(c.names))]
					get = func() (page, error) { return e.fetch(name) }
				}
				if err := c.verify(name, get); err != nil {
					t.Error(err)
				}
			}
		})
	}

	random, rounds := rand.New(rand.NewPCG(1, 1)), 0
	for done.Load() < responses && !t.Failed() {
		rounds++
		for range 10 {
			c.move(c.names[random.IntN(len(c.names))], c.sites[random.IntN(len(c.sites))])
		}
		c.edit(c.sites[rounds%len(c.sites)], rounds)
		relay.Retarget(shards[rounds%2].XDS.String())
		relay.Cut()
		relay.Restore()
	}
	evictions := regexp.MustCompile(`(?m)^shingle_evictions_total.* [1-9].*`).FindAllString(shards[0].metrics()+shards[1].metrics(), -1)
	t.Logf("%d rounds, and %v", rounds, evictions)
	if rounds == 0 || len(evictions) == 0 {
		t.Error("there was too little churn to show anything")
	}
}
