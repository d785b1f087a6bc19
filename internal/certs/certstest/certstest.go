// Package certstest mints certificates for tests, bad ones included.
package certstest

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"slices"
	"sync"
	"testing"
	"time"
)

// A Spec describes a certificate. Its zero fields have useful defaults.
type Spec struct {
	Names               []string      // DNS SANs, exactly as given
	Key                 crypto.Signer // default: a new P-256 key
	NotBefore, NotAfter time.Time     // default: an hour ago, and in 90 days
	// Tweak may change the template last of all.
	Tweak func(*x509.Certificate)
}

// A Pair is a certificate and its key.
type Pair struct {
	Cert *x509.Certificate
	Key  crypto.Signer

	CertPEM  string // the certificate alone
	ChainPEM string // the certificate and its intermediates
	KeyPEM   string // PKCS#8
}

// A CA is a root and an intermediate, with a name of their own.
type CA struct{ Root, Intermediate Pair }

// NewCA returns a CA that is valid from ten years ago to ten years from now.
func NewCA(tb testing.TB) *CA {
	tb.Helper()
	id := rand.Text()[:8]
	root := SelfSigned(tb, CASpec("Test root "+id))
	return &CA{Root: root, Intermediate: root.Sign(tb, CASpec("Test intermediate "+id))}
}

// Issue returns a leaf signed by the intermediate.
func (ca *CA) Issue(tb testing.TB, spec Spec) Pair {
	tb.Helper()
	return ca.Intermediate.Sign(tb, spec)
}

// RootPEM returns the root certificate.
func (ca *CA) RootPEM() string { return ca.Root.CertPEM }

// Pool returns a new pool that holds the root.
func (ca *CA) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.Root.Cert)
	return pool
}

// CASpec describes a CA certificate, for building other shapes of chain.
func CASpec(commonName string) Spec {
	return Spec{
		NotBefore: time.Now().AddDate(-10, 0, 0),
		NotAfter:  time.Now().AddDate(10, 0, 0),
		Tweak: func(c *x509.Certificate) {
			c.Subject = pkix.Name{CommonName: commonName}
			c.IsCA = true
			c.KeyUsage, c.ExtKeyUsage = x509.KeyUsageCertSign, nil
		},
	}
}

// SelfSigned returns a certificate signed by its own key.
func SelfSigned(tb testing.TB, spec Spec) Pair {
	tb.Helper()
	return Pair{}.Sign(tb, spec)
}

// Sign returns a certificate issued by p.
func (p Pair) Sign(tb testing.TB, spec Spec) Pair {
	tb.Helper()
	key := spec.Key
	if key == nil {
		key = ECDSAKey(elliptic.P256())
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Test leaf"},
		DNSNames:              spec.Names,
		NotBefore:             cmp.Or(spec.NotBefore, time.Now().Add(-time.Hour)),
		NotAfter:              cmp.Or(spec.NotAfter, time.Now().AddDate(0, 0, 90)),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	if spec.Tweak != nil {
		spec.Tweak(template)
	}
	if p.Cert == nil {
		p.Cert, p.Key = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, p.Cert, key.Public(), p.Key)
	if err != nil {
		tb.Fatalf("create certificate: %v", err)
	}
	pair := Pair{
		Cert:    must(x509.ParseCertificate(der)),
		Key:     key,
		CertPEM: PEM("CERTIFICATE", der),
		KeyPEM:  PEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))),
	}
	pair.ChainPEM = pair.CertPEM
	if p.Cert != template && p.Cert.CheckSignatureFrom(p.Cert) != nil { // the issuer is no root
		pair.ChainPEM += p.ChainPEM
	}
	return pair
}

// PEM returns der as a block with the given label.
func PEM(label string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
}

// A TypedKey is a key with its type, as certs.Info names it.
type TypedKey struct {
	Type string
	Key  crypto.Signer
}

// AcceptedKeys returns a key of each type that certs.Parse accepts, with the
// smallest and largest for RSA. The first call takes a second or so.
func AcceptedKeys() []TypedKey { return slices.Clone(acceptedKeys()) }

var acceptedKeys = sync.OnceValue(func() []TypedKey {
	_, ed, err := ed25519.GenerateKey(rand.Reader)
	return []TypedKey{
		{"ECDSA P-256", ECDSAKey(elliptic.P256())},
		{"ECDSA P-384", ECDSAKey(elliptic.P384())},
		{"ECDSA P-521", ECDSAKey(elliptic.P521())},
		{"Ed25519", must(ed, err)},
		{"RSA 2048", RSAKey(2048)},
		{"RSA 4096", RSAKey(4096)},
	}
})

// NewKey returns a new key of the kind that Shingle makes.
func NewKey() *ecdsa.PrivateKey { return ECDSAKey(elliptic.P256()) }

// ECDSAKey returns a new key on curve.
func ECDSAKey(curve elliptic.Curve) *ecdsa.PrivateKey {
	return must(ecdsa.GenerateKey(curve, rand.Reader))
}

// RSAKey returns a new key of at least 1024 bits.
func RSAKey(bits int) *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, bits)) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
