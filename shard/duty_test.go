package shard

import (
	"testing"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
)

func TestEachPartitionIsTheDutyOfOneRunningReplica(t *testing.T) {
	r := new(model.Roster)
	for _, id := range []string{"a", "b", "c", "d"} {
		r.Members = append(r.Members, &model.Member{Id: id, State: shinglev1.Shard_ACTIVE})
	}
	assign(r, ringOf(r.GetMembers()))
	for running := 4; running > 0; running-- {
		cover(r)
		var all model.PartitionSet
		total := 0
		for _, m := range r.GetMembers() {
			own := duties(r, m.GetId())
			all, total = all.Union(own), total+own.Len()
			if own.Without(m.Wanted()).Len() > 0 || m.Active() != (own.Len() > model.Partitions/running/2) {
				t.Errorf("of %d running, %s (%v) has %d duties", running, m.GetId(), m.GetState(), own.Len())
			}
		}
		if all.Len() != model.Partitions || total != model.Partitions {
			t.Errorf("%d running have %d duties over %d partitions", running, total, all.Len())
		}
		r.Members[running-1].State = shinglev1.Shard_LEAVING
	}
}
