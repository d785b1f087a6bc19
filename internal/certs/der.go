package certs

import (
	"crypto/x509"
	"encoding/asn1"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/crypto/cryptobyte"
	cbasn1 "golang.org/x/crypto/cryptobyte/asn1"
)

// First bytes of the DER elements that we tell apart.
const (
	tagInteger         = 0x02
	tagBitString       = 0x03
	tagOctetString     = 0x04
	tagNull            = 0x05
	tagOID             = 0x06
	tagUTF8String      = 0x0c
	tagUTCTime         = 0x17
	tagGeneralizedTime = 0x18
	tagSequence        = 0x30
	tagVersion         = 0xa0 // [0] in a certificate
	tagExtensions      = 0xa3 // [3] in a certificate
)

// An element is one DER value.
type element struct {
	tag          byte
	raw, content []byte
}

// split returns the elements that make up der, or nil if it is malformed.
func split(der []byte) []element {
	elements := make([]element, 0, 3) // as most have no more
	for len(der) > 0 {
		e, ok := first(der)
		if !ok {
			return nil
		}
		elements = append(elements, e)
		der = der[len(e.raw):]
	}
	return elements
}

// first returns the element that der starts with.
func first(der []byte) (element, bool) {
	var (
		content cryptobyte.String
		tag     cbasn1.Tag
	)
	rest := cryptobyte.String(der)
	if !rest.ReadAnyASN1(&content, &tag) {
		return element{}, false
	}
	return element{tag: byte(tag), raw: der[:len(der)-len(rest)], content: content}, true
}

func (e element) fields() []element { return split(e.content) }

// startsWith reports whether the first of elements have the given tags.
func startsWith(elements []element, tags ...byte) bool {
	return len(elements) >= len(tags) &&
		slices.EqualFunc(elements[:len(tags)], tags, func(e element, tag byte) bool { return e.tag == tag })
}

// are reports whether elements have exactly the given tags.
func are(elements []element, tags ...byte) bool {
	return len(elements) == len(tags) && startsWith(elements, tags...)
}

// misencodedField names a field of cert that breaks RFC 5280 in a way that Go
// overlooks and BoringSSL does not, or returns "". Most are stray data at the
// end of a sequence. It takes for granted what Go's parser has checked.
func misencodedField(cert *x509.Certificate) string {
	whole, _ := first(cert.Raw)
	outer := whole.fields()
	if len(outer) != 3 {
		return "structure"
	}
	tbs := outer[0].fields()
	if startsWith(tbs, tagVersion) {
		if len(tbs[0].fields()) != 1 {
			return "version"
		}
		tbs = tbs[1:]
	}
	if len(tbs) < 6 {
		return "structure"
	}
	algorithm, issuer, validity, subject, publicKey, rest := tbs[1], tbs[2], tbs[3].fields(), tbs[4], tbs[5].fields(), tbs[6:]
	switch {
	case !isAlgorithm(algorithm):
		return "signature algorithm"
	case !isName(issuer):
		return "issuer"
	case len(validity) != 2 || !isTime(validity[0]) || !isTime(validity[1]):
		return "validity period"
	case !isName(subject):
		return "subject"
	case len(publicKey) != 2 || !isAlgorithm(publicKey[0]):
		return "public key"
	case len(rest) > 0 && (cert.Version != 3 || !are(rest, tagExtensions) || !isExtensions(rest[0])):
		return "extensions"
	}
	return ""
}

func isAlgorithm(e element) bool {
	switch f := e.fields(); {
	case are(f, tagOID), are(f, tagOID, tagSequence):
		return true
	case are(f, tagOID, tagNull):
		return len(f[1].content) == 0
	case are(f, tagOID, tagOID):
		return new(x509.OID).UnmarshalBinary(f[1].content) == nil
	}
	return false
}

func isName(e element) bool {
	isNoncharacter := func(r rune) bool { return unicode.Is(unicode.Noncharacter_Code_Point, r) }
	for _, rdn := range e.fields() {
		if len(rdn.content) == 0 {
			return false
		}
		for _, attribute := range rdn.fields() {
			f := attribute.fields()
			if len(f) != 2 || f[1].tag == tagUTF8String && strings.ContainsFunc(string(f[1].content), isNoncharacter) {
				return false
			}
		}
	}
	return true
}

// isTime reports whether e is in UTC and gives its seconds.
func isTime(e element) bool {
	return e.tag == tagUTCTime && len(e.content) == len("060102150405Z") ||
		e.tag == tagGeneralizedTime && len(e.content) == len("20060102150405Z")
}

func isExtensions(e element) bool {
	list := e.fields()
	if len(list) != 1 {
		return false
	}
	for _, ext := range list[0].fields() {
		if f := ext.fields(); !are(f, tagOID, tagOctetString) && !are(f, tagOID, asn1.TagBoolean, tagOctetString) {
			return false
		}
	}
	return true
}
