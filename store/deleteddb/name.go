package deleteddb

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// A tenant has one deleted domain under each hostname. Others of that name are superseded, and
// are kept only for their uploaded keys, under the hostname, supersededMark and their uid.
const (
	supersededMark = "~"
	// maxSuperseded lets one transaction change all the deleted domains of a name.
	maxSuperseded = 7
)

// deletedID returns the last part of the keys of k.
func deletedID(k *model.DeletedDomain) string {
	d := k.GetDomain()
	if k.GetSuperseded() {
		return fmt.Sprintf("%s%s%016x", d.GetHostname(), supersededMark, d.GetMeta().GetUid())
	}
	return d.GetHostname()
}

// Named returns a tenant's deleted domains of a name that can still be restored, with
// the one that a restore prefers first. It fails with [store.ErrNotFound] if there are none.
func Named(tx *store.Tx, tenant string, name hostname.Name) ([]*model.DeletedDomain, error) {
	all, err := allNamed(tx, tenant, name.String())
	all = slices.DeleteFunc(all, func(k *model.DeletedDomain) bool { return !Restorable(tx, k) })
	if err == nil && len(all) == 0 {
		return nil, store.Errorf(store.ErrNotFound, "tenant %q has no deleted domain %q that can still be restored", tenant, name)
	}
	return all, err
}

// allNamed is [Named] with those that are past their time.
func allNamed(tx *store.Tx, tenant, name string) (all []*model.DeletedDomain, err error) {
	usage, err := usagedb.Get(tx, model.TenantKey(tenant)) // which any change to them aborts the commit by
	if err != nil {
		return nil, err
	}
	keys := []string{schema.Deleted.Key(tenant, name)}
	if usage.GetDeletedSuperseded() > 0 {
		more, err := store.PresentKeys(tx, schema.Deleted.Key(tenant, name+supersededMark), maxSuperseded)
		if err != nil {
			return nil, err
		}
		keys = append(keys, more...)
	}
	if err := tx.Load(keys...); err != nil {
		return nil, err
	}
	for _, key := range keys {
		k, err := get(tx, tenant, key[strings.LastIndexByte(key, '/')+1:])
		if err != nil {
			return nil, err
		}
		if k != nil {
			all = append(all, k)
		}
	}
	slices.SortFunc(all, func(a, b *model.DeletedDomain) int {
		if a.GetSuperseded() != b.GetSuperseded() {
			return cmp.Compare(deletedID(a), deletedID(b))
		}
		return cmp.Compare(b.GetDeleteUnixMilli(), a.GetDeleteUnixMilli())
	})
	return all, nil
}

// makeWay decides which of k, a new deletion, and earlier, those of its name, a restore is to
// prefer. The other is superseded if it has an uploaded key, and otherwise purged. It reports
// whether k is to be kept.
func makeWay(tx *store.Tx, k *model.DeletedDomain, earlier []*model.DeletedDomain) (keep bool, err error) {
	if len(earlier) == 0 || earlier[0].GetSuperseded() {
		return true, nil
	}
	d, first := k.GetDomain(), earlier[0]
	held := first.GetDomain()
	var why string
	switch {
	case k.GetByTenant() && !first.GetByTenant():
		why = "the one of its name that the platform deleted is kept instead"
	case d.GetCertificate() == nil && held.GetCertificate() != nil:
		why = "an earlier one of its name, which has a certificate, is kept instead"
	case !held.Uploaded(), d.Uploaded() && bytes.Equal(d.GetCertificate().GetLeaf(), held.GetCertificate().GetLeaf()):
		return true, Purge(tx, first, "a later one of its name was deleted")
	}
	switch {
	case why != "" && !d.Uploaded():
		tx.Record(model.DomainEvent(shinglev1.Event_PURGED, d).Saying(why))
		return false, nil
	case len(earlier) > maxSuperseded:
		return false, store.Errorf(store.ErrLimit, "tenant %q keeps %d deleted domains %q, which is the limit, and one more would erase an uploaded key; delete it with purge, which erases them all",
			d.GetTenant(), len(earlier), d.GetHostname())
	case why != "":
		k.Superseded = true
		return true, nil
	}
	return true, supersede(tx, first)
}

// supersede moves k, which was read in this transaction, from under its hostname.
func supersede(tx *store.Tx, k *model.DeletedDomain) error {
	tenant := k.GetDomain().GetTenant()
	tx.Delete(schema.Deleted.Key(tenant, deletedID(k)))
	tx.Delete(queueKey(k))
	k.Superseded = true
	if _, err := usagedb.Change(tx, model.TenantKey(tenant), func(u *model.Usage) { u.DeletedSuperseded++ }); err != nil {
		return err
	}
	tx.Mark(queueKey(k))
	return putDeleted(tx, k)
}

// passMetadata gives the metadata of d to those of earlier that its tenant can restore.
// Otherwise a tenant could choose among all that the platform has ever said of the name.
func passMetadata(tx *store.Tx, d *model.Domain, earlier []*model.DeletedDomain) error {
	for _, k := range earlier {
		if d.Annotated() && k.GetByTenant() && !maps.Equal(k.GetDomain().GetMetadata(), d.GetMetadata()) {
			k.Domain.Metadata, k.Domain.Unannotated = d.GetMetadata(), false
			if err := putDeleted(tx, k); err != nil {
				return err
			}
		}
	}
	return nil
}

func putDeleted(tx *store.Tx, k *model.DeletedDomain) error {
	k.Domain.Meta.Epoch, k.Domain.Meta.Revision = 0, 0
	return tx.Put(schema.Deleted.Key(k.GetDomain().GetTenant(), deletedID(k)), k)
}

// FindUpload returns one of a tenant's deleted domains that has an uploaded key and can still
// be restored, or nil if there is none. It sees only the snapshot.
func FindUpload(tx *store.Tx, tenant string) (*model.DeletedDomain, error) {
	from := schema.Deleted.Key(tenant)
	for to := clientv3.GetPrefixRangeEnd(from); ; {
		resp, err := tx.Range(from, clientv3.WithRange(to), clientv3.WithLimit(store.ScanPage))
		if err != nil {
			return nil, err
		}
		for _, kv := range resp.Kvs {
			k := new(model.DeletedDomain)
			if schema.Decode(kv.GetValue(), k) == nil && Restorable(tx, k) && k.GetDomain().Uploaded() {
				return k, nil
			}
			from = string(kv.GetKey()) + "\x00"
		}
		if !resp.More {
			return nil, nil
		}
	}
}
