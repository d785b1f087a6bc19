package console

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"golang.org/x/net/publicsuffix"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// siteOptions returns some sites to suggest for a field. Any other can be typed.
func (v *visit) siteOptions(tenant string) (options []option) {
	sites, _ := v.fetchSites(&pb.ListSitesRequest{Parent: tenant, PageSize: pageSize}) // the form works without them
	for _, s := range sites.Rows {
		options = append(options, option{Value: short(s.GetName())})
	}
	return options
}

func newDomain(v *visit) error {
	v.Title = "Add a domain"
	return v.render("new-domain", v.siteOptions("tenants/"+cmp.Or(v.Query("tenant"), "-")))
}

// tenantTyped returns the name of the tenant in a field, or else that of the user's own, or "".
func (v *visit) tenantTyped(field string) string {
	if id := v.Form.Get(field); id != "" {
		return "tenants/" + id
	}
	return v.User.GetTenant()
}

func createDomain(v *visit) error {
	typed := v.Form.Get("domain_id")
	if pasted, err := url.Parse(typed); err == nil && pasted.Host != "" {
		typed = pasted.Hostname()
	}
	host, err := hostname.Parse(typed)
	if err != nil {
		return refuse("domain_id", "%v", err)
	}
	tenant := v.tenantTyped("parent")
	if tenant == "" && !strings.Contains(v.Form.Get("site"), "/") {
		return refuse("site", "give it as TENANT/SITE, such as acme/web")
	}
	site, vouched := siteName(v.Form.Get("site"), tenant), v.Form.checked("vouched")
	req := &pb.BatchCreateDomainsRequest{
		Parent:   cmp.Or(tenant, tenantOf(site)),
		Requests: []*pb.CreateDomainRequest{{DomainId: host.String(), Domain: &pb.Domain{Site: site, Vouched: vouched}}},
	}
	if twin, ok := twinOf(host.String()); ok && v.Form.checked("twin") {
		req.Requests = append(req.Requests, &pb.CreateDomainRequest{
			DomainId: twin, Domain: &pb.Domain{Redirect: &pb.DomainRedirect{Hostname: host.String()}, Vouched: vouched},
		})
	}
	created, err := v.api.BatchCreateDomains(v.ctx, req)
	if err != nil {
		return err
	}
	return v.done(link(created.GetDomains()[0].GetName()), "created", "")
}

// twinOf returns the www name of an apex, or the apex of a www name.
func twinOf(host string) (twin string, ok bool) {
	apex, err := publicsuffix.EffectiveTLDPlusOne(host)
	if host == apex {
		return "www." + apex, err == nil
	}
	return apex, err == nil && host == "www."+apex
}

func (v *visit) updateDomain(changes *pb.Domain, field string) error {
	changes.Name = v.Name()
	d, err := v.api.UpdateDomain(v.ctx, &pb.UpdateDomainRequest{Domain: changes, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{field}}})
	if err != nil {
		return err
	}
	return v.done(link(d.GetName()), "saved", d.GetChangeToken())
}

func vouchForDomain(v *visit) error {
	if ok, err := v.confirmed("Vouch for "+short(v.Name())+"?", "Vouch",
		fmt.Sprintf("The name will be served for %s without any proof in DNS.", short(v.tenantName())),
		"Until the vouch is withdrawn, no other tenant can take the name by proving it."); !ok {
		return err
	}
	return v.updateDomain(&pb.Domain{Vouched: true}, "vouched")
}

func domainSettings(v *visit) error {
	v.Title = "Settings"
	return v.render("domain-settings", v.siteOptions(v.tenantName()))
}

func uploadCertificate(v *visit) error {
	upload := &pb.CertificateUpload{CertificatePem: v.Form.text("certificate_pem"), PrivateKeyPem: v.Form.text("private_key_pem")}
	return v.updateDomain(&pb.Domain{CertificateUpload: upload, Etag: v.Form.Get("base")}, "certificate_upload")
}

func moveDomain(v *visit) error {
	req := &pb.MoveDomainRequest{Name: v.Name(), Etag: v.Form.Get("base"), ValidateOnly: true, KeepRules: v.Form.checked("keep_rules")}
	req.DestinationTenant = cmp.Or(v.tenantTyped("destination_tenant"), v.tenantName())
	req.DestinationSite = siteName(v.Form.Get("destination_site"), req.GetDestinationTenant())
	if req.GetDestinationTenant() != v.tenantName() {
		effects := []string{
			fmt.Sprintf("%s will lose the domain, and %s will get it with its certificate.", short(v.tenantName()), short(req.GetDestinationTenant())),
			"Its metadata will be erased.",
		}
		if req.MetadataPolicy = pb.MoveDomainRequest_REPLACE; v.Form.checked("keep_metadata") {
			req.MetadataPolicy, effects[1] = pb.MoveDomainRequest_KEEP, "The new tenant will be able to read its metadata."
		}
		if _, err := v.api.MoveDomain(v.ctx, req); err != nil {
			return err
		}
		if ok, err := v.confirmed("Move "+short(v.Name())+" to another tenant?", "Move", effects...); !ok {
			return err
		}
	}
	req.ValidateOnly = false
	d, err := v.api.MoveDomain(v.ctx, req)
	if err != nil {
		return err
	}
	return v.done(link(d.GetName()), "moved", d.GetChangeToken())
}

func deleteDomain(v *visit) error {
	req := &pb.DeleteDomainRequest{Name: v.Name(), Etag: v.Form.Get("base"), ValidateOnly: !v.Form.checked("confirmed")}
	d, err := v.api.DeleteDomain(v.ctx, req)
	if err != nil {
		return err
	}
	fate, next := "Its certificate, key, policies and redirects will be erased. It cannot be restored.", link(v.tenantName())+"/domains"
	if d.GetPurgeTime() != nil {
		fate, next = "It can be restored until "+d.GetPurgeTime().AsTime().Format("2 January, 15:04 MST")+". Then its certificate, key, policies and redirects are erased.", link(d.GetName())
	}
	if ok, err := v.confirmed("Delete "+d.GetHostname()+"?", "Delete", "Visitors will no longer be served, and any tenant may then claim the name.", fate); !ok {
		return err
	}
	return v.done(next, "deleted", d.GetChangeToken())
}

func restoreDomain(v *visit) error {
	d, err := v.api.UndeleteDomain(v.ctx, &pb.UndeleteDomainRequest{Name: v.Name(), Site: siteName(v.Form.Get("site"), v.tenantName())})
	if err != nil {
		return err
	}
	return v.done(link(d.GetName()), "restored", d.GetChangeToken())
}
