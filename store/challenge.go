package store

import "github.com/shingle-proxy/shingle/internal/model"

// Challenges returns a record of challenges, which is empty if there is none.
func (tx *Tx) Challenges(key model.Key) (*model.Challenges, error) {
	c := &model.Challenges{Id: key.ID}
	_, err := tx.get(tx.keys.serving(key), c)
	return c, err
}

// PutChallenges writes c, which was read in this transaction, and brings its Meta up to
// date. An empty one is deleted.
func (tx *Tx) PutChallenges(c *model.Challenges) error {
	c.Meta, _ = tx.succeed(c.GetMeta(), c.GetMeta())
	if len(c.GetAnswers())+len(c.GetProbeKey()) == 0 {
		tx.delete(tx.keys.serving(c.Key()))
		return nil
	}
	return tx.put(tx.keys.serving(c.Key()), c)
}
