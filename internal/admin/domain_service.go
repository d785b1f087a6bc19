package admin

import (
	"context"
	"slices"
	"strings"
	"unicode"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/filter"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

var domainFields = []filter.Field{
	{Path: "hostname", Normalize: normalizeHostname, Form: hostnameForm},
	nameField("site"), {Path: "state"}, {Path: "proof"}, {Path: "vouched"}, {Path: "shared"}, {Path: "certificate_only"}, {Path: "metadata"},
	{Path: "certificate.source"}, {Path: "certificate.expire_time"},
	{Path: "redirect.hostname", Normalize: normalizeHostname, Form: hostnameForm}, {Path: "redirect.status"},
	{Path: "problems"}, {Path: "problems.code"}, {Path: "problems.actor"}, {Path: "rejection"}, {Path: "rejection.reject_time"},
	{Path: "create_time"}, {Path: "update_time"}, {Path: "delete_time"}, {Path: "purge_time"},
}

// normalizeHostname also takes a pattern, which need not be a whole name. Unicode
// stays Unicode, since part of a label has no Punycode of its own.
func normalizeHostname(text string) string {
	switch host, err := hostname.Parse(text); {
	case err != nil:
		return strings.ToLower(text)
	case isASCII(text):
		return host.String()
	default:
		return host.Unicode()
	}
}

// hostnameForm spells a stored hostname in Unicode if text is.
func hostnameForm(text, stored string) string {
	if !isASCII(text) {
		if host, err := hostname.Parse(stored); err == nil {
			return host.Unicode()
		}
	}
	return stored
}

func isASCII(s string) bool {
	return !strings.ContainsFunc(s, func(c rune) bool { return c > unicode.MaxASCII })
}

type domainService struct {
	shinglev1.UnimplementedDomainServiceServer
}

func (domainService) CreateDomain(ctx context.Context, req *shinglev1.CreateDomainRequest) (*shinglev1.Domain, error) {
	c := callOf(ctx)
	m, err := domains.create(c, c.check.DomainOf(c.check.TenantName("parent", req.GetParent()), "domain_id", req.GetDomainId()), req.GetDomain(), req)
	return reviewed(c, m), err
}

func (domainService) BatchCreateDomains(ctx context.Context, batch *shinglev1.BatchCreateDomainsRequest) (*shinglev1.BatchCreateDomainsResponse, error) {
	c := callOf(ctx)
	tenant := c.check.TenantName("parent", batch.GetParent())
	if n := len(batch.GetRequests()); n == 0 || n > store.MaxBatch {
		c.check.Invalid("requests", "has %d entries; a batch holds from 1 to %d", n, store.MaxBatch)
		return nil, c.check.Refusal()
	}
	var (
		hosts     []hostname.Name
		creations []creation[request.DomainName, *model.Domain]
	)
	for i, req := range batch.GetRequests() {
		path := apierr.AtIndex("requests", i)
		if req.GetParent() != "" && req.GetParent() != batch.GetParent() {
			c.check.Invalid(path+".parent", "must be unset or the same as the batch's")
		}
		if req.GetValidateOnly() && !batch.GetValidateOnly() {
			c.check.Invalid(path+".validate_only", "must be unset or the same as the batch's")
		}
		req.Parent = batch.GetParent() // so that it can be repeated on its own
		name := c.check.DomainOf(tenant, path+".domain_id", req.GetDomainId())
		if j := slices.Index(hosts, name.Host); j >= 0 && !name.Host.IsZero() {
			c.check.Invalid(name.Field, "%q is in requests[%d] already", name.Host, j)
		}
		hosts = append(hosts, name.Host)
		creations = append(creations, domains.prepare(c, path, name, req.GetDomain(), req))
	}
	preload := func(tx *store.Tx) error { return domaindb.Preload(tx, tenant, hosts...) }
	created, err := domains.createAll(c, batch.GetValidateOnly(), preload, creations...)
	return &shinglev1.BatchCreateDomainsResponse{Domains: created}, err
}

func (domainService) GetDomain(ctx context.Context, req *shinglev1.GetDomainRequest) (*shinglev1.Domain, error) {
	c := callOf(ctx)
	name := c.check.DomainName("name", req.GetName())
	m, err := domains.get(c, name)
	if apierr.IsNotFound(err) && req.GetShowDeleted() {
		return getDeleted(c, name)
	}
	return m, err
}

func (domainService) ListDomains(ctx context.Context, req *shinglev1.ListDomainsRequest) (*shinglev1.ListDomainsResponse, error) {
	c := callOf(ctx)
	s := search[*shinglev1.Domain]{tenant: c.check.ListParent(req.GetParent()), fields: domainFields}
	if req.GetShowDeleted() {
		s.shelves = append(s.shelves, deletedShelf)
	}
	s.shelves = append(s.shelves, domainShelf)
	r, err := s.page(c, req)
	return &shinglev1.ListDomainsResponse{Domains: r.page, NextPageToken: r.next, TotalSize: r.size, TotalSizeEstimated: r.estimated}, err
}

func (domainService) UpdateDomain(ctx context.Context, req *shinglev1.UpdateDomainRequest) (*shinglev1.Domain, error) {
	c := callOf(ctx)
	name := c.check.DomainName("domain.name", req.GetDomain().GetName())
	// Anyone can make a pending claim, so whoever vouches has to say for whom.
	name.ServingOnly = req.GetDomain().GetVouched()
	m, err := domains.update(c, name, req.GetDomain(), req)
	return reviewed(c, m), err
}

func (domainService) DeleteDomain(ctx context.Context, req *shinglev1.DeleteDomainRequest) (*shinglev1.Domain, error) {
	c := callOf(ctx)
	name := c.check.DomainName("name", req.GetName())
	// Such a delete is meant to be repeated, and by then "-" may fit another tenant.
	name.ServingOnly = req.GetAllowMissing()
	m, err := deleteDomain(c, name, req)
	return reviewed(c, m), err
}
