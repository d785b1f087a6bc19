package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/certs"
)

// chainBytes is the length of the three certificates that follow a leaf from Let's Encrypt.
const chainBytes = 2477

// longChain returns ca's intermediate, and two cross-signatures above it that make the chain about so long.
func longChain(ca *certs.CA) ([][]byte, error) {
	subject, err := x509.ParseCertificate(ca.Root)
	if err != nil {
		return nil, err
	}
	chain := [][]byte{ca.Intermediate}
	for i := range 2 {
		key, err := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
		if err != nil {
			return nil, err
		}
		issuer := &x509.Certificate{Subject: pkix.Name{CommonName: fmt.Sprint("Load test root ", i)}, PublicKey: key.Public()}
		template := &x509.Certificate{
			RawSubject: subject.RawSubject, Subject: subject.Subject, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(4 * certificateLife),
			IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		}
		der, err := x509.CreateCertificate(rand.Reader, template, issuer, subject.PublicKey, key)
		if err != nil {
			return nil, err
		}
		padding := (chainBytes-len(ca.Intermediate))/2 - len(der)
		template.CRLDistributionPoints = []string{"http://ca.test/" + strings.Repeat("x", max(0, padding-48))}
		der, err = x509.CreateCertificate(rand.Reader, template, issuer, subject.PublicKey, key)
		if err != nil {
			return nil, err
		}
		chain, subject = append(chain, der), issuer
	}
	return chain, nil
}
