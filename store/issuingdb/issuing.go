// Package issuingdb reads and writes what issuing keeps: ACME accounts, orders, the use of
// rate limits, the answers to challenges, and the local CA.
package issuingdb

import (
	"cmp"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

const (
	maxAccounts = 32
	// maxRetryNow bounds the names that one look at the fleet's records brings.
	maxRetryNow = 100
)

// Fleet returns the fleet's records as the snapshot has them. A change to them aborts
// no commit.
func Fleet(tx *store.Tx) (model.Issuing, error) {
	const maxQueueSummaries = 200 // twice the shards that a cluster may have
	fleet := model.Issuing{Control: new(model.IssuingControl)}
	kvs, err := store.Beneath(tx, schema.IssuingPrefix, maxAccounts+1+maxQueueSummaries+maxRetryNow)
	for _, kv := range kvs {
		var m proto.Message
		switch key := string(kv.GetKey()); {
		case key == schema.IssuingControl.Key():
			m = fleet.Control
		case strings.HasPrefix(key, schema.Accounts.Key()):
			a := new(model.Account)
			m, fleet.Accounts = a, append(fleet.Accounts, a)
		case strings.HasPrefix(key, schema.QueueSummaries.Key()):
			o := new(model.QueueSummary)
			m, fleet.QueueSummaries = o, append(fleet.QueueSummaries, o)
		default:
			if name, ok := strings.CutPrefix(key, schema.RetryNow.Key()); ok && len(fleet.RetryNow) < maxRetryNow {
				fleet.RetryNow = append(fleet.RetryNow, name)
			}
			continue
		}
		if err := schema.Decode(kv.GetValue(), m); err != nil {
			return fleet, fmt.Errorf("read %s: %w", kv.GetKey(), err)
		}
	}
	slices.SortStableFunc(fleet.Accounts, func(a, b *model.Account) int { return cmp.Compare(a.GetAddUnixMilli(), b.GetAddUnixMilli()) })
	return fleet, err
}

// Control returns what the operator has asked for, which may be nothing.
func Control(tx *store.Tx) (*model.IssuingControl, error) {
	control := new(model.IssuingControl)
	_, err := tx.Get(schema.IssuingControl.Key(), control)
	return control, err
}

// PutControl writes control.
func PutControl(tx *store.Tx, control *model.IssuingControl) error {
	return tx.Put(schema.IssuingControl.Key(), control)
}

// AddAccount makes the account with key the one that places orders at a CA. One that is
// stored already keeps its URL. Of two transactions that add accounts, one is aborted.
func AddAccount(tx *store.Tx, directory string, key crypto.Signer, imported bool) (*model.Account, error) {
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return nil, err
	}
	fleet, err := Fleet(tx)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(append(public, directory...))
	id := binary.BigEndian.Uint64(sum[:]) | 1<<63
	a := fleet.Account(id)
	if a == nil {
		if len(fleet.Accounts) >= maxAccounts {
			return nil, store.Errorf(store.ErrLimit, "the store has %d ACME accounts, which is the limit", maxAccounts)
		}
		a = &model.Account{Id: id, Directory: directory, Imported: imported, Key: tx.Keyring().Seal(private, schema.AccountContext(id))}
	}
	a.Refusal, a.AddUnixMilli = "", max(tx.Now().UnixMilli(), fleet.Current(directory).GetAddUnixMilli()+1)

	// No comparison covers a key that is not there yet, so rivals meet at the control record.
	control, err := Control(tx)
	if err != nil {
		return nil, err
	}
	if err := PutControl(tx, control); err != nil {
		return nil, err
	}
	return a, tx.Put(schema.Accounts.Key(schema.Number(id)), a)
}

// EditAccount changes an account, or fails with [store.ErrNotFound].
func EditAccount(tx *store.Tx, id uint64, edit func(*model.Account)) error {
	a := new(model.Account)
	if err := store.Lookup(tx, schema.Accounts.Key(schema.Number(id)), a, "ACME account", fmt.Sprintf("%016x", id)); err != nil {
		return err
	}
	edit(a)
	return tx.Put(schema.Accounts.Key(schema.Number(id)), a)
}
