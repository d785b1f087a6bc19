package admintest

import (
	"context"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/hostname"
	"github.com/shingle-proxy/shingle/internal/model"
)

// A Cluster stands in for a deployment of two shards, one of them away, and a relay.
type Cluster struct{}

// Describe implements [admin.Cluster].
func (Cluster) Describe() *shinglev1.Cluster {
	return &shinglev1.Cluster{
		Shards: []*shinglev1.Shard{
			{
				Id: "a", Zone: "east", Address: "127.0.0.1:7701", State: shinglev1.Shard_ACTIVE, Reachable: true,
				AssignedPartitionCount: 1024, LoadedPartitionCount: 1000, LagRevisions: 3, UnreadableRecordCount: 1,
			},
			{Id: "b", Address: "127.0.0.1:7702", State: shinglev1.Shard_AWAY, AssignedPartitionCount: 1024},
		},
		Routers: []*shinglev1.Router{
			{Id: "a", Version: "v1.0.0"},
			{Id: "edge", Version: "v1.0.0", Relay: true, Stale: true, SubscriptionCount: 12, Envoys: []*shinglev1.Envoy{{Id: "envoy-1", Version: "1.40.2", HostnameCount: 5, SpentBytes: 3 << 20, BudgetBytes: 512 << 20}}},
		},
		PartitionCount: model.Partitions, SingleHolderPartitionCount: 1000, UnheldPartitionCount: 24,
	}
}

// Locate implements [admin.Cluster].
func (c Cluster) Locate(name hostname.Name) *shinglev1.LocateHostnameResponse {
	shards := c.Describe().GetShards()
	return &shinglev1.LocateHostnameResponse{
		Hostname:  name.String(),
		Partition: int32(model.PartitionOf(name.String())),
		Holders:   []*shinglev1.Holder{{Shard: shards[0], Assigned: true, Loaded: true}, {Shard: shards[1], Assigned: true}},
	}
}

// Holding implements [admin.Cluster]. The relay's Envoy holds every name.
func (Cluster) Holding(context.Context, hostname.Name) model.Holding {
	return model.Holding{Envoys: []string{"envoy-1"}}
}

// Vitals implements [admin.Cluster].
func (Cluster) Vitals() []*model.Vitals {
	return []*model.Vitals{{Census: &model.Census{Partitions: model.AllPartitions().Bytes()}}, nil}
}
