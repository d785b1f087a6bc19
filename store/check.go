package store

import (
	"context"
	"errors"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

const checkPage = 1000

func (l layout) edges() string { return string(l) + "edges" }

// PreloadCheck reads, in one round trip, what checking a tenant's claim on name will need.
// Calling it only saves time.
func (tx *Tx) PreloadCheck(tenant string, name hostname.Name) error {
	return tx.load(append(tx.domainKeys(tenant, name),
		tx.keys.serving(model.TenantKey(tenant)), tx.keys.status(name.String(), tenant), tx.keys.check(name.String(), tenant))...)
}

// StartCheck has d checked in the background, with a backoff that starts now.
// [Tx.PutDomain] does so for a claim that has just become pending.
func (tx *Tx) StartCheck(d *model.Domain) error {
	return tx.put(tx.keys.check(d.GetHostname(), d.GetTenant()),
		&model.Check{Hostname: d.GetHostname(), Tenant: d.GetTenant(), StartUnixMilli: tx.now.UnixMilli()})
}

// Check returns the background check of a tenant's claim on name, or nil if it has none.
func (tx *Tx) Check(tenant, name string) (*model.Check, error) {
	c := new(model.Check)
	if ok, err := tx.get(tx.keys.check(name, tenant), c); !ok {
		return nil, err
	}
	return c, nil
}

// EndChecks deletes checks, but none that has been started again since it was read.
func (tx *Tx) EndChecks(checks ...*model.Check) error {
	keys := make([]string, len(checks))
	for i, c := range checks {
		keys[i] = tx.keys.check(c.GetHostname(), c.GetTenant())
	}
	if err := tx.load(keys...); err != nil {
		return err
	}
	for i, c := range checks {
		stored, err := tx.Check(c.GetTenant(), c.GetHostname())
		if err != nil {
			return err
		}
		if stored != nil && stored.GetStartUnixMilli() == c.GetStartUnixMilli() {
			tx.delete(keys[i])
		}
	}
	return nil
}

// Checks calls fn with each check in a partition, less any that cannot be read.
func (s *Store) Checks(ctx context.Context, p model.Partition, fn func(*model.Check)) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	from := within(s.keys.checks(), p)
	for to := clientv3.GetPrefixRangeEnd(from); ; {
		resp, err := readRange(ctx, s.etcd, from, clientv3.WithRange(to), clientv3.WithLimit(checkPage))
		if err != nil {
			return fmt.Errorf("list the checks of partition %d: %w", p, err)
		}
		for _, kv := range resp.Kvs {
			if c := new(model.Check); decode(kv.GetValue(), c) == nil {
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
func (s *Store) WatchChecks(ctx context.Context, watching func(), started func(c *model.Check, isNew bool)) error {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	for resp := range s.etcd.Watch(ctx, s.keys.checks(), clientv3.WithPrefix(), clientv3.WithFilterDelete(), clientv3.WithCreatedNotify()) {
		if err := resp.Err(); err != nil {
			return etcdError(ctx, err)
		}
		if resp.Created {
			watching()
		}
		for _, event := range resp.Events {
			if c := new(model.Check); decode(event.GetKv().GetValue(), c) == nil {
				started(c, event.GetKv().GetVersion() == 1)
			}
		}
	}
	return etcdError(ctx, errors.New("the watch on checks has ended"))
}

// Edges returns what domains have been told to point at.
func (tx *Tx) Edges() (*model.Edges, error) {
	edges := new(model.Edges)
	_, err := tx.get(tx.keys.edges(), edges)
	return edges, err
}

// PutEdges writes edges, which were read in this transaction.
func (tx *Tx) PutEdges(edges *model.Edges) error { return tx.put(tx.keys.edges(), edges) }
