package store

import (
	"cmp"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
)

const (
	maxAccounts = 32
	// maxHurried bounds the names that one look at the fleet's records brings.
	maxHurried = 100
)

// The fleet's records are few, and are read in one range. Hurried names sort last.
func (l layout) issuing() string             { return string(l) + "issuing/" }
func (l layout) control() string             { return l.issuing() + "control" }
func (l layout) accounts() string            { return l.issuing() + "account/" }
func (l layout) account(id uint64) string    { return fmt.Sprintf("%s%016x", l.accounts(), id) }
func (l layout) outlook(shard string) string { return l.issuing() + "outlook/" + shard }
func (l layout) hurried(name string) string  { return l.issuing() + "sooner/" + name }

// beneath returns up to limit records with a prefix, or all if that is 0. It sees only
// the snapshot, and a change to them aborts no commit.
func (tx *Tx) beneath(prefix string, limit int64) ([]*mvccpb.KeyValue, error) {
	resp, err := readRange(tx.ctx, tx.etcd, prefix, clientv3.WithPrefix(), clientv3.WithRev(tx.revision), clientv3.WithLimit(limit))
	if err != nil {
		return nil, err
	}
	return resp.Kvs, nil
}

// Issuing returns the fleet's records as the snapshot has them. A change to them aborts
// no commit.
func (tx *Tx) Issuing() (model.Issuing, error) {
	const maxOutlooks = 200 // twice the shards that a cluster may have
	fleet := model.Issuing{Control: new(model.IssuingControl)}
	kvs, err := tx.beneath(tx.keys.issuing(), maxAccounts+1+maxOutlooks+maxHurried)
	for _, kv := range kvs {
		var m proto.Message
		switch key := string(kv.GetKey()); {
		case key == tx.keys.control():
			m = fleet.Control
		case strings.HasPrefix(key, tx.keys.accounts()):
			a := new(model.Account)
			m, fleet.Accounts = a, append(fleet.Accounts, a)
		case strings.HasPrefix(key, tx.keys.outlook("")):
			o := new(model.Outlook)
			m, fleet.Outlooks = o, append(fleet.Outlooks, o)
		default:
			if name, ok := strings.CutPrefix(key, tx.keys.hurried("")); ok && len(fleet.Hurried) < maxHurried {
				fleet.Hurried = append(fleet.Hurried, name)
			}
			continue
		}
		if err := decode(kv.GetValue(), m); err != nil {
			return fleet, fmt.Errorf("read %s: %w", kv.GetKey(), err)
		}
	}
	slices.SortStableFunc(fleet.Accounts, func(a, b *model.Account) int { return cmp.Compare(a.GetAddUnixMilli(), b.GetAddUnixMilli()) })
	return fleet, err
}

// IssuingControl returns what the operator has asked for, which may be nothing.
func (tx *Tx) IssuingControl() (*model.IssuingControl, error) {
	control := new(model.IssuingControl)
	_, err := tx.get(tx.keys.control(), control)
	return control, err
}

// PutIssuingControl writes control.
func (tx *Tx) PutIssuingControl(control *model.IssuingControl) error {
	return tx.put(tx.keys.control(), control)
}

// AddAccount makes the account with key the one that places orders at a CA. One that is
// stored already keeps its URL. Of two transactions that add accounts, one is aborted.
func (tx *Tx) AddAccount(directory string, key crypto.Signer, imported bool) (*model.Account, error) {
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return nil, err
	}
	fleet, err := tx.Issuing()
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(append(public, directory...))
	id := binary.BigEndian.Uint64(sum[:]) | 1<<63
	a := fleet.Account(id)
	if a == nil {
		if len(fleet.Accounts) >= maxAccounts {
			return nil, errorf(ErrLimit, "the store has %d ACME accounts, which is the limit", maxAccounts)
		}
		a = &model.Account{Id: id, Directory: directory, Imported: imported, Key: tx.keyring.seal(private, accountContext(id))}
	}
	a.Refusal, a.AddUnixMilli = "", max(tx.now.UnixMilli(), fleet.Current(directory).GetAddUnixMilli()+1)

	// No comparison covers a key that is not there yet, so rivals meet at the control record.
	control, err := tx.IssuingControl()
	if err != nil {
		return nil, err
	}
	if err := tx.PutIssuingControl(control); err != nil {
		return nil, err
	}
	return a, tx.put(tx.keys.account(id), a)
}

// EditAccount changes an account, or fails with [ErrNotFound].
func (tx *Tx) EditAccount(id uint64, edit func(*model.Account)) error {
	a := new(model.Account)
	if err := tx.lookup(tx.keys.account(id), a, "ACME account", fmt.Sprintf("%016x", id)); err != nil {
		return err
	}
	edit(a)
	return tx.put(tx.keys.account(id), a)
}

func accountContext(id uint64) string { return fmt.Sprintf("account/%016x", id) }

// AccountKey opens the key of an account.
func (k *Keyring) AccountKey(a *model.Account) (crypto.Signer, error) {
	return k.openSigner(a.GetKey(), accountContext(a.GetId()))
}

func (k *Keyring) openSigner(sealed *model.Sealed, context string) (crypto.Signer, error) {
	der, err := k.open(sealed, context)
	if err != nil {
		return nil, err
	}
	key, _ := x509.ParsePKCS8PrivateKey(der) // its error may describe the key
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, fmt.Errorf("the key of %s is of a type that this release does not know", context)
	}
	return signer, nil
}

// PutOutlook writes a shard's outlook, and deletes any other that speaks for some of its
// partitions: that shard has gone, or will write again. One with no partitions is deleted.
func (tx *Tx) PutOutlook(o *model.Outlook) error {
	fleet, err := tx.Issuing()
	if err != nil {
		return err
	}
	own := model.SetOf(o.GetPartitions())
	for _, other := range fleet.Outlooks {
		if other.GetShard() == o.GetShard() || own.Without(model.SetOf(other.GetPartitions())) != own {
			tx.delete(tx.keys.outlook(other.GetShard()))
		}
	}
	if own.Len() == 0 {
		return nil
	}
	return tx.put(tx.keys.outlook(o.GetShard()), o)
}
