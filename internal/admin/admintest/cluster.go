package admintest

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// A Cluster stands in for a deployment of two shards, one of them away, and a relay.
type Cluster struct{}

// Describe implements [admin.Cluster].
func (Cluster) Describe() *shinglev1.Cluster {
	gone := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	lastSeen, forget := timestamppb.New(gone), timestamppb.New(gone.Add(10*time.Minute))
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
		Missing: []*shinglev1.MissingProcess{
			{Kind: shinglev1.MissingProcess_ROUTER, Id: "b", LastSeenTime: lastSeen, ForgetTime: forget},
			{Kind: shinglev1.MissingProcess_ENVOY, Id: "envoy-2", Router: "b", LastSeenTime: lastSeen, ForgetTime: forget},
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

// Dismiss implements [admin.Cluster], and changes nothing.
func (c Cluster) Dismiss(_ context.Context, id string, _ bool) ([]*shinglev1.MissingProcess, error) {
	return slices.DeleteFunc(c.Describe().GetMissing(), func(m *shinglev1.MissingProcess) bool { return m.GetId() != id && m.GetRouter() != id }), nil
}

// Health implements [admin.Cluster].
func (Cluster) Health() []*model.Health {
	return []*model.Health{{Inventory: &model.Inventory{Partitions: model.AllPartitions().Bytes()}}, nil}
}
