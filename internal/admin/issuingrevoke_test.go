package admin_test

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/storetest"
)

// certify stores a domain with a certificate that the configured CA issued just now.
func (c *client) certify(tb testing.TB, tenant, name string) {
	tb.Helper()
	c.server.Store.Write(tb, func(tx *store.Tx) error {
		d := storetest.Domain(tenant, name)
		check(domaindb.SetCertificate(tx, d, storetest.Bundle(tb, name), pb.Certificate_ACME))
		d.Certificate.AcmeDirectory, d.Certificate.OrderUnixMilli = directory, time.Now().UnixMilli()
		return domaindb.Put(tx, d)
	})
}

func TestRevocationReachesEveryCertificateOfOneTenantOnce(t *testing.T) {
	c := start(t, withACME)
	for i := range 120 {
		c.certify(t, "acme", fmt.Sprintf("n%d.example.com", i))
	}
	c.certify(t, "globex", "other.example.com")
	must(c.addDomain(acme, "bare.example.com", vouchedOn(acmeWeb)))
	must(c.addDomain(acme, "upload.example.com", &pb.Domain{Site: acmeWeb, Vouched: true, CertificateUpload: upload(pairFor(t, "upload.example.com"))}))
	check(c.rest("DELETE /v1/"+acme+"/domains/n7.example.com", "").err())

	outcomes := func(req *pb.RevokeCertificatesRequest) map[string]int {
		found := make(map[string]int)
		req.Reason, req.ValidateOnly = pb.RevokeCertificatesRequest_KEY_COMPROMISE, true
		for more := true; more; more = req.GetPageToken() != "" {
			page := must(pb.NewIssuingServiceClient(c.conn).RevokeCertificates(c.ctx, req))
			for _, m := range page.GetRevocations() {
				found[fmt.Sprint(m.GetOutcome(), " ", m.GetDeleted())]++
			}
			req.PageToken = page.GetNextPageToken()
		}
		return found
	}
	c.writesNothing(func() {
		equal(t, outcomes(&pb.RevokeCertificatesRequest{Name: acme}), map[string]int{"REVOKED false": 119, "REVOKED true": 1, "FAILED false": 1})
		equal(t, outcomes(&pb.RevokeCertificatesRequest{Name: acme + "/domains/n7.example.com"}), map[string]int{"REVOKED true": 1})
		earlier := timestamppb.New(time.Now().Add(-time.Hour))
		equal(t, outcomes(&pb.RevokeCertificatesRequest{Name: "tenants/-/domains/n1.example.com", CutoffTime: earlier}), map[string]int{"SKIPPED false": 1})
	})
}

func TestBadRevocationsAreRefused(t *testing.T) {
	c := start(t)
	must(c.addDomain(acme, "bare.example.com", vouchedOn(acmeWeb)))
	revoke := func(c *client, body string) error { return c.rest("POST /v1/issuing:revokeCertificates", body).err() }
	for _, other := range []*client{c.asProvisioner(), c.asTenant(acme)} {
		fails(t, revoke(other, `{"name": "tenants/acme"}`), codes.PermissionDenied, "WRONG_ROLE")
	}
	invalid(t, revoke(c, `{}`), "name")
	invalid(t, revoke(c, `{"name": "tenants/-"}`), "name")
	invalid(t, revoke(c, `{"name": "tenants/acme/domains/"}`), "name")
	invalid(t, revoke(c, `{"name": "tenants/acme", "reason": 2, "page_token": "x"}`), "reason", "page_token")
	fails(t, revoke(c, `{"name": "tenants/nobody"}`), codes.NotFound, "NOT_FOUND")
	fails(t, revoke(c, `{"name": "tenants/acme/domains/bare.example.com"}`), codes.NotFound, "NOT_FOUND", "no certificate of its own")
}
