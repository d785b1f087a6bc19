package issuingdb

import (
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// Challenges returns a record of challenges, which is empty if there is none.
func Challenges(tx *store.Tx, key model.Key) (*model.Challenges, error) {
	c := &model.Challenges{Id: key.ID}
	_, err := tx.Get(schema.Serving(key), c)
	return c, err
}

// PutChallenges writes c, which was read in this transaction, and brings its Meta up to
// date. An empty one is deleted.
func PutChallenges(tx *store.Tx, c *model.Challenges) error {
	c.Meta, _ = tx.NextMeta(c.GetMeta(), c.GetMeta())
	if len(c.GetAnswers())+len(c.GetProbeKey()) == 0 {
		tx.Delete(schema.Serving(c.Key()))
		return nil
	}
	return tx.Put(schema.Serving(c.Key()), c)
}
