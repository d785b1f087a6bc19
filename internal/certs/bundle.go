// Package certs checks, encodes and issues the certificates that Envoy serves.
//
// Envoy reports a secret that it cannot load without naming it, and leaves its
// handshakes hanging. So [Parse] is lenient about how an upload was saved and
// strict about what it holds, and Envoy is only ever sent our own encoding.
package certs

import (
	"bytes"
	"encoding/pem"
)

const (
	labelCertificate = "CERTIFICATE"
	labelKey         = "PRIVATE KEY"
)

// A Bundle is what it takes to serve a name, in DER.
type Bundle struct {
	Leaf          []byte
	Intermediates [][]byte // the leaf's issuer first; never a root
	Key           Key
}

// ChainPEM returns the leaf and then the intermediates. It parses nothing.
func (b Bundle) ChainPEM() []byte {
	chain := appendPEM(nil, labelCertificate, b.Leaf)
	for _, der := range b.Intermediates {
		chain = appendPEM(chain, labelCertificate, der)
	}
	return chain
}

// KeyPEM returns the private key in the clear, without the protection of [Key].
// It parses nothing.
func (b Bundle) KeyPEM() []byte { return appendPEM(nil, labelKey, b.Key) }

func appendPEM(dst []byte, label string, der []byte) []byte {
	buf := bytes.NewBuffer(dst)
	buf.Grow(len(der)*3/2 + 64)
	_ = pem.Encode(buf, &pem.Block{Type: label, Bytes: der}) // only headers or the writer could fail
	return buf.Bytes()
}
