package render

import (
	"fmt"
	"path/filepath"
	"regexp"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/shingle-proxy/shingle/internal/certs/pki"
)

const (
	identitySecret = "xds-identity"
	peersSecret    = "xds-roots"
)

// SDSFiles returns, by path, the files that Envoy needs beside a bootstrap with TLS.
// Envoy reads a certificate again only if SDS named it, and takes one secret from each
// SDS file. They hold paths, and no keys.
func (b Bootstrap) SDSFiles() (map[string][]byte, error) {
	if b.TLSDir == "" {
		return nil, nil
	}
	file := func(name string) *corev3.DataSource {
		return &corev3.DataSource{Specifier: &corev3.DataSource_Filename{Filename: filepath.Join(b.TLSDir, name)}}
	}
	// Any rename in the directory counts, as Kubernetes renames only its link "..data".
	watched := &corev3.WatchedDirectory{Path: b.TLSDir}
	// An exact matcher would also take a wildcard certificate for either role.
	servers := regexp.QuoteMeta(string(pki.Shard)) + "|" + regexp.QuoteMeta(string(pki.Router))

	files := make(map[string][]byte)
	for _, secret := range []*tlsv3.Secret{{
		Name: identitySecret,
		Type: &tlsv3.Secret_TlsCertificate{TlsCertificate: &tlsv3.TlsCertificate{
			CertificateChain: file(pki.CertFile), PrivateKey: file(pki.KeyFile), WatchedDirectory: watched,
		}},
	}, {
		Name: peersSecret,
		Type: &tlsv3.Secret_ValidationContext{ValidationContext: &tlsv3.CertificateValidationContext{
			TrustedCa: file(pki.RootsFile), WatchedDirectory: watched,
			MatchTypedSubjectAltNames: []*tlsv3.SubjectAltNameMatcher{{
				SanType: tlsv3.SubjectAltNameMatcher_DNS,
				Matcher: &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_SafeRegex{SafeRegex: &matcherv3.RegexMatcher{Regex: servers}}},
			}},
		}},
	}} {
		text, err := marshalJSON(&discoveryv3.DiscoveryResponse{Resources: []*anypb.Any{pack(secret)}})
		if err != nil {
			return nil, fmt.Errorf("secret %s: %w", secret.GetName(), err)
		}
		files[b.sdsPath(secret.GetName())] = text
	}
	return files, nil
}

func (b Bootstrap) sdsPath(secret string) string { return filepath.Join(b.SDSDir, secret+".json") }

func (b Bootstrap) xdsTLS() *tlsv3.UpstreamTlsContext {
	fromFile := func(secret string) *tlsv3.SdsSecretConfig {
		return &tlsv3.SdsSecretConfig{Name: secret, SdsConfig: &corev3.ConfigSource{
			ConfigSourceSpecifier: &corev3.ConfigSource_PathConfigSource{PathConfigSource: &corev3.PathConfigSource{Path: b.sdsPath(secret)}},
		}}
	}
	return &tlsv3.UpstreamTlsContext{CommonTlsContext: &tlsv3.CommonTlsContext{
		TlsParams: &tlsv3.TlsParameters{
			TlsMinimumProtocolVersion: tlsv3.TlsParameters_TLSv1_3,
			TlsMaximumProtocolVersion: tlsv3.TlsParameters_TLSv1_3,
		},
		AlpnProtocols:                  []string{"h2"}, // gRPC insists on it
		TlsCertificateSdsSecretConfigs: []*tlsv3.SdsSecretConfig{fromFile(identitySecret)},
		ValidationContextType:          &tlsv3.CommonTlsContext_ValidationContextSdsSecretConfig{ValidationContextSdsSecretConfig: fromFile(peersSecret)},
	}}
}
