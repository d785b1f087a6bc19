package certs_test

import (
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

var (
	newYear  = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	longName = hostname.MustParse(strings.Repeat("a", 63) + ".example.com")
)

func TestIssue(t *testing.T) {
	made := must(certs.NewCA("Test", newYear))
	ca := must(certs.LoadCA(made.Root, made.Intermediate, made.Key))
	for _, name := range []hostname.Name{shop, longName, hostname.MustParse("*.example.com")} {
		b := must(ca.Issue(newYear, time.Hour, name))
		if _, err := certs.Parse(b.ChainPEM(), b.KeyPEM(), name, newYear); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		opts := x509.VerifyOptions{
			DNSName:       strings.Replace(name.String(), "*", "any", 1),
			Roots:         x509.NewCertPool(),
			Intermediates: x509.NewCertPool(),
			CurrentTime:   newYear.Add(-time.Minute),
		}
		opts.Roots.AppendCertsFromPEM(made.RootPEM())
		opts.Intermediates.AppendCertsFromPEM(b.ChainPEM())
		leaf := must(x509.ParseCertificate(b.Leaf))
		if _, err := leaf.Verify(opts); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if want := newYear.Add(time.Hour); !leaf.NotAfter.Equal(want) {
			t.Errorf("%s expires at %v, want %v", name, leaf.NotAfter, want)
		}
	}
}

func TestLeavesEndWithTheCA(t *testing.T) {
	ca, end := must(certs.NewCA("Test", newYear)), newYear.AddDate(10, 0, 0)
	b := must(ca.Issue(end.Add(-time.Minute), time.Hour, shop))
	if got := must(certs.Describe(b.Leaf)).NotAfter; !got.Equal(end) {
		t.Errorf("expires at %v, want %v", got, end)
	}
	if _, err := ca.Issue(end, time.Hour, shop); err == nil || !strings.Contains(err.Error(), "expired at 2040-01-01") {
		t.Errorf("got %v", err)
	}
}

func TestLoadCARefusesMixedParts(t *testing.T) {
	a, b := must(certs.NewCA("Test", newYear)), must(certs.NewCA("Test", newYear))
	if _, err := certs.LoadCA(b.Root, a.Intermediate, a.Key); err == nil || !strings.Contains(err.Error(), "did not sign") {
		t.Errorf("other root: got %v", err)
	}
	if _, err := certs.LoadCA(a.Root, a.Intermediate, b.Key); err == nil || !strings.Contains(err.Error(), "not the intermediate's") {
		t.Errorf("other key: got %v", err)
	}
}

func TestDescribe(t *testing.T) {
	leaf := certstest.SelfSigned(t, certstest.Spec{
		Names:     shopNames,
		NotBefore: newYear,
		NotAfter:  newYear.Add(time.Hour),
		Tweak:     func(c *x509.Certificate) { c.SerialNumber = big.NewInt(0xabc) },
	})
	want := certs.Info{
		DNSNames:  shopNames,
		Issuer:    "CN=Test leaf",
		Serial:    "0abc",
		SHA256:    fmt.Sprintf("%x", sha256.Sum256(leaf.Cert.Raw)),
		KeyType:   "ECDSA P-256",
		NotBefore: newYear,
		NotAfter:  newYear.Add(time.Hour),
	}
	if diff := cmp.Diff(want, must(certs.Describe(leaf.Cert.Raw))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// Times are encoded in one way until 2050, and in another from then on.
func TestValidity(t *testing.T) {
	end := newYear.AddDate(30, 0, 0)
	der := certstest.SelfSigned(t, certstest.Spec{Names: shopNames, NotBefore: newYear, NotAfter: end}).Cert.Raw
	if from, to, err := certs.Validity(der); err != nil || !from.Equal(newYear) || !to.Equal(end) {
		t.Errorf("got %v to %v, %v", from, to, err)
	}
	if _, _, err := certs.Validity(der[:len(der)/2]); err == nil {
		t.Error("half a certificate is accepted")
	}
}

func TestAcceptedKeys(t *testing.T) {
	ca := certstest.NewCA(t)
	for _, key := range certstest.AcceptedKeys() {
		t.Run(key.Type, func(t *testing.T) {
			leaf := ca.Issue(t, certstest.Spec{Names: shopNames, Key: key.Key})
			wantBundle(t, leaf.ChainPEM, leaf.KeyPEM, leaf.ChainPEM, leaf.KeyPEM)
			if got := must(certs.Describe(leaf.Cert.Raw)).KeyType; got != key.Type {
				t.Errorf("described as %s", got)
			}
		})
	}
}
