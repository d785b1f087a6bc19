package dnscheck_test

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
)

const (
	well    = pb.Problem_CODE_UNSPECIFIED
	failing = "SERVFAIL"
)

var (
	name         = hostname.MustParse
	ours, theirs = dnscheck.NewToken(1, 2), dnscheck.NewToken(1, 3)
	target       = name("edge.platform.test")
	oldTarget    = name("old.platform.test")
)

// A zone has the records of each name.
type zone map[string][]string

// checker returns one whose DNS has only z and the edge's own names. It makes no probe.
func checker(t *testing.T, z zone) (*dnscheck.Checker, *dnstest.Server) {
	t.Helper()
	dns := dnstest.New(t)
	dns.Set("*.edge.platform.test", "A 127.0.0.9")
	for at, records := range z {
		if records[0] == failing {
			dns.Fail(at)
		} else {
			dns.Set(at, records...)
		}
	}
	c, err := dnscheck.New(dnscheck.Config{Resolver: dns.Resolver(), ChallengeZone: name("acme.platform.test"), Edge: dnscheck.Edge{
		Target: target, OldTargets: []hostname.Name{oldTarget},
		Addresses:    []netip.Addr{netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("::1")},
		OldAddresses: []netip.Addr{netip.MustParseAddr("127.0.0.2")},
	}})
	if err != nil {
		t.Fatal(err)
	}
	c.Origins = origin.Policy{Allow: origin.Loopback()}
	return c, dns
}

func txt(t dnscheck.Token) string { return "TXT shingle-tenant=" + string(t) }

func wantCode(t *testing.T, p *pb.Problem, want pb.Problem_Code) {
	t.Helper()
	if p.GetCode() != want || p != nil && (p.GetActor() == pb.Problem_ACTOR_UNSPECIFIED || p.GetMessage() == "") {
		t.Errorf("got {%v}, want %v", p, want)
	}
}

func lines(records []*pb.DnsRecord) (lines []string) {
	for _, r := range records {
		lines = append(lines, r.GetName()+" "+r.GetType()+" "+r.GetValue())
	}
	return lines
}

func wantRecords(t *testing.T, got []*pb.DnsRecord, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, lines(got)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// Customers have tokens in their DNS. This one was worked out with sha256sum and base32.
func TestATokenNeverChanges(t *testing.T) {
	if ours != "53qhpylwh6pfgiszpifaq7bc" {
		t.Errorf("the token is %q", ours)
	}
	if n := len(ours.Target(target)) - len(target.String()) + dnscheck.MaxTarget; n != 253 {
		t.Errorf("the longest target has %d characters", n)
	}
}

func TestProof(t *testing.T) {
	const shop, none = "shop.example.com", pb.Domain_PROOF_UNSPECIFIED
	own := []string{"CNAME " + ours.Target(target)}
	for title, test := range map[string]struct {
		name  string
		zone  zone
		proof pb.Domain_Proof
		code  pb.Problem_Code
	}{
		"nothing":                     {shop, nil, none, pb.Problem_PROOF_MISSING},
		"the edge's address":          {shop, zone{shop: {"A 127.0.0.1"}}, none, pb.Problem_PROOF_MISSING},
		"the bare target":             {shop, zone{shop: {"CNAME edge.platform.test"}}, none, pb.Problem_PROOF_WRONG},
		"own target":                  {shop, zone{shop: own}, pb.Domain_CNAME_RECORD, well},
		"old target in capitals":      {shop, zone{shop: {"CNAME " + strings.ToUpper(ours.Target(oldTarget))}}, pb.Domain_CNAME_RECORD, well},
		"own label elsewhere":         {shop, zone{shop: {"CNAME " + string(ours) + ".example.net"}}, none, pb.Problem_PROOF_MISSING},
		"another tenant's target":     {shop, zone{shop: {"CNAME " + theirs.Target(target)}}, none, pb.Problem_PROOF_WRONG},
		"target at the second hop":    {shop, zone{shop: {"CNAME a.example.net"}, "a.example.net": own}, none, pb.Problem_PROOF_MISSING},
		"the parent's CNAME":          {"a." + shop, zone{shop: own}, none, pb.Problem_PROOF_MISSING},
		"TXT among others":            {shop, zone{"_shingle." + shop: {txt(theirs), txt(ours)}}, pb.Domain_TXT_RECORD, well},
		"TXT in two strings":          {shop, zone{"_shingle." + shop: {`TXT "shingle-tenant=" "` + string(ours) + `"`}}, pb.Domain_TXT_RECORD, well},
		"another tenant's TXT":        {shop, zone{"_shingle." + shop: {txt(theirs)}}, none, pb.Problem_PROOF_WRONG},
		"another store's TXT":         {shop, zone{"_shingle." + shop: {txt(dnscheck.NewToken(9, 2))}}, none, pb.Problem_PROOF_WRONG},
		"the bare token":              {shop, zone{"_shingle." + shop: {"TXT " + string(ours)}}, none, pb.Problem_PROOF_WRONG},
		"a wildcard's other TXT":      {shop, zone{"*." + shop: {"TXT rack=7"}}, none, pb.Problem_PROOF_MISSING},
		"TXT behind an alias":         {shop, zone{"_shingle." + shop: {"CNAME a.example.net"}, "a.example.net": {txt(ours)}}, none, pb.Problem_PROOF_MISSING},
		"TXT far above":               {strings.Repeat("a.", 118) + shop, zone{"_shingle.example.com": {txt(ours)}}, pb.Domain_TXT_RECORD, well},
		"TXT beneath":                 {"example.com", zone{"_shingle." + shop: {txt(ours)}}, none, pb.Problem_PROOF_MISSING},
		"TXT at a public suffix":      {"a.example.co.uk", zone{"_shingle.co.uk": {txt(ours)}, "_shingle.uk": {txt(ours)}}, none, pb.Problem_PROOF_MISSING},
		"TXT at a private suffix":     {"a.b.github.io", zone{"_shingle.github.io": {txt(ours)}}, none, pb.Problem_PROOF_MISSING},
		"TXT above a private suffix":  {"a.s3.amazonaws.com", zone{"_shingle.amazonaws.com": {txt(ours)}}, none, pb.Problem_PROOF_MISSING},
		"wildcard by TXT":             {"*.example.com", zone{"_shingle.example.com": {txt(ours)}}, pb.Domain_TXT_RECORD, well},
		"wildcard by CNAME":           {"*." + shop, zone{"*." + shop: own, shop: own}, none, pb.Problem_PROOF_MISSING},
		"a failure at the name":       {shop, zone{shop: {failing}}, none, pb.Problem_DNS_UNAVAILABLE},
		"a failure above":             {shop, zone{"_shingle." + shop: {txt(theirs)}, "_shingle.example.com": {failing}}, none, pb.Problem_DNS_UNAVAILABLE},
		"a failure, and proof beside": {shop, zone{shop: {failing}, "_shingle.example.com": {txt(ours)}}, pb.Domain_TXT_RECORD, well},
	} {
		t.Run(title, func(t *testing.T) {
			c, _ := checker(t, test.zone)
			proof, p := c.Proof(t.Context(), name(test.name), ours)
			wantCode(t, p, test.code)
			if proof != test.proof {
				t.Errorf("the proof is %v, want %v", proof, test.proof)
			}
		})
	}
}

func TestSilenceIsNoAnswer(t *testing.T) {
	c, dns := checker(t, nil)
	dns.Stall("shop.example.com")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	p := c.Points(ctx, name("shop.example.com"))
	wantCode(t, p, pb.Problem_DNS_UNAVAILABLE)
	if p.GetActor() != pb.Problem_NOBODY || strings.Contains(p.GetMessage(), "127.0.0.1") {
		t.Errorf("got {%v}", p)
	}
}

func TestTheOperatorMustActOnlyWhenTheResolverFails(t *testing.T) {
	for fault, want := range map[string]pb.Problem_Actor{"broken zone": pb.Problem_TENANT, "refusing": pb.Problem_OPERATOR, "stopped": pb.Problem_OPERATOR} {
		c, dns := checker(t, nil)
		dns.Fail("shop.example.com")
		dns.Refuse(fault == "refusing")
		if fault == "stopped" {
			dns.Stop()
		}
		p := c.Points(t.Context(), name("shop.example.com"))
		wantCode(t, p, pb.Problem_DNS_UNAVAILABLE)
		if p.GetActor() != want || strings.Contains(p.GetMessage(), "127.0.0.1") {
			t.Errorf("%s: got {%v}", fault, p)
		}
		if failure := c.Resolver.Failure(); (failure != nil) != (want == pb.Problem_OPERATOR) {
			t.Errorf("%s: the resolver's failure is %v", fault, failure)
		}
	}
}

func TestALargeAnswerIsReadWholeAndShownBoundedAndClean(t *testing.T) {
	var junk []string
	for i := range 40 {
		junk = append(junk, fmt.Sprintf(`TXT "shingle-tenant=%02d\027[2J\010\255" "%s" "%[2]s"`, i, strings.Repeat("x", 250)))
	}
	c, dns := checker(t, zone{"_shingle.example.com": junk})
	_, p := c.Proof(t.Context(), name("example.com"), ours)
	wantCode(t, p, pb.Problem_PROOF_WRONG)
	if len(p.GetSeen()) != 8 {
		t.Errorf("%d records are shown", len(p.GetSeen()))
	}
	for _, r := range p.GetSeen() {
		if v := r.GetValue(); len(v) > 256 || strings.ContainsFunc(v, func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Errorf("%q is shown", v)
		}
	}
	dns.Set("_shingle.example.com", append(junk, txt(ours))...)
	_, p = c.Proof(t.Context(), name("example.com"), ours)
	wantCode(t, p, well)
}

func TestPoints(t *testing.T) {
	const shop = "shop.example.com"
	for title, test := range map[string]struct {
		name string
		zone zone
		code pb.Problem_Code
		seen []string
	}{
		"nothing":             {shop, nil, pb.Problem_RECORD_MISSING, nil},
		"only other types":    {shop, zone{shop: {"TXT hello"}}, pb.Problem_RECORD_MISSING, nil},
		"new and old address": {shop, zone{shop: {"A 127.0.0.1", "A 127.0.0.2", "AAAA ::1"}}, well, nil},
		"a chain to a target": {shop, zone{shop: {"CNAME a.example.net"}, "a.example.net": {"CNAME " + theirs.Target(target)}}, well, nil},
		"wildcard":            {"*.example.com", zone{"*.example.com": {"CNAME " + ours.Target(target)}}, well, nil},
		"wildcard's parent":   {"*.example.com", zone{"example.com": {"A 127.0.0.1"}}, pb.Problem_RECORD_MISSING, nil},
		"elsewhere": {shop, zone{shop: {"CNAME notedge.platform.test"}, "notedge.platform.test": {"A 127.0.0.8", "A 127.0.0.7"}}, pb.Problem_RECORD_WRONG,
			[]string{shop + " CNAME notedge.platform.test", "notedge.platform.test A 127.0.0.7", "notedge.platform.test A 127.0.0.8"}},
		"partly elsewhere": {shop, zone{shop: {"A 127.0.0.1", "A 127.0.0.7"}}, pb.Problem_RECORD_WRONG, []string{shop + " A 127.0.0.1", shop + " A 127.0.0.7"}},
		"dangling":         {shop, zone{shop: {"CNAME gone.example.net"}}, pb.Problem_RECORD_MISSING, nil},
		"partly private":   {shop, zone{shop: {"A 127.0.0.1", "A 10.0.0.7"}}, pb.Problem_RECORD_WRONG, []string{shop + " A 127.0.0.1"}},
		"private AAAA":     {shop, zone{shop: {"A 127.0.0.1", "AAAA fd00::7"}}, pb.Problem_STRAY_AAAA, nil},
		"stray AAAA":       {shop, zone{shop: {"A 127.0.0.1", "AAAA 2001:db8::7"}}, pb.Problem_STRAY_AAAA, []string{shop + " AAAA 2001:db8::7"}},
		"bare old target":  {shop, zone{shop: {"CNAME x.old.platform.test"}}, pb.Problem_TARGET_UNRESOLVED, []string{shop + " CNAME x.old.platform.test"}},
		"a circle":         {shop, zone{shop: {"CNAME " + shop}}, pb.Problem_DNS_UNAVAILABLE, nil},
	} {
		t.Run(title, func(t *testing.T) {
			c, _ := checker(t, test.zone)
			p := c.Points(t.Context(), name(test.name))
			wantCode(t, p, test.code)
			wantRecords(t, p.GetSeen(), test.seen...)
		})
	}
}

func TestAnInternalNameLooksLikeOneThatDoesNotExist(t *testing.T) {
	const db = "db.corp.internal"
	c, dns := checker(t, zone{"primary.corp.internal": {"A 10.0.0.7", "AAAA fd00::7"}})
	absent := c.Points(t.Context(), name(db))
	for _, record := range []string{"A 10.0.0.7", "CNAME primary.corp.internal", "CNAME gone.corp.internal"} {
		dns.Set(db, record)
		if p := c.Points(t.Context(), name(db)); !proto.Equal(p, absent) {
			t.Errorf("with %s, got {%v}, want {%v}", record, p, absent)
		}
	}
}

func TestCAA(t *testing.T) {
	const (
		shop, apex, wild = "shop.example.com", "example.com", "*.example.com"
		us, other        = `CAA 0 issue "ca.test"`, `CAA 0 issue "other.test"`
		banned           = pb.Problem_CAA_FORBIDS
	)
	ca := dnscheck.CA{Identities: []string{"ca.test"}, Account: "https://ca.test/acct/1", Method: "http-01"}
	with := func(parameters string) zone { return zone{shop: {`CAA 0 issue "ca.test; ` + parameters + `"`}} }
	for title, test := range map[string]struct {
		name string
		zone zone
		code pb.Problem_Code
	}{
		"none":                        {shop, nil, well},
		"the parent allows another":   {shop, zone{apex: {other}}, banned},
		"so does the top":             {shop, zone{"com": {other}}, banned},
		"the nearest counts":          {shop, zone{shop: {other, `CAA 0 ISSUE " CA.test ; "`}, apex: {other}}, well},
		"the nearest restricts none":  {shop, zone{shop: {`CAA 128 iodef "mailto:a@example.com"`}, apex: {other}}, well},
		"nobody":                      {shop, zone{shop: {`CAA 0 issue ";"`}}, banned},
		"at an alias's target":        {shop, zone{shop: {"CNAME a.example.net"}, "a.example.net": {other}}, banned},
		"above an alias's target":     {shop, zone{shop: {"CNAME a.example.net"}, "example.net": {other}}, well},
		"wildcard falls to issue":     {wild, zone{apex: {other}}, banned},
		"issuewild forbids":           {wild, zone{apex: {us, `CAA 0 issuewild ";"`}}, banned},
		"issuewild allows":            {wild, zone{apex: {other, `CAA 0 issuewild "ca.test"`}}, well},
		"issuewild and an exact name": {shop, zone{apex: {`CAA 0 issuewild ";"`}}, well},
		"unknown and critical":        {shop, zone{shop: {us, `CAA 128 future "x"`}}, banned},
		"unknown":                     {shop, zone{shop: {us, `CAA 1 future "x"`}}, well},
		"our account and method":      {shop, with("accounturi=https://ca.test/acct/1; validationmethods=dns-01,http-01; x=y"), well},
		"another account":             {shop, with("accounturi=https://ca.test/acct/2"), banned},
		"two accounts":                {shop, with("accounturi=https://ca.test/acct/1; accounturi=https://ca.test/acct/1"), banned},
		"another method":              {shop, with("validationmethods=dns-01"), banned},
		"malformed":                   {shop, with("what"), banned},
		"a failure above":             {shop, zone{apex: {failing}}, pb.Problem_DNS_UNAVAILABLE},
	} {
		t.Run(title, func(t *testing.T) {
			c, _ := checker(t, test.zone)
			wantCode(t, c.CAA(t.Context(), name(test.name), ca), test.code)
		})
	}

	c, _ := checker(t, zone{apex: {other}})
	p := c.CAA(t.Context(), name(shop), ca)
	wantRecords(t, p.GetSeen(), `example.com CAA 0 issue "other.test"`)
	wantRecords(t, p.GetExpected(), `example.com CAA 0 issue "ca.test"`)
}

func TestDelegation(t *testing.T) {
	c, dns := checker(t, nil)
	wild, at := name("*.example.com"), "_acme-challenge.example.com"
	own, other := c.Delegation(wild, 2).GetValue(), c.Delegation(wild, 3).GetValue()
	p := c.Delegated(t.Context(), wild, 2)
	wantCode(t, p, pb.Problem_DELEGATION_MISSING)
	wantRecords(t, p.GetExpected(), at+" CNAME "+own)

	dns.Set(at, "CNAME "+other)
	dns.Set(other, "CNAME primary.corp.internal")
	p = c.Delegated(t.Context(), wild, 2)
	wantCode(t, p, pb.Problem_DELEGATION_WRONG)
	wantRecords(t, p.GetSeen(), at+" CNAME "+other)

	dns.Set(at, "CNAME "+at)
	wantCode(t, c.Delegated(t.Context(), wild, 2), pb.Problem_DELEGATION_WRONG)
	dns.Fail(at)
	wantCode(t, c.Delegated(t.Context(), wild, 2), pb.Problem_DNS_UNAVAILABLE)

	dns.Set(at, "CNAME hop.example.net")
	dns.Set("hop.example.net", "CNAME "+own)
	wantCode(t, c.Delegated(t.Context(), wild, 2), well)
	if dns.Asked(own) > 0 {
		t.Error("the resolver was led to the target, and may cache that it has no answer")
	}
}
