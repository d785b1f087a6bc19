package domaindb

import (
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/rulesdb"
	"github.com/shingle-proxy/shingle/store/schema"
)

// Move deletes old, which was read in this transaction, and writes next, an edited
// copy with another tenant, as a new domain on the terms of [Put]. It keeps the
// certificate, whose key it seals again, and the rules. A serving record is replaced in one write, so no
// shard sees the name absent.
func Move(tx *store.Tx, old, next *model.Domain) error {
	if old.GetCertificate() != nil {
		key, err := tx.Keyring().PrivateKey(old)
		if err != nil {
			return err
		}
		next.Certificate = proto.CloneOf(old.GetCertificate())
		next.Certificate.Key = tx.Keyring().Seal(key, schema.DomainContext(next))
	}
	// Delete removes the chain if no other domain uses it, so it is offered for Put to write again.
	chain, err := ChainOf(tx, old)
	if err != nil {
		return err
	}
	if chain != nil {
		tx.Offer(chain)
	}
	if next.Rules, err = rulesdb.Copy(tx, old.GetTenant(), next.GetTenant(), old.GetRules()); err != nil {
		return err
	}
	if err := Delete(tx, old); err != nil {
		return err
	}
	next.Meta = nil
	return Put(tx, next)
}
