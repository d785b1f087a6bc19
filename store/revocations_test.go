package store_test

import (
	"testing"

	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/backup"
	"github.com/shingle-proxy/shingle/store/tokendb"
)

func TestARestoreOverTheSameStoreRevivesNoRevokedToken(t *testing.T) {
	t.Parallel()
	f := withTenants(t, "acme")
	f.Write(t, createToken("acme", 1))
	f.Write(t, createToken("acme", 2))
	both, saved := keysOf(t, f, "token"), backUp(t, f.Store)
	f.Write(t, func(tx *store.Tx) error {
		token, err := tokendb.Get(tx, both[0])
		must(t, err)
		return tokendb.Delete(tx, token)
	})

	for range 2 { // the first restore must not make the store forget
		revoked := 0
		must(t, restoreTo(t.Context(), f.Store, saved, backup.RestoreOptions{Replace: true, Revoked: func() { revoked++ }}))
		wantLines(t, keysOf(t, f, "token"), both[1])
		if revoked != 1 {
			t.Errorf("%d tokens are reported as left out", revoked)
		}
		checkDerived(t, f)
	}
	must(t, restoreTo(t.Context(), f.Store, saved, backup.RestoreOptions{Replace: true, AllTokens: true}))
	wantLines(t, keysOf(t, f, "token"), both...)
	checkDerived(t, f)
}
