package render

import (
	"cmp"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/types/known/structpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/origin"
)

// secure gives a cluster one TLS socket for each name that it must verify. It returns
// the metadata by which an endpoint picks its own, which for the first is none.
func secure(cluster *clusterv3.Cluster, o *shinglev1.Origin, endpoints []origin.Endpoint) map[origin.Endpoint]*corev3.Metadata {
	byName, picks := make(map[string]*corev3.Metadata), make(map[origin.Endpoint]*corev3.Metadata)
	for _, e := range endpoints {
		name := cmp.Or(origin.ServerName(o, e), e.Host())
		switch _, seen := byName[name]; {
		case seen, !e.TLS:
		case cluster.GetTransportSocket() == nil:
			cluster.TransportSocket, byName[name] = tlsSocket(originTLS(o, e)), nil
		default:
			key := &structpb.Struct{Fields: map[string]*structpb.Value{"name": structpb.NewStringValue(name)}}
			byName[name] = &corev3.Metadata{FilterMetadata: map[string]*structpb.Struct{"envoy.transport_socket_match": key}}
			cluster.TransportSocketMatches = append(cluster.TransportSocketMatches, &clusterv3.Cluster_TransportSocketMatch{
				Name: name, Match: key, TransportSocket: tlsSocket(originTLS(o, e)),
			})
		}
		picks[e] = byName[name]
	}
	return picks
}

// originTLS verifies the origin's name as well as its chain. Envoy checks no name
// unless it is told which, whatever it sends as SNI.
func originTLS(o *shinglev1.Origin, endpoint origin.Endpoint) *tlsv3.UpstreamTlsContext {
	sni := origin.ServerName(o, endpoint)
	kind, expected := tlsv3.SubjectAltNameMatcher_DNS, sni
	if sni == "" {
		kind, expected = tlsv3.SubjectAltNameMatcher_IP_ADDRESS, endpoint.Addr.String()
	}
	validation := &tlsv3.CertificateValidationContext{MatchTypedSubjectAltNames: []*tlsv3.SubjectAltNameMatcher{{
		SanType: kind,
		Matcher: matchExact(expected),
	}}}

	common := &tlsv3.CommonTlsContext{TlsParams: originParameters()}
	if o.GetProtocol() == shinglev1.Origin_HTTP2 {
		common.AlpnProtocols = []string{"h2"}
	}
	if chain := o.GetTls().GetClientCertificatePem(); chain != "" { // by SDS, the cluster would have to warm
		common.TlsCertificates = []*tlsv3.TlsCertificate{{CertificateChain: inline([]byte(chain)), PrivateKey: inline([]byte(o.GetTls().GetClientKeyPem()))}}
	}
	if roots := o.GetTls().GetCaPem(); roots != "" {
		validation.TrustedCa = inline([]byte(roots))
		common.ValidationContextType = &tlsv3.CommonTlsContext_ValidationContext{ValidationContext: validation}
	} else {
		common.ValidationContextType = &tlsv3.CommonTlsContext_CombinedValidationContext{
			CombinedValidationContext: &tlsv3.CommonTlsContext_CombinedCertificateValidationContext{
				DefaultValidationContext:         validation,
				ValidationContextSdsSecretConfig: &tlsv3.SdsSecretConfig{Name: rootsSecret},
			},
		}
	}
	return &tlsv3.UpstreamTlsContext{Sni: sni, CommonTlsContext: common}
}

// originParameters reach the origins that curl does. By default Envoy stops at TLS 1.2, knows
// no curve above P-256 and no Ed25519, and lacks the only ciphers that older Windows servers have
// for an RSA key.
func originParameters() *tlsv3.TlsParameters {
	return &tlsv3.TlsParameters{
		TlsMaximumProtocolVersion: tlsv3.TlsParameters_TLSv1_3,
		EcdhCurves:                []string{"X25519", "P-256", "P-384", "P-521"},
		CipherSuites:              []string{"ECDHE+AESGCM", "ECDHE+CHACHA20", "ECDHE-RSA-AES128-SHA", "ECDHE-RSA-AES256-SHA"},
		SignatureAlgorithms: []string{
			"ecdsa_secp256r1_sha256", "ecdsa_secp384r1_sha384", "ecdsa_secp521r1_sha512", "ed25519",
			"rsa_pss_rsae_sha256", "rsa_pss_rsae_sha384", "rsa_pss_rsae_sha512",
			"rsa_pkcs1_sha256", "rsa_pkcs1_sha384", "rsa_pkcs1_sha512", "rsa_pkcs1_sha1",
		},
	}
}
