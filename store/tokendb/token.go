// Package tokendb reads and writes tokens.
package tokendb

import (
	"context"
	"fmt"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// MaxPerTenant is how many tokens a tenant may have. Expired ones stay until their room
// is needed.
const MaxPerTenant = 100

func owner(t *model.Tenant) string { return schema.Number(t.GetMeta().GetUid()) }

// ID returns the id of a token of tenant t, or if t is nil, of the platform.
// It is 32 hexadecimal digits. The serial tells one owner's tokens apart.
func ID(t *model.Tenant, serial uint64) string {
	return fmt.Sprintf("%s%016x", owner(t), serial)
}

// SameOwner reports whether two ids are those of one tenant's tokens, or both of the
// platform's.
func SameOwner(a, b string) bool { return schema.TokenOwner(a) == schema.TokenOwner(b) }

// Get returns a token, or fails with [store.ErrNotFound].
func Get(tx *store.Tx, id string) (*model.Token, error) {
	t := new(model.Token)
	if err := store.Lookup(tx, schema.Tokens.Key(id), t, "token", id); err != nil {
		return nil, err
	}
	return t, nil
}

// Create writes t, whose id comes from [ID] and whose tenant, if it has
// one, was read in this transaction. It fails with [store.ErrExists] or [store.ErrLimit].
func Create(tx *store.Tx, t *model.Token) error {
	_, err := Get(tx, t.GetId())
	exists, err := store.Found(err)
	if err != nil {
		return err
	}
	if exists {
		return store.Errorf(store.ErrExists, "token %q already exists", t.GetId())
	}
	t.CreateUnixMilli = tx.Now().UnixMilli()
	if err := makeRoom(tx, t); err != nil {
		return err
	}
	if err := countToken(tx, t, +1); err != nil {
		return err
	}
	return tx.Put(schema.Tokens.Key(t.GetId()), t)
}

// makeRoom deletes the expired tokens of t's tenant, if that is at its limit.
func makeRoom(tx *store.Tx, t *model.Token) error {
	if t.GetTenant() == "" {
		return nil
	}
	usage, err := usagedb.Get(tx, model.TenantKey(t.GetTenant()))
	if err != nil || usage.GetTokens() < MaxPerTenant {
		return err
	}
	tenant, err := tenantdb.Get(tx, t.GetTenant())
	if err != nil {
		return err
	}
	tokens, err := List(tx, tenant, "", MaxPerTenant)
	if err != nil {
		return err
	}
	full := store.Errorf(store.ErrLimit, "tenant %q has %d tokens, which is the limit; revoke one first", t.GetTenant(), MaxPerTenant)
	for _, listed := range tokens {
		if expiry := listed.Record.GetExpireUnixMilli(); expiry != 0 && expiry <= tx.Now().UnixMilli() {
			if err := Delete(tx, listed.Record); err != nil {
				return err
			}
			tx.Record(model.TokenEvent(shinglev1.Event_DELETED, listed.Record).Saying("it had expired"))
			full = nil
		}
	}
	return full
}

// Delete deletes t, which was read in this transaction.
func Delete(tx *store.Tx, t *model.Token) error {
	tx.Delete(schema.Tokens.Key(t.GetId()))
	return countToken(tx, t, -1)
}

func countToken(tx *store.Tx, t *model.Token, by int32) error {
	if t.GetTenant() == "" {
		return nil
	}
	_, err := usagedb.Change(tx, model.TenantKey(t.GetTenant()), func(u *model.Usage) { u.Tokens += by })
	return err
}

// List lists the tokens of a tenant, or all tokens if that is nil.
func List(tx *store.Tx, tenant *model.Tenant, cursor string, limit int) ([]store.Listed[*model.Token], error) {
	only := ""
	if tenant != nil {
		only = schema.Tokens.Key(owner(tenant))
	}
	cursors, err := store.Page(tx, schema.Tokens.Key(), only, cursor, limit)
	if err != nil {
		return nil, err
	}
	return store.Collect(tx, cursors, func(cursor string) ([]string, func() (*model.Token, error)) {
		id := cursor[schema.PartitionWidth:]
		return []string{schema.Tokens.Key(id)}, func() (*model.Token, error) { return Get(tx, id) }
	})
}

// Fetch is [Get] in a view of its own, which takes one round trip.
func Fetch(ctx context.Context, s *store.Store, id string) (t *model.Token, r *store.Reading, err error) {
	expected := store.Expecting(schema.Tokens.Key(id))
	err = s.ViewFrom(ctx, expected, func(tx *store.Tx) (err error) {
		t, err = Get(tx, id)
		r = tx.Reading()
		return err
	})
	return t, r, err
}
