package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

func domains(c *client) resource[*shinglev1.Domain] {
	api := shinglev1.NewDomainServiceClient(c)
	return resource[*shinglev1.Domain]{
		client: c, noun: "domain", placeholder: "NAME", example: "shop.example.com", owned: true, unqualified: true,
		filterExample: "state != ACTIVE", searchExample: "shop",

		fullName: domainName,
		get: func(ctx context.Context, name string) (*shinglev1.Domain, error) {
			return api.GetDomain(ctx, &shinglev1.GetDomainRequest{Name: name})
		},
		list: func(ctx context.Context, q query) ([]*shinglev1.Domain, listReply, error) {
			page, err := api.ListDomains(ctx, &shinglev1.ListDomainsRequest{Parent: q.parent, Query: q.text, Filter: q.filter, PageSize: q.pageSize, PageToken: q.pageToken})
			return page.GetDomains(), page, err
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

// withDomainFlags lets a list be of deleted domains, and adds flags for the commonest filters.
func withDomainFlags(cmd *cobra.Command, r *resource[*shinglev1.Domain]) {
	var site, actor string
	deleted := cmd.Flags().Bool("deleted", false, "list the deleted domains that can be restored, in place of the others")
	cmd.Flags().Var(parsedFlag[string]{&site, siteName}, "site", "list only the domains of this `site`, as TENANT/SITE")
	completeFlag(cmd, "site", sites(r.client).complete)
	addChoice(cmd, cmd.Flags(), &actor, "actor", "", "list only the domains with a problem on which this `party` must act", "tenant", "operator", "nobody")
	cmd.PreRun = func(*cobra.Command, []string) {
		if *deleted {
			*r = deletedDomains(*r)
		}
		list := r.list
		r.list = func(ctx context.Context, q query) ([]*shinglev1.Domain, listReply, error) {
			if site != "" {
				q = q.and("site = " + strconv.Quote(site))
			}
			if actor != "" {
				q = q.and("problems.actor:" + actor)
			}
			return list(ctx, q)
		}
	}
}

func domainCommand(c *client) *cobra.Command {
	r := domains(c)
	return c.group("domain", "Manage tenants' hostnames",
		addDomainCommand(r),
		r.getCommand(r.printDetails),
		r.listCommand(withDomainFlags),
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
