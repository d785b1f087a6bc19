package router

import (
	"strings"
	"unique"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
)

// A domain is what serving needs of one version of a [model.Domain], which is several times
// the size. A router has one for each name in use, so they are most of its memory.
type domain struct {
	hostname   string
	uid        uint64
	generation int64
	terms      unique.Handle[terms]
	redirect   *shinglev1.DomainRedirect // nil unless it takes the place of a site

	survey *model.Survey // of a shared wildcard

	// The first complete join makes label from metadata and secret from bundle, and drops those
	// inputs. Streams read label and secret without the lock, so neither changes afterwards.
	label    *render.Label
	secret   *render.Resource
	metadata map[string]string
	bundle   *certs.Bundle // without its intermediates
}

// terms are what a domain has in common with most others of its tenant.
type terms struct {
	model.Terms
	tenant, site, chain reference
	rules               ruleIDs
}

func newDomain(rec *record, d *model.Domain, key certs.Key) *domain {
	kept := &domain{hostname: rec.key.ID, uid: d.GetMeta().GetUid(), generation: d.GetMeta().GetGeneration(), metadata: d.GetMetadata(), survey: d.GetSurvey(), redirect: d.GetRedirect()}
	t := terms{Terms: d.Terms(), tenant: reference{key: model.TenantKey(d.GetTenant()), uid: d.GetTenantUid()}, rules: idsOf(d.GetRules())}
	if c := d.GetCertificate(); c != nil {
		kept.bundle = &certs.Bundle{Leaf: c.GetLeaf(), Key: key}
	}
	if id := d.GetCertificate().GetChainId(); id != "" {
		t.chain = reference{key: model.ChainKey(id)}
	}
	if ref := d.GetSite(); ref != nil {
		t.site = reference{ref.Key(), ref.GetUid(), ref.GetGeneration()}
	}
	kept.terms = unique.Make(t)
	return kept
}

// Terms implements [model.Candidate].
func (d *domain) Terms() model.Terms { return d.terms.Value().Terms }

func (d *domain) version() model.Version {
	return model.Version{Key: model.Key{Kind: model.KindDomain, ID: d.hostname}, UID: d.uid, Number: d.generation}
}

// sameClaim reports whether d and other are versions of one domain.
func (d *domain) sameClaim(other *domain) bool {
	return d.hostname == other.hostname && d.uid == other.uid && d.terms.Value().TenantUID == other.terms.Value().TenantUID
}

// makeLabel gives d its label. A tenant's domains that have no metadata and no redirect share one.
func (d *domain) makeLabel(tenant *record) {
	switch uid := d.terms.Value().TenantUID; {
	case d.label != nil:
		return
	case len(d.metadata) > 0 || d.redirect != nil:
		d.label, d.metadata = render.NewLabel(tenant.key.ID, uid, d.redirect.GetHostname(), d.metadata), nil
	default:
		if tenant.label == nil || tenant.label.TenantUID != uid { // the record outlives a tenant whose id is used again
			tenant.label = render.NewLabel(tenant.key.ID, uid, "", nil)
		}
		d.label = tenant.label
	}
	if strings.HasPrefix(d.hostname, "*.") {
		d.label = d.label.OfWildcard()
	}
}

// makeSecret gives a certified domain its secret. The chain is nil if it has none.
func (d *domain) makeSecret(chain *model.Chain) {
	if d.secret == nil {
		d.bundle.Intermediates = chain.GetCertificates()
		d.secret, d.bundle = render.Secret(*d.bundle), nil
	}
}
