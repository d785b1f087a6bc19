package deleteddb

import (
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

// PutRevoked writes back k, which was read in this transaction and has changed only in that its
// certificate is revoked.
func PutRevoked(tx *store.Tx, k *model.DeletedDomain) error { return putDeleted(tx, k) }
