package dnscheck

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
)

func TestANameIsInTheNearestPublicZone(t *testing.T) {
	dns := dnstest.New(t)
	dns.Set("example.co.uk", "NS B.Provider.test.", "NS a.provider.test.")
	dns.Set("eu.example.co.uk", "NS ns.other.test.")
	dns.Set("ns.other.test", "A 127.0.0.1")
	dns.Set("corp.example.co.uk", "NS ns.private.test.")
	dns.Set("ns.private.test", "A 10.0.0.1")
	dns.Set("alias.example.co.uk", "CNAME eu.example.co.uk")
	c := &Checker{Config{Resolver: dns.Resolver(), Origins: origin.Policy{Allow: origin.Loopback()}}}

	registered := Zone{"example.co.uk", []string{"a.provider.test", "b.provider.test"}}
	for name, want := range map[string]Zone{
		"example.co.uk":         registered,
		"*.a.example.co.uk":     registered,
		"alias.example.co.uk":   registered,
		"db.corp.example.co.uk": registered,
		"shop.eu.example.co.uk": {"eu.example.co.uk", []string{"ns.other.test"}},
		"www.unknown.com":       {Name: "unknown.com"},
	} {
		if diff := cmp.Diff(want, c.Zone(t.Context(), hostname.MustParse(name))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
