package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

func domains(c *client) resource[*shinglev1.Domain] {
	api := shinglev1.NewDomainServiceClient(c)
	return resource[*shinglev1.Domain]{
		client: c, noun: "domain", placeholder: "NAME", example: "shop.example.com", owned: true, unqualified: true,
		filterExample: "state != ACTIVE",

		fullName: domainName,
		get: func(ctx context.Context, name string) (*shinglev1.Domain, error) {
			return api.GetDomain(ctx, &shinglev1.GetDomainRequest{Name: name})
		},
		list: func(ctx context.Context, q query) ([]*shinglev1.Domain, string, error) {
			page, err := api.ListDomains(ctx, &shinglev1.ListDomainsRequest{Parent: q.parent, Filter: q.filter, PageSize: q.pageSize, PageToken: q.pageToken})
			return page.GetDomains(), page.GetNextPageToken(), err
		},
		delete: func(ctx context.Context, name string, w *write) (*shinglev1.Domain, error) {
			return api.DeleteDomain(ctx, &shinglev1.DeleteDomainRequest{Name: name, Etag: w.etag, ValidateOnly: w.dryRun, AllowMissing: w.ignoreMissing, Purge: w.purge})
		},

		columns: []column[*shinglev1.Domain]{
			{"Domain", (*shinglev1.Domain).GetHostname},
			{"Tenant", func(d *shinglev1.Domain) string { return short(parent(d.GetName())) }},
			{"Site", destination},
			{"State", func(d *shinglev1.Domain) string { return word(d.GetState()) }},
			{"Certificate", func(d *shinglev1.Domain) string { return word(d.GetCertificate().GetSource()) }},
			{"Expires", func(d *shinglev1.Domain) string { return timestamp(d.GetCertificate().GetExpireTime()) }},
		},
		details: domainDetails,
		standing: func(d *shinglev1.Domain) []detail {
			return append([]detail{fact("State", word(d.GetState())), problemsFact(d)}, rejectionDetails(d.GetRejection())...)
		},
	}
}

func destination(d *shinglev1.Domain) string {
	if r := d.GetRedirect(); r != nil {
		return "redirect:" + r.GetHostname()
	}
	return short(d.GetSite())
}

func domainDetails(d *shinglev1.Domain) []detail {
	cert := d.GetCertificate()
	details := append(rejectionDetails(d.GetRejection()),
		fact("Redirect status", number(d.GetRedirect().GetStatus())),
		fact("HSTS", describeHSTS(d.GetRedirect().GetHsts())),
		fact("Valid from", timestamp(cert.GetStartTime())),
		fact("Revoked at", timestamp(cert.GetRevokeTime())),
		fact("Replaced at", timestamp(cert.GetRenewTime())),
		fact("Valid for", cert.GetDnsNames()...),
		fact("Issuer", cert.GetIssuer()),
		fact("ACME account", cert.GetAcmeAccount()),
		fact("Key", cert.GetKeyType()),
		fact("Serial", cert.GetSerialNumber()),
		fact("SHA-256", cert.GetSha256Fingerprint()),
		fact("Proof", word(d.GetProof())),
		problemsFact(d),
		fact("DNS records", recordLines(d.GetDnsRecords())...),
	)
	if name, err := hostname.Parse(d.GetHostname()); err == nil && name.Unicode() != name.String() {
		details = append(details, fact("In Unicode", name.Unicode()))
	}
	if strings.HasPrefix(d.GetHostname(), "*.") {
		details = append(details, fact("Shared", yesNo(d.GetShared())), fact("Certificate only", yesNo(d.GetCertificateOnly())))
	}
	return withHistory(d, append(details, fact("Metadata", pairs(d.GetMetadata(), "=")...))...)
}

func domainCommand(c *client) *cobra.Command {
	r := domains(c)
	return c.group("domain", "Manage tenants' hostnames",
		addDomainCommand(r),
		r.getCommand(r.printDetails),
		r.listCommand(withDeletedFlag),
		r.statusCommand(),
		checkDomainCommand(r),
		locateCommand(r),
		updateDomainCommand(r),
		setupLinkCommand(r),
		unverifyDomainCommand(r),
		reinstateDomainCommand(r),
		moveDomainCommand(r),
		r.deleteCommand("delete", "Stop serving a domain, and keep it for a time to be restored", withEtag, withWait, withPurge),
		restoreDomainCommand(r),
	)
}
