package admin

import (
	"context"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/filter"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/siteconfig"
	"github.com/shingle-proxy/shingle/store"
)

var sites = kind[siteName, *model.Site, *shinglev1.Site]{
	noun: "site",
	key:  func(n siteName) model.Key { return model.SiteKey(n.tenant, n.id) },
	load: func(tx *store.Tx, n siteName) (*model.Site, error) { return tx.Site(n.tenant, n.id) },
	blank: func(_ *call, n siteName, meta *model.Meta) *model.Site {
		return &model.Site{Meta: meta, Tenant: n.tenant, Id: n.id}
	},
	check:  (*call).checkSite,
	permit: (*call).permitSite,
	put:    (*store.Tx).PutSite,
	delete: (*store.Tx).DeleteSite,
	show:   showSite,
}

var siteFields = []filter.Field{nameField("name"), {Path: "shared"}, {Path: "create_time"}, {Path: "update_time"}}

func (c *call) checkSite(_ siteName, path string, want *shinglev1.Site, _ mask) edit[*model.Site] {
	for _, v := range siteconfig.Validate(want.GetConfig(), c.Origins) {
		c.invalid(join(path+".config", v.Field), "%s", v.Description)
	}
	return func(_ *store.Tx, s *model.Site) error {
		s.Config, s.Shared = want.GetConfig(), want.GetShared()
		return nil
	}
}

func showSite(tx *store.Tx, s *model.Site) (*shinglev1.Site, model.Position, error) {
	usage, err := tx.Usage(s.Key())
	return &shinglev1.Site{
		Name:        formatSite(s.GetTenant(), s.GetId()),
		Config:      s.GetConfig(),
		Shared:      s.GetShared(),
		DomainCount: usage.GetDomains(),
	}, model.Position{}, err
}

type siteService struct {
	shinglev1.UnimplementedSiteServiceServer
}

func (siteService) CreateSite(ctx context.Context, req *shinglev1.CreateSiteRequest) (*shinglev1.Site, error) {
	c := callOf(ctx)
	name := siteName{c.tenantName("parent", req.GetParent()), req.GetSiteId()}
	c.checkID("site_id", "site", name.id)
	return sites.create(c, name, req.GetSite(), req)
}

func (siteService) GetSite(ctx context.Context, req *shinglev1.GetSiteRequest) (*shinglev1.Site, error) {
	c := callOf(ctx)
	return sites.get(c, c.siteName("name", req.GetName()))
}

func (siteService) ListSites(ctx context.Context, req *shinglev1.ListSitesRequest) (*shinglev1.ListSitesResponse, error) {
	c := callOf(ctx)
	tenant := c.listParent(req.GetParent())
	page, next, err := listing[*model.Site, *shinglev1.Site]{
		tenant: tenant,
		fields: siteFields,
		show:   sites.read,
		fetch: func(tx *store.Tx, cursor string, limit int) ([]store.Listed[*model.Site], error) {
			return tx.Sites(tenant, cursor, limit)
		},
	}.page(c, req)
	return &shinglev1.ListSitesResponse{Sites: page, NextPageToken: next}, err
}

func (siteService) UpdateSite(ctx context.Context, req *shinglev1.UpdateSiteRequest) (*shinglev1.Site, error) {
	c := callOf(ctx)
	return sites.update(c, c.siteName("site.name", req.GetSite().GetName()), req.GetSite(), req)
}

func (siteService) DeleteSite(ctx context.Context, req *shinglev1.DeleteSiteRequest) (*shinglev1.Site, error) {
	c := callOf(ctx)
	return sites.remove(c, c.siteName("name", req.GetName()), req)
}
