package replicas

import (
	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/model/link"
)

// Describe returns the shards as this router sees them, and no routers.
func (h *Client) Describe() *shinglev1.Cluster {
	cluster := &shinglev1.Cluster{PartitionCount: model.Partitions}
	var copies [model.Partitions]int
	for _, s := range h.shards() {
		cluster.Shards = append(cluster.Shards, s.Shard)
		for p := range s.loaded.All() {
			copies[p]++
		}
	}
	for _, n := range copies {
		switch n {
		case 0:
			cluster.UnheldPartitionCount++
		case 1:
			cluster.SingleHolderPartitionCount++
		}
	}
	return cluster
}

// Locate returns the shards that hold a name's partition, or should.
func (h *Client) Locate(name hostname.Name) *shinglev1.LocateHostnameResponse {
	p := model.DomainKey(name).Partition()
	location := &shinglev1.LocateHostnameResponse{Hostname: name.String(), Partition: int32(p)}
	for _, s := range h.shards() {
		if s.wanted.Has(p) || s.loaded.Has(p) {
			location.Holders = append(location.Holders, &shinglev1.Holder{Shard: s.Shard, Assigned: s.wanted.Has(p), Loaded: s.loaded.Has(p)})
		}
	}
	return location
}

// A described is what the roster says of a member, and what it says of itself.
type described struct {
	*shinglev1.Shard
	wanted, loaded model.PartitionSet
}

func (h *Client) shards() (shards []described) {
	h.mu.Lock()
	defer h.mu.Unlock()
	statuses := make(map[string]*link.Status)
	var head model.Position
	for p := range h.peers {
		if p.responsive {
			statuses[p.status.GetId()], head = p.status, head.Max(p.status.GetPosition().Model())
		}
	}
	for _, m := range h.roster.GetMembers() {
		status := statuses[m.GetId()]
		s := described{wanted: m.Wanted(), loaded: model.SetOf(status.GetLoaded())}
		s.Shard = &shinglev1.Shard{
			Id: m.GetId(), Zone: m.GetZone(), Address: m.GetAddress(), State: m.GetState(),
			Reachable:              status != nil,
			AssignedPartitionCount: int32(s.wanted.Len()),
			LoadedPartitionCount:   int32(s.loaded.Len()),
			Stale:                  status != nil && !status.GetFollowing(),
			UnreadableRecordCount:  status.GetUnreadableRecords(),
		}
		if position := status.GetPosition(); position.GetEpoch() == head.Epoch {
			s.LagRevisions = head.Revision - position.GetRevision()
		}
		shards = append(shards, s)
	}
	return shards
}
