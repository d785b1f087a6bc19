package admin_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

// news returns the events of the shop since a cursor, each with its problem, and moves the cursor on.
func (c *client) news(cursor *string) (lines []string) {
	for _, e := range c.events(&pb.ListEventsRequest{Parent: acme, Resource: shop, After: *cursor}) {
		lines = append(lines, strings.TrimSuffix(fmt.Sprint(e.GetAction(), " ", e.GetProblem()), " CODE_UNSPECIFIED"))
	}
	*cursor = c.now()
	return lines
}

func TestEachProblemIsAnnouncedOnceWhenItStartsAndWhenItEnds(t *testing.T) {
	t.Parallel()
	dns := dnstest.New(t)
	c := start(t, admintest.Checking(t, dns, firstEdge))
	added := must(c.addDomain(acme, "shop.example.com", &pb.Domain{Site: acmeWeb}))
	cursor := c.now()
	must(c.checkDomain(shop))
	for _, p := range must(c.checkDomain(shop)).GetProblems() {
		equal(t, p.GetCustomerMessage(), model.CustomerSentence(p.GetCode(), "shop.example.com"))
	}
	equal(t, c.news(&cursor), []string{"PROBLEM_STARTED PROOF_MISSING", "PROBLEM_STARTED RECORD_MISSING"})

	must(c.editDomain(&pb.Domain{Name: shop, Vouched: true, CertificateUpload: upload(pairFor(t, "shop.example.com"))}))
	equal(t, c.news(&cursor), []string{"UPDATED", "PROBLEM_ENDED PROOF_MISSING", "WENT_LIVE"})

	dns.Set("edge.platform.test", "A 127.0.0.1")
	dns.Set("shop.example.com", "CNAME edge.platform.test.")
	must(c.checkDomain(added.GetName()))
	equal(t, c.news(&cursor), []string{"PROBLEM_ENDED RECORD_MISSING"})

	must(c.UnverifyDomain(c.ctx, &pb.UnverifyDomainRequest{Name: shop}))
	equal(t, c.news(&cursor), []string{"UNVERIFIED", "STOPPED_SERVING"})
}

func TestADomainOfAnEarlierReleaseIsNotSaidToGoLiveAgain(t *testing.T) {
	t.Parallel()
	c := start(t)
	must(c.addDomain(acme, "shop.example.com", certified(t, acmeWeb, "shop.example.com")))
	c.server.Store.Write(t, func(tx *store.Tx) error {
		d := must(domaindb.ServingNamed(tx, "shop.example.com"))
		d.Announced = nil
		return store.Annotate(tx, d.Key(), d)
	})
	cursor := c.now()
	announce := func() {
		c.server.Store.Write(t, func(tx *store.Tx) error { return domaindb.Announce(tx, "shop.example.com") })
	}
	c.writesNothing(announce)
	etag := must(c.domain(shop)).GetEtag()
	must(c.editTenant(&pb.Tenant{Name: acme, Suspended: true}))
	announce()
	c.writesNothing(announce)
	equal(t, c.news(&cursor), []string{"STOPPED_SERVING"})
	equal(t, must(c.domain(shop)).GetEtag(), etag)
}

func TestATenantWhoseDNSFlapsCannotFillTheLog(t *testing.T) {
	t.Parallel()
	c := start(t)
	must(c.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))
	cursor := c.now()
	c.server.Store.Write(t, func(tx *store.Tx) error {
		d := must(domaindb.ServingNamed(tx, "shop.example.com"))
		for i := range 1500 {
			check(domaindb.SetCheckerProblems(tx, d, []*pb.Problem{{Code: pb.Problem_RECORD_WRONG}}[:1-i%2]))
		}
		return nil
	})
	if n := len(c.news(&cursor)); n < 1000 || n > 1010 {
		t.Errorf("1,500 changes have left %d events", n)
	}
}

func TestEveryProblemHasASentenceForItsCustomer(t *testing.T) {
	ours := regexp.MustCompile(`(?i)shingle|tenant|operator|envoy|origin\b|--`)
	seen := map[string]bool{model.CustomerSentence(pb.Problem_CODE_UNSPECIFIED, "shop.example.com"): true}
	for number, name := range pb.Problem_Code_name {
		sentence := model.CustomerSentence(pb.Problem_Code(number), "shop.example.com")
		if number != 0 && (seen[sentence] || ours.MatchString(sentence) || !strings.Contains(sentence, "shop.example.com")) {
			t.Errorf("%s: %s", name, sentence)
		}
		seen[sentence] = true
	}
}
