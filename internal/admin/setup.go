package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/admin/setuppage"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

const (
	defaultLinkLife = 7 * 24 * time.Hour
	maxLinkLife     = 30 * 24 * time.Hour
)

type setupService struct {
	shinglev1.UnimplementedSetupServiceServer
}

func (setupService) CreateSetupLink(ctx context.Context, req *shinglev1.CreateSetupLinkRequest) (*shinglev1.SetupLink, error) {
	c := callOf(ctx)
	name := c.check.DomainName("name", req.GetName())
	hosts := linkedHosts(c.check, name.Host, req.GetWithWww())
	expiry := c.Now().Add(linkLife(c.check, req)).Truncate(time.Second)
	grant := &model.SetupGrant{
		ExpireUnix: expiry.Unix(), ByTenant: c.caller.Confined(),
		Brand: checkBrand(c.check, req.GetBrand()), EmbedOrigins: checkEmbedOrigins(c.check, req.GetEmbedOrigins()),
	}
	link := &shinglev1.SetupLink{ExpireTime: timestamppb.New(expiry)}

	// As a dry run, so that whoever may not write is refused. A link's holder can have the domain checked.
	err := c.work.Write(true, func(tx *store.Tx) error {
		named, err := loadDomain(tx, name)
		if err != nil {
			return err
		}
		grant.Tenant, grant.Domains, link.Hostnames = named.GetTenant(), nil, nil
		for _, host := range hosts {
			d, err := domaindb.Get(tx, named.GetTenant(), host)
			if err != nil {
				return err
			}
			if !d.Serves() {
				c.check.Invalid("name", "%q only lends its certificate, so it has no site to set up", host)
			}
			grant.Domains = append(grant.Domains, &model.SetupGrant_Domain{Hostname: d.GetHostname(), Uid: d.GetMeta().GetUid()})
			link.Hostnames = append(link.Hostnames, d.GetHostname())
		}
		return c.check.Refusal()
	})
	switch {
	case err != nil:
		return nil, err
	case c.caller.Confined() && proto.Size(grant.GetBrand()) > 0:
		return nil, apierr.WrongRole.Errorf("a tenant's token cannot set brand, as the page is under the platform's name; leave it out")
	case c.Verifier == nil:
		return nil, apierr.ChecksOff.Errorf("this deployment does not check DNS, so a set-up page has no records to give; the operator turns that on with --cname-target or --edge-ips")
	case c.Setup.URL == "":
		return nil, apierr.SetupOff.Errorf("this deployment has no set-up page; the operator turns it on with --setup-addr and --setup-url")
	}
	token, err := setuppage.Token(c.Store.Keyring(), grant)
	link.Url = c.Setup.URL + "/" + token
	return link, err
}

// linkedHosts returns those that a link to host is for, with any apex first.
func linkedHosts(check *request.Checker, host hostname.Name, withWWW bool) []hostname.Name {
	if !withWWW || host.IsZero() {
		return []hostname.Name{host}
	}
	apex, apexErr := hostname.Parse(strings.TrimPrefix(host.String(), "www."))
	www, wwwErr := hostname.Parse("www." + apex.String())
	if errors.Join(apexErr, wwwErr) != nil || !dnscheck.IsApex(apex) {
		check.Invalid("with_www", "%q is neither an apex, such as example.com, nor the www of one", host)
	}
	return []hostname.Name{apex, www}
}

func linkLife(check *request.Checker, req *shinglev1.CreateSetupLinkRequest) time.Duration {
	ttl := req.GetTtl()
	if ttl != nil && (!ttl.IsValid() || ttl.AsDuration() < time.Minute || ttl.AsDuration() > maxLinkLife) {
		check.Invalid("ttl", "must be from a minute to %d days", maxLinkLife/(24*time.Hour))
	}
	return cmp.Or(ttl.AsDuration(), defaultLinkLife)
}

func checkBrand(check *request.Checker, b *shinglev1.Brand) *shinglev1.Brand {
	return &shinglev1.Brand{
		DisplayName: parsedIfSet(check, "brand.display_name", b.GetDisplayName(), setuppage.ParseName),
		LogoUrl:     parsedIfSet(check, "brand.logo_url", b.GetLogoUrl(), setuppage.ParseLogo),
		Color:       parsedIfSet(check, "brand.color", b.GetColor(), setuppage.ParseColor),
	}
}

func checkEmbedOrigins(check *request.Checker, texts []string) (origins []string) {
	if len(texts) > setuppage.MaxEmbedOrigins {
		check.Invalid("embed_origins", "has %d origins; the limit is %d", len(texts), setuppage.MaxEmbedOrigins)
		return nil
	}
	for i, text := range texts {
		if origin := parsedIfSet(check, fmt.Sprintf("embed_origins[%d]", i), text, setuppage.ParseOrigin); origin != "" {
			origins = append(origins, origin)
		}
	}
	return origins
}

func parsedIfSet(check *request.Checker, field, text string, parse func(string) (string, error)) string {
	if text == "" {
		return ""
	}
	parsed, err := parse(text)
	if err != nil {
		check.Invalid(field, "%v", err)
	}
	return parsed
}
