package certs

import (
	"bytes"
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

const (
	// maxIssuerRSABits bounds the work of checking a signature. No CA goes above it.
	maxIssuerRSABits = 8192
	maxAuthorities   = 16
)

func (p *Parser) parseChain(ders [][]byte) ([]*x509.Certificate, error) {
	if len(ders) > MaxChain {
		return nil, fmt.Errorf("found %d certificates; the limit is %d, so give only the leaf and its intermediates", len(ders), MaxChain)
	}
	return p.parseCertificates(ders)
}

// parseCertificates parses certificates that Envoy, too, will be able to parse.
func (p *Parser) parseCertificates(ders [][]byte) ([]*x509.Certificate, error) {
	certs := make([]*x509.Certificate, len(ders))
	for i, der := range ders {
		if known := slices.IndexFunc(p.authorities, func(c *x509.Certificate) bool { return bytes.Equal(c.Raw, der) }); known >= 0 {
			certs[i] = p.authorities[known]
			continue
		}
		cert, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, fmt.Errorf("certificate %d is damaged or unsupported (%s); get a new copy from its issuer", i+1, textutil.Scrub(err.Error()))
		}
		if field := misencodedField(cert); field != "" {
			return nil, fmt.Errorf("certificate %d has a non-standard encoding of its %s, which Envoy may not load; have it reissued", i+1, field)
		}
		if public, ok := cert.PublicKey.(*rsa.PublicKey); ok && public.N.BitLen() > maxIssuerRSABits {
			return nil, fmt.Errorf("certificate %d has an RSA key of more than %d bits, which clients refuse", i+1, maxIssuerRSABits)
		}
		certs[i] = cert
		if cert.IsCA {
			p.authorities = append(p.authorities[max(len(p.authorities)+1-maxAuthorities, 0):], cert)
		}
	}
	return certs, nil
}

// takeLeaf separates the certificate for key, or nil, from the others.
func takeLeaf(certs []*x509.Certificate, key crypto.Signer) (leaf *x509.Certificate, others []*x509.Certificate) {
	for _, cert := range certs {
		if leaf == nil && certifies(cert, key) {
			leaf = cert
		} else {
			others = append(others, cert)
		}
	}
	return leaf, others
}

// orderChain returns the intermediates among others, from the leaf upwards. A
// cross-signed CA gives a certificate several issuers, and all are kept. Roots
// are dropped, since a client that does not have one would not trust it.
func orderChain(leaf *x509.Certificate, others []*x509.Certificate, now time.Time) ([][]byte, error) {
	var intermediates [][]byte
	for queue := []*x509.Certificate{leaf}; len(queue) > 0; queue = queue[1:] {
		var unplaced []*x509.Certificate
		for _, cert := range others {
			switch {
			case !issued(cert, queue[0]):
				unplaced = append(unplaced, cert)
			case issued(cert, cert):
			case now.After(cert.NotAfter):
				return nil, fmt.Errorf("the intermediate %s expired at %s; replace it with the issuer's current one, or remove it", subject(cert), timestamp(cert.NotAfter))
			default:
				intermediates = append(intermediates, cert.Raw)
				queue = append(queue, cert)
			}
		}
		others = unplaced
	}

	sameKey := func(cert *x509.Certificate) bool {
		return bytes.Equal(cert.RawSubjectPublicKeyInfo, leaf.RawSubjectPublicKeyInfo)
	}
	switch {
	case slices.ContainsFunc(others, sameKey):
		return nil, errors.New("found more than one certificate for the private key; give only the one to serve")
	case len(others) > 0:
		return nil, fmt.Errorf("the certificate %s does not belong to the chain, as it signed none of it; remove it, or add the missing intermediate", subject(others[0]))
	}
	return intermediates, nil
}

// issued reports whether parent signed child. If Go cannot check the signature,
// as with the MD5 on some old roots, the names alone decide.
func issued(parent, child *x509.Certificate) bool {
	if !bytes.Equal(parent.RawSubject, child.RawIssuer) && parent.Subject.String() != child.Issuer.String() {
		return false
	}
	err := parent.CheckSignature(child.SignatureAlgorithm, child.RawTBSCertificate, child.Signature)
	_, insecure := errors.AsType[x509.InsecureAlgorithmError](err)
	return err == nil || insecure || errors.Is(err, x509.ErrUnsupportedAlgorithm)
}

func subject(cert *x509.Certificate) string { return fmt.Sprintf("%.100q", cert.Subject.String()) }

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
