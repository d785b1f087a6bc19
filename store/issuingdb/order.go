package issuingdb

import (
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// Order returns the order for a hostname, or nil. It may be for a domain or a certificate
// that has gone: see [model.Order.For].
func Order(tx *store.Tx, name string) (*model.Order, error) {
	o := new(model.Order)
	if ok, err := tx.Get(schema.Orders.Key(name), o); !ok {
		return nil, err
	}
	return o, nil
}

// Orders returns those of a partition that can be read, by hostname. It sees only the
// snapshot, and a change to them aborts no commit.
func Orders(tx *store.Tx, p model.Partition) (map[string]*model.Order, error) {
	kvs, err := store.Beneath(tx, schema.Within(schema.Orders.Key(), p), 0)
	orders := make(map[string]*model.Order, len(kvs))
	for _, kv := range kvs {
		if o := new(model.Order); schema.Decode(kv.GetValue(), o) == nil {
			orders[o.GetHostname()] = o
		}
	}
	return orders, err
}

// PutOrder writes o.
func PutOrder(tx *store.Tx, o *model.Order) error {
	return tx.Put(schema.Orders.Key(o.GetHostname()), o)
}

// DeleteOrder deletes the order for a hostname, if there is one.
func DeleteOrder(tx *store.Tx, name string) { tx.Delete(schema.Orders.Key(name)) }

// RetryOrderNow ends the waits of d's order that are for its DNS records to be mended.
func RetryOrderNow(tx *store.Tx, d *model.Domain) error {
	o, err := Order(tx, d.GetHostname())
	if err != nil || !o.For(d) || o.GetAttempt() != nil {
		return err
	}
	now := tx.Now().UnixMilli()
	waits := o.AwaitsDNS() && o.GetRetryUnixMilli() > now
	for _, s := range o.GetStandings() {
		if model.IsDNSProblem(s.GetProblem().GetCode()) && s.GetRetryUnixMilli() > now {
			s.RetryUnixMilli, waits = 0, true
		}
	}
	if !waits {
		return nil
	}
	o.RetryUnixMilli = 0
	tx.Mark(schema.RetryNow.Key(d.GetHostname()))
	return PutOrder(tx, o)
}

// ClearRetryNow takes a hostname off [model.Issuing.RetryNow].
func ClearRetryNow(tx *store.Tx, name string) { tx.Delete(schema.RetryNow.Key(name)) }
