package usagedb

import (
	"fmt"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// CountChain counts a chain's users. It is stored for as long as it has any.
func CountChain(tx *store.Tx, id string, by int32) error {
	key := model.ChainKey(id)
	usage, err := Change(tx, key, func(u *model.Usage) { u.Domains += by })
	switch {
	case err != nil:
		return err
	case usage.GetDomains() == 0:
		DeleteCounted(tx, key, nil)
	case usage.GetDomains() == by:
		chain := tx.Offered(key)
		if chain == nil {
			return fmt.Errorf("chain %s was not set in this transaction", id)
		}
		return tx.Put(schema.Serving(key), chain)
	}
	return nil
}
