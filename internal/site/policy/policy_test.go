package policy

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func TestRangesAreReadAsListsHaveThem(t *testing.T) {
	for text, want := range map[string]string{
		"203.0.113.7": "203.0.113.7-203.0.113.7", "203.0.113.7/24": "203.0.113.0-203.0.113.255", "::ffff:203.0.113.7": "203.0.113.7-203.0.113.7",
		"198.51.100.1 - 198.51.100.9": "198.51.100.1-198.51.100.9", "2001:DB8::/127": "2001:db8::-2001:db8::1",
		"": "", "203.0.113.07": "", "203.0.113.9-203.0.113.1": "", "203.0.113.1-2001:db8::": "", "fe80::1%eth0": "", "203.0.113.0/33": "", "example.com": "",
	} {
		if r, err := ParseRange(text); (err == nil) != (want != "") || err == nil && r.String() != want {
			t.Errorf("%q: got %v, %v; want %q", text, r, err, want)
		}
	}
}

func TestAShortRangeCountsForAllItsCIDRs(t *testing.T) {
	if list := []string{"1::1-2::"}; !ExceedCIDRs(100, list) || ExceedCIDRs(200, list) || !ExceedCIDRs(200, list, list) {
		t.Errorf("it comes to %d", len(Addresses(list).Prefixes()))
	}
}

func TestRatesAndSizes(t *testing.T) {
	for text, want := range map[string]Rate{
		"20/s": {20, time.Second}, "3000 per Minute": {3000, time.Minute}, "10r/h": {10, time.Hour},
		"0/s": {}, "1.5/s": {}, "20": {}, "20/d": {}, "1,000/m": {}, "4294967297/s": {},
	} {
		if got, err := ParseRate(text); got != want || (err == nil) != (want != Rate{}) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for text, want := range map[string]uint64{"10MB": 10_000_000, "512 KiB": 512 << 10, "1.5kb": 1500, "7": 7, "1,5MB": 0, "0": 0, "-1": 0, "lots": 0} {
		if got, err := ParseSize(text); got != want || (err == nil) != (want != 0) {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestADenialBeatsAnAllowance(t *testing.T) {
	l := &Layer{Policy: &shinglev1.Policy{AllowIps: []string{"203.0.113.0/24"}, AllowCountries: []string{"FR"}, DenyIps: []string{"203.0.113.7"}}}
	for visitor, want := range map[[2]string]bool{
		{"203.0.113.8", "DE"}: true, {"192.0.2.1", "FR"}: true, {"203.0.113.7", "FR"}: false, {"192.0.2.1", UnknownCountry}: false,
	} {
		if l.Admits(netip.MustParseAddr(visitor[0]), visitor[1]) != want {
			t.Errorf("%v: want %v", visitor, want)
		}
	}
}

func TestATenantCannotTakeAwayWhatThePlatformHasSet(t *testing.T) {
	switches := func(level Level, platform, maintenance, plain bool) *Layer {
		return &Layer{Policy: &shinglev1.Policy{Maintenance: &maintenance, PlainHttp: &plain, Cors: new(shinglev1.Cors)}, Level: level, Platform: platform}
	}
	wide := switches(Tenant, true, true, false)
	s := Stack{}.With(switches(Domain, false, false, true)).With(wide)
	if len(s.Maintenance()) != 1 || s.PlainHTTP() || s.CORS() != wide {
		t.Errorf("maintenance is %v, plain HTTP %v, and CORS from %v", s.Maintenance(), s.PlainHTTP(), s.CORS())
	}
	if s = s.With(switches(Site, true, false, true)); len(s.Maintenance()) != 0 || !s.PlainHTTP() {
		t.Errorf("the platform's own exception leaves maintenance %v, and plain HTTP %v", s.Maintenance(), s.PlainHTTP())
	}
}

func TestTheMostSpecificLevelWithAFittingPageWins(t *testing.T) {
	s := Stack{}.
		With(&Layer{Policy: &shinglev1.Policy{Pages: map[string]string{"503": "x", "429": "x"}}, Level: Domain}).
		With(&Layer{Policy: &shinglev1.Policy{Pages: map[string]string{Maintenance: "x", AnyError: "x"}}, Level: Tenant})
	for key, want := range map[string]string{Maintenance: "domain 503", "429": "domain 429", "403": "tenant error", Suspended: ""} {
		got := ""
		if from, found := s.Page(key); from != nil {
			got = fmt.Sprint(from.Level, " ", found)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", key, got, want)
		}
	}
}
