// Package rulesdb reads and writes policies and redirect lists, and counts their size for each tenant.
//
// Throughout, the tenant "" stands for the deployment. It is for the caller to write the owner of
// the references that it is given, in the same transaction.
package rulesdb

import (
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/managerdb"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// MaxBytes is the most rules that one transaction writes. etcd takes 1.5 MiB by default.
const MaxBytes = 1200 << 10

// Get returns the rules that ref names, or nil if it is nil.
func Get(tx *store.Tx, tenant string, ref *model.RuleRef) (*model.Rules, error) {
	if ref == nil {
		return nil, nil
	}
	key, r := model.RulesKey(tenant, ref.GetId()), new(model.Rules)
	if err := store.Lookup(tx, schema.Serving(key), r, "rules", key.ID); err != nil {
		return nil, err
	}
	return r, nil
}

// Replace puts next, or nothing if that is nil, in a slot of refs. It seals the secrets that next refers to.
func Replace(tx *store.Tx, tenant string, refs *model.RuleRefs, slot model.Slot, next *model.Rules, secrets map[string]string) (*model.RuleRefs, error) {
	if err := drop(tx, tenant, slot.In(refs)); err != nil || next == nil {
		return refs.With(slot, nil), err
	}
	r := &model.Rules{Id: store.NewUID(), Tenant: tenant, Policy: next.GetPolicy(), Redirects: next.GetRedirects()}
	r.Secrets = tx.Keyring().SealSecrets(secrets, schema.RulesContext(r))
	ref := &model.RuleRef{Id: r.GetId(), Size: int32(proto.Size(r))}
	if err := tx.Put(schema.Serving(r.Key()), r); err != nil {
		return nil, err
	}
	return refs.With(slot, ref), count(tx, tenant, ref.GetSize())
}

// Drop deletes all that refs name.
func Drop(tx *store.Tx, tenant string, refs *model.RuleRefs) error {
	for slot := range model.Slots {
		if err := drop(tx, tenant, slot.In(refs)); err != nil {
			return err
		}
	}
	return nil
}

// Copy gives another tenant copies of all that refs name. It fails with [store.ErrLimit] if they
// are too large to be written at once.
func Copy(tx *store.Tx, from, to string, refs *model.RuleRefs) (copies *model.RuleRefs, err error) {
	size := 0
	for slot := range model.Slots {
		r, err := Get(tx, from, slot.In(refs))
		if err != nil {
			return nil, err
		}
		if size += proto.Size(r); size > MaxBytes {
			return nil, store.Errorf(store.ErrLimit, "the policies and redirects are too large to move at once; remove the largest, and set it again afterwards")
		}
		secrets, err := tx.Keyring().RulesSecrets(r)
		if err != nil {
			return nil, err
		}
		if copies, err = Replace(tx, to, copies, slot, r, secrets); err != nil {
			return nil, err
		}
	}
	return copies, nil
}

func drop(tx *store.Tx, tenant string, ref *model.RuleRef) error {
	if ref == nil {
		return nil
	}
	tx.Delete(schema.Serving(model.RulesKey(tenant, ref.GetId())))
	return count(tx, tenant, -ref.GetSize())
}

func count(tx *store.Tx, tenant string, bytes int32) (err error) {
	if tenant != "" {
		_, err = usagedb.Change(tx, model.TenantKey(tenant), func(u *model.Usage) { u.RuleBytes += bytes })
	}
	return err
}

// Deployment returns the deployment's record, which has no Meta until it is first put.
func Deployment(tx *store.Tx) (*model.Deployment, error) {
	d := new(model.Deployment)
	_, err := tx.Get(schema.Serving(model.DeploymentKey), d)
	return d, err
}

// PutDeployment writes d, which was read in this transaction. Its manager goes with its policy.
func PutDeployment(tx *store.Tx, d *model.Deployment) error {
	d.Meta, _ = tx.NextMeta(d.GetMeta(), d.GetMeta())
	if d.GetRules() == nil {
		managerdb.Assign(tx, model.DeploymentName, d.GetMeta(), "")
	}
	return tx.Put(schema.Serving(d.Key()), d)
}
