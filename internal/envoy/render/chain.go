package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	mutationfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	quicv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/quic/v3"
	sniv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/cert_mappers/sni/v3"
	selectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/cert_selectors/on_demand_secret/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/shingle-proxy/shingle/internal/model"
)

const (
	// lazyChain is the filter chain that loads a certificate for each SNI.
	lazyChain = "lazy"

	// ChainSecretPrefix and a [Chain]'s name make the name of its secret. Envoy would not ask
	// again for one that the lazy chain holds.
	ChainSecretPrefix = "chain:"
	// TicketsSecret is the name of the secret that [Tickets] returns.
	TicketsSecret = "tickets:"

	// altSvcLife is how long a browser may remember that a name has HTTP/3.
	altSvcLife = time.Hour
	// connectionLife is when a [Chain]'s connection is told to start no more requests.
	connectionLife = time.Hour
)

// ChainLinger returns how long a [Chain] is needed once it gets no new TCP connections.
func ChainLinger(s Settings) time.Duration {
	return connectionLife + max(altSvcLife, cmp.Or(s.MaxRequestDuration, DefaultMaxRequestDuration))
}

// A Chain is an ordinary TLS filter chain for one name, or for the names beneath a wildcard.
// Envoy offers session resumption and HTTP/3 only on these, and not with on-demand certificates.
type Chain struct {
	Name string `json:"name"`
	// Exceptions are the labels beneath a wildcard that have certificates of their own.
	Exceptions []string `json:"exceptions,omitempty"`
	// TCP and QUIC say which new connections it is given. With neither it keeps those that it has,
	// whereas a chain that is removed is drained.
	TCP  bool `json:"tcp,omitempty"`
	QUIC bool `json:"quic,omitempty"`
}

// lazyFilterChain pauses each handshake until there is a secret named for its SNI. It asks for
// the required names and those in prefetch at once. Any change to it drains its connections.
func lazyFilterChain(s Settings, prefetch []string) *listenerv3.FilterChain {
	names := slices.Clone(prefetch)
	for _, name := range s.Required {
		names = append(names, name.String())
	}
	slices.Sort(names)
	selector := &selectorv3.Config{
		ConfigSource:        ads(),
		PrefetchSecretNames: slices.Compact(names),
		// A default is required, though without a fallback no connection gets here that lacks an SNI.
		CertificateMapper: &corev3.TypedExtensionConfig{Name: "sni", TypedConfig: pack(&sniv3.SNI{DefaultValue: cmp.Or(s.Fallback.String(), "none")})},
	}
	return tlsChain(lazyChain, directoryManager(s), tlsSocket(&tlsv3.DownstreamTlsContext{
		CommonTlsContext: &tlsv3.CommonTlsContext{
			AlpnProtocols:                []string{"h2", "http/1.1"},
			CustomTlsCertificateSelector: &corev3.TypedExtensionConfig{Name: "on-demand", TypedConfig: pack(selector)},
		},
		// The selector refuses to work with either kind of resumption.
		SessionTicketKeysType:            &tlsv3.DownstreamTlsContext_DisableStatelessSessionResumption{DisableStatelessSessionResumption: true},
		DisableStatefulSessionResumption: true,
	}))
}

func (c Chain) overTCP(s Settings) *listenerv3.FilterChain {
	var filters []*hcmv3.HttpFilter
	if s.HTTP3 {
		offer := setHeader("alt-svc", fmt.Sprintf(`h3=":%d"; ma=%d`, s.PublicHTTPSPort, altSvcLife/time.Second))
		filters = append(filters, httpFilter("alt-svc", &mutationfilterv3.HeaderMutation{
			Mutations: &mutationfilterv3.Mutations{ResponseMutations: []*mutationv3.HeaderMutation{offer}},
		}))
	}
	return tlsChain(c.Name, chainManager(s, filters...), tlsSocket(c.resumingTLS("h2", "http/1.1")))
}

func (c Chain) overQUIC(s Settings) *listenerv3.FilterChain {
	manager := chainManager(s)
	manager.CodecType = hcmv3.HttpConnectionManager_HTTP3
	if strings.HasPrefix(c.Name, "*") {
		// Over QUIC a script cannot read the certificate, so directory.lua is told that it is a wildcard's.
		manager.EarlyHeaderMutationExtensions = append(manager.EarlyHeaderMutationExtensions, earlyMutations(setHeader(tableHeader, EntryTable+",wildcard"))...)
	}
	manager.Http3ProtocolOptions = &corev3.Http3ProtocolOptions{AllowExtendedConnect: true}
	return &listenerv3.FilterChain{Name: c.Name, Filters: networkFilters(manager), TransportSocket: &corev3.TransportSocket{
		Name: "envoy.transport_sockets.quic",
		ConfigType: &corev3.TransportSocket_TypedConfig{TypedConfig: pack(&quicv3.QuicDownstreamTransport{
			DownstreamTlsContext: c.resumingTLS("h3"),
			EnableEarlyData:      wrapperspb.Bool(false), // anyone who has seen it could send it again
		})},
	}}
}

func chainManager(s Settings, filters ...*hcmv3.HttpFilter) *hcmv3.HttpConnectionManager {
	manager := directoryManager(s, filters...)
	manager.CommonHttpProtocolOptions.MaxConnectionDuration = duration(connectionLife)
	return manager
}

// resumingTLS resumes by tickets alone, as a cache of sessions would be one Envoy's own.
func (c Chain) resumingTLS(protocols ...string) *tlsv3.DownstreamTlsContext {
	return &tlsv3.DownstreamTlsContext{
		CommonTlsContext: &tlsv3.CommonTlsContext{
			AlpnProtocols:                  protocols,
			TlsCertificateSdsSecretConfigs: []*tlsv3.SdsSecretConfig{{Name: ChainSecretPrefix + c.Name, SdsConfig: ads()}},
		},
		SessionTicketKeysType: &tlsv3.DownstreamTlsContext_SessionTicketKeysSdsSecretConfig{
			SessionTicketKeysSdsSecretConfig: &tlsv3.SdsSecretConfig{Name: TicketsSecret, SdsConfig: ads()},
		},
		DisableStatefulSessionResumption: true,
		SessionTimeout:                   duration(model.TicketKeyPeriod),
	}
}

func tlsChain(name string, manager *hcmv3.HttpConnectionManager, socket *corev3.TransportSocket) *listenerv3.FilterChain {
	return &listenerv3.FilterChain{
		Name: name, Filters: networkFilters(manager), TransportSocket: socket, TransportSocketConnectTimeout: duration(handshakeTimeout),
	}
}

// Tickets returns the secret with the keys for session tickets. Envoy seals with the first, and opens with any.
func Tickets(keys [][]byte) *Resource {
	secret := new(tlsv3.TlsSessionTicketKeys)
	for _, key := range keys {
		secret.Keys = append(secret.Keys, inline(key))
	}
	return encode(&tlsv3.Secret{Type: &tlsv3.Secret_SessionTicketKeys{SessionTicketKeys: secret}})
}

// IsChainSecret reports whether a secret is one that a listener waits for, and not a visitor.
func IsChainSecret(name string) bool {
	return name == TicketsSecret || strings.HasPrefix(name, ChainSecretPrefix)
}
