package certs

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// Limits on an upload.
const (
	MaxPEMBytes = 64 << 10 // for each of the certificates, the key and a CA bundle
	MaxChain    = 6        // distinct certificates, the leaf and any root included
)

// A Part is one half of an upload.
type Part string

// The halves of an upload.
const (
	PartCertificate Part = "certificate"
	PartKey         Part = "private key"
)

// An Error says which half of an upload is at fault, and why. Reason is written
// for the uploader and never holds key material.
type Error struct {
	Part   Part
	Reason string
	// Expired is set if the leaf is past its end. There may be other faults too.
	Expired bool
}

func (e *Error) Error() string { return string(e.Part) + ": " + e.Reason }

// Parse checks that an uploaded chain and key can serve name at the time now,
// and returns them in canonical form. Every error is an [*Error].
//
// The certificates may come in any order. One file that holds the chain and the
// key may be given as both arguments, or with keyPEM empty. Parse does not judge
// trust: a private CA or a self-signed leaf is the uploader's business.
func Parse(certPEM, keyPEM []byte, name hostname.Name, now time.Time) (Bundle, error) {
	return new(Parser).Parse(certPEM, keyPEM, name, now)
}

// A Parser reads uploads one after another, and is quicker when they share intermediates.
// The zero Parser is ready to use.
type Parser struct {
	authorities []*x509.Certificate // the latest few that it has parsed
}

// Parse gives the same results as the function [Parse].
func (p *Parser) Parse(certPEM, keyPEM []byte, name hostname.Name, now time.Time) (Bundle, error) {
	return p.parse(certPEM, keyPEM, now, func(leaf *x509.Certificate) error { return checkLeaf(leaf, name, now) })
}

// ParseClient is [Parse] for a certificate that Envoy is to show to a server.
func ParseClient(certPEM, keyPEM []byte, now time.Time) (Bundle, error) {
	return new(Parser).parse(certPEM, keyPEM, now, func(leaf *x509.Certificate) error { return cmp.Or(checkValidity(leaf, now), checkLoadable(leaf)) })
}

func (p *Parser) parse(certPEM, keyPEM []byte, now time.Time, check func(leaf *x509.Certificate) error) (Bundle, error) {
	certFile, err := readFile(certPEM)
	if err != nil {
		return refuse(PartCertificate, err)
	}
	if len(certFile.of(kindCertificate)) == 0 {
		return refuse(PartCertificate, certFile.lacks(kindCertificate))
	}

	keyFile := certFile
	if len(bytes.TrimSpace(keyPEM)) > 0 {
		keyFile, err = readFile(keyPEM)
		if err != nil {
			return refuse(PartKey, err)
		}
	} else if !certFile.hasKey() {
		return refuse(PartKey, errors.New("no private key was given, and there is none with the certificate"))
	}
	// The key is judged before the certificates are parsed, so that an
	// unsupported type of key is reported as that.
	key, err := onlyKey(keyFile)
	if err != nil {
		return refuse(PartKey, err)
	}
	pkcs8, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return refuse(PartKey, errors.New("the private key is damaged"))
	}

	certs, err := p.parseChain(certFile.of(kindCertificate))
	if err != nil {
		return refuse(PartCertificate, err)
	}
	leaf, others := takeLeaf(certs, key)
	if leaf == nil {
		return refuse(PartKey, fmt.Errorf("the private key (%s) does not match the certificate; give the key that it was requested with", keyType(key.Public())))
	}
	if err := check(leaf); err != nil {
		return Bundle{}, &Error{Part: PartCertificate, Reason: err.Error(), Expired: now.After(leaf.NotAfter)}
	}
	intermediates, err := orderChain(leaf, others, now)
	if err != nil {
		return refuse(PartCertificate, err)
	}
	return Bundle{Leaf: leaf.Raw, Intermediates: intermediates, Key: pkcs8}, nil
}

// ParseKey reads a file with one private key, as leniently as [Parse].
func ParseKey(pem []byte) (crypto.Signer, error) {
	f, err := readFile(pem)
	if err != nil {
		return nil, err
	}
	return onlyKey(f)
}

func refuse(part Part, err error) (Bundle, error) {
	return Bundle{}, &Error{Part: part, Reason: err.Error()}
}

func onlyKey(f file) (crypto.Signer, error) {
	switch keys := f.of(kindKey); {
	case len(keys) == 1:
		return parseKey(keys[0])
	case len(keys) > 1:
		return nil, fmt.Errorf("found %d private keys; give only the certificate's own", len(keys))
	case f.hasKey():
		return nil, errors.New("the private key is encrypted; decrypt it with `openssl pkey -in KEY -out plain.key`")
	}
	return nil, f.lacks(kindKey)
}

// ParseRoots reads a bundle of CA certificates for verifying origins, as
// leniently as [Parse], and returns it as clean PEM without duplicates.
func ParseRoots(pem []byte) ([]byte, error) {
	f, err := readFile(pem)
	if err != nil {
		return nil, err
	}
	if f.hasKey() {
		return nil, errors.New("found a private key; a CA bundle must hold only certificates")
	}
	roots, err := new(Parser).parseCertificates(f.of(kindCertificate))
	if err != nil {
		return nil, err
	}
	if len(roots) == 0 {
		return nil, f.lacks(kindCertificate)
	}
	var clean []byte
	for _, root := range roots {
		clean = appendPEM(clean, labelCertificate, root.Raw)
	}
	return clean, nil
}
