package issuingdb

import (
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// PutOutlook writes a shard's outlook, and deletes any other that speaks for some of its
// partitions: that shard has gone, or will write again. One with no partitions is deleted.
func PutOutlook(tx *store.Tx, o *model.Outlook) error {
	fleet, err := Fleet(tx)
	if err != nil {
		return err
	}
	own := model.SetOf(o.GetPartitions())
	for _, other := range fleet.Outlooks {
		if other.GetShard() == o.GetShard() || own.Without(model.SetOf(other.GetPartitions())) != own {
			tx.Delete(schema.Outlooks.Key(other.GetShard()))
		}
	}
	if own.Len() == 0 {
		return nil
	}
	return tx.Put(schema.Outlooks.Key(o.GetShard()), o)
}
