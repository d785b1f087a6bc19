package ownership

import (
	"slices"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
)

// maxMoves bounds the tenants that a domain remembers having come from.
const maxMoves = 8

// PassProof gives next, which is old as another tenant's, its proof. The wildcard is the one
// above them, or nil.
//
// What is in DNS has the old tenant's token. So that counts for the new one: nobody gains by
// the move, and whoever removes the record can still give the name to somebody else.
func PassProof(old, wildcard, next *model.Domain) {
	next.MovedFrom = nil
	switch {
	case !old.Verified():
	case old.GetProof() == shinglev1.Domain_VOUCHED,
		old.GetProof() == shinglev1.Domain_OWN_WILDCARD && sameTenant(old, wildcard) && trusted(wildcard):
		next.Proof = shinglev1.Domain_VOUCHED
	default:
		var from []uint64
		for _, uid := range append(predecessors(old, wildcard), old.GetTenantUid()) {
			if uid != next.GetTenantUid() && !slices.Contains(from, uid) {
				from = append(from, uid)
			}
		}
		next.Proof, next.MovedFrom = shinglev1.Domain_MOVED, from[max(0, len(from)-maxMoves):]
	}
}

// predecessors returns the uids of the tenants from which d was moved, or the wildcard above
// it if that is its tenant's.
func predecessors(d, wildcard *model.Domain) (uids []uint64) {
	for _, moved := range []*model.Domain{wildcard, d} {
		if moved.GetProof() == shinglev1.Domain_MOVED && sameTenant(moved, d) {
			uids = append(uids, moved.GetMovedFrom()...)
		}
	}
	return uids
}
