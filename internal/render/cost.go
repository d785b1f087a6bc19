package render

import (
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"
)

// What Envoy's memory grows by, in bytes.
const (
	hostCost    = 4 << 10
	routeCost   = 4 << 10
	secretCost  = 6 << 10
	clusterCost = 44 << 10
)

// cost returns the [Resource.Cost] of m, which is size bytes when encoded.
func cost(m proto.Message, size int) int64 {
	switch m := m.(type) {
	case *routev3.VirtualHost:
		return int64(hostCost + routeCost*len(m.GetRoutes()) + 2*size)
	case *tlsv3.Secret:
		return int64(secretCost + 8*size)
	case *clusterv3.Cluster:
		return int64(clusterCost + 8*size)
	}
	return 0
}
