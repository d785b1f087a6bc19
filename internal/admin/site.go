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
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/site/secrets"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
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
	var version edit[*model.Site] = func(*store.Tx, *model.Site) error { return nil }
	// A configuration that stays is not judged again, or its origins would stand in
	// the way of taking their range away.
	if base.GetConfig() == nil || !proto.Equal(base.GetConfig(), want.GetConfig()) {
		version = checkConfig(c, base, base.GetLastGood(), want.GetConfig(), c.Origins.With(allowed.Ranges()), func(v siteconfig.Violation) {
			c.check.Invalid(apierr.Join(path+".config", v.Field), "%s", v.Description)
		})
		checkCountries(c, path+".config", siteconfig.Policies(want.GetConfig())...)
	}
	return func(tx *store.Tx, s *model.Site) error {
		s.Shared, s.AllowedRanges = want.GetShared(), allowed.GetAllowedRanges()
		return version(tx, s)
	}
}

// checkConfig reports what is wrong with a configuration for base, whose references are to the
// secrets of its current version, or of another. It returns the edit that gives it to the site.
func checkConfig(c *call, base *model.Site, from *model.SiteVersion, want *shinglev1.SiteConfig, origins origin.Policy, report func(siteconfig.Violation)) edit[*model.Site] {
	config := proto.CloneOf(want)
	known, err := c.Store.Keyring().SiteSecrets(base.Key(), base.Current(), from)
	if c.caller.Confined() {
		for _, field := range secrets.Diverted(config, base.GetConfig(), from.GetConfig()) {
			report(siteconfig.Violation{Field: field, Description: "would be sent to a URL that it was not set for; give the secret itself again"})
		}
	}
	unknown := secrets.Reveal(config, known)
	for _, field := range unknown {
		report(siteconfig.Violation{Field: field, Description: unknownSecret})
	}
	if len(unknown) == 0 {
		for _, v := range siteconfig.Validate(config, origins) {
			report(v)
		}
	}
	hidden := secrets.Hide(config, known)
	return func(tx *store.Tx, s *model.Site) error {
		if !proto.Equal(s.GetConfig(), config) { // sealing the same secrets again would pass for a change
			s.Config, s.Secrets = config, tx.Keyring().SealSecrets(hidden, schema.SiteContext(s.Key()))
		}
		return err
	}
}

func (p *presenter) site(tx *store.Tx, s *model.Site) (*shinglev1.Site, model.Position, error) {
	usage, err := usagedb.Get(tx, s.Key())
	m := writableSite(s)
	m.DomainCount, m.Version = usage.GetDomains(), s.GetVersion()
	m.Status = &shinglev1.SiteStatus{State: stateOf(s.Current()), ServingVersion: servingVersion(s), Rejection: p.siteRejection(s, s.Current())}
	m.Status.Problems = originProblems(tx, s, usage)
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
	r, err := search[*shinglev1.Site]{tenant: c.check.ListParent(req.GetParent()), fields: siteFields, shelves: []shelf[*shinglev1.Site]{siteShelf}}.page(c, req)
	return &shinglev1.ListSitesResponse{Sites: r.page, NextPageToken: r.next, TotalSize: r.size, TotalSizeEstimated: r.estimated}, err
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
