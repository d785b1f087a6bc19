package challenge_test

import (
	"testing"

	"github.com/shingle-proxy/shingle/internal/acme/challenge"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// Customers have these in their DNS.
func TestADelegationTargetNeverChangesAndIsTheTenantsOwn(t *testing.T) {
	t.Parallel()
	shop, other := hostname.MustParse("shop.example.com"), hostname.MustParse("other.example.com")
	zone := hostname.MustParse("acme.platform.example")
	const want = "5p7swfz7iallpufhxh5vigvzt2zlqwcr.acme.platform.example"
	for _, name := range []hostname.Name{shop, hostname.MustParse("*.shop.example.com")} {
		if from, to := challenge.DelegationName(name), challenge.DelegationTarget(zone, 7, name); from != "_acme-challenge.shop.example.com" || to != want {
			t.Errorf("%s is delegated from %s to %s", name, from, to)
		}
	}
	if challenge.DelegationTarget(zone, 8, shop) == want || challenge.DelegationTarget(zone, 7, other) == want {
		t.Error("another tenant or name has the same target")
	}
}
