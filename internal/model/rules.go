package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// DeploymentName is the deployment's name in the API.
const DeploymentName = "deployment"

// DeploymentKey is the key of the [Deployment].
var DeploymentKey = Key{KindDeployment, noTenant}

// noTenant stands where a key would have a tenant's id, which it cannot be.
const noTenant = "-"

// RulesPrefix returns the start of the ids of a tenant's [Rules], or of the deployment's if tenant is "".
func RulesPrefix(tenant string) string { return cmp.Or(tenant, noTenant) + "/" }

// RulesKey returns the key of one of those.
func RulesKey(tenant string, id uint64) Key {
	return Key{KindRules, fmt.Sprintf("%s%016x", RulesPrefix(tenant), id)}
}

// Key implements [Record].
func (*Deployment) Key() Key { return DeploymentKey }

// Key implements [Record].
func (r *Rules) Key() Key { return RulesKey(r.GetTenant(), r.GetId()) }

// A Slot is one of the [Rules] that a resource can have.
type Slot int

// The slots.
const (
	PlatformPolicy Slot = iota
	TenantPolicy
	RedirectList
	Slots
)

// In returns what a slot of refs holds, or nil.
func (s Slot) In(refs *RuleRefs) *RuleRef {
	return [Slots]*RuleRef{refs.GetPlatformPolicy(), refs.GetTenantPolicy(), refs.GetRedirects()}[s]
}

// With returns a copy of refs in which a slot holds ref, or nil if all are then empty.
func (refs *RuleRefs) With(s Slot, ref *RuleRef) *RuleRefs {
	all := [Slots]*RuleRef{refs.GetPlatformPolicy(), refs.GetTenantPolicy(), refs.GetRedirects()}
	if all[s] = ref; all == [Slots]*RuleRef{} {
		return nil
	}
	return &RuleRefs{PlatformPolicy: all[PlatformPolicy], TenantPolicy: all[TenantPolicy], Redirects: all[RedirectList]}
}

// Guarded reports whether a record has rules, or origins that take more than a host and a port
// to reach. A release that knows of neither would serve it as if it had none. A webhook is
// guarded too, as such a release would leave its key out of a rotation.
func Guarded(record proto.Message) bool {
	switch r := record.(type) {
	case *Identity:
		return r.GetGuarded()
	case *Webhook:
		return true
	case *DeletedDomain:
		return Guarded(r.GetDomain())
	case *HistoryEntry:
		return guards(r.GetVersion().GetConfig())
	case *Site:
		return r.GetRules() != nil || guards(r.GetConfig()) || guards(r.GetLastGood().GetConfig())
	case interface{ GetRules() *RuleRefs }:
		return r.GetRules() != nil
	}
	return false
}

func guards(c *shinglev1.SiteConfig) bool {
	for _, o := range c.GetOrigins() {
		hasPath := func(url string) bool { return strings.Count(strings.TrimRight(url, "/"), "/") > len("//") }
		if len(o.GetRegions()) > 0 || o.GetSecretHeader() != nil || o.GetTls().GetClientKeyPem() != "" ||
			hasPath(o.GetUrl()) || slices.ContainsFunc(o.GetUrls(), hasPath) {
			return true
		}
	}
	return c.GetPolicy() != nil || slices.ContainsFunc(c.GetRoutes(), func(r *shinglev1.Route) bool { return r.GetPolicy() != nil })
}
