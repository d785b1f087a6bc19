package render

import (
	"regexp/syntax"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	descriptorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

// What Envoy's heap grows by, in bytes, for a resource that four workers have used. These
// are fitted a little above what `make costs` measures.
const (
	secretCost     = 28 << 10
	secretByteCost = 6 // for each byte of its encoding

	stubCost     = 3400
	stubByteCost = 4

	tableCost       = 14 << 10
	tableByteCost   = 4
	routeCost       = 3100
	ruleCost        = 600 // a condition, or a header that is added
	shareCost       = 900 // of a split
	retryCost       = 1000
	extensionCost   = 600
	regexCost       = 5000 // with the states that matching caches
	instructionCost = 85   // of its program

	rangeCost      = 60       // of a list of addresses
	bucketsCost    = 64 << 10 // for the visitors that a rate limit usually has
	scriptCost     = 300 << 10
	scriptByteCost = 12

	clusterCost     = 27 << 10
	clusterByteCost = 6
	tierCost        = 9 << 10
	addressCost     = 1400
	ejectionCost    = 2 << 10
	tlsCost         = 20 << 10
	// Each TLS socket parses the machine's roots for itself. This is for 150 of them.
	systemRootsCost = 270 << 10
)

// The least that resources cost.
const (
	MinClusterCost = clusterCost
	MinTableCost   = tableCost
	MinSecretCost  = secretCost
)

// cost returns the [Resource.Cost] of m, which is size bytes when encoded.
func cost(m proto.Message, size int) int64 {
	switch m.(type) {
	case *routev3.RouteConfiguration:
		return int64(tableCost + tableByteCost*size + partsCost(m.ProtoReflect()))
	case *clusterv3.Cluster:
		return int64(clusterCost + clusterByteCost*size + partsCost(m.ProtoReflect()))
	}
	return 0
}

// partsCost looks at every message within m, so that a site's raw fields count too. Package
// protorange would take longer over that than all the rest of rendering.
func partsCost(m protoreflect.Message) int {
	total := partCost(m.Interface())
	if packed, ok := m.Interface().(*anypb.Any); ok {
		if inner, err := packed.UnmarshalNew(); err == nil {
			total += partsCost(inner.ProtoReflect())
		}
		return total
	}
	m.Range(func(field protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case field.Message() == nil, field.IsMap() && field.MapValue().Message() == nil:
		case field.IsMap():
			v.Map().Range(func(_ protoreflect.MapKey, v protoreflect.Value) bool {
				total += partsCost(v.Message())
				return true
			})
		case field.IsList():
			for i := range v.List().Len() {
				total += partsCost(v.List().Get(i).Message())
			}
		default:
			total += partsCost(v.Message())
		}
		return true
	})
	return total
}

// partCost leaves out the messages within m.
func partCost(m proto.Message) int {
	switch m := m.(type) {
	case *routev3.Route:
		return routeCost
	case *routev3.HeaderMatcher, *routev3.QueryParameterMatcher, *routev3.CookieMatcher, *corev3.HeaderValueOption:
		return ruleCost
	case *routev3.WeightedCluster_ClusterWeight:
		return shareCost
	case *routev3.RetryPolicy:
		return retryCost
	case *anypb.Any:
		return extensionCost
	case *matcherv3.RegexMatcher:
		return regexCost + instructionCost*instructions(m.GetRegex())
	case *corev3.CidrRange:
		return rangeCost
	case *descriptorv3.LocalRateLimitDescriptor:
		return bucketsCost
	case *luav3.LuaPerRoute:
		return scriptCost + scriptByteCost*len(m.GetSourceCode().GetInlineBytes())
	case *endpointv3.LocalityLbEndpoints:
		return tierCost
	case *endpointv3.LbEndpoint:
		return addressCost
	case *clusterv3.OutlierDetection:
		return ejectionCost
	case *tlsv3.UpstreamTlsContext:
		return tlsCost
	case *tlsv3.SdsSecretConfig:
		return systemRootsCost
	}
	return 0
}

// instructions goes by the length of an expression that RE2 can read and Go cannot.
func instructions(regex string) int {
	re, err := syntax.Parse(regex, syntax.Perl)
	if err != nil {
		return len(regex)
	}
	return siteconfig.ProgramSize(re)
}
