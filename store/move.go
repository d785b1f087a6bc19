package store

import (
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
)

// MoveDomain deletes old, which was read in this transaction, and writes next, an edited
// copy with another tenant, as a new domain on the terms of [Tx.PutDomain]. It keeps the
// certificate, whose key it seals again. A serving record is replaced in one write, so no
// shard sees the name absent.
func (tx *Tx) MoveDomain(old, next *model.Domain) error {
	if old.GetCertificate() != nil {
		key, err := tx.keyring.PrivateKey(old)
		if err != nil {
			return err
		}
		next.Certificate = proto.CloneOf(old.GetCertificate())
		next.Certificate.Key = tx.keyring.seal(key, domainContext(next))
	}
	// The chain goes with the first step if no other domain has it.
	chain, err := tx.chainOf(old)
	if err != nil {
		return err
	}
	if chain != nil {
		tx.chains[chain.Key().ID] = chain
	}
	if err := tx.DeleteDomain(old); err != nil {
		return err
	}
	next.Meta = nil
	return tx.PutDomain(next)
}
