package console

import (
	"net/http"
	"strings"

	"golang.org/x/sync/errgroup"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// glance is how many rows a panel shows of a list.
const glance = 5

const anyTenant = "tenants/-"

// overview is only a frame. Each panel loads by itself, so one that is slow or fails hides no other.
func overview(v *visit) error {
	v.Title = "Overview"
	return v.render("overview", nil)
}

func panel(v *visit) error {
	name := v.r.PathValue("panel")
	show := map[string]handler{
		"totals": totalsPanel, "attention": attentionPanel, "expiring": expiringPanel, "traffic": trafficPanel, "issuing": issuingPanel, "doctor": doctorPanel,
	}[name]
	if show == nil {
		return notFound(v)
	}
	v.Title = capital(name)
	return show(v)
}

// found is the first few of each kind of resource.
type found struct {
	Domains batch[*pb.Domain]
	Sites   batch[*pb.Site]
	Tenants batch[*pb.Tenant]
}

func (v *visit) find(query string, size int32) (f found, err error) {
	var calls errgroup.Group
	calls.Go(func() (err error) {
		f.Domains, err = v.fetchDomains(&pb.ListDomainsRequest{Parent: anyTenant, Query: query, PageSize: size})
		return err
	})
	calls.Go(func() (err error) {
		f.Sites, err = v.fetchSites(&pb.ListSitesRequest{Parent: anyTenant, Query: query, PageSize: size})
		return err
	})
	calls.Go(func() (err error) {
		f.Tenants, err = v.fetchTenants(&pb.ListTenantsRequest{Query: query, PageSize: size})
		return err
	})
	err = calls.Wait()
	return f, err
}

func totalsPanel(v *visit) error {
	f, err := v.find("", 1)
	if err != nil {
		return err
	}
	return v.render("panel-totals", f)
}

// search goes straight to the page of a resource that alone has been found.
func search(v *visit) (err error) {
	v.Title = "Search"
	var f found
	if query := strings.TrimSpace(v.Query("q")); query != "" {
		if f, err = v.find(query, 2*glance); err != nil {
			return err
		}
	}
	var names []string
	for _, d := range f.Domains.Rows {
		names = append(names, d.GetName())
	}
	for _, s := range f.Sites.Rows {
		names = append(names, s.GetName())
	}
	for _, t := range f.Tenants.Rows {
		names = append(names, t.GetName())
	}
	if len(names) == 1 {
		http.Redirect(v.w, v.r, link(names[0]), http.StatusSeeOther)
		return nil
	}
	return v.render("search", f)
}

type attention struct {
	Platform, Customers batch[*pb.Domain]
	Webhooks            []*pb.Webhook
}

func attentionPanel(v *visit) error {
	var (
		a     attention
		calls errgroup.Group
	)
	for filter, to := range map[string]*batch[*pb.Domain]{platformMustAct: &a.Platform, customerMustAct: &a.Customers} {
		calls.Go(func() (err error) {
			*to, err = v.fetchDomains(&pb.ListDomainsRequest{Parent: anyTenant, Filter: filter, PageSize: glance})
			return err
		})
	}
	calls.Go(func() error {
		failing, err := v.api.ListWebhooks(v.ctx, &pb.ListWebhooksRequest{Parent: anyTenant, Filter: "state = FAILING", PageSize: glance})
		a.Webhooks = failing.GetWebhooks()
		return err
	})
	if err := calls.Wait(); err != nil {
		return err
	}
	return v.render("panel-attention", a)
}

func expiringPanel(v *visit) error {
	soon, err := v.fetchDomains(&pb.ListDomainsRequest{Parent: anyTenant, Filter: nearItsEnd, PageSize: glance})
	if err != nil {
		return err
	}
	return v.render("panel-expiring", soon)
}

func issuingPanel(v *visit) error {
	issuing, err := v.api.GetIssuing(v.ctx, new(pb.GetIssuingRequest))
	if err != nil {
		return err
	}
	return v.render("panel-issuing", issuing)
}

func doctorPanel(v *visit) error {
	checkup, err := v.api.CheckCluster(v.ctx, new(pb.CheckClusterRequest))
	if err != nil {
		return err
	}
	var sorted struct{ Faults, Sound []*pb.Finding }
	for _, f := range checkup.GetFindings() {
		if f.GetLevel() == pb.Finding_OK {
			sorted.Sound = append(sorted.Sound, f)
		} else {
			sorted.Faults = append(sorted.Faults, f)
		}
	}
	return v.render("panel-doctor", sorted)
}
