package admintest

import (
	"testing"

	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
)

// Checking is the option that has a server check domains against dns, though only on
// request. Its challenge zone is acme.platform.test.
func Checking(tb testing.TB, dns *dnstest.Server, edge dnscheck.Edge) func(*admin.Config) {
	tb.Helper()
	checker, err := dnscheck.New(dnscheck.Config{
		Edge: edge, Resolver: dns.Resolver(), ChallengeZone: hostname.MustParse("acme.platform.test"), Origins: origin.Policy{Allow: origin.Loopback()},
	})
	if err != nil {
		tb.Fatal(err)
	}
	return func(c *admin.Config) {
		c.Verifier = &ownership.Verifier{Store: c.Store, DNS: checker, Schedule: ownership.DefaultSchedule, Log: c.Log}
	}
}
