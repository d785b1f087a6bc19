package store

import "github.com/shingle-proxy/shingle/internal/model"

// The cluster's keys are these. Leases show only who is alive: what a shard holds
// outlasts it in the roster, so that a restart moves no data.
func (l layout) cluster() string        { return string(l) + "cluster/" }
func (l layout) roster() string         { return l.cluster() + "roster" }
func (l layout) alive(id string) string { return l.cluster() + "alive/" + id }
func (l layout) knock(id string) string { return l.cluster() + "knock/" + id }

// Roster returns the roster, which is empty until a shard joins, and which of its
// members are alive.
func (tx *Tx) Roster() (roster *model.Roster, alive map[string]bool, err error) {
	roster = new(model.Roster)
	if _, err := tx.get(tx.keys.roster(), roster); err != nil {
		return nil, nil, err
	}
	roster.Epoch, roster.Revision = tx.identity.GetEpoch(), tx.reads[tx.keys.roster()].GetModRevision()

	var keys []string
	for _, m := range roster.GetMembers() {
		keys = append(keys, tx.keys.alive(m.GetId()))
	}
	if err := tx.load(keys...); err != nil {
		return nil, nil, err
	}
	alive = make(map[string]bool)
	for i, m := range roster.GetMembers() {
		alive[m.GetId()] = tx.reads[keys[i]] != nil
	}
	return roster, alive, nil
}

// PutRoster replaces the roster that was read in this transaction.
func (tx *Tx) PutRoster(roster *model.Roster) error {
	return tx.put(tx.keys.roster(), &model.Roster{Members: roster.GetMembers()})
}
