package delta

import (
	"slices"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
)

// clusterBatch is the cost of the new clusters that Envoy is given at once for one site. A larger
// cluster goes alone. Envoy spends about 2 ms on each TLS context that has the system's roots, and
// meanwhile loads no name, so a site with 32 of them would hold up other tenants' first visitors.
const clusterBatch = 1 << 20

// syncClusterBatch reports whether a site needs more than one batch of new clusters. If so, it
// sees to the first, and h is synced again when Envoy answers.
func (s *Stream) syncClusterBatch(h *host, entry Entry) (more bool) {
	var cost int64
	for i, want := range entry.Site.Clusters {
		switch c := s.clusters[want.Name]; {
		case c != nil && c.acked != 0:
		case cost == 0 || cost+want.Cost <= clusterBatch || c != nil && c.inFlight > 0:
			cost += want.Cost
		default:
			entry.Site = &render.Site{Clusters: entry.Site.Clusters[:i]}
			s.syncClusters(h, entry)
			// Clusters that Envoy has rejected are not sent, and then no answer would come.
			return slices.ContainsFunc(entry.Site.Clusters, func(c render.Cluster) bool { return s.clusters[c.Name].inFlight > 0 })
		}
	}
	return false
}
