package admin

import (
	"bytes"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/site/policy"
	"github.com/shingle-proxy/shingle/internal/site/redirects"
	"github.com/shingle-proxy/shingle/internal/site/secrets"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/rulesdb"
)

const unknownSecret = `refers to a secret that is not stored here; give the secret itself, or export it with its private keys`

// slotFields names each slot in events.
var slotFields = [model.Slots]string{"platform_policy", "tenant_policy", "redirects"}

// A ruleChange is a policy or a redirect list that has been checked, and is to fill a slot.
type ruleChange struct {
	field string // of the request
	slot  model.Slot
	rules *model.Rules // nil to empty the slot; a policy may have both secrets and references
}

// checkPolicy notes what is wrong with a policy for a slot of some resource.
func checkPolicy(c *call, field string, level policy.Level, slot model.Slot, p *shinglev1.Policy) ruleChange {
	c.check.ReachPolicy(level, slot)
	for _, v := range siteconfig.ValidatePolicy(p, siteconfig.Setting{Level: level, Platform: slot == model.PlatformPolicy}, c.Origins) {
		c.check.Invalid(apierr.Join(field, v.Field), "%s", v.Description)
	}
	checkCountries(c, field, p)
	if proto.Size(p) == 0 {
		return ruleChange{field, slot, nil}
	}
	return ruleChange{field, slot, &model.Rules{Policy: p}}
}

// checkCountries refuses rules that Envoy could not enforce.
func checkCountries(c *call, field string, policies ...*shinglev1.Policy) {
	if !c.Countries && slices.ContainsFunc(policies, policy.NamesCountries) {
		c.check.Invalid(field, "names countries, and the operator has given Envoy no database of those; remove them, or ask for one")
	}
}

// checkRedirects notes what is wrong with the list for a domain, or for a site if that is zero.
func checkRedirects(c *call, field string, domain hostname.Name, list *shinglev1.RedirectList) ruleChange {
	entry := func(i int) string { return fmt.Sprintf("redirects[%d]", i) }
	for _, fault := range redirects.Validate(list, domain, entry) {
		if fault.Entry < 0 {
			c.check.Invalid(field, "%s", fault.Description)
		} else {
			c.check.Invalid(apierr.Join(field, entry(fault.Entry)+"."+fault.Field), "%s", fault.Description)
		}
	}
	change := ruleChange{field: field, slot: model.RedirectList}
	switch packed, err := redirects.Encode(list); {
	case err != nil:
		c.check.Invalid(field, "%v", err)
	case len(packed) > rulesdb.MaxBytes:
		c.check.Invalid(field, "is %d bytes when compressed; the limit is %d", len(packed), rulesdb.MaxBytes)
	case len(packed) > 0:
		change.rules = &model.Rules{Redirects: packed}
	}
	return change
}

// apply returns refs with the change made, or refs itself if that changes nothing. It holds a
// tenant to its quota, but a tenant that has filled that cannot keep the platform's policy out.
func (ch ruleChange) apply(c *call, tx *store.Tx, tenant string, refs *model.RuleRefs) (*model.RuleRefs, error) {
	old, err := rulesdb.Get(tx, tenant, ch.slot.In(refs))
	if err != nil {
		return nil, err
	}
	known, err := tx.Keyring().RulesSecrets(old)
	if err != nil {
		return nil, err
	}
	next := proto.CloneOf(ch.rules)
	if unknown := secrets.Reveal(next.GetPolicy(), known); len(unknown) > 0 {
		check := c.fork().check
		check.Invalid(apierr.Join(ch.field, unknown[0]), unknownSecret)
		return nil, check.Refusal()
	}
	hidden := secrets.Hide(next.GetPolicy(), known)
	if proto.Equal(old.GetPolicy(), next.GetPolicy()) && bytes.Equal(old.GetRedirects(), next.GetRedirects()) {
		return refs, nil
	}
	if ch.slot == model.PlatformPolicy {
		return rulesdb.Replace(tx, tenant, refs, ch.slot, next, hidden)
	}
	err = withinQuota(c, tx, tenant, func() (err error) {
		refs, err = rulesdb.Replace(tx, tenant, refs, ch.slot, next, hidden)
		return err
	})
	return refs, err
}

// revealedPolicy returns the policy that ref names with its secrets in place, or nil.
func revealedPolicy(tx *store.Tx, tenant string, ref *model.RuleRef) (*shinglev1.Policy, error) {
	r, err := rulesdb.Get(tx, tenant, ref)
	if err != nil {
		return nil, err
	}
	known, err := tx.Keyring().RulesSecrets(r)
	secrets.Reveal(r.GetPolicy(), known)
	return r.GetPolicy(), err
}

// storedPolicy is [revealedPolicy] with references in place of secrets.
func storedPolicy(tx *store.Tx, tenant string, ref *model.RuleRef) (*shinglev1.Policy, error) {
	r, err := rulesdb.Get(tx, tenant, ref)
	return r.GetPolicy(), err
}

// storedRedirects returns a list, which is empty if refs name none.
func storedRedirects(tx *store.Tx, tenant string, refs *model.RuleRefs) (*shinglev1.RedirectList, error) {
	r, err := rulesdb.Get(tx, tenant, refs.GetRedirects())
	if err != nil {
		return nil, err
	}
	return redirects.Decode(r.GetRedirects())
}
