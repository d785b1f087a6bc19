package admin_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

func TestAnUploadStaysUntilItIsReplacedOrDropped(t *testing.T) {
	c, ca := start(t), certstest.NewCA(t)
	pair := ca.Issue(t, certstest.Spec{Names: []string{"shop.example.com"}})
	must(c.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))
	put := func(u *pb.CertificateUpload) (*pb.Domain, error) {
		return c.editDomain(&pb.Domain{Name: shop, CertificateUpload: u}, "certificate_upload")
	}
	want := &pb.Certificate{
		Source:            pb.Certificate_UPLOADED,
		DnsNames:          []string{"shop.example.com"},
		Issuer:            ca.Intermediate.Cert.Subject.String(),
		SerialNumber:      hex.EncodeToString(pair.Cert.SerialNumber.Bytes()),
		Sha256Fingerprint: fmt.Sprintf("%x", sha256.Sum256(pair.Cert.Raw)),
		KeyType:           "ECDSA P-256",
		StartTime:         timestamppb.New(pair.Cert.NotBefore),
		ExpireTime:        timestamppb.New(pair.Cert.NotAfter),
	}
	equal(t, must(put(upload(pair))).GetCertificate(), want)

	next := pairFor(t, "shop.example.com")
	c.writesNothing(func() {
		invalid(t, errOf(put(&pb.CertificateUpload{CertificatePem: pair.ChainPEM, PrivateKeyPem: next.KeyPEM})), "domain.certificate_upload.private_key_pem")
		invalid(t, errOf(put(upload(pairFor(t, "other.example.com")))), "domain.certificate_upload.certificate_pem")
		invalid(t, errOf(put(new(pb.CertificateUpload))), "domain.certificate_upload.certificate_pem")
		must(put(&pb.CertificateUpload{CertificatePem: pair.KeyPEM + pair.ChainPEM}))
		equal(t, must(c.editDomain(must(c.domain(shop)), "*")).GetCertificate(), want)
	})

	equal(t, must(put(upload(next))).GetCertificate().GetIssuer(), "CN=Test leaf")
	equal(t, standing(put(nil)), "PENDING_CERTIFICATE VOUCHED")

	c.server.Store.Write(t, func(tx *store.Tx) error {
		name := hostname.MustParse("shop.example.com")
		d, bundle := must(domaindb.Serving(tx, name)), must(must(certs.NewCA("Local", time.Now())).Issue(time.Now(), time.Hour, name))
		check(domaindb.SetCertificate(tx, d, bundle, pb.Certificate_LOCAL_CA))
		return domaindb.Put(tx, d)
	})
	c.writesNothing(func() { equal(t, standing(put(nil)), "ACTIVE VOUCHED LOCAL_CA") })
}

func TestBorrowing(t *testing.T) {
	c := start(t)
	const wildcard = globex + "/domains/*.example.com"
	must(c.addDomain(globex, "*.example.com", &pb.Domain{Vouched: true, CertificateOnly: true}))
	own := must(c.addDomain(globex, "own.example.com", &pb.Domain{Site: globexWeb}))
	equal(t, standing(own, nil), "PENDING_CERTIFICATE OWN_WILDCARD")
	foreign := must(c.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))

	lender := must(c.editDomain(&pb.Domain{Name: wildcard, CertificateUpload: upload(pairFor(t, "*.example.com"))}))
	borrower := must(c.domain(own.GetName()))
	equal(t, standing(borrower, nil), "ACTIVE OWN_WILDCARD BORROWED")
	equal(t, borrower.GetCertificate().GetSha256Fingerprint(), lender.GetCertificate().GetSha256Fingerprint())
	equal(t, borrower.GetEtag(), own.GetEtag())
	equal(t, must(model.ParseChange(borrower.GetChangeToken())), model.Change{
		Key: model.DomainKey(hostname.MustParse("own.example.com")), Position: must(model.ParseChange(lender.GetChangeToken())).Position,
	})
	equal(t, must(c.domain(shop)), foreign)

	must(c.editDomain(&pb.Domain{Name: wildcard, Shared: true}))
	equal(t, standing(c.domain(shop)), "ACTIVE VOUCHED BORROWED")
	equal(t, standing(c.addDomain(acme, "claimed.example.com", &pb.Domain{Site: acmeWeb})), "PENDING_VERIFICATION")
	equal(t, standing(c.editDomain(&pb.Domain{Name: shop, CertificateUpload: upload(pairFor(t, "shop.example.com"))})), "ACTIVE VOUCHED UPLOADED")
}

// A logBuffer keeps all that a server logs.
type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) attach(c *admin.Config) {
	c.Log = slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func TestKeysAndSecretsGoNowhere(t *testing.T) {
	var log logBuffer
	c := start(t, log.attach)
	pair := pairFor(t, "shop.example.com")
	var replies strings.Builder
	note := func(m proto.Message, err error) {
		replies.WriteString(protojson.Format(m) + protojson.Format(status.Convert(err).Proto()))
	}

	d := vouchedOn(acmeWeb)
	d.CertificateUpload = upload(pair)
	note(must(c.CreateDomain(c.ctx, &pb.CreateDomainRequest{Parent: acme, DomainId: "shop.example.com", Domain: d, RequestId: "1"})), nil)
	note(c.editDomain(&pb.Domain{Name: shop, CertificateUpload: upload(pair)}))
	note(c.ListDomains(c.ctx, &pb.ListDomainsRequest{Parent: acme}))
	note(c.addDomain(acme, "other.example.com", d))

	// The key in the wrong place, with and without its first line.
	_, bare, _ := strings.Cut(pair.KeyPEM, "\n")
	for _, key := range []string{pair.KeyPEM, bare} {
		note(c.addDomain(key, key, &pb.Domain{Site: key, Metadata: map[string]string{key: key}}))
		note(c.editDomain(&pb.Domain{Name: shop, CertificateUpload: &pb.CertificateUpload{CertificatePem: key}}))
		note(c.editDomain(&pb.Domain{Name: shop}, key))
		misplaced := domainEntry(acme, "shop.example.com", &pb.Domain{CertificateUpload: upload(pair)})
		misplaced.AcmeDirectory, misplaced.AcmeAccount = key, key
		refused := must(c.importing(&pb.ImportEntriesRequest{Entries: []*pb.Entry{
			misplaced,
			domainEntry(acme, "other.example.com", &pb.Domain{Site: acmeWeb, CertificateUpload: upload(pair)}),
			domainEntry(acme, "other.example.com", &pb.Domain{Site: key}, key),
			domainEntry(key, key, new(pb.Domain)),
		}}))
		for _, r := range refused.GetResults() {
			equal(t, r.GetOutcome(), pb.EntryResult_FAILED)
		}
		note(refused, nil)
		note(c.ListDomains(c.ctx, &pb.ListDomainsRequest{Parent: acme, Filter: fmt.Sprintf("%q = a", key)}))
		note(c.editSite(&pb.Site{Name: acmeWeb, Config: &pb.SiteConfig{
			Origins:         map[string]*pb.Origin{key: {Url: key, Tls: &pb.OriginTls{ServerName: key, CaPem: key}}},
			ResponseHeaders: &pb.HeaderChanges{Set: map[string]string{key: key}},
		}}))
		for _, format := range []string{`%s`, `%q`, `{%q: 1}`, `{"certificate_upload": %q}`, `{"vouched": %q}`, `{"certificate_upload": {"private_key_pem": "%s"}}`} {
			replies.WriteString(c.rest("PATCH /v1/"+shop, fmt.Sprintf(format, key)).body)
		}
	}
	secret := must(c.CreateToken(c.ctx, &pb.CreateTokenRequest{RequestId: "1", Token: &pb.Token{Role: pb.Token_OPERATOR}})).GetSecret()
	note(c.ListTokens(c.ctx, new(pb.ListTokensRequest)))

	var stored strings.Builder
	for _, kv := range must(c.server.Store.Etcd.Get(t.Context(), "", clientv3.WithFromKey())).Kvs {
		stored.Write(kv.GetValue())
	}
	contains(t, stored.String(), string(pair.Cert.Raw))
	contains(t, log.String(), `level=DEBUG msg="admin call" method=/shingle.v1.DomainService/CreateDomain code=OK token=`+c.secret[8:40])

	scalar := must(pair.Key.(*ecdsa.PrivateKey).Bytes())
	needles := []string{secret[41:], c.secret[41:]}
	for i := range len(scalar) - 8 { // any nine bytes, which base64 spells alike wherever they start a group
		part := scalar[i : i+9]
		needles = append(needles, string(part), hex.EncodeToString(part), base64.StdEncoding.EncodeToString(part), base64.URLEncoding.EncodeToString(part))
	}
	for place, text := range map[string]string{"a reply": replies.String(), "the log": log.String(), "etcd": stored.String()} {
		for _, needle := range needles {
			if strings.Contains(text, needle) {
				t.Errorf("%s holds %q", place, needle)
			}
		}
	}
}
