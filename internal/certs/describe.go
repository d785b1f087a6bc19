package certs

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/asn1"
	"encoding/hex"
	"errors"
	"fmt"
	"time"
)

// Info is what people want to know about a certificate.
type Info struct {
	DNSNames            []string // as the certificate spells them
	Issuer              string   // such as "CN=R11,O=Let's Encrypt,C=US"
	Serial              string   // whole bytes in lower-case hex
	SHA256              string   // the fingerprint, in lower-case hex
	KeyType             string   // such as "ECDSA P-256", "RSA 2048" or "Ed25519"
	NotBefore, NotAfter time.Time
}

// Validity returns the period of a certificate, far more cheaply than [Describe].
func Validity(leafDER []byte) (notBefore, notAfter time.Time, err error) {
	whole, _ := first(leafDER)
	signed, _ := first(whole.content)
	tbs := signed.fields()
	if startsWith(tbs, tagVersion) {
		tbs = tbs[1:]
	}
	if !startsWith(tbs, tagInteger, tagSequence, tagSequence, tagSequence) { // serial, algorithm, issuer, validity
		return notBefore, notAfter, errors.New("find a certificate's validity: it is malformed")
	}
	rest, err := asn1.Unmarshal(tbs[3].content, &notBefore)
	if err == nil {
		_, err = asn1.Unmarshal(rest, &notAfter)
	}
	return notBefore, notAfter, err
}

// Describe returns the facts of a certificate without judging it.
func Describe(leafDER []byte) (Info, error) {
	leaf, err := x509.ParseCertificate(leafDER)
	if err != nil {
		return Info{}, fmt.Errorf("describe certificate: %w", err)
	}
	fingerprint := sha256.Sum256(leafDER)
	serial := leaf.SerialNumber.Text(16)
	if len(serial)%2 != 0 {
		serial = "0" + serial
	}
	return Info{
		DNSNames:  leaf.DNSNames,
		Issuer:    leaf.Issuer.String(),
		Serial:    serial,
		SHA256:    hex.EncodeToString(fingerprint[:]),
		KeyType:   keyType(leaf.PublicKey),
		NotBefore: leaf.NotBefore,
		NotAfter:  leaf.NotAfter,
	}, nil
}
