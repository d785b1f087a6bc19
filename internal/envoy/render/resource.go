// Package render turns Shingle's records into Envoy's configuration. Its functions
// are pure, and equal inputs give equal bytes in every process.
package render

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net/netip"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
)

// The type URLs of the resources that Shingle serves.
const (
	ListenerType = typePrefix + "envoy.config.listener.v3.Listener"
	TableType    = typePrefix + "envoy.config.route.v3.RouteConfiguration"
	ScopeType    = typePrefix + "envoy.config.route.v3.ScopedRouteConfiguration"
	HostType     = typePrefix + "envoy.config.route.v3.VirtualHost"
	ClusterType  = typePrefix + "envoy.config.cluster.v3.Cluster"
	SecretType   = typePrefix + "envoy.extensions.transport_sockets.tls.v3.Secret"

	typePrefix = "type.googleapis.com/"
)

// A Hash stands for a resource's content. It is never zero.
type Hash uint64

// A Resource is an xDS resource that lacks only its name. It is immutable, and one serves
// every stream and every name that has this content: such as all the
// names that use a certificate, however they are spelled.
type Resource struct {
	Hash Hash
	// Cost is about how many bytes Envoy spends on a stub, route table, secret or cluster.
	Cost    int64
	content content
}

// content is an *encoding, a stub or a *certificate.
type content interface{ named(name string) *anypb.Any }

// Named returns the resource under a name, which for a virtual host is "<table>/<host>".
func (r *Resource) Named(name string) *anypb.Any { return r.content.named(name) }

// An encoding is a resource that has been encoded but for its name.
type encoding struct {
	typeURL string
	body    []byte
}

func encode(m proto.Message) *Resource {
	packed := pack(m)
	sum := sha256.Sum256(packed.GetValue())
	return &Resource{Hash: hashFrom(sum[:]), Cost: cost(m, len(packed.GetValue())), content: &encoding{typeURL: packed.GetTypeUrl(), body: packed.GetValue()}}
}

func hashFrom(sum []byte) Hash { return Hash(binary.BigEndian.Uint64(sum) | nonZero) }

// nonZero is set in every Hash.
const nonZero = 1 << 63

// named encodes nothing again: the fields of a protobuf message can be concatenated,
// and the name is field 1 of each of these types.
func (e *encoding) named(name string) *anypb.Any {
	const nameField, domainsField = 1, 2
	value := make([]byte, 0, 2*(len(name)+3)+len(e.body))
	value = protowire.AppendString(protowire.AppendTag(value, nameField, protowire.BytesType), name)
	if e.typeURL == HostType {
		_, host, _ := strings.Cut(name, "/")
		value = protowire.AppendString(protowire.AppendTag(value, domainsField, protowire.BytesType), host)
	}
	return &anypb.Any{TypeUrl: e.typeURL, Value: append(value, e.body...)}
}

// pack panics only on a string that is not UTF-8, and every string here is ours or
// has come through a protobuf message.
func pack(m proto.Message) *anypb.Any {
	packed := new(anypb.Any)
	if err := anypb.MarshalFrom(packed, m, proto.MarshalOptions{Deterministic: true}); err != nil {
		panic(fmt.Sprintf("render: encode %T: %v", m, err))
	}
	return packed
}

// ads is the source of every resource. Envoy waits on it without limit, rather
// than start half configured and say that it is ready.
func ads() *corev3.ConfigSource {
	return &corev3.ConfigSource{
		ConfigSourceSpecifier: &corev3.ConfigSource_Ads{Ads: new(corev3.AggregatedConfigSource)},
		ResourceApiVersion:    corev3.ApiVersion_V3,
		InitialFetchTimeout:   duration(0),
	}
}

func duration(d time.Duration) *durationpb.Duration { return durationpb.New(d) }

func address(a netip.AddrPort) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
		Address:       a.Addr().String(),
		PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: uint32(a.Port())},
	}}}
}

func inline(b []byte) *corev3.DataSource {
	return &corev3.DataSource{Specifier: &corev3.DataSource_InlineBytes{InlineBytes: b}}
}

func tlsSocket(context proto.Message) *corev3.TransportSocket {
	return &corev3.TransportSocket{
		Name:       "envoy.transport_sockets.tls",
		ConfigType: &corev3.TransportSocket_TypedConfig{TypedConfig: pack(context)},
	}
}
