package cli

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
)

func TestQuota(t *testing.T) {
	sh, _ := online(t)
	sh.fails(exitUsage, `invalid argument "hosts=1" for "--quota" flag: give LIMIT=N`, "tenant update acme --quota hosts=1")
	equal(t, sh.tenant("tenant create beta --quota sites=0").GetEffectiveQuota().GetSites(), 0)
	sh.ok("tenant update acme --quota domains=unlimited,routes=3 --quota sites=1")
	sh.ok("tenant update acme --quota routes=default")
	contains(t, sh.ok("tenant get acme"), `
Quota:      domains: 0 of unlimited
            sites: 1 of 1
            routes: 0 of 2000 (default)
            origins: 1 of 200 (default)
            rule-bytes: 0 of 32MiB (default)
            writes-per-minute: 600 (default)
`)
	sh.fails(exitUnavailable, `tenant "acme" has a quota of 1 for sites`, "site put acme/blog --origin https://app.example.net")
}

func TestALongRateLimitSaysWhenToRetry(t *testing.T) {
	operator, _ := online(t, new(admintest.Clock).Attach)
	operator.ok("tenant update acme --quota writes-per-minute=1")
	sh := operator.as("acme")
	sh.ok("tenant update acme --display-name One")
	sh.fails(exitUnavailable, "this tenant is over its limit on writes, of 1 a minute; try again in 1m0s\n", "tenant update acme --display-name Two")
}

// A notice is standard error, and says when something has been written to it.
type notice struct {
	strings.Builder
	given atomic.Bool
}

func (n *notice) Write(p []byte) (int, error) {
	n.given.Store(true)
	return n.Builder.Write(p)
}

func TestAShortRateLimitIsWaitedOut(t *testing.T) {
	var stderr notice
	start := time.Now()
	operator, _ := online(t, func(c *admin.Config) {
		c.Now = func() time.Time { // stands still until the command has been refused
			if stderr.given.Load() {
				return start.Add(time.Minute)
			}
			return start
		}
	})
	operator.ok("tenant update acme --quota writes-per-minute=60")
	sh := operator.as("acme")
	for i := range 60 {
		sh.ok("tenant update acme --display-name", strings.Repeat("a", i+1))
	}
	sh.fails(exitUnavailable, "this tenant is over its limit", "tenant update acme --display-name Last --timeout 2s")
	sh.stderr = &stderr
	contains(t, sh.ok("tenant update acme --display-name Last"), "Last")
	equal(t, stderr.String(), "note: this tenant is over its limit on writes, of 60 a minute; waiting 1s\n")
}
