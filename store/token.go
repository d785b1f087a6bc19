package store

import (
	"fmt"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
)

// MaxTokens is how many tokens a tenant may have. Expired ones stay until their room
// is needed.
const MaxTokens = 100

// tokenOwnerWidth is the length of the part of a token's id that is its tenant's
// uid. That keeps a tenant's tokens together, to be listed and deleted as a range.
const tokenOwnerWidth = 16

func tokenOwner(t *model.Tenant) string { return fmt.Sprintf("%016x", t.GetMeta().GetUid()) }

// TokenID returns the id of a token of tenant t, or if t is nil, of the platform.
// It is 32 hexadecimal digits. The serial tells one owner's tokens apart.
func TokenID(t *model.Tenant, serial uint64) string {
	return fmt.Sprintf("%s%016x", tokenOwner(t), serial)
}

// SameOwner reports whether two ids are those of one tenant's tokens, or both of the
// platform's.
func SameOwner(a, b string) bool { return ownerOf(a) == ownerOf(b) }

func ownerOf(id string) string { return id[:min(len(id), tokenOwnerWidth)] }

// Token returns a token, or fails with [ErrNotFound].
func (tx *Tx) Token(id string) (*model.Token, error) {
	t := new(model.Token)
	if err := tx.lookup(tx.keys.token(id), t, "token", id); err != nil {
		return nil, err
	}
	return t, nil
}

// CreateToken writes t, whose id comes from [TokenID] and whose tenant, if it has
// one, was read in this transaction. It fails with [ErrExists] or [ErrLimit].
func (tx *Tx) CreateToken(t *model.Token) error {
	_, err := tx.Token(t.GetId())
	exists, err := found(err)
	if err != nil {
		return err
	}
	if exists {
		return errorf(ErrExists, "token %q already exists", t.GetId())
	}
	t.CreateUnixMilli = tx.now.UnixMilli()
	if err := tx.makeRoom(t); err != nil {
		return err
	}
	if err := tx.countToken(t, +1); err != nil {
		return err
	}
	return tx.put(tx.keys.token(t.GetId()), t)
}

// makeRoom deletes the expired tokens of t's tenant, if that is at its limit.
func (tx *Tx) makeRoom(t *model.Token) error {
	if t.GetTenant() == "" {
		return nil
	}
	usage, err := tx.Usage(model.TenantKey(t.GetTenant()))
	if err != nil || usage.GetTokens() < MaxTokens {
		return err
	}
	tenant, err := tx.Tenant(t.GetTenant())
	if err != nil {
		return err
	}
	tokens, err := tx.Tokens(tenant, "", MaxTokens)
	if err != nil {
		return err
	}
	full := errorf(ErrLimit, "tenant %q has %d tokens, which is the limit; revoke one first", t.GetTenant(), MaxTokens)
	for _, listed := range tokens {
		if expiry := listed.Record.GetExpireUnixMilli(); expiry != 0 && expiry <= tx.now.UnixMilli() {
			if err := tx.DeleteToken(listed.Record); err != nil {
				return err
			}
			tx.Record(model.TokenEvent(shinglev1.Event_DELETED, listed.Record).Saying("it had expired"))
			full = nil
		}
	}
	return full
}

// DeleteToken deletes t, which was read in this transaction.
func (tx *Tx) DeleteToken(t *model.Token) error {
	tx.delete(tx.keys.token(t.GetId()))
	return tx.countToken(t, -1)
}

func (tx *Tx) countToken(t *model.Token, by int32) error {
	if t.GetTenant() == "" {
		return nil
	}
	_, err := tx.count(model.TenantKey(t.GetTenant()), func(u *model.Usage) { u.Tokens += by })
	return err
}
