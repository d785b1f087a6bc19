package certs

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"time"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

const (
	caYears       = 10
	backdate      = 5 * time.Minute // for clients whose clocks are behind
	maxCommonName = 64              // RFC 5280, appendix A
)

// A CA is a small certificate authority, for development and private use.
// Its exported fields are what must be stored for [LoadCA]. It is immutable, so
// goroutines may share it.
type CA struct {
	Root, Intermediate []byte // DER
	Key                Key    // the intermediate's

	issuer *issuer // behind a pointer, so that printing a CA does not reach the key
}

type issuer struct {
	cert *x509.Certificate
	key  crypto.Signer
}

// NewCA makes a root and an intermediate that last ten years. The root's key is
// thrown away, so the intermediate is all that it will ever sign.
func NewCA(commonName string, now time.Time) (*CA, error) {
	template := func(name string, pathLen int) *x509.Certificate {
		return &x509.Certificate{
			Subject:               pkix.Name{CommonName: name},
			NotBefore:             now.Add(-backdate),
			NotAfter:              now.AddDate(caYears, 0, 0),
			KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
			BasicConstraintsValid: true,
			IsCA:                  true,
			MaxPathLen:            pathLen,
			MaxPathLenZero:        pathLen == 0,
		}
	}
	rootKey, err := newKey()
	if err != nil {
		return nil, err
	}
	rootTemplate := template(commonName, 1)
	rootDER, err := x509.CreateCertificate(rand.Reader, rootTemplate, rootTemplate, rootKey.Public(), rootKey)
	if err != nil {
		return nil, fmt.Errorf("create root certificate: %w", err)
	}
	root, err := x509.ParseCertificate(rootDER) // unlike the template, it has a key identifier
	if err != nil {
		return nil, fmt.Errorf("create root certificate: %w", err)
	}
	intermediate, key, err := (&issuer{root, rootKey}).sign(template(commonName+" intermediate", 0))
	if err != nil {
		return nil, fmt.Errorf("create intermediate certificate: %w", err)
	}
	return LoadCA(rootDER, intermediate, key)
}

// LoadCA returns the CA that had these fields, if they belong together.
func LoadCA(root, intermediate []byte, key Key) (*CA, error) {
	rootCert, err := x509.ParseCertificate(root)
	if err != nil {
		return nil, fmt.Errorf("load CA root: %w", err)
	}
	cert, err := x509.ParseCertificate(intermediate)
	if err != nil {
		return nil, fmt.Errorf("load CA intermediate: %w", err)
	}
	if err := cert.CheckSignatureFrom(rootCert); err != nil {
		return nil, fmt.Errorf("load CA: the root did not sign the intermediate: %w", err)
	}
	signer, err := parseKey(key)
	if err != nil {
		return nil, fmt.Errorf("load CA: %w", err)
	}
	if !certifies(cert, signer) {
		return nil, errors.New("load CA: the key is not the intermediate's")
	}
	return &CA{Root: root, Intermediate: intermediate, Key: key, issuer: &issuer{cert, signer}}, nil
}

// RootPEM returns the certificate that clients must trust.
func (ca *CA) RootPEM() []byte { return appendPEM(nil, labelCertificate, ca.Root) }

// Issue returns a server certificate for names, with a fresh P-256 key. It is
// valid from a little before now, for life or until the CA expires.
func (ca *CA) Issue(now time.Time, life time.Duration, names ...hostname.Name) (Bundle, error) {
	caExpiry := ca.issuer.cert.NotAfter
	switch {
	case len(names) == 0:
		return Bundle{}, errors.New("issue certificate: no names")
	case life <= 0:
		return Bundle{}, fmt.Errorf("issue certificate: lifetime %v is not positive", life)
	case !now.Before(caExpiry):
		return Bundle{}, fmt.Errorf("issue certificate: the CA expired at %s; make a new one", timestamp(caExpiry))
	}
	template := &x509.Certificate{
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(min(life, caExpiry.Sub(now))),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	for _, name := range names {
		if name.IsZero() {
			return Bundle{}, errors.New("issue certificate: empty name")
		}
		template.DNSNames = append(template.DNSNames, name.String())
	}
	if name := template.DNSNames[0]; len(name) <= maxCommonName {
		template.Subject.CommonName = name
	}
	leaf, key, err := ca.issuer.sign(template)
	if err != nil {
		return Bundle{}, fmt.Errorf("issue certificate for %s: %w", names[0], err)
	}
	return Bundle{Leaf: leaf, Intermediates: [][]byte{ca.Intermediate}, Key: key}, nil
}

// sign makes a key, and a certificate for it with a random serial number.
func (i *issuer) sign(template *x509.Certificate) ([]byte, Key, error) {
	key, err := newKey()
	if err != nil {
		return nil, nil, err
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, i.cert, key.Public(), i.key)
	if err != nil {
		return nil, nil, err
	}
	pkcs8, err := x509.MarshalPKCS8PrivateKey(key)
	return cert, pkcs8, err
}

func newKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }
