// Package request checks that a request is valid and within its caller's reach, before any
// record is read.
package request

import (
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/policy"
)

// A Checker reads one request for one caller. Its methods return no error. They note what is
// wrong, so that all of it is reported at once. A tenant's id comes out of a name only by way
// of the access check, so a method cannot skip that.
type Checker struct {
	apierr.Violations
	caller auth.Caller
	denial error // set if the request reaches for what the caller may not have
}

// NewChecker returns a checker that has found nothing wrong yet.
func NewChecker(caller auth.Caller) *Checker { return &Checker{caller: caller} }

// Denial returns why the caller may not have what the request reaches for, or nil.
func (c *Checker) Denial() error { return c.denial }

// reach refuses the call if tenant is out of the caller's sight. It does not ask
// the store, so it cannot give away whether that tenant exists.
func (c *Checker) reach(tenant string) {
	if !c.caller.Sees(tenant) {
		c.denial = apierr.WrongTenant.Errorf("this token is for tenant %q, and reaches no other", c.caller.GetTenant())
	}
}

// ReachKeys refuses the call unless it is the operator's.
func (c *Checker) ReachKeys() {
	if !c.caller.IsOperator() {
		c.denial = apierr.WrongRole.Errorf("only the operator exports private keys")
	}
}

// ReachProvenance refuses the call if it is a tenant's. An order for a certificate that is
// said to come from the same CA is taken for a renewal, and not counted against the CA's rate
// limits. All tenants share those limits, so only the platform may say where one came from.
func (c *Checker) ReachProvenance() {
	if c.caller.Confined() {
		c.denial = apierr.WrongRole.Errorf("a tenant's token cannot set acme_directory or acme_account; leave them out")
	}
}

// ReachDeployment denies a tenant's token.
func (c *Checker) ReachDeployment() {
	if c.caller.Confined() {
		c.denial = apierr.WrongRole.Errorf("a tenant's token cannot reach the deployment's policy")
	}
}

// ReachPolicy denies a caller who may not write a slot on some level.
func (c *Checker) ReachPolicy(level policy.Level, slot model.Slot) {
	switch {
	case level == policy.Deployment && !c.caller.IsOperator():
		c.denial = apierr.WrongRole.Errorf("only the operator sets the deployment's policy")
	case level == policy.Deployment && slot == model.TenantPolicy:
		c.Invalid("as_tenant", "is not for the deployment, which is no tenant's")
	case slot == model.PlatformPolicy && c.caller.Confined():
		c.denial = apierr.WrongRole.Errorf("a tenant's token cannot change the platform's policy; give tenant_policy")
	}
}

// Refusal returns why the request cannot go on, or nil if nothing is wrong so far.
func (c *Checker) Refusal() error {
	if c.denial != nil {
		return c.denial
	}
	return c.Err(apierr.InvalidField)
}
