package issuingdb

import (
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// PutQueueSummary writes a shard's queue summary, and deletes any other that speaks for some of its
// partitions: that shard has gone, or will write again. One with no partitions is deleted.
func PutQueueSummary(tx *store.Tx, o *model.QueueSummary) error {
	fleet, err := Fleet(tx)
	if err != nil {
		return err
	}
	own := model.SetOf(o.GetPartitions())
	for _, other := range fleet.QueueSummaries {
		if other.GetShard() == o.GetShard() || own.Without(model.SetOf(other.GetPartitions())) != own {
			tx.Delete(schema.QueueSummaries.Key(other.GetShard()))
		}
	}
	if own.Len() == 0 {
		return nil
	}
	return tx.Put(schema.QueueSummaries.Key(o.GetShard()), o)
}
