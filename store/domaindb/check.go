package domaindb

import (
	"context"
	"errors"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

const checkPage = 1000

// PreloadCheck reads, in one round trip, what checking a tenant's claim on name will need.
// Calling it only saves time.
func PreloadCheck(tx *store.Tx, tenant string, name hostname.Name) error {
	return tx.Load(append(nameKeys(tenant, name),
		schema.Serving(model.TenantKey(tenant)), schema.Statuses.Key(name.String(), tenant), schema.Checks.Key(name.String(), tenant))...)
}

// StartCheck has d checked in the background, with a backoff that starts now.
// [Put] does so for a claim that has just become pending.
func StartCheck(tx *store.Tx, d *model.Domain) error {
	return tx.Put(schema.Checks.Key(d.GetHostname(), d.GetTenant()),
		&model.Check{Hostname: d.GetHostname(), Tenant: d.GetTenant(), StartUnixMilli: tx.Now().UnixMilli()})
}

// Check returns the background check of a tenant's claim on name, or nil if it has none.
func Check(tx *store.Tx, tenant, name string) (*model.Check, error) {
	c := new(model.Check)
	if ok, err := tx.Get(schema.Checks.Key(name, tenant), c); !ok {
		return nil, err
	}
	return c, nil
}

// EndChecks deletes checks, but none that has been started again since it was read.
func EndChecks(tx *store.Tx, checks ...*model.Check) error {
	keys := make([]string, len(checks))
	for i, c := range checks {
		keys[i] = schema.Checks.Key(c.GetHostname(), c.GetTenant())
	}
	if err := tx.Load(keys...); err != nil {
		return err
	}
	for i, c := range checks {
		stored, err := Check(tx, c.GetTenant(), c.GetHostname())
		if err != nil {
			return err
		}
		if stored != nil && stored.GetStartUnixMilli() == c.GetStartUnixMilli() {
			tx.Delete(keys[i])
		}
	}
	return nil
}

// Checks calls fn with each check in a partition, less any that cannot be read.
func Checks(ctx context.Context, s *store.Store, p model.Partition, fn func(*model.Check)) error {
	ctx, cancel := context.WithTimeout(ctx, store.RequestTimeout)
	defer cancel()
	from := schema.Within(schema.Checks.Key(), p)
	for to := clientv3.GetPrefixRangeEnd(from); ; {
		resp, err := store.ReadRange(ctx, s.Namespace(), from, clientv3.WithRange(to), clientv3.WithLimit(checkPage))
		if err != nil {
			return fmt.Errorf("list the checks of partition %d: %w", p, err)
		}
		for _, kv := range resp.Kvs {
			if c := new(model.Check); schema.Decode(kv.GetValue(), c) == nil {
				fn(c)
			}
			from = string(kv.GetKey()) + "\x00"
		}
		if !resp.More {
			return nil
		}
	}
}

// WatchChecks calls watching, and from then on started for each check that starts, which is
// new unless it starts again. It returns when ctx ends or the watch breaks.
func WatchChecks(ctx context.Context, s *store.Store, watching func(), started func(c *model.Check, isNew bool)) error {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	for resp := range s.Namespace().Watch(ctx, schema.Checks.Key(), clientv3.WithPrefix(), clientv3.WithFilterDelete(), clientv3.WithCreatedNotify()) {
		if err := resp.Err(); err != nil {
			return store.EtcdError(ctx, err)
		}
		if resp.Created {
			watching()
		}
		for _, event := range resp.Events {
			if c := new(model.Check); schema.Decode(event.GetKv().GetValue(), c) == nil {
				started(c, event.GetKv().GetVersion() == 1)
			}
		}
	}
	return store.EtcdError(ctx, errors.New("the watch on checks has ended"))
}

// Edges returns what domains have been told to point at.
func Edges(tx *store.Tx) (*model.Edges, error) {
	edges := new(model.Edges)
	_, err := tx.Get(schema.Edges.Key(), edges)
	return edges, err
}

// PutEdges writes edges, which were read in this transaction.
func PutEdges(tx *store.Tx, edges *model.Edges) error { return tx.Put(schema.Edges.Key(), edges) }
