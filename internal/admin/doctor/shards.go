package doctor

import (
	"fmt"
	"slices"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// maxLag is how many revisions a shard may be behind the foremost.
const maxLag = 1000

// those returns a tally of the members for which a test holds.
func those[M interface{ GetId() string }](members []M, holds func(M) bool) (t *model.Tally) {
	for _, m := range members {
		if holds(m) {
			t = t.Plus(model.TallyOf(m.GetId()))
		}
	}
	return t
}

func (e *exam) shards() (sound string) {
	c, shards := e.Cluster, e.Cluster.GetShards()
	if n := c.GetUnheldPartitionCount(); n > 0 {
		e.add(failure, shinglev1.Finding_PARTITIONS_UNHELD, fmt.Sprintf("no shard answers for %s, whose names cannot be loaded", textutil.Count(n, "partition")),
			"Start the shards that `shingle cluster` shows as not reachable. If etcd is up, the others load these partitions by themselves.")
	}
	if n := c.GetSingleHolderPartitionCount(); n > 0 && len(shards) > 1 {
		e.add(warning, shinglev1.Finding_PARTITIONS_SHORT_OF_HOLDERS, "only one shard answers for "+textutil.Count(n, "partition"),
			"Hold any rollout or scale-in until `shingle cluster` shows every shard as reachable, and as having loaded what it is assigned.")
	}
	e.addAny(those(shards, func(s *shinglev1.Shard) bool { return !s.GetReachable() }),
		warning, shinglev1.Finding_SHARD_UNREACHABLE, "shards that do not answer",
		"Start them, or check their --advertise-addr. One that is gone for good is dropped after --drop-after.")
	e.addAny(those(shards, func(s *shinglev1.Shard) bool { return s.GetStale() || s.GetLagRevisions() > maxLag }),
		failureIf(slices.ContainsFunc(shards, (*shinglev1.Shard).GetStale)), shinglev1.Finding_SHARD_STALE,
		fmt.Sprintf("shards that do not follow etcd, or are over %d writes behind", maxLag),
		"Look in their logs for `cannot follow etcd`; no wait succeeds meanwhile. One that only lags is short of CPU or disk speed.")
	e.addMissing(shinglev1.MissingProcess_ROUTER, shinglev1.Finding_ROUTER_MISSING, "shards and routers")
	e.addAny(those(c.GetRouters(), (*shinglev1.Router).GetStale),
		failure, shinglev1.Finding_ROUTER_STALE, "routers whose Envoys miss changes",
		"See to etcd and the shards first. If those are sound, check that these routers reach every shard's --advertise-addr.")
	e.addAny(those(shards, func(s *shinglev1.Shard) bool { return s.GetUnreadableRecordCount() > 0 }),
		warning, shinglev1.Finding_RECORDS_UNREADABLE, "shards that have records which they cannot read",
		"Find `cannot read a record` in their logs, which has the record and the cause.")
	e.copies()
	if len(shards) == 1 {
		return "the one shard holds every partition, and follows etcd"
	}
	return fmt.Sprintf("%d shards hold every partition twice, and follow etcd", len(shards))
}
