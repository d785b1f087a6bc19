package console

import (
	"cmp"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// A subject is the resource that a page is about. With none of the three, that is the deployment.
type subject struct {
	Tenant *pb.Tenant
	Site   *pb.Site
	Domain *pb.Domain
}

// tenantName returns that of the tenant in the page's path, or "tenants/-" if there is none.
func (v *visit) tenantName() string { return "tenants/" + cmp.Or(v.r.PathValue("tenant"), "-") }

// Name returns that of the resource in the page's path, as the API has it.
func (v *visit) Name() string {
	for _, kind := range []string{"site", "domain", "webhook"} {
		if id := v.r.PathValue(kind); id != "" {
			return v.tenantName() + "/" + kind + "s/" + id
		}
	}
	if v.r.PathValue("tenant") == "" {
		return "deployment"
	}
	return v.tenantName()
}

// framed loads the subject of a page, which the layout shows above it with tabs for its other pages.
func framed(show handler) handler {
	return func(v *visit) (err error) {
		switch name := v.Name(); {
		case v.r.PathValue("domain") != "":
			v.Domain, err = v.api.GetDomain(v.ctx, &pb.GetDomainRequest{Name: name, ShowDeleted: true})
		case v.r.PathValue("site") != "":
			v.Site, err = v.api.GetSite(v.ctx, &pb.GetSiteRequest{Name: name})
		case v.r.PathValue("tenant") != "":
			v.Tenant, err = v.api.GetTenant(v.ctx, &pb.GetTenantRequest{Name: name})
		}
		if err != nil {
			return err
		}
		return show(v)
	}
}

// A heading is the top of a page that has a subject.
type heading struct {
	Kind, Name, Also string
	// Owner is the name of the tenant that has a site or domain.
	Owner  string
	Status badge
	Tabs   []tab
}

type tab struct {
	Label, URL string
	Current    bool
}

// Heading returns nil for a page of the deployment.
func (v *visit) Heading() *heading {
	tabs := func(name string, labels ...string) (all []tab) {
		for i, label := range labels {
			url := link(name)
			if i > 0 {
				url += "/" + strings.ToLower(label)
			}
			all = append(all, tab{label, url, url == link(strings.TrimPrefix(v.r.URL.Path, Root))})
		}
		return all
	}
	switch {
	case v.Domain.GetState() == pb.Domain_DELETED:
		d := v.Domain
		return &heading{"Domain", d.GetHostname(), unicodeOf(d.GetHostname()), tenantOf(d.GetName()), statusOf(d), tabs(d.GetName(), "Overview", "Traffic", "History")}
	case v.Domain != nil:
		d := v.Domain
		return &heading{"Domain", d.GetHostname(), unicodeOf(d.GetHostname()), tenantOf(d.GetName()), statusOf(d),
			tabs(d.GetName(), "Overview", "Traffic", "Policy", "Pages", "Redirects", "Explain", "History", "Settings")}
	case v.Site != nil:
		s := v.Site
		return &heading{"Site", short(s.GetName()), "", tenantOf(s.GetName()), statusOf(s), tabs(s.GetName(), "Configuration", "Versions", "Policy", "Pages", "Redirects", "History")}
	case v.Tenant != nil:
		t := v.Tenant
		return &heading{"Tenant", short(t.GetName()), t.GetDisplayName(), "", statusOf(t),
			tabs(t.GetName(), "Overview", "Domains", "Sites", "Traffic", "Policy", "Pages", "Tokens", "Webhooks", "History", "Settings")}
	}
	return nil
}

// Sections returns the console's main links.
func (v *visit) Sections() (all []tab) {
	path := strings.TrimPrefix(v.r.URL.Path, Root)
	current, _, _ := strings.Cut(path, "/")
	for _, kind := range []string{"domain", "site", "webhook"} {
		if v.r.PathValue(kind) != "" || path == "new/"+kind {
			current = kind + "s"
		}
	}
	current = cmp.Or(map[string]string{"pages": "policy", "new": "tenants"}[current], current)
	add := func(offered bool, label, path string) {
		if section, _, _ := strings.Cut(path, "/"); offered {
			all = append(all, tab{label, Root + path, section == current})
		}
	}
	u := v.User
	add(true, "Overview", "")
	add(true, "Domains", "domains")
	add(true, "Sites", "sites")
	add(u.IsPlatform(), "Tenants", "tenants")
	add(!u.IsPlatform(), "Tenant", u.GetTenant())
	add(true, "Traffic", "traffic")
	add(true, "Webhooks", "webhooks")
	add(u.Writes(), "Tokens", "tokens")
	add(u.IsPlatform(), "Policy", "policy")
	add(true, "History", "history")
	add(u.SeesFleet(), "Fleet", "fleet")
	return all
}

// A badge sums up how something stands. Its tone is "good", "wait", "warn", "bad" or "off".
type badge struct{ Tone, Text string }

func statusOf(m proto.Message) badge {
	switch m := m.(type) {
	case *pb.Domain:
		return domainStatus(m)
	case *pb.Site:
		switch s := m.GetStatus(); {
		case s.GetServingVersion() == 0:
			return badge{"bad", "Unavailable"}
		case len(s.GetProblems()) > 0:
			return badge{"bad", "Origin failing"}
		}
		return versionStatus(m.GetStatus().GetState())
	case *pb.SiteVersion:
		return versionStatus(m.GetState())
	case *pb.Tenant:
		if m.GetSuspended() {
			return badge{"bad", "Suspended"}
		}
		return badge{"good", "Active"}
	case *pb.Webhook:
		return badge{map[pb.Webhook_State]string{pb.Webhook_HEALTHY: "good", pb.Webhook_FAILING: "bad", pb.Webhook_DISABLED: "off"}[m.GetState()], words(m.GetState())}
	case *pb.Finding:
		return map[pb.Finding_Level]badge{pb.Finding_OK: {"good", "OK"}, pb.Finding_WARNING: {"warn", "Warning"}, pb.Finding_FAILURE: {"bad", "Failure"}}[m.GetLevel()]
	case *pb.Shard:
		return shardStatus(m)
	}
	return badge{}
}

func versionStatus(state pb.SiteVersion_State) badge {
	return badge{map[pb.SiteVersion_State]string{pb.SiteVersion_GOOD: "good", pb.SiteVersion_UNTRIED: "wait", pb.SiteVersion_REJECTED: "bad"}[state], words(state)}
}

func domainStatus(d *pb.Domain) badge {
	switch problems := d.GetProblems(); {
	case d.GetState() == pb.Domain_DELETED:
		return badge{"off", "Deleted"}
	case len(problems) > 0 && problems[0].GetCode() == pb.Problem_TENANT_SUSPENDED:
		return badge{"bad", "Suspended"}
	case d.GetState() == pb.Domain_PENDING_VERIFICATION:
		return badge{"wait", "Awaiting proof"}
	case d.GetState() == pb.Domain_PENDING_CERTIFICATE:
		return badge{"wait", "Awaiting certificate"}
	case d.GetCertificate().GetExpireTime().AsTime().Before(time.Now()):
		return badge{"bad", "Certificate expired"}
	case len(problems) > 0 || d.GetRejection() != nil:
		return badge{"warn", "Needs attention"}
	}
	return badge{"good", "Live"}
}

func shardStatus(s *pb.Shard) badge {
	switch {
	case !s.GetReachable():
		return badge{"bad", "Unreachable"}
	case s.GetStale():
		return badge{"warn", "Stale"}
	case s.GetState() != pb.Shard_ACTIVE:
		return badge{"warn", words(s.GetState())}
	}
	return badge{"good", "Active"}
}
