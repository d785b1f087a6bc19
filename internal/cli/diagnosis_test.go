package cli

import (
	"testing"

	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
)

func TestAddPrintsTheRecordsAndCheckTellsWhatIsWrong(t *testing.T) {
	dns := dnstest.New(t)
	dns.Set("*.edge.platform.test", "A 127.0.0.1")
	sh, _ := online(t, admintest.Checking(t, dns, dnscheck.Edge{Target: hostname.MustParse("edge.platform.test")}))
	added := sh.run("domain add shop.example.com --site acme/web")
	target := sh.domain("domain get shop.example.com").GetDnsRecords()[0].GetValue()
	contains(t, added.stdout, "pending-verification", "DNS RECORD", target, "ownership (optional)")
	contains(t, added.stderr, "`shingle domain check shop.example.com --tenant acme`")

	dns.Set("shop.example.com", "A 127.0.0.7")
	contains(t, sh.ok("domain check shop.example.com"), "proof-missing", "record-wrong", "Who acts:    tenant",
		"Expected:    shop.example.com CNAME "+target, "Seen:        shop.example.com A 127.0.0.7", "Next check:")
	contains(t, sh.ok("domain get shop.example.com"), "record-wrong: shop.example.com leads somewhere other")

	dns.Set("shop.example.com", "CNAME "+target)
	contains(t, sh.ok("domain check shop.example.com"), "pending-certificate", "cname-record", "Problems:  none")
}
