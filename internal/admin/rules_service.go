package admin

import (
	"context"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

type rulesService struct {
	shinglev1.UnimplementedRulesServiceServer
}

func (rulesService) GetPolicies(ctx context.Context, req *shinglev1.GetPoliciesRequest) (m *shinglev1.Policies, err error) {
	c := callOf(ctx)
	owner := checkOwner(c, "resource", req.GetResource())
	err = c.work.View(func(tx *store.Tx) error {
		r, err := owner.load(tx)
		if err != nil {
			return err
		}
		m, err = showPolicies(tx, r)
		m.Etag, m.ChangeToken = etag(r), changeToken(r, tx.Position())
		return err
	})
	return m, err
}

func (rulesService) SetPolicy(ctx context.Context, req *shinglev1.SetPolicyRequest) (m *shinglev1.Policies, err error) {
	c := callOf(ctx)
	owner, slot := checkOwner(c, "resource", req.GetResource()), model.PlatformPolicy
	if req.GetAsTenant() || c.caller.Confined() {
		slot = model.TenantPolicy
	}
	change := checkPolicy(c, "policy", owner.level, slot, req.GetPolicy())
	done, err := setRules(c, owner, change, req, func(tx *store.Tx, r ruled) (err error) {
		m, err = showPolicies(tx, r)
		return err
	})
	if err != nil {
		return nil, err
	}
	m.Etag, m.ChangeToken = done.etag, done.changeToken
	return m, nil
}

func showPolicies(tx *store.Tx, r ruled) (m *shinglev1.Policies, err error) {
	name, tenant, _ := rulesOf(r)
	m = &shinglev1.Policies{Resource: name}
	if m.PlatformPolicy, err = storedPolicy(tx, tenant, r.GetRules().GetPlatformPolicy()); err == nil {
		m.TenantPolicy, err = storedPolicy(tx, tenant, r.GetRules().GetTenantPolicy())
	}
	return m, err
}

func (rulesService) GetRedirects(ctx context.Context, req *shinglev1.GetRedirectsRequest) (m *shinglev1.Redirects, err error) {
	c := callOf(ctx)
	owner := checkListOwner(c, "resource", req.GetResource())
	err = c.work.View(func(tx *store.Tx) error {
		r, err := owner.load(tx)
		if err != nil {
			return err
		}
		name, tenant, _ := rulesOf(r)
		list, err := storedRedirects(tx, tenant, r.GetRules())
		m = &shinglev1.Redirects{Resource: name, List: list, Count: int32(len(list.GetRedirects())), Etag: etag(r), ChangeToken: changeToken(r, tx.Position())}
		return err
	})
	return m, err
}

func (rulesService) SetRedirects(ctx context.Context, req *shinglev1.SetRedirectsRequest) (*shinglev1.Redirects, error) {
	c := callOf(ctx)
	owner, m := checkListOwner(c, "resource", req.GetResource()), &shinglev1.Redirects{Count: int32(len(req.GetList().GetRedirects()))}
	done, err := setRules(c, owner, checkRedirects(c, "list", owner.domain, req.GetList()), req, func(_ *store.Tx, r ruled) error {
		m.Resource, _, _ = rulesOf(r)
		return nil
	})
	if err != nil {
		return nil, err
	}
	m.Etag, m.ChangeToken = done.etag, done.changeToken
	return m, nil
}

type setRequest interface {
	GetEtag() string
	GetValidateOnly() bool
}

// A receipt names a write. That of a dry run is empty.
type receipt struct{ etag, changeToken string }

// setRules writes one change, and has show make the reply in the same transaction.
func setRules(c *call, owner ruleOwner, change ruleChange, req setRequest, show func(*store.Tx, ruled) error) (receipt, error) {
	var (
		written ruled
		seen    model.Position
	)
	err := c.work.Write(req.GetValidateOnly(), func(tx *store.Tx) error {
		r, e, err := owner.write(c, tx, req.GetEtag(), change)
		if err != nil {
			return err
		}
		if e != nil {
			tx.Record(e)
		}
		written, seen = r, tx.Position()
		return show(tx, r)
	})
	if err != nil || req.GetValidateOnly() {
		return receipt{}, err
	}
	return receipt{etag(written), changeToken(written, seen)}, nil
}

// changeToken names the latest write to r, or if there has been none, the position at which that was seen.
func changeToken(r record, seen model.Position) string {
	if r.GetMeta() != nil {
		seen = r.GetMeta().Position()
	}
	return model.Change{Key: r.Key(), Position: seen}.Token()
}
