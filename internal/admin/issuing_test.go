package admin_test

import (
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/acmeclient"
	"github.com/shingle-proxy/shingle/internal/acme/issuing"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/issuingdb"
	"github.com/shingle-proxy/shingle/store/storetest"
)

const directory = "https://ca.example/directory"

func withACME(c *admin.Config) {
	c.ACME = &issuing.ACME{CAs: []issuing.CA{{Config: acmeclient.Config{Directory: directory}}}}
}

func problemCodes(d *pb.Domain) (found []pb.Problem_Code) {
	for _, p := range d.GetProblems() {
		found = append(found, p.GetCode())
	}
	return found
}

func TestIssuingIsSteeredByTheOperatorAlone(t *testing.T) {
	operator := start(t)
	for _, c := range []*client{operator.asProvisioner(), operator.asTenant(acme)} {
		for _, line := range []string{"pause", "resume", "startReissue", "cancelReissue", "importAccount"} {
			c.writesNothing(func() { fails(t, c.rest("POST /v1/issuing:"+line, "{}").err(), codes.PermissionDenied, "WRONG_ROLE") })
		}
		fails(t, c.rest("GET /v1/issuing", "").err(), codes.PermissionDenied, "WRONG_ROLE")
	}
	equal[any](t, operator.rest("POST /v1/issuing:pause", "{}").object()["paused"], true)
	operator.writesNothing(func() { check(operator.rest("POST /v1/issuing:pause", "{}").err()) })
	invalid(t, operator.rest("POST /v1/issuing:startReissue", `{"per_hour": 1000001}`).err(), "per_hour")
	invalid(t, operator.rest("POST /v1/issuing:importAccount", `{"directory": "http://ca.example", "private_key_pem": "x"}`).err(), "directory", "private_key_pem")
}

func TestDomainSaysWhatHoldsUpItsCertificate(t *testing.T) {
	c := start(t, withACME)
	api := pb.NewIssuingServiceClient(c.conn)

	// The rule for underscores: they are served, but never ordered for.
	equal(t, problemCodes(must(c.addDomain(acme, "my_shop.example.com", vouchedOn(acmeWeb)))), []pb.Problem_Code{pb.Problem_NAME_NOT_ELIGIBLE})
	must(c.addDomain(acme, "*.example.com", &pb.Domain{Vouched: true, CertificateOnly: true, CertificateUpload: upload(pairFor(t, "*.example.com"))}))
	borrower := must(c.domain(acme + "/domains/my_shop.example.com"))
	equal(t, borrower.GetState(), pb.Domain_ACTIVE)
	equal(t, problemCodes(borrower), nil)

	name := must(c.addDomain(acme, "shop.example.net", vouchedOn(acmeWeb))).GetName()
	turn := time.Now().Add(time.Hour).Unix()
	c.server.Store.Write(t, func(tx *store.Tx) error {
		return issuingdb.PutQueueSummary(tx, &model.QueueSummary{Shard: "a", Partitions: model.AllPartitions().Bytes(), OthersUnix: turn, Counts: &pb.IssuingCounts{Waiting: 7}})
	})
	waiting := must(c.domain(name))
	equal(t, problemCodes(waiting), []pb.Problem_Code{pb.Problem_AWAITING_ALLOWANCE})
	equal(t, waiting.GetProblems()[0].GetEstimateTime().GetSeconds(), turn)

	equal(t, must(api.PauseIssuing(c.ctx, new(pb.PauseIssuingRequest))).GetCounts().GetWaiting(), 7)
	equal(t, problemCodes(must(c.domain(name))), []pb.Problem_Code{pb.Problem_ISSUING_PAUSED})
}

func TestCertificateSaysWhereItCameFromAndWhenItGoes(t *testing.T) {
	c := start(t, withACME)
	pair := pairFor(t, "shop.example.com")
	d := must(c.addDomain(acme, "shop.example.com", &pb.Domain{Site: acmeWeb, Vouched: true, CertificateUpload: upload(pair)}))
	equal(t, d.GetCertificate().GetRenewTime(), nil)
	d = must(c.editDomain(&pb.Domain{Name: d.GetName(), HandOver: true}))
	if at := d.GetCertificate().GetRenewTime(); !d.GetHandOver() || at == nil || !at.AsTime().Before(d.GetCertificate().GetExpireTime().AsTime()) {
		t.Errorf("the domain is %v", d)
	}

	must(pb.NewIssuingServiceClient(c.conn).ImportAcmeAccount(c.ctx, &pb.ImportAcmeAccountRequest{Directory: directory, PrivateKeyPem: upload(pair).GetPrivateKeyPem()}))
	c.server.Store.Write(t, func(tx *store.Tx) error {
		record, id := must(domaindb.Serving(tx, hostname.MustParse("shop.example.com"))), must(issuingdb.Fleet(tx)).Accounts[0].GetId()
		check(issuingdb.EditAccount(tx, id, func(a *model.Account) { a.Url = "https://ca.example/account/1" }))
		check(domaindb.SetCertificate(tx, record, storetest.Bundle(t, "shop.example.com"), pb.Certificate_ACME))
		record.Certificate.Account = id
		return domaindb.Put(tx, record)
	})
	certificate := must(c.domain(d.GetName())).GetCertificate()
	equal(t, []string{certificate.GetAcmeDirectory(), certificate.GetAcmeAccount()}, []string{directory, "https://ca.example/account/1"})
}
