package certs

import (
	"bytes"
	"slices"
)

// A kind is a sort of thing that turns up in certificate files, as an error
// would name it.
type kind string

const (
	kindUnknown      kind = ""
	kindCertificate  kind = "a certificate"
	kindKey          kind = "a private key"
	kindEncryptedKey kind = "an encrypted private key"
	kindPublicKey    kind = "a public key"
	kindRequest      kind = "a certificate signing request (CSR)"
	kindCRL          kind = "a revocation list"
	kindParameters   kind = "key parameters"
	kindPKCS7        kind = "a PKCS#7 bundle"
	kindPKCS12       kind = "a PKCS#12 (.pfx, .p12) file"
)

// identify tells what e is by its outline, since PEM labels are often wrong and
// DER has none.
func identify(e element) kind {
	if e.tag != tagSequence {
		return kindUnknown
	}
	switch f := e.fields(); {
	case startsWith(f, tagSequence, tagSequence, tagBitString):
		return identifySigned(f[0].fields())
	case startsWith(f, tagInteger, tagSequence, tagOctetString), // PKCS#8
		startsWith(f, tagInteger, tagInteger, tagInteger, tagInteger), // PKCS#1
		startsWith(f, tagInteger, tagOctetString):                     // SEC 1
		return kindKey
	case are(f, tagSequence, tagOctetString):
		return kindEncryptedKey
	case are(f, tagSequence, tagBitString), are(f, tagInteger, tagInteger):
		return kindPublicKey
	}
	return kindUnknown
}

func identifySigned(body []element) kind {
	switch {
	case slices.ContainsFunc(body, isTime):
		return kindCRL
	case len(body) <= 4 && startsWith(body, tagInteger, tagSequence, tagSequence):
		return kindRequest
	}
	return kindCertificate
}

// identifyContainer recognises PKCS#7 and PKCS#12 by their first bytes. They
// are often in BER, which [first] cannot read.
func identifyContainer(ber []byte) kind {
	const (
		pkcs7Arc      = "\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07" // the OID 1.2.840.113549.1.7.x
		pkcs12Version = "\x02\x01\x03"
	)
	head := ber[:min(len(ber), 24)]
	before, _, found := bytes.Cut(head, []byte(pkcs7Arc))
	switch {
	case !found:
		return kindUnknown
	case bytes.Contains(before, []byte(pkcs12Version)):
		return kindPKCS12
	}
	return kindPKCS7
}
