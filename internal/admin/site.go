package admin

import (
	"context"
	"net/netip"
	"strings"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/filter"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

var sites = kind[siteName, *model.Site, *shinglev1.Site]{
	noun: "site",
	key:  func(n siteName) model.Key { return model.SiteKey(n.tenant, n.id) },
	load: func(tx *store.Tx, n siteName) (*model.Site, error) { return sitedb.Get(tx, n.tenant, n.id) },
	blank: func(_ *call, n siteName, meta *model.Meta) *model.Site {
		return &model.Site{Meta: meta, Tenant: n.tenant, Id: n.id}
	},
	check:  (*call).checkSite,
	permit: (*call).permitSite,
	put:    counted(sitedb.Put),
	delete: sitedb.Delete,
	event:  siteEvent,
	show:   (*call).showSite,
}

const maxOriginRanges = 16

var siteFields = []filter.Field{
	nameField("name"), {Path: "shared"}, {Path: "allowed_origin_ranges"}, {Path: "version"}, {Path: "status.state"}, {Path: "status.serving_version"},
	{Path: "create_time"}, {Path: "update_time"},
}

func (c *call) checkSite(_ siteName, path string, base *model.Site, want *shinglev1.Site, _ mask) edit[*model.Site] {
	allowed := &model.Site{AllowedRanges: c.checkRanges(path+".allowed_origin_ranges", want.GetAllowedOriginRanges())}
	// A configuration that stays is not judged again, or its origins would stand in
	// the way of taking their range away.
	if base.GetConfig() == nil || !proto.Equal(base.GetConfig(), want.GetConfig()) {
		for _, v := range siteconfig.Validate(want.GetConfig(), c.Origins.With(allowed.Ranges())) {
			c.invalid(join(path+".config", v.Field), "%s", v.Description)
		}
	}
	return func(_ *store.Tx, s *model.Site) error {
		s.Config, s.Shared, s.AllowedRanges = want.GetConfig(), want.GetShared(), allowed.GetAllowedRanges()
		return nil
	}
}

// checkRanges returns address ranges in their usual spelling.
func (c *call) checkRanges(field string, texts []string) (ranges []string) {
	if len(texts) > maxOriginRanges {
		c.invalid(field, "has %d entries; the limit is %d", len(texts), maxOriginRanges)
		return nil
	}
	for i, text := range texts {
		switch r, err := netip.ParsePrefix(strings.TrimSpace(text)); {
		case err != nil:
			c.invalid(atIndex(field, i), `must be an address range, such as "10.0.0.0/8", or "10.1.2.3/32" for one address`)
		case r.Addr().Is4In6():
			c.invalid(atIndex(field, i), "is IPv4 written as IPv6, and would match no origin; write it as IPv4")
		case r != r.Masked():
			c.invalid(atIndex(field, i), "has bits set past its length; write %q for the range, or %q for the address", r.Masked(), netip.PrefixFrom(r.Addr(), r.Addr().BitLen()))
		default:
			ranges = append(ranges, r.String())
		}
	}
	return ranges
}

func (c *call) showSite(tx *store.Tx, s *model.Site) (*shinglev1.Site, model.Position, error) {
	usage, err := usagedb.Get(tx, s.Key())
	m := writableSite(s)
	m.DomainCount, m.Version = usage.GetDomains(), s.GetVersion()
	m.Status = &shinglev1.SiteStatus{State: stateOf(s.Current()), ServingVersion: servingVersion(s), Rejection: c.siteRejection(s, s.Current())}
	return m, model.Position{}, err
}

// writableSite returns a site's name, and the fields that a request can set.
func writableSite(s *model.Site) *shinglev1.Site {
	return &shinglev1.Site{Name: formatSite(s.GetTenant(), s.GetId()), Config: s.GetConfig(), Shared: s.GetShared(), AllowedOriginRanges: s.GetAllowedRanges()}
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
			return sitedb.List(tx, tenant, cursor, limit)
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
	name := c.siteName("name", req.GetName())
	if req.GetForce() {
		return sites.removeAll(c, name, req, c.siteCascade())
	}
	return sites.remove(c, name, req)
}
