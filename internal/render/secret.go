package render

import (
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"

	"github.com/shingle-proxy/shingle/internal/certs"
)

// Secret returns the secret for a certificate.
func Secret(b certs.Bundle) *Resource {
	return encode(&tlsv3.Secret{Type: &tlsv3.Secret_TlsCertificate{TlsCertificate: &tlsv3.TlsCertificate{
		CertificateChain: inline(b.ChainPEM()),
		PrivateKey:       inline(b.KeyPEM()),
	}}})
}
