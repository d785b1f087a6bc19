package request

import (
	"cmp"
	"crypto/sha256"
	"net/netip"
	"strings"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/envoy/routing"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/model/quota"
	"github.com/shingle-proxy/shingle/internal/site/policy"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

const maxRequestID = 128

// CreateRequest is a request that can be made safe to repeat.
type CreateRequest interface {
	proto.Message
	GetValidateOnly() bool
	GetRequestId() string
}

// Digest returns what tells a repeat of the request at path from any other, or nil
// if it has no request id.
func (c *Checker) Digest(path string, req CreateRequest) []byte {
	if req.GetRequestId() == "" {
		return nil
	}
	c.Text(apierr.Join(path, "request_id"), req.GetRequestId(), maxRequestID)
	m := proto.Clone(req).ProtoReflect()
	m.Clear(m.Descriptor().Fields().ByName("validate_only"))
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(m.Interface())
	if err != nil {
		panic(err) // Admit has already refused any request that cannot be encoded
	}
	sum := sha256.Sum256(encoded)
	return sum[:16]
}

// Change reads a change token, which anyone could have made up. A domain's is
// open to all: it names no tenant, and outlives the claim that it came from.
func (c *Checker) Change(token string) model.Change {
	change, err := model.ParseChange(token)
	var ok bool
	switch key := change.Key; key.Kind {
	case model.KindTenant, model.KindSite:
		tenant, site, isSite := strings.Cut(key.ID, "/")
		ok = model.ValidID(tenant) && isSite == (key.Kind == model.KindSite) && (!isSite || model.ValidID(site))
		c.reach(tenant)
	case model.KindDeployment:
		ok = key == model.DeploymentKey
		c.ReachDeployment()
	case model.KindDomain:
		host, _ := hostname.Parse(key.ID)
		ok = host.String() == key.ID
	}
	if err != nil || !ok {
		c.Invalid("change_token", "must be the change_token of a tenant, site or domain, as this API returned it")
	}
	return change
}

// Quota returns a tenant's own limits as they are stored.
func (c *Checker) Quota(path string, q *shinglev1.Quota) *shinglev1.Quota {
	for _, l := range quota.Limits() {
		if n, ok := l.In(q); ok && n < l.Least() && n != quota.Unlimited {
			c.Invalid(apierr.Join(path, l.Field()), "must be at least %d, or -1 for no limit, or unset for the deployment's", l.Least())
		}
	}
	if proto.Size(q) == 0 {
		return nil
	}
	return q
}

// Redirect checks the redirect of host, and normalises it in place.
func (c *Checker) Redirect(host hostname.Name, path string, r *shinglev1.DomainRedirect) {
	for _, v := range siteconfig.ValidateRedirect(r) {
		c.Invalid(apierr.Join(path, v.Field), "%s", v.Description)
	}
	if !host.IsZero() && r.GetHostname() == host.String() {
		c.Invalid(path+".hostname", "is the domain itself, so visitors would go round for ever; give another name")
	}
}

const maxOriginRanges = 16

// Ranges returns address ranges in their usual spelling.
func (c *Checker) Ranges(field string, texts []string) (ranges []string) {
	if len(texts) > maxOriginRanges {
		c.Invalid(field, "has %d entries; the limit is %d", len(texts), maxOriginRanges)
		return nil
	}
	for i, text := range texts {
		switch r, err := netip.ParsePrefix(strings.TrimSpace(text)); {
		case err != nil:
			c.Invalid(apierr.AtIndex(field, i), `must be an address range, such as "10.0.0.0/8", or "10.1.2.3/32" for one address`)
		case r.Addr().Is4In6():
			c.Invalid(apierr.AtIndex(field, i), "is IPv4 written as IPv6, and would match no origin; write it as IPv4")
		case r != r.Masked():
			c.Invalid(apierr.AtIndex(field, i), "has bits set past its length; write %q for the range, or %q for the address", r.Masked(), netip.PrefixFrom(r.Addr(), r.Addr().BitLen()))
		default:
			ranges = append(ranges, r.String())
		}
	}
	return ranges
}

// Visit reads the request of a visitor that is to be explained.
func (c *Checker) Visit(req *shinglev1.ExplainUrlRequest) (r routing.Request) {
	var err error
	r.URL, err = routing.ParseURL(req.GetUrl())
	if err != nil {
		c.Invalid("url", "%v", err)
	}
	r.Method, err = routing.ParseMethod(req.GetMethod())
	if err != nil {
		c.Invalid("method", "%v", err)
	}
	r.Headers, err = routing.ParseHeaders(req.GetHeaders())
	if err != nil {
		c.Invalid("headers", "%v", err)
	}
	client, err := netip.ParseAddr(strings.TrimSpace(req.GetClientIp()))
	if r.Client = client.Unmap(); err != nil && req.GetClientIp() != "" {
		c.Invalid("client_ip", "must be an IPv4 or IPv6 address")
	}
	var known bool
	if r.Country, known = siteconfig.ParseCountry(cmp.Or(req.GetCountry(), policy.UnknownCountry)); !known {
		c.Invalid("country", `must be an ISO 3166 code of two letters, such as "DE"`)
	}
	return r
}
