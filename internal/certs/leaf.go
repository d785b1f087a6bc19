package certs

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

var (
	oidCommonName = asn1.ObjectIdentifier{2, 5, 4, 3}
	oidKeyUsage   = asn1.ObjectIdentifier{2, 5, 29, 15}
	oidTLSFeature = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 1, 24} // RFC 7633
)

// checkLeaf refuses a leaf that Envoy would not load, and one that it would
// serve only for clients to reject.
func checkLeaf(leaf *x509.Certificate, name hostname.Name, now time.Time) error {
	switch {
	case checkValidity(leaf, now) != nil:
		return checkValidity(leaf, now)
	case len(leaf.DNSNames) == 0:
		return fmt.Errorf("the certificate has no DNS name among its subject alternative names, and clients ignore the common name; have it reissued for %s", name)
	case !covers(leaf, name):
		return fmt.Errorf("the certificate does not cover %s; it covers %s", name, listNames(leaf.DNSNames))
	case checkLoadable(leaf) != nil:
		return checkLoadable(leaf)

	// Envoy serves these, and clients that verify reject them.
	case !mayServe(leaf):
		return errors.New("the certificate's extended key usage lacks serverAuth; have it reissued as a TLS server certificate")
	case len(leaf.UnhandledCriticalExtensions) > 0:
		return fmt.Errorf("the certificate has a critical extension, %.60s, that clients do not know; have it reissued without that", leaf.UnhandledCriticalExtensions[0])
	}
	return nil
}

func checkValidity(leaf *x509.Certificate, now time.Time) error {
	switch {
	case now.After(leaf.NotAfter):
		return fmt.Errorf("the certificate expired at %s; renew it", timestamp(leaf.NotAfter))
	case now.Before(leaf.NotBefore):
		return fmt.Errorf("the certificate is not valid until %s; upload it then", timestamp(leaf.NotBefore))
	}
	return nil
}

// checkLoadable refuses the certificates that Envoy does not load.
func checkLoadable(leaf *x509.Certificate) error {
	switch {
	case !hasCanonicalKey(leaf):
		return errors.New("the certificate has a non-standard encoding of its public key, which Envoy cannot load; have it reissued")
	case slices.ContainsFunc(leaf.Subject.Names, isEmptyCommonName):
		return errors.New("the certificate has an empty common name, which Envoy cannot load; have it reissued with a name or without the field")
	case mustStaple(leaf):
		return errors.New("the certificate demands OCSP stapling (must-staple), which is not supported; have it reissued without that")
	case !maySign(leaf): // with RSA it does, but TLS 1.3 forbids it
		return errors.New("the certificate's key usage lacks digitalSignature; have it reissued as a TLS server certificate")
	}
	return nil
}

// covers reports whether leaf lists name itself or the wildcard above it.
func covers(leaf *x509.Certificate, name hostname.Name) bool {
	wildcard, hasWildcard := name.Wildcard()
	return slices.ContainsFunc(leaf.DNSNames, func(san string) bool {
		return strings.EqualFold(san, name.String()) || hasWildcard && strings.EqualFold(san, wildcard.String())
	})
}

func listNames(names []string) string {
	const most = 5
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, fmt.Sprintf("%.253q", name))
	}
	list := strings.Join(quoted, ", ")
	if len(names) > most {
		list += fmt.Sprintf(" and %d more", len(names)-most)
	}
	return list
}

func hasCanonicalKey(leaf *x509.Certificate) bool {
	der, err := x509.MarshalPKIXPublicKey(leaf.PublicKey)
	return err == nil && bytes.Equal(der, leaf.RawSubjectPublicKeyInfo)
}

func isEmptyCommonName(attr pkix.AttributeTypeAndValue) bool {
	return attr.Type.Equal(oidCommonName) && attr.Value == ""
}

func mustStaple(leaf *x509.Certificate) bool {
	const statusRequest = 5
	var features []int
	_, err := asn1.Unmarshal(extension(leaf, oidTLSFeature), &features)
	return err == nil && slices.Contains(features, statusRequest)
}

// maySign looks at the extension because leaf.KeyUsage is zero both when it is
// absent, which allows everything, and when it is empty, which allows nothing.
func maySign(leaf *x509.Certificate) bool {
	usage := extension(leaf, oidKeyUsage)
	return usage == nil || leaf.KeyUsage&x509.KeyUsageDigitalSignature != 0 && len(split(usage)) == 1
}

func mayServe(leaf *x509.Certificate) bool {
	return len(leaf.ExtKeyUsage)+len(leaf.UnknownExtKeyUsage) == 0 ||
		slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
}

// extension returns the value of an extension, or nil.
func extension(cert *x509.Certificate, id asn1.ObjectIdentifier) []byte {
	for _, ext := range cert.Extensions {
		if ext.Id.Equal(id) {
			return ext.Value
		}
	}
	return nil
}
