package certs

import (
	"bytes"
	"crypto/x509"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// LacksChain reports whether an upload is one certificate for name that another signed.
func LacksChain(certificatePEM, keyPEM string, name hostname.Name) bool {
	// A bundle leaves out the root, which may be all the chain that a leaf has.
	if strings.Count(certificatePEM, "BEGIN CERTIFICATE") > 1 {
		return false
	}
	bundle, err := Parse([]byte(certificatePEM), []byte(keyPEM), name, time.Now())
	if err != nil || len(bundle.Intermediates) > 0 {
		return false
	}
	leaf, err := x509.ParseCertificate(bundle.Leaf)
	if err != nil {
		return false
	}
	return !bytes.Equal(leaf.RawIssuer, leaf.RawSubject) || leaf.CheckSignature(leaf.SignatureAlgorithm, leaf.RawTBSCertificate, leaf.Signature) != nil
}
