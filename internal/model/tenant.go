package model

import "cmp"

// Delegate returns the uid from which the targets of t's _acme-challenge records follow.
func (t *Tenant) Delegate() uint64 { return cmp.Or(t.GetDelegationUid(), t.GetMeta().GetUid()) }
