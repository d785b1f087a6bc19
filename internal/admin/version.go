package admin

import (
	"context"
	"fmt"
	"strconv"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/filter"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/sitedb"
)

var versionFields = []filter.Field{{Path: "version"}, {Path: "state"}, {Path: "serving"}, {Path: "author"}, {Path: "person"}, {Path: "create_time"}}

func (siteService) GetSiteVersion(ctx context.Context, req *shinglev1.GetSiteVersionRequest) (m *shinglev1.SiteVersion, err error) {
	c := callOf(ctx)
	name, n := c.check.VersionName("name", req.GetName())
	err = c.work.View(func(tx *store.Tx) error {
		s, err := sites.load(tx, name)
		if err != nil {
			return err
		}
		entry, err := sitedb.Version(tx, s, n)
		m = c.present.version(s, entry)
		return err
	})
	return m, err
}

func (siteService) ListSiteVersions(ctx context.Context, req *shinglev1.ListSiteVersionsRequest) (*shinglev1.ListSiteVersionsResponse, error) {
	c := callOf(ctx)
	name := c.check.SiteName("parent", req.GetParent())
	var s *model.Site
	page, next, err := listing[*model.HistoryEntry, *shinglev1.SiteVersion]{
		tenant: name.Tenant,
		fields: versionFields,
		show: func(c *call, _ *store.Tx, entry *model.HistoryEntry) (*shinglev1.SiteVersion, error) {
			return c.present.version(s, entry), nil
		},
		fetch: func(tx *store.Tx, cursor string, limit int) (_ []store.Listed[*model.HistoryEntry], err error) {
			s, err = sites.load(tx, name)
			if err != nil {
				return nil, err
			}
			return versionsAfter(tx, s, cursor, limit)
		},
	}.page(c, req)
	return &shinglev1.ListSiteVersionsResponse{SiteVersions: page, NextPageToken: next}, err
}

// versionsAfter pages through the history of s. A cursor is a version's number.
func versionsAfter(tx *store.Tx, s *model.Site, cursor string, limit int) (list []store.Listed[*model.HistoryEntry], err error) {
	last := s.GetVersion() + 1
	if cursor != "" {
		last, err = strconv.ParseInt(cursor, 10, 64)
		if err != nil {
			return nil, store.ErrCursor
		}
	}
	history, err := sitedb.History(tx, s)
	for _, entry := range history {
		if n := entry.GetVersion().GetVersion(); n < last && len(list) < limit {
			list = append(list, store.Listed[*model.HistoryEntry]{Record: entry, Cursor: strconv.FormatInt(n, 10)})
		}
	}
	return list, err
}

func (siteService) RollbackSite(ctx context.Context, req *shinglev1.RollbackSiteRequest) (*shinglev1.Site, error) {
	c := callOf(ctx)
	name := c.check.SiteName("name", req.GetName())
	if req.GetVersion() < 0 {
		c.check.Invalid("version", "must be a version's number, or unset for the newest good one before the current")
	}
	return sites.revise(c, name, revision[*model.Site]{
		etag: req.GetEtag(), dryRun: req.GetValidateOnly(),
		check: func(tx *store.Tx, base *model.Site) (edit[*model.Site], error) {
			return checkRollback(c, tx, base, req.GetVersion())
		},
	})
}

func checkRollback(c *call, tx *store.Tx, base *model.Site, n int64) (edit[*model.Site], error) {
	if n == 0 {
		if base.GetLastGood() == nil {
			return nil, apierr.NoGoodVersion.Errorf("site %q has no good version before its current one; name a version from its history, or write a new one", base.Key().ID)
		}
		n = base.GetLastGood().GetVersion()
	}
	entry, err := sitedb.Version(tx, base, n)
	if err != nil {
		return nil, err
	}
	version := checkConfig(c, base, entry.GetVersion(), entry.GetVersion().GetConfig(), c.Origins.With(base.Ranges()), func(v siteconfig.Violation) {
		c.check.Invalid("version", "%d is no longer valid: %s: %s", n, apierr.Join("config", v.Field), v.Description)
	})
	checkCountries(c, "version", siteconfig.Policies(entry.GetVersion().GetConfig())...)
	return func(tx *store.Tx, s *model.Site) error {
		if s.GetTrial().GetRejection() != nil {
			s.Trial = nil // so that naming a rejected version tries it afresh, though it is the current one
		}
		return version(tx, s)
	}, nil
}

func (p *presenter) version(s *model.Site, entry *model.HistoryEntry) *shinglev1.SiteVersion {
	v := entry.GetVersion()
	m := &shinglev1.SiteVersion{
		Name:      fmt.Sprintf("%s/versions/%d", model.SiteName(s.GetTenant(), s.GetId()), v.GetVersion()),
		Version:   v.GetVersion(),
		Config:    v.GetConfig(),
		State:     stateOf(v),
		Serving:   v.GetVersion() == servingVersion(s),
		Rejection: p.siteRejection(s, v),
	}
	if entry.GetCreateUnixMilli() != 0 {
		m.CreateTime = timestamp(entry.GetCreateUnixMilli())
	}
	if id := entry.GetAuthor(); id != "" && p.caller.SeesAuthor(id) {
		m.Author, m.Person = "tokens/"+id, entry.GetPerson()
	}
	return m
}

func stateOf(v *model.SiteVersion) shinglev1.SiteVersion_State {
	switch {
	case v.Good():
		return shinglev1.SiteVersion_GOOD
	case v.Untried():
		return shinglev1.SiteVersion_UNTRIED
	}
	return shinglev1.SiteVersion_REJECTED
}

// servingVersion returns the version of s that Envoys are given, or 0 if none is.
func servingVersion(s *model.Site) int64 {
	return s.ServedVersion().GetVersion()
}
