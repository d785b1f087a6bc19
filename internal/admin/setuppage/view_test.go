package setuppage

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
)

func dnsRecord(text string, purpose pb.DnsRecord_Purpose) *pb.DnsRecord {
	text, optional := strings.CutSuffix(text, "?")
	parts := strings.SplitN(text, " ", 3)
	return &pb.DnsRecord{Name: parts[0], Type: parts[1], Value: parts[2], Purpose: purpose, Optional: optional}
}

var (
	apexRecords = []*pb.DnsRecord{
		dnsRecord("example.com A 192.0.2.1", pb.DnsRecord_TRAFFIC),
		dnsRecord("example.com A 192.0.2.2", pb.DnsRecord_TRAFFIC),
		dnsRecord("_shingle.example.com TXT proof", pb.DnsRecord_OWNERSHIP),
	}
	shopRecords = []*pb.DnsRecord{
		dnsRecord("shop.example.com CNAME t.edge.test", pb.DnsRecord_TRAFFIC),
		dnsRecord("_shingle.shop.example.com TXT proof?", pb.DnsRecord_OWNERSHIP),
	}
)

// pending returns the status of a claim that has been checked, in the zone example.com.
func pending(server string, records []*pb.DnsRecord, problems ...*pb.Problem) Status {
	for _, p := range problems {
		p.CustomerMessage = model.CustomerSentence(p.GetCode(), records[0].GetName())
	}
	return Status{
		Domain:  &pb.Domain{Hostname: records[0].GetName(), State: pb.Domain_PENDING_VERIFICATION, DnsRecords: records, Problems: problems},
		zone:    dnscheck.Zone{Name: "example.com", Servers: []string{server}},
		checked: true,
	}
}

func certified(s Status) Status {
	s.State, s.Certified, s.inEffect = pb.Domain_ACTIVE, true, true
	return s
}

// wanted returns the records that a page asks for.
func wanted(s Status) (lines []string) {
	for _, r := range s.view(0).Records {
		var fields []string
		for _, f := range r.Fields {
			fields = append(fields, fmt.Sprintf("%s=%s%s", f.Label, f.Choice, strings.Join(f.Values, ",")))
		}
		if !r.Found {
			lines = append(lines, strings.Join(fields, " | "))
		}
	}
	return lines
}

func TestEachRecordIsGivenAsItsProviderWantsIt(t *testing.T) {
	missing := &pb.Problem{Code: pb.Problem_RECORD_MISSING}
	caa := &pb.Problem{Code: pb.Problem_CAA_FORBIDS, Expected: []*pb.DnsRecord{dnsRecord(`example.com CAA 0 issue "ca.test"`, pb.DnsRecord_CERTIFICATE)}}
	for name, c := range map[string]struct {
		status Status
		want   []string
	}{
		"an unknown provider": {pending("ns.cloudflare.com.example.net", shopRecords, missing), []string{"Type=CNAME | Name=shop | Value=t.edge.test"}},
		"Cloudflare": {pending("kim.ns.cloudflare.com", shopRecords, missing), []string{
			"Type=CNAME | Name=shop | Target=t.edge.test | Proxy status=DNS only",
		}},
		"GoDaddy": {pending("ns01.domaincontrol.com", apexRecords, missing), []string{
			"Type=A | Name=@ | Value=192.0.2.1", "Type=A | Name=@ | Value=192.0.2.2", "Type=TXT | Name=_shingle | Value=proof",
		}},
		"Route 53": {pending("ns-1536.awsdns-00.co.uk", apexRecords, missing), []string{
			"Type=A | Record name=Leave empty | Value=192.0.2.1,192.0.2.2", `Type=TXT | Record name=_shingle | Value="proof"`,
		}},
		"Cloud DNS": {pending("ns-cloud-a1.googledomains.com", shopRecords, missing), []string{"Type=CNAME | DNS name=shop | Canonical name=t.edge.test."}},
		"an apex with no address to point at": {
			pending("dns1.registrar-servers.com", []*pb.DnsRecord{dnsRecord("example.com CNAME t.edge.test", pb.DnsRecord_TRAFFIC)}, missing),
			[]string{"Type=ALIAS | Host=@ | Value=t.edge.test"},
		},
		"CAA in fields":   {certified(pending("", shopRecords, caa)), []string{"Type=CAA | Name=@ | Flag=0 | Tag=issue | Value=ca.test"}},
		"CAA in one line": {certified(pending("ns-1.awsdns-01.org", shopRecords, caa)), []string{`Type=CAA | Record name=Leave empty | Value=0 issue "ca.test"`}},
		"a provider that adds the zone to a target": {
			pending("", shopRecords, &pb.Problem{Code: pb.Problem_RECORD_MISSING, Seen: []*pb.DnsRecord{dnsRecord("shop.example.com CNAME t.edge.test.example.com", 0)}}),
			[]string{"Type=CNAME | Name=shop | Value=t.edge.test."},
		},
		"a CDN that hides the CNAME": {pending("", shopRecords, &pb.Problem{Code: pb.Problem_PROOF_MISSING}), []string{"Type=TXT | Name=_shingle.shop | Value=proof"}},
		"half of a record set": {
			certified(pending("ns-1.awsdns-01.org", apexRecords, &pb.Problem{Code: pb.Problem_RECORD_WRONG, Seen: apexRecords[:1]})),
			[]string{"Type=A | Record name=Leave empty | Value=192.0.2.1,192.0.2.2"},
		},
		"a takeover": {
			pending("", apexRecords, &pb.Problem{Code: pb.Problem_FRESH_PROOF_REQUIRED, Expected: []*pb.DnsRecord{dnsRecord("_shingle.example.com TXT fresh", pb.DnsRecord_OWNERSHIP)}}),
			[]string{"Type=TXT | Name=_shingle | Value=fresh"},
		},
	} {
		if diff := cmp.Diff(c.want, wanted(c.status)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestOnlyTheOwnersOwnStrayRecordsAreToBeDeleted(t *testing.T) {
	s := pending("", shopRecords, &pb.Problem{Code: pb.Problem_RECORD_WRONG, Seen: []*pb.DnsRecord{
		dnsRecord("shop.example.com CNAME old.host.test", 0), dnsRecord("old.host.test A 192.0.2.9", 0),
	}})
	if notes := s.notes(); len(notes) != 1 || len(notes[0].Delete) != 1 || notes[0].Delete[0].GetValue() != "old.host.test" {
		t.Errorf("the notes are %v", notes)
	}
}

func TestEveryProblemIsToldAndOnlyThoseOfALaterCertificateLeaveASiteLive(t *testing.T) {
	for code, name := range pb.Problem_Code_name {
		s := certified(pending("", shopRecords, &pb.Problem{Code: pb.Problem_Code(code)}))
		v := viewOf([]Status{certified(pending("", apexRecords)), s})
		harmless := code >= int32(pb.Problem_CAA_FORBIDS) && code < int32(pb.Problem_TENANT_SUSPENDED)
		if (v.State == "live") != harmless || len(v.Domains[1].Notes) != 1 {
			t.Errorf("with %s the page is %s, and says %v", name, v.State, v.Domains[1].Notes)
		}
	}
	s := certified(pending("", shopRecords))
	s.checked = false
	if v := viewOf([]Status{s}); v.State != "checking" {
		t.Errorf("before its first check the page is %s", v.State)
	}
}

func TestARedirectAloneIsNoLiveSite(t *testing.T) {
	apex := certified(pending("", apexRecords))
	apex.Redirect = &pb.DomainRedirect{Hostname: "shop.example.com"}
	alone, both := viewOf([]Status{apex}), viewOf([]Status{apex, certified(pending("", shopRecords))})
	if alone.Heading != "Your domain is connected" || both.Heading != "Your site is live" {
		t.Errorf("the heading is %q for a redirect, and %q with its target", alone.Heading, both.Heading)
	}
}

func TestASiteThatIsInUseIsOfferedAllThatGetsItsCertificateFirst(t *testing.T) {
	records := append(slices.Clone(apexRecords), dnsRecord("_acme-challenge.example.com CNAME t.acme.test?", pb.DnsRecord_CERTIFICATE))
	early := func(records []*pb.DnsRecord, code pb.Problem_Code) (names []string) {
		for _, r := range pending("", records, &pb.Problem{Code: code}).view(0).Early {
			names = append(names, r.Fields[1].Values...)
		}
		return names
	}
	if diff := cmp.Diff([]string{"_shingle", "_acme-challenge"}, early(records, pb.Problem_RECORD_WRONG)); diff != "" {
		t.Errorf("the records to add first (-want +got):\n%s", diff)
	}
	if unused, undelegated := early(records, pb.Problem_RECORD_MISSING), early(shopRecords, pb.Problem_RECORD_WRONG); unused != nil || undelegated != nil {
		t.Errorf("a name with no site is offered %v, and one with no DNS-01 %v", unused, undelegated)
	}
}
