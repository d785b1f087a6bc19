package admin

import (
	"context"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/admin/fieldmask"
	"github.com/shingle-proxy/shingle/internal/admin/filter"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

var sites = kind[request.SiteName, *model.Site, *shinglev1.Site]{
	noun: "site",
	key:  func(n request.SiteName) model.Key { return model.SiteKey(n.Tenant, n.ID) },
	load: func(tx *store.Tx, n request.SiteName) (*model.Site, error) { return sitedb.Get(tx, n.Tenant, n.ID) },
	blank: func(_ *call, n request.SiteName, meta *model.Meta) *model.Site {
		return &model.Site{Meta: meta, Tenant: n.Tenant, Id: n.ID}
	},
	check:  checkSite,
	permit: auth.Caller.PermitSite,
	put:    counted(sitedb.Put),
	delete: sitedb.Delete,
	event:  siteEvent,
	show:   (*presenter).site,
}

var siteFields = []filter.Field{
	nameField("name"), {Path: "shared"}, {Path: "allowed_origin_ranges"}, {Path: "version"}, {Path: "status.state"}, {Path: "status.serving_version"},
	{Path: "create_time"}, {Path: "update_time"},
}

func checkSite(c *call, _ request.SiteName, path string, base *model.Site, want *shinglev1.Site, _ fieldmask.Mask) edit[*model.Site] {
	allowed := &model.Site{AllowedRanges: c.check.Ranges(path+".allowed_origin_ranges", want.GetAllowedOriginRanges())}
	// A configuration that stays is not judged again, or its origins would stand in
	// the way of taking their range away.
	if base.GetConfig() == nil || !proto.Equal(base.GetConfig(), want.GetConfig()) {
		for _, v := range siteconfig.Validate(want.GetConfig(), c.Origins.With(allowed.Ranges())) {
			c.check.Invalid(apierr.Join(path+".config", v.Field), "%s", v.Description)
		}
	}
	return func(_ *store.Tx, s *model.Site) error {
		s.Config, s.Shared, s.AllowedRanges = want.GetConfig(), want.GetShared(), allowed.GetAllowedRanges()
		return nil
	}
}

func (p *presenter) site(tx *store.Tx, s *model.Site) (*shinglev1.Site, model.Position, error) {
	usage, err := usagedb.Get(tx, s.Key())
	m := writableSite(s)
	m.DomainCount, m.Version = usage.GetDomains(), s.GetVersion()
	m.Status = &shinglev1.SiteStatus{State: stateOf(s.Current()), ServingVersion: servingVersion(s), Rejection: p.siteRejection(s, s.Current())}
	return m, model.Position{}, err
}

// writableSite returns a site's name, and the fields that a request can set.
func writableSite(s *model.Site) *shinglev1.Site {
	return &shinglev1.Site{Name: model.SiteName(s.GetTenant(), s.GetId()), Config: s.GetConfig(), Shared: s.GetShared(), AllowedOriginRanges: s.GetAllowedRanges()}
}

type siteService struct {
	shinglev1.UnimplementedSiteServiceServer
}

func (siteService) CreateSite(ctx context.Context, req *shinglev1.CreateSiteRequest) (*shinglev1.Site, error) {
	c := callOf(ctx)
	name := request.SiteName{Tenant: c.check.TenantName("parent", req.GetParent()), ID: req.GetSiteId()}
	c.check.ID("site_id", "site", name.ID)
	return sites.create(c, name, req.GetSite(), req)
}

func (siteService) GetSite(ctx context.Context, req *shinglev1.GetSiteRequest) (*shinglev1.Site, error) {
	c := callOf(ctx)
	return sites.get(c, c.check.SiteName("name", req.GetName()))
}

func (siteService) ListSites(ctx context.Context, req *shinglev1.ListSitesRequest) (*shinglev1.ListSitesResponse, error) {
	c := callOf(ctx)
	tenant := c.check.ListParent(req.GetParent())
	page, next, err := listing[*model.Site, *shinglev1.Site]{
		tenant: tenant,
		fields: siteFields,
		show:   sites.read,
		fetch: func(tx *store.Tx, cursor string, limit int) ([]store.Listed[*model.Site], error) {
			return sitedb.List(tx, tenant, cursor, limit)
		},
	}.page(c, req)
	return &shinglev1.ListSitesResponse{Sites: page, NextPageToken: next}, err
}

func (siteService) UpdateSite(ctx context.Context, req *shinglev1.UpdateSiteRequest) (*shinglev1.Site, error) {
	c := callOf(ctx)
	return sites.update(c, c.check.SiteName("site.name", req.GetSite().GetName()), req.GetSite(), req)
}

func (siteService) DeleteSite(ctx context.Context, req *shinglev1.DeleteSiteRequest) (*shinglev1.Site, error) {
	c := callOf(ctx)
	name := c.check.SiteName("name", req.GetName())
	if req.GetForce() {
		return sites.removeAll(c, name, req, cascadeSite(c))
	}
	return sites.remove(c, name, req)
}
