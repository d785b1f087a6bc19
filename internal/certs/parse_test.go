package certs_test

import (
	"crypto/ecdh"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

var (
	shop      = hostname.MustParse("shop.example.com")
	shopNames = []string{shop.String()}
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func parse(cert, key string) (certs.Bundle, error) {
	return certs.Parse([]byte(cert), []byte(key), shop, time.Now())
}

func wantBundle(t *testing.T, cert, key, wantChain, wantKey string) {
	t.Helper()
	b, err := parse(cert, key)
	if err != nil {
		t.Fatal(err)
	}
	if got := string(b.ChainPEM()); got != wantChain {
		t.Errorf("got chain\n%s\nwant\n%s", got, wantChain)
	}
	if string(b.KeyPEM()) != wantKey {
		t.Error("got another key")
	}
}

func wantRefusal(t *testing.T, cert, key string, part certs.Part, reason string) {
	t.Helper()
	_, err := parse(cert, key)
	e, ok := errors.AsType[*certs.Error](err)
	if !ok || e.Part != part || !strings.Contains(e.Reason, reason) {
		t.Fatalf("got %v; want a fault in the %s: %q", err, part, reason)
	}
	if textutil.Scrub(e.Reason) != e.Reason {
		t.Errorf("the reason is not fit to log: %q", e.Reason)
	}
}

func TestParseOrdersTheChain(t *testing.T) {
	ca := certstest.NewCA(t)
	root, upper := ca.RootPEM(), ca.Intermediate.CertPEM
	lower := ca.Issue(t, certstest.CASpec("Lower"))
	leaf := lower.Sign(t, certstest.Spec{Names: shopNames})

	crossSpec := certstest.CASpec(ca.Root.Cert.Subject.CommonName)
	crossSpec.Key = ca.Root.Key
	cross := certstest.NewCA(t).Root.Sign(t, crossSpec).CertPEM

	for name, tt := range map[string]struct{ in, want string }{
		"in order":     {leaf.CertPEM + lower.CertPEM + upper, leaf.ChainPEM},
		"leaf alone":   {leaf.CertPEM, leaf.CertPEM},
		"reversed":     {root + upper + lower.CertPEM + leaf.CertPEM, leaf.ChainPEM},
		"shuffled":     {upper + leaf.CertPEM + root + lower.CertPEM, leaf.ChainPEM},
		"duplicates":   {strings.Repeat(leaf.ChainPEM, 3), leaf.ChainPEM},
		"cross-signed": {root + cross + leaf.ChainPEM, leaf.ChainPEM + cross},
	} {
		t.Run(name, func(t *testing.T) { wantBundle(t, tt.in, leaf.KeyPEM, tt.want, leaf.KeyPEM) })
	}
	t.Run("self-signed leaf", func(t *testing.T) {
		self := certstest.SelfSigned(t, certstest.Spec{Names: shopNames})
		wantBundle(t, self.CertPEM, self.KeyPEM, self.CertPEM, self.KeyPEM)
	})
}

func TestParseRefusesBadChains(t *testing.T) {
	ca := certstest.NewCA(t)
	leaf := ca.Issue(t, certstest.Spec{Names: shopNames})
	renewed := ca.Issue(t, certstest.Spec{Names: shopNames, Key: leaf.Key})
	namesake := ca.Root.Sign(t, certstest.CASpec(ca.Intermediate.Cert.Subject.CommonName))

	expiredSpec := certstest.CASpec(ca.Intermediate.Cert.Subject.CommonName)
	expiredSpec.Key, expiredSpec.NotAfter = ca.Intermediate.Key, time.Now().Add(-time.Hour)

	long := []string{leaf.CertPEM}
	for range certs.MaxChain {
		long = append(long, ca.Issue(t, certstest.CASpec("Extra")).CertPEM)
	}
	for name, tt := range map[string]struct{ in, want string }{
		"stranger":             {leaf.ChainPEM + certstest.NewCA(t).Intermediate.CertPEM, "does not belong"},
		"same name, other key": {leaf.CertPEM + namesake.CertPEM, "does not belong"},
		"gap":                  {leaf.CertPEM + ca.RootPEM(), "add the missing intermediate"},
		"two leaves":           {leaf.CertPEM + renewed.ChainPEM, "more than one certificate for the private key"},
		"expired intermediate": {leaf.CertPEM + ca.Root.Sign(t, expiredSpec).CertPEM, `" expired at`},
		"too long":             {strings.Join(long, ""), "found 7 certificates; the limit is 6"},
	} {
		t.Run(name, func(t *testing.T) { wantRefusal(t, tt.in, leaf.KeyPEM, certs.PartCertificate, tt.want) })
	}
}

func TestParseCoverage(t *testing.T) {
	ca := certstest.NewCA(t)
	for _, tt := range []struct{ sans, name, wantErr string }{
		{"Shop.Example.COM", "shop.example.com", ""},
		{"example.com *.example.com", "my_shop.example.com", ""},
		{"*.Example.com", "*.example.com", ""},
		{"xn--bcher-kva.example", "bücher.example", ""},
		{"*.example.com", "example.com", `does not cover example.com; it covers "*.example.com"`},
		{"*.example.com", "a.b.example.com", "does not cover"},
		{"*.example.com", "*.a.example.com", "does not cover"},
		{"a.example.com", "*.example.com", "does not cover *.example.com"},
		{"*.com", "example.com", "does not cover"},
		{"a b c d e f g", "example.com", `"a", "b", "c", "d", "e" and 2 more`},
		{"", "example.com", "clients ignore the common name"},
	} {
		leaf := ca.Issue(t, certstest.Spec{Names: strings.Fields(tt.sans)})
		_, err := certs.Parse([]byte(leaf.ChainPEM), []byte(leaf.KeyPEM), hostname.MustParse(tt.name), time.Now())
		if (err == nil) != (tt.wantErr == "") || err != nil && !strings.Contains(err.Error(), tt.wantErr) {
			t.Errorf("%q for %s: got %v, want %q", tt.sans, tt.name, err, tt.wantErr)
		}
	}
}

func TestParseRefusesBadLeaves(t *testing.T) {
	ca := certstest.NewCA(t)
	extension := func(ext pkix.Extension) func(*x509.Certificate) {
		return func(c *x509.Certificate) { c.ExtraExtensions = []pkix.Extension{ext} }
	}
	subject := func(rdns ...pkix.RelativeDistinguishedNameSET) func(*x509.Certificate) {
		return func(c *x509.Certificate) { c.RawSubject = must(asn1.Marshal(pkix.RDNSequence(rdns))) }
	}
	commonName := func(s string) pkix.RelativeDistinguishedNameSET {
		return pkix.RelativeDistinguishedNameSET{{Type: asn1.ObjectIdentifier{2, 5, 4, 3}, Value: s}}
	}
	keyUsage, tlsFeature := asn1.ObjectIdentifier{2, 5, 29, 15}, asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 1, 24}

	for name, tt := range map[string]struct {
		tweak func(*x509.Certificate)
		want  string
	}{
		"expired":         {func(c *x509.Certificate) { c.NotAfter = time.Unix(1e9, 0) }, "expired at 2001-09-09T01:46:40Z"},
		"not yet valid":   {func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Hour) }, "not valid until"},
		"key agreement":   {func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageKeyAgreement }, "lacks digitalSignature"},
		"client only":     {func(c *x509.Certificate) { c.ExtKeyUsage[0] = x509.ExtKeyUsageClientAuth }, "lacks serverAuth"},
		"empty key usage": {extension(pkix.Extension{Id: keyUsage, Value: []byte{3, 1, 0}}), "lacks digitalSignature"},
		"must-staple":     {extension(pkix.Extension{Id: tlsFeature, Value: []byte{0x30, 3, 2, 1, 5}}), "must-staple"},
		"critical":        {extension(pkix.Extension{Id: asn1.ObjectIdentifier{1, 2, 3}, Critical: true}), "critical extension, 1.2.3,"},
		"empty CN":        {subject(commonName("")), "empty common name"},
		"empty RDN":       {subject(pkix.RelativeDistinguishedNameSET{}), "encoding of its subject"},
		"noncharacter":    {subject(commonName("\ufffe")), "encoding of its subject"},
	} {
		t.Run(name, func(t *testing.T) {
			leaf := ca.Issue(t, certstest.Spec{Names: shopNames, Tweak: tt.tweak})
			wantRefusal(t, leaf.ChainPEM, leaf.KeyPEM, certs.PartCertificate, tt.want)
		})
	}
}

// edit returns der with change applied to the contents of the element at path.
func edit(der []byte, change func([]byte) []byte, path ...int) []byte {
	var v asn1.RawValue
	must(asn1.Unmarshal(der, &v))
	var content []byte
	if len(path) == 0 {
		content = change(append(content, v.Bytes...))
	}
	for i, rest := 0, v.Bytes; len(path) > 0 && len(rest) > 0; i++ {
		var field asn1.RawValue
		rest = must(asn1.Unmarshal(rest, &field))
		if i == path[0] {
			field.FullBytes = edit(field.FullBytes, change, path[1:]...)
		}
		content = append(content, field.FullBytes...)
	}
	v.Bytes, v.FullBytes = content, nil
	return must(asn1.Marshal(v))
}

func TestParseRefusesEncodingsThatOnlyGoReads(t *testing.T) {
	leaf := certstest.NewCA(t).Issue(t, certstest.Spec{Names: shopNames})
	addNull := func(b []byte) []byte { return append(b, asn1.NullBytes...) }
	dropSeconds := func(b []byte) []byte { return append(b[:10], 'Z') }
	for _, tt := range []struct {
		field  string
		change func([]byte) []byte
		path   []int
	}{
		{"structure", addNull, nil},
		{"extensions", addNull, []int{0}},
		{"issuer", addNull, []int{0, 3, 0, 0}},
		{"validity period", addNull, []int{0, 4}},
		{"validity period", dropSeconds, []int{0, 4, 0}},
		{"public key", addNull, []int{0, 6}},
		{"public key", addNull, []int{0, 6, 0}},
		{"extensions", addNull, []int{0, 7}},
		{"extensions", addNull, []int{0, 7, 0, 0}},
	} {
		t.Run(tt.field, func(t *testing.T) {
			der := edit(leaf.Cert.Raw, tt.change, tt.path...)
			wantRefusal(t, string(der), leaf.KeyPEM, certs.PartCertificate, "non-standard encoding of its "+tt.field)
		})
	}
}

func TestParseRefusesBadKeys(t *testing.T) {
	ca := certstest.NewCA(t)
	leaf := ca.Issue(t, certstest.Spec{Names: shopNames})
	other := ca.Issue(t, certstest.Spec{Names: shopNames})
	pkcs8 := func(der []byte, err error) string { return certstest.PEM("PRIVATE KEY", must(der, err)) }
	threePrimes := must(rsa.GenerateMultiPrimeKey(rand.Reader, 3, 2048)) //nolint:staticcheck // deprecated, yet such keys exist
	encrypted := must(asn1.Marshal(struct {
		Algorithm pkix.AlgorithmIdentifier
		Data      []byte
	}{pkix.AlgorithmIdentifier{Algorithm: asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 13}}, make([]byte, 144)}))
	const headers = "KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-256-CBC,0123456789ABCDEF0123456789ABCDEF\n\n"

	for name, tt := range map[string]struct{ key, want string }{
		"mismatch":             {other.KeyPEM, "(ECDSA P-256) does not match"},
		"none":                 {"\n", "no private key was given"},
		"two":                  {leaf.KeyPEM + other.KeyPEM, "found 2 private keys"},
		"RSA 1024":             {pkcs8(x509.MarshalPKCS8PrivateKey(certstest.RSAKey(1024))), "1024 bits, below Envoy's 2048-bit minimum"},
		"three primes":         {pkcs8(x509.MarshalPKCS8PrivateKey(threePrimes)), "more than two primes"},
		"P-224":                {pkcs8(x509.MarshalPKCS8PrivateKey(certstest.ECDSAKey(elliptic.P224()))), "P-224"},
		"X25519":               {pkcs8(x509.MarshalPKCS8PrivateKey(must(ecdh.X25519().GenerateKey(rand.Reader)))), "unsupported type"},
		"encrypted PKCS#8":     {certstest.PEM("ENCRYPTED PRIVATE KEY", encrypted), "is encrypted"},
		"encrypted DER":        {string(encrypted), "is encrypted"},
		"encrypted in headers": {strings.Replace(leaf.KeyPEM, "KEY-----\n", headers, 1), "is encrypted"},
		"public key":           {certstest.PEM("PUBLIC KEY", leaf.Cert.RawSubjectPublicKeyInfo), "expected a private key but found a public key"},
		"certificate":          {leaf.CertPEM, "expected a private key but found a certificate"},
		"OpenSSH":              {certstest.PEM("OPENSSH PRIVATE KEY", []byte("openssh-key-v1")), "OpenSSH"},
		"cut short":            {leaf.KeyPEM[:150], "PEM block 1 is cut short"},
		"a path":               {"/etc/ssl/shop.key", "neither PEM nor DER"},
	} {
		t.Run(name, func(t *testing.T) { wantRefusal(t, leaf.ChainPEM, tt.key, certs.PartKey, tt.want) })
	}
}

func TestParseRoots(t *testing.T) {
	a, b := certstest.NewCA(t), certstest.NewCA(t)
	messy := "# A\r\n" + strings.ReplaceAll(a.RootPEM(), "\n", "\r\n") + b.RootPEM() + a.RootPEM()
	if got, err := certs.ParseRoots([]byte(messy)); string(got) != a.RootPEM()+b.RootPEM() || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
	for want, in := range map[string]string{
		"is empty":            "",
		"found a private key": a.RootPEM() + a.Root.KeyPEM,
		"found a public key":  certstest.PEM("PUBLIC KEY", a.Root.Cert.RawSubjectPublicKeyInfo),
		"block 2 is cut":      a.RootPEM() + b.RootPEM()[:200],
	} {
		if _, err := certs.ParseRoots([]byte(in)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
