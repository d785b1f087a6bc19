package issuingdb

import (
	"fmt"

	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// Authority returns the local CA, or fails with [store.ErrNotFound].
func Authority(tx *store.Tx) (*certs.CA, error) {
	a := new(model.Authority)
	if err := store.Lookup(tx, schema.Authority.Key(), a, "CA", "local"); err != nil {
		return nil, err
	}
	key, err := tx.Keyring().Open(a.GetKey(), schema.AuthorityContext)
	if err != nil {
		return nil, fmt.Errorf("open the local CA's key: %w", err)
	}
	return certs.LoadCA(a.GetRoot(), a.GetIntermediate(), key)
}

// PutAuthority writes the local CA.
func PutAuthority(tx *store.Tx, ca *certs.CA) error {
	return tx.Put(schema.Authority.Key(), &model.Authority{
		Root:         ca.Root,
		Intermediate: ca.Intermediate,
		Key:          tx.Keyring().Seal(ca.Key, schema.AuthorityContext),
	})
}
