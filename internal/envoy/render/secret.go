package render

import (
	"crypto/sha256"
	"encoding/binary"

	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/shingle-proxy/shingle/internal/certs"
)

// Secret returns the secret for a certificate. It keeps b's bytes, and copies none.
func Secret(b certs.Bundle) *Resource {
	h, size := sha256.New(), 0
	add := func(der []byte) {
		h.Write(binary.BigEndian.AppendUint32(nil, uint32(len(der))))
		h.Write(der)
		size += pemFraming + len(der)*pemLine/pemLineBytes
	}
	add(b.Key)
	add(b.Leaf)
	for _, der := range b.Intermediates {
		add(der)
	}
	return &Resource{Hash: hashFrom(h.Sum(nil)), Cost: int64(secretCost + secretByteCost*size), content: (*certificate)(&b)}
}

// PEM has a line of 65 bytes for every 48, and about so many more around each block.
const pemLine, pemLineBytes, pemFraming = 65, 48, 60

// A certificate is encoded each time that it is sent. That is seldom, and meanwhile PEM
// with its own copy of the intermediates would take four times the memory.
type certificate certs.Bundle

func (c *certificate) named(name string) *anypb.Any {
	b := certs.Bundle(*c)
	return pack(&tlsv3.Secret{Name: name, Type: &tlsv3.Secret_TlsCertificate{TlsCertificate: &tlsv3.TlsCertificate{
		CertificateChain: inline(b.ChainPEM()),
		PrivateKey:       inline(b.KeyPEM()),
	}}})
}
