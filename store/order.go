package store

import (
	"crypto"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

func (l layout) orders(p model.Partition) string { return within(string(l)+"order/", p) }
func (l layout) order(name string) string        { return l.orders(model.PartitionOf(name)) + name }

func (l layout) allowances(p model.Partition) string { return within(string(l)+"allowance/", p) }
func (l layout) allowance(id string) string          { return l.allowances(model.PartitionOf(id)) + id }

// PreloadServing reads the serving records of names in one round trip. Calling it only
// saves time.
func (tx *Tx) PreloadServing(names ...hostname.Name) error {
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = tx.keys.serving(model.DomainKey(name))
	}
	return tx.load(keys...)
}

// Order returns the order for a hostname, or nil. It may be for a domain or a certificate
// that has gone: see [model.Order.For].
func (tx *Tx) Order(name string) (*model.Order, error) {
	o := new(model.Order)
	if ok, err := tx.get(tx.keys.order(name), o); !ok {
		return nil, err
	}
	return o, nil
}

// Orders returns those of a partition that can be read, by hostname. It sees only the
// snapshot, and a change to them aborts no commit.
func (tx *Tx) Orders(p model.Partition) (map[string]*model.Order, error) {
	kvs, err := tx.beneath(tx.keys.orders(p), 0)
	orders := make(map[string]*model.Order, len(kvs))
	for _, kv := range kvs {
		if o := new(model.Order); decode(kv.GetValue(), o) == nil {
			orders[o.GetHostname()] = o
		}
	}
	return orders, err
}

// PutOrder writes o.
func (tx *Tx) PutOrder(o *model.Order) error { return tx.put(tx.keys.order(o.GetHostname()), o) }

// DeleteOrder deletes the order for a hostname, if there is one.
func (tx *Tx) DeleteOrder(name string) { tx.delete(tx.keys.order(name)) }

// HurryOrder ends the wait of d's order, if that is for its DNS records to be mended.
func (tx *Tx) HurryOrder(d *model.Domain) error {
	o, err := tx.Order(d.GetHostname())
	if err != nil || !o.For(d) || !o.AwaitsDNS() || o.GetAttempt() != nil || o.GetRetryUnixMilli() <= tx.now.UnixMilli() {
		return err
	}
	o.RetryUnixMilli = 0
	tx.set(tx.keys.hurried(d.GetHostname()), []byte{})
	return tx.PutOrder(o)
}

// NoteHurried takes a hostname off [model.Issuing.Hurried].
func (tx *Tx) NoteHurried(name string) { tx.delete(tx.keys.hurried(name)) }

func orderContext(o *model.Order) string {
	return fmt.Sprintf("order/%s/%016x", o.GetHostname(), o.GetDomainUid())
}

// SealOrderKey gives o's attempt the key for its certificate.
func (k *Keyring) SealOrderKey(o *model.Order, key certs.Key) {
	o.Attempt.Key = k.seal(key, orderContext(o))
}

// OrderKey opens the key of o's attempt.
func (k *Keyring) OrderKey(o *model.Order) (crypto.Signer, error) {
	return k.openSigner(o.GetAttempt().GetKey(), orderContext(o))
}

// EditAllowances calls edit with the allowances that have ids, in that order, and writes
// those that it changes. One that is not stored is empty.
func (tx *Tx) EditAllowances(ids []string, edit func([]*model.Allowance)) error {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = tx.keys.allowance(id)
	}
	if err := tx.load(keys...); err != nil {
		return err
	}
	old, next := make([]*model.Allowance, len(ids)), make([]*model.Allowance, len(ids))
	for i, key := range keys {
		old[i] = new(model.Allowance)
		if _, err := tx.get(key, old[i]); err != nil {
			return err
		}
		next[i] = proto.CloneOf(old[i])
	}
	edit(next)
	for i, key := range keys {
		if !proto.Equal(old[i], next[i]) {
			if err := tx.put(key, next[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// DropLapsedAllowances deletes as many of a partition's lapsed allowances as are sure to
// fit in the transaction.
func (tx *Tx) DropLapsedAllowances(p model.Partition) error {
	kvs, err := tx.beneath(tx.keys.allowances(p), 0)
	for _, kv := range kvs {
		if a := new(model.Allowance); len(tx.reads) < BulkOps && decode(kv.GetValue(), a) == nil && a.Lapsed(tx.now) {
			key := string(kv.GetKey())
			tx.reads[key] = kv // so that drawing on it meanwhile aborts the commit
			tx.delete(key)
		}
	}
	return err
}
