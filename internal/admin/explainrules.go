package admin

import (
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/admin/auth"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/envoy/routing"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/policy"
	"github.com/shingle-proxy/shingle/internal/site/redirects"
	"github.com/shingle-proxy/shingle/internal/site/secrets"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/rulesdb"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

// A setup is all that a router joins a domain with.
type setup struct {
	tenant *model.Tenant
	site   *model.Site           // nil for a redirect, and while the tenant is suspended
	config *shinglev1.SiteConfig // of its served version, with its secrets
	rules  routing.Rules
}

// plainHTTP reports whether the domain is served without TLS.
func (s *setup) plainHTTP() bool { return s.rules.OfSite(s.config).Stack.PlainHTTP() }

// loadSetup reads that of a verified domain, for a caller.
func loadSetup(caller auth.Caller, tx *store.Tx, d *model.Domain) (*setup, error) {
	s := &setup{rules: routing.Rules{
		Redirects: make(map[policy.Level]redirects.Index),
		// Explanations have no limit on guesses but that on calls.
		MayTry: func(l *policy.Layer) bool {
			if caller.IsViewer() {
				return false
			}
			return caller.IsOperator() || !l.Platform || !caller.Confined() && l.Level != policy.Deployment
		},
	}}
	deployment, err := rulesdb.Deployment(tx)
	if err == nil {
		s.tenant, err = tenantdb.Get(tx, d.GetTenant())
	}
	if ref := d.GetSite(); err == nil && ref != nil && !s.tenant.GetSuspended() {
		err = s.loadSite(tx, ref)
	}
	for level, owner := range []ruled{policy.Deployment: deployment, policy.Tenant: s.tenant, policy.Site: s.site, policy.Domain: d} {
		if err == nil && owner != nil && owner.GetRules() != nil {
			err = s.loadRules(tx, policy.Level(level), owner)
		}
	}
	return s, err
}

func (s *setup) loadSite(tx *store.Tx, ref *model.SiteRef) (err error) {
	if s.site, err = sitedb.Get(tx, ref.GetTenant(), ref.GetId()); err != nil {
		return err
	}
	s.rules.Shared = s.site.GetShared()
	s.config, err = revealedConfig(tx, s.site, s.site.ServedVersion())
	return err
}

func (s *setup) loadRules(tx *store.Tx, level policy.Level, owner ruled) error {
	_, tenant, _ := rulesOf(owner)
	for _, slot := range []model.Slot{model.PlatformPolicy, model.TenantPolicy} {
		p, err := revealedPolicy(tx, tenant, slot.In(owner.GetRules()))
		if err != nil {
			return err
		}
		s.rules.Stack = s.rules.Stack.With(&policy.Layer{Policy: p, Level: level, Platform: slot == model.PlatformPolicy})
	}
	list, err := storedRedirects(tx, tenant, owner.GetRules())
	s.rules.Redirects[level] = redirects.NewIndex(list)
	return err
}

// revealedConfig returns a copy of a version of s with its secrets in place. It is nil if the version is.
func revealedConfig(tx *store.Tx, s *model.Site, v *model.SiteVersion) (*shinglev1.SiteConfig, error) {
	known, err := tx.Keyring().SiteSecrets(s.Key(), v)
	config := proto.CloneOf(v.GetConfig())
	secrets.Reveal(config, known)
	return config, err
}
