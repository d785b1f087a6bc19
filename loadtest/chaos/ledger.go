package main

import "fmt"

// A ledger is what the writers were told, over the whole run. Each part belongs to one
// writer while they run.
type ledger struct {
	sites   [len(tenants)]edits
	domains []entry // the series "added"
}

// edits are the last versions of a site that were acknowledged, and that were sent.
type edits struct{ acknowledged, sent int }

// admits returns an error unless the site may be at a version.
func (e edits) admits(version int) error {
	if version < e.acknowledged || version > e.sent {
		return fmt.Errorf("it is at version %d, though %d was acknowledged and %d the last sent", version, e.acknowledged, e.sent)
	}
	return nil
}

// An entry is the outcome of the last write to a domain.
type entry struct {
	domain
	fate fate
	// token is that write's change token, until it has been waited for.
	token string
}

type fate int

const (
	inDoubt fate = iota // the write may yet be made, so the name is left alone
	added
	deleted
)
