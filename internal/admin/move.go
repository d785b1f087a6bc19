package admin

import (
	"context"
	"strings"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/ownership"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

// A move is a request to move a domain that has been checked.
type move struct {
	*call
	req    *shinglev1.MoveDomainRequest
	name   request.DomainName
	tenant string         // or empty for the same
	site   *model.SiteRef // or nil for the same
	former string         // the tenant that it has left, once it has
}

func (domainService) MoveDomain(ctx context.Context, req *shinglev1.MoveDomainRequest) (*shinglev1.Domain, error) {
	m := checkMove(callOf(ctx), req)
	if err := m.spareBorrowers(); err != nil {
		return nil, err
	}
	var result reply[*shinglev1.Domain]
	err := m.work.Write(req.GetValidateOnly(), func(tx *store.Tx) error {
		d, err := loadDomain(tx, m.name)
		if err != nil {
			return err
		}
		if err := domains.matchEtag(d, req.GetEtag()); err != nil {
			return err
		}
		if m.crosses(d) {
			d, err = m.transfer(tx, d)
		} else {
			d, err = domains.save(m.call, tx, d, m.edit)
		}
		if err != nil {
			return err
		}
		result, err = domains.reply(m.call, tx, d)
		return err
	})
	if err != nil {
		return nil, blameSite(err, "destination_site")
	}
	return reviewed(m.call, result.finish(req.GetValidateOnly()), m.former), nil
}

func checkMove(c *call, req *shinglev1.MoveDomainRequest) *move {
	m := &move{call: c, req: req, name: c.check.DomainName("name", req.GetName())}
	if req.GetDestinationTenant() != "" {
		m.tenant = c.check.TenantName("destination_tenant", req.GetDestinationTenant())
	}
	if req.GetDestinationSite() != "" {
		site, _ := c.check.SiteReference("destination_site", req.GetDestinationSite())
		m.site = &model.SiteRef{Tenant: site.Tenant, Id: site.ID}
	} else if req.GetDestinationTenant() == "" {
		c.check.Invalid("destination_site", "is required, unless there is a destination_tenant")
	}
	switch req.GetMetadataPolicy() {
	case shinglev1.MoveDomainRequest_REPLACE:
		c.check.Metadata("metadata", req.GetMetadata())
	case shinglev1.MoveDomainRequest_METADATA_POLICY_UNSPECIFIED, shinglev1.MoveDomainRequest_KEEP:
		if len(req.GetMetadata()) > 0 {
			c.check.Invalid("metadata", "is only for the metadata_policy REPLACE")
		}
	default:
		c.check.Invalid("metadata_policy", "must be KEEP or REPLACE")
	}
	return m
}

func (m *move) crosses(d *model.Domain) bool { return m.tenant != "" && m.tenant != d.GetTenant() }

// edit gives d its site and metadata. It has its new tenant already.
func (m *move) edit(tx *store.Tx, d *model.Domain) error {
	if m.req.GetMetadataPolicy() == shinglev1.MoveDomainRequest_REPLACE {
		d.Metadata = m.req.GetMetadata()
		d.Unannotated = !d.Annotated()
	}
	if m.site == nil || m.site.Key() == d.GetSite().Key() {
		return nil
	}
	d.Site, d.Redirect = proto.CloneOf(m.site), nil
	s, err := sitedb.Get(tx, m.site.GetTenant(), m.site.GetId())
	switch {
	case apierr.IsNotFound(err), err == nil && s.GetTenant() != d.GetTenant() && !s.GetShared():
		return nil // the store refuses both in the same words
	case err == nil && d.Verified() && !s.Current().Good() && s.GetLastGood() == nil:
		return apierr.WouldFail.Errorf("site %q has no version that Envoy is known to accept; mend it, or try it with another domain first", s.Key().ID)
	}
	return err
}

// transfer gives old to the new tenant, and returns it as it then is.
func (m *move) transfer(tx *store.Tx, old *model.Domain) (*model.Domain, error) {
	to, err := tenantdb.Get(tx, m.tenant)
	if err != nil {
		return nil, err
	}
	next := proto.CloneOf(old)
	next.Tenant, next.TenantUid = to.GetId(), to.GetMeta().GetUid()
	wildcard, err := domaindb.Wildcard(tx, m.name.Host)
	if err != nil {
		return nil, err
	}
	ownership.PassProof(old, wildcard, next)
	if err := m.caller.PermitDomain(old, next); err != nil {
		return nil, err
	}
	if len(old.GetMetadata()) > 0 && m.req.GetMetadataPolicy() == shinglev1.MoveDomainRequest_METADATA_POLICY_UNSPECIFIED {
		m.check.Invalid("metadata_policy", "is required, as the domain has metadata that the new tenant would read and its origins be sent; say whether to keep it")
		return nil, m.check.Refusal()
	}
	if rules := old.GetRules(); !m.req.GetKeepRules() && (rules.GetTenantPolicy() != nil || rules.GetRedirects() != nil) {
		m.check.Invalid("keep_rules", "is required, as the old tenant's policy or redirects would go on deciding where visitors and their cookies are sent; set it, or delete those first")
		return nil, m.check.Refusal()
	}
	if err := m.edit(tx, next); err != nil {
		return nil, err
	}
	if err := refuseOutage(tx, old, next, to); err != nil {
		return nil, err
	}
	put := counted(func(tx *store.Tx, next *model.Domain) error {
		if err := m.displaceClaim(tx, next); err != nil {
			return err
		}
		if err := domaindb.Move(tx, old, next); err != nil || m.Verifier == nil {
			return err
		}
		return domaindb.StartCheck(tx, next) // as the records that it needs are now others
	})
	changed, err := domains.changes(m.call, tx, old, next, func() error { return put(m.call, tx, next) })
	if err != nil {
		return nil, err
	}
	out, in := model.DomainEvent(shinglev1.Event_MOVED_OUT, old), model.DomainEvent(shinglev1.Event_MOVED_IN, next)
	out.Counterpart, in.Counterpart, in.ChangedFields = in.GetResources()[0], out.GetResources()[0], changed
	tx.Record(out)
	tx.Record(in)
	m.former = old.GetTenant()
	return next, nil
}

// refuseOutage fails if requests that old answers would fail once it is next, a domain of to.
func refuseOutage(tx *store.Tx, old, next *model.Domain, to *model.Tenant) error {
	if old.Verified() && old.Serves() && to.GetSuspended() {
		return apierr.WouldFail.Errorf("tenant %q is suspended, so the domain would stop serving; resume that tenant first", to.GetId())
	}
	lender, err := domaindb.Lender(tx, old)
	if lender.GetCertificate() != nil && !model.ChooseDomain(next, lender).Borrows() {
		return apierr.WouldFail.Errorf("%q borrows the certificate of %q, which is not shared, so it would have none; first give it a certificate of its own, or share the wildcard",
			old.GetHostname(), lender.GetHostname())
	}
	return err
}

// displaceClaim deletes the pending claim that next's tenant has on its name, if next is
// verified, and keeps it to be restored. Otherwise the store refuses a second claim.
func (m *move) displaceClaim(tx *store.Tx, next *model.Domain) error {
	claim, err := domaindb.Get(tx, next.GetTenant(), m.name.Host)
	if apierr.IsNotFound(err) || !next.Verified() {
		return nil
	}
	if err != nil {
		return err
	}
	if err := m.caller.PermitDomain(claim, nil); err != nil {
		return err
	}
	tx.Record(model.DomainEvent(shinglev1.Event_DELETED, claim).Saying("it gave way to a domain that was moved here"))
	_, err = discardDomain(m.call, tx, claim)
	return err
}

// spareBorrowers fails if the domain is a wildcard that would stop lending to names of its
// old tenant. That takes a look at all the tenant's names, so it is done ahead of the write.
func (m *move) spareBorrowers() error {
	if !m.name.Host.IsWildcard() || m.tenant == "" {
		return nil
	}
	var wildcard *model.Domain
	if err := m.work.View(func(tx *store.Tx) (err error) { wildcard, err = loadDomain(tx, m.name); return err }); err != nil {
		return err
	}
	m.name.Tenant = wildcard.GetTenant()
	if !m.crosses(wildcard) || !wildcard.Verified() || wildcard.GetShared() || wildcard.GetCertificate() == nil {
		return nil
	}
	beneath := func(name string) bool {
		label, parent, _ := strings.Cut(name, ".")
		return label != "*" && "*."+parent == wildcard.GetHostname()
	}
	return eachDomain(m.call, wildcard.GetTenant(), beneath, func(d *model.Domain) error {
		if !d.Verified() || d.GetCertificate() != nil {
			return nil
		}
		return apierr.WouldFail.Errorf("%q borrows this wildcard's certificate, and would have none; first give each such name a certificate of its own, or share the wildcard", d.GetHostname())
	})
}
