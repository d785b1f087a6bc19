package domaindb

import (
	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

// PutRenewTime writes back d, a serving record that was read in this transaction and has
// changed only in when its certificate is to be renewed. That is no edit of the domain: its
// generation, its update time and any rejection stay as they are.
func PutRenewTime(tx *store.Tx, d *model.Domain) error { return store.Annotate(tx, d.Key(), d) }

// RecordVerdict stores the first NACK of a domain's present generation.
func RecordVerdict(tx *store.Tx, v *model.Verdict) error {
	d, err := ServingNamed(tx, v.Subject().Key.ID)
	if d == nil || d.GetMeta().GetUid() != v.GetUid() || d.GetMeta().GetGeneration() != v.GetVersion() ||
		d.GetRejection() != nil || v.GetRejection() == nil {
		return err
	}
	d.Rejection = v.GetRejection()
	tx.Record(model.DomainEvent(shinglev1.Event_REJECTED, d))
	return store.Annotate(tx, d.Key(), d)
}
