package admin_test

import (
	"crypto/sha256"
	"fmt"
	"testing"
	"time"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/storetest"
)

const shopHost = "shop.example.com"

// aged returns a certificate for shop that lasts 90 days, of which some have passed.
func aged(tb testing.TB, days int, more ...string) certstest.Pair {
	tb.Helper()
	from := time.Now().AddDate(0, 0, -days)
	return certstest.SelfSigned(tb, certstest.Spec{Names: append(more, shopHost), NotBefore: from, NotAfter: from.AddDate(0, 0, 90)})
}

func shopWith(pair certstest.Pair, paths ...string) *pb.Entry {
	return domainEntry(acme, shopHost, &pb.Domain{Site: acmeWeb, Vouched: true, CertificateUpload: upload(pair)}, paths...)
}

func (c *client) importOne(e *pb.Entry, keepCertificates bool) *pb.EntryResult {
	return must(c.importing(&pb.ImportEntriesRequest{Entries: []*pb.Entry{e}, KeepCertificates: keepCertificates})).GetResults()[0]
}

func (c *client) serves(pair certstest.Pair) {
	c.tb.Helper()
	equal(c.tb, must(c.domain(shop)).GetCertificate().GetSha256Fingerprint(), fmt.Sprintf("%x", sha256.Sum256(pair.Cert.Raw)))
}

// renewShop gives shop a new managed certificate.
func (c *client) renewShop(source pb.Certificate_Source) {
	c.server.Store.Write(c.tb, func(tx *store.Tx) error {
		d := must(domaindb.Get(tx, "acme", hostname.MustParse(shopHost)))
		check(domaindb.SetCertificate(tx, d, storetest.Bundle(c.tb, shopHost), source))
		return domaindb.Put(tx, d)
	})
}

func TestImportKeepsTheNewestCertificate(t *testing.T) {
	t.Parallel()
	c := start(t)
	expired, due, old, newer := aged(t, 100), aged(t, 80), aged(t, 20), aged(t, 10)
	unchanged := func(pair certstest.Pair, warning string) {
		t.Helper()
		c.writesNothing(func() {
			r := c.importOne(shopWith(pair), false)
			equal(t, r.GetOutcome(), pb.EntryResult_UNCHANGED)
			equal(t, r.GetWarning() == "", warning == "")
			contains(t, r.GetWarning(), warning)
		})
	}
	r := c.importOne(shopWith(expired), false)
	contains(t, r.GetWarning(), "expired at", "gets a managed one")
	equal(t, must(c.domain(shop)).GetState(), pb.Domain_PENDING_CERTIFICATE)

	equal(t, c.bring(shopWith(old), shopWith(newer)), times(2, "UPDATED"))
	unchanged(newer, "")
	unchanged(old, "is newer")
	unchanged(expired, "keeps the one that it has")
	c.serves(newer)

	c.renewShop(pb.Certificate_ACME)
	unchanged(newer, "is newer")

	// The local CA's gives way, except to one that it would replace again at once.
	c.renewShop(pb.Certificate_LOCAL_CA)
	unchanged(due, "is newer")
	equal(t, c.bring(shopWith(old)), []string{"UPDATED"})
	c.serves(old)
}

func TestImportedCertificatesAreRenewedUnlessToldOtherwise(t *testing.T) {
	t.Parallel()
	c := start(t)
	first, second := aged(t, 20), aged(t, 10)
	for i, step := range []struct {
		entry         *pb.Entry
		keep, renewed bool
	}{
		{shopWith(first), false, true},
		{shopWith(first), true, false},
		{shopWith(first), false, false}, // the default undoes no choice
		{shopWith(second), false, true},
		{shopWith(first), true, true}, // it is passed over
		{shopWith(second, "hand_over"), false, false},
	} {
		c.importOne(step.entry, step.keep)
		if got := must(c.domain(shop)).GetCertificate().GetRenewTime() != nil; got != step.renewed {
			t.Errorf("after step %d, to be renewed: %t, want %t", i, got, step.renewed)
		}
	}
}

func TestImportNotesWhereACertificateCameFrom(t *testing.T) {
	t.Parallel()
	c := start(t)
	const directory, account = "https://ca.example.net/directory", "https://ca.example.net/account/1"
	from := func(pair certstest.Pair, directory, account string) *pb.Entry {
		e := shopWith(pair)
		e.AcmeDirectory, e.AcmeAccount = directory, account
		return e
	}
	noted := func() []string {
		m := must(c.domain(shop)).GetCertificate()
		return []string{m.GetAcmeDirectory(), m.GetAcmeAccount()}
	}
	pair := aged(t, 20)
	equal(t, c.bring(from(pair, "ca", ""), from(pair, directory, "1"), shopWith(pair), from(pair, directory, account), shopWith(pair)),
		[]string{"INVALID_FIELD acme_directory", "INVALID_FIELD acme_account", "CREATED", "UPDATED", "UNCHANGED"})
	equal(t, noted(), []string{directory, account})

	// An order for one of its names would be no renewal.
	equal(t, c.bring(from(aged(t, 10, "example.com"), directory, account)), []string{"UPDATED"})
	equal(t, noted(), []string{"", ""})
}
