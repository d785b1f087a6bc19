// Package membership keeps the record of what is running: the roster, each shard's lease and
// keys, and the routers and Envoys.
package membership

import (
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// Roster returns the roster, which is empty until a shard joins, and which of its
// members are alive.
func Roster(tx *store.Tx) (roster *model.Roster, alive map[string]bool, err error) {
	roster = new(model.Roster)
	if _, err := tx.Get(schema.Roster.Key(), roster); err != nil {
		return nil, nil, err
	}
	roster.Epoch, roster.Revision = tx.Position().Epoch, tx.Stored(schema.Roster.Key()).GetModRevision()

	var keys []string
	for _, m := range roster.GetMembers() {
		keys = append(keys, schema.Alive.Key(m.GetId()))
	}
	if err := tx.Load(keys...); err != nil {
		return nil, nil, err
	}
	alive = make(map[string]bool)
	for i, m := range roster.GetMembers() {
		alive[m.GetId()] = tx.Stored(keys[i]) != nil
	}
	return roster, alive, nil
}

// PutRoster replaces the roster that was read in this transaction.
func PutRoster(tx *store.Tx, roster *model.Roster) error {
	return tx.Put(schema.Roster.Key(), &model.Roster{Members: roster.GetMembers()})
}
