package dnscheck_test

import (
	"strings"
	"testing"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
)

func TestRecordWithTheZoneAddedIsNamedAsTheCause(t *testing.T) {
	const www = "www.example.com"
	plainChecker, _ := checker(t, nil)
	cname, delegation := "CNAME "+ours.Target(target), "CNAME "+plainChecker.Delegation(name(www), 7).GetValue()
	proof := func(c *dnscheck.Checker) *pb.Problem { _, p := c.Proof(t.Context(), name(www), ours); return p }
	points := func(c *dnscheck.Checker) *pb.Problem { return c.Points(t.Context(), name(www)) }
	apex := func(c *dnscheck.Checker) *pb.Problem { return c.Points(t.Context(), name("example.com")) }
	delegated := func(c *dnscheck.Checker) *pb.Problem { return c.Delegated(t.Context(), name(www), 7) }
	const appended = "has .example.com added to its target"

	for _, tt := range []struct {
		check func(*dnscheck.Checker) *pb.Problem
		zone  zone
		want  string
		seen  int
	}{
		{proof, zone{www + ".example.com": {cname}}, "is at www.example.com.example.com, as the DNS provider adds the zone to a name; enter its name as www", 1},
		{proof, zone{"_shingle." + www + ".example.com": {txt(ours)}}, "enter its name as _shingle.www", 1},
		{proof, zone{www: {cname + ".example.com"}}, appended, 1},
		{points, zone{www + ".example.com": {cname}}, "enter its name as www", 1},
		{points, zone{www + ".example.com": {cname}, www: {"A 127.0.0.3"}}, "enter its name as www", 1},
		{points, zone{www: {cname + ".example.com"}}, appended, 1},
		{points, zone{www: {cname + ".example.com"}, "*.example.com": {"A 127.0.0.3"}}, appended, 1},
		{apex, zone{"example.com.example.com": {"A 127.0.0.1"}}, "enter its name as @", 1},
		{delegated, zone{"_acme-challenge." + www + ".example.com": {delegation}}, "enter its name as _acme-challenge.www", 1},
		{delegated, zone{"_acme-challenge." + www: {delegation + ".example.com"}}, appended, 1},

		// Another tenant's record, a stranger's, and a wildcard's are no such slips.
		{proof, zone{"_shingle." + www + ".example.com": {txt(theirs)}}, "nothing in DNS shows", 0},
		{points, zone{www + ".example.com": {"A 10.0.0.1"}}, "no public address", 0},
		{points, zone{"*.example.com": {cname}, www: {"A 127.0.0.3"}}, "somewhere other than the edge", 1},
	} {
		c, _ := checker(t, tt.zone)
		if p := tt.check(c); !strings.Contains(p.GetMessage(), tt.want) || len(p.GetSeen()) != tt.seen {
			t.Errorf("with %v: got {%v}, want %q", tt.zone, p, tt.want)
		}
	}
}
