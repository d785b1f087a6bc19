package render

import (
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	upstreamhttpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"google.golang.org/protobuf/types/known/anypb"
)

// At shutdown Envoy closes its ADS connection without a word, and a broken network can look
// the same. But it first destroys its clusters, and an EDS cluster that has a stream of its own
// resets that stream. So each Envoy is given one such cluster, which carries no traffic. Its
// stream is the lifeline, and the reset is Envoy's goodbye.
const (
	// InstanceCluster is the name of that cluster.
	InstanceCluster = "shingle-instance"
	// lifelineServers is the static cluster that the lifeline goes to. In xdsCluster it would
	// take turns of the round robin, and ADS could be given the server that has just failed it.
	lifelineServers = "shingle-lifeline"
	// lifelineWait is how long a starting Envoy waits for its lifeline to be answered.
	lifelineWait = time.Second
)

// lifelineServers sets no limit on the requests or the age of a connection. Envoy closes a
// connection that is past such a limit before it has written the reset.
func (b Bootstrap) lifelineServers() *clusterv3.Cluster {
	return b.serversCluster(lifelineServers, new(upstreamhttpv3.HttpProtocolOptions))
}

// Instance returns the [InstanceCluster] of one Envoy process, whose lifeline subscribes to id.
func Instance(id string) *Resource {
	return encode(&clusterv3.Cluster{
		ClusterDiscoveryType: &clusterv3.Cluster_Type{Type: clusterv3.Cluster_EDS},
		EdsClusterConfig: &clusterv3.Cluster_EdsClusterConfig{
			ServiceName: id,
			EdsConfig: &corev3.ConfigSource{
				ConfigSourceSpecifier: &corev3.ConfigSource_ApiConfigSource{ApiConfigSource: deltaSource(lifelineServers)},
				ResourceApiVersion:    corev3.ApiVersion_V3,
				InitialFetchTimeout:   duration(lifelineWait),
			},
		},
	})
}

// NoEndpoints returns the answer to a lifeline that has subscribed to id.
func NoEndpoints(id string) *anypb.Any {
	return pack(&endpointv3.ClusterLoadAssignment{ClusterName: id})
}
