package siteconfig

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/site/policy"
	"github.com/shingle-proxy/shingle/internal/site/secrets"
)

const (
	maxRanges        = 20_000
	maxCountries     = 300
	maxPasswords     = 100
	maxPassword      = 256
	maxCopiedHeaders = 16

	// DefaultAuthTimeout is how long a forward authentication may take if it does not say.
	DefaultAuthTimeout = 5 * time.Second
	maxAuthTimeout     = 30 * time.Second
)

// access checks who may come in, given the path of p with its final dot.
func (r *report) access(path string, p *shinglev1.Policy, origins origin.Policy) {
	r.ranges(path+"allow_ips", p.GetAllowIps())
	r.ranges(path+"deny_ips", p.GetDenyIps())
	r.ranges(path+"maintenance_except", p.GetMaintenanceExcept())
	r.countries(path+"allow_countries", p.GetAllowCountries())
	r.countries(path+"deny_countries", p.GetDenyCountries())
	r.passwords(path+"passwords", p.GetPasswords())
	r.forwardAuth(path+"forward_auth", p.GetForwardAuth(), origins)
}

func (r *report) ranges(field string, list []string) {
	if len(list) == 0 || !r.fits(field, len(list), maxRanges) {
		return
	}
	for i := range list {
		list[i] = strings.TrimSpace(list[i])
		if _, err := policy.ParseRange(list[i]); err != nil {
			r.add(atIndex(field, i), "%.64q %v", list[i], err)
		}
	}
	if policy.ExceedCIDRs(maxRanges, list) {
		r.add(field, "comes to more than the limit of %d CIDR ranges", maxRanges)
	}
}

// ParseCountry returns an ISO 3166 code as a MaxMind database spells it. A code that has been
// replaced or is only reserved, such as UK, would match no visitor.
func ParseCountry(text string) (code string, ok bool) {
	code = strings.ToUpper(strings.TrimSpace(text))
	region, err := language.ParseRegion(code)
	known := err == nil && len(code) == 2 && region.IsCountry() && region.Canonicalize().String() == code && region.ISO3() != "ZZZ"
	return code, known || code == policy.UnknownCountry
}

func (r *report) countries(field string, list []string) {
	if !r.fits(field, len(list), maxCountries) {
		return
	}
	for i, text := range list {
		var ok bool
		if list[i], ok = ParseCountry(text); !ok {
			r.add(atIndex(field, i), `%.64q is not a country's ISO 3166 code of two letters, such as "DE", or "GB" for the United Kingdom`, text)
		}
	}
}

var (
	// Envoy reads users from lines of "name:digest", where "#" starts a comment.
	userName  = regexp.MustCompile(`^[^\pC\pZ:#][^\pC\pZ:]{0,63}$`)
	otherHash = regexp.MustCompile(`^(\$(2[aby]|apr1|1|5|6|argon2i?d?)\$|\{S?SHA\d*\})`)
)

// passwords quotes none of them.
func (r *report) passwords(field string, passwords map[string]string) {
	if !r.fits(field, len(passwords), maxPasswords) {
		return
	}
	for _, user := range slices.Sorted(maps.Keys(passwords)) {
		switch field, password := atKey(field, user), passwords[user]; {
		case !userName.MatchString(user):
			r.add(field, `a user's name must have from 1 to 64 characters, with no space or ":", and not start with "#"`)
		case password == "":
			r.add(field, "the password is empty")
		case policy.IsDigest(password), secrets.IsReference(password):
		case otherHash.MatchString(password):
			r.add(field, "is a hash that Envoy cannot check; give the password itself, or its digest from `htpasswd -s`")
		default:
			r.line(field, password, maxPassword)
			passwords[user] = policy.Digest(password)
		}
	}
}

func (r *report) forwardAuth(field string, auth *shinglev1.ForwardAuth, origins origin.Policy) {
	if auth == nil {
		return
	}
	auth.Url = strings.TrimSpace(auth.GetUrl())
	e, target, err := origin.ParseTarget(auth.GetUrl())
	if err == nil {
		err = origins.Check(e)
	}
	if r.refuse(field+".url", err); err == nil {
		r.urlText(field+".url", target)
	}
	if err == nil && !e.TLS && auth.GetCaPem() != "" {
		r.add(field+".ca_pem", `is only for an https URL; remove it, or start the URL with "https://"`)
	}
	auth.CaPem = r.roots(field+".ca_pem", auth.GetCaPem())
	r.duration(field+".timeout", auth.GetTimeout(), time.Millisecond, maxAuthTimeout)
	if r.fits(field+".copy_headers", len(auth.GetCopyHeaders()), maxCopiedHeaders) {
		for i, name := range auth.GetCopyHeaders() {
			auth.CopyHeaders[i] = r.identityHeader(atIndex(field+".copy_headers", i), name)
		}
	}
}

// identityHeader is [report.headerName], but takes the names that oauth2-proxy and its like use.
func (r *report) identityHeader(field, name string) string {
	lower := strings.ToLower(name)
	if !slices.Contains([]string{"x-forwarded-user", "x-forwarded-email", "x-forwarded-groups"}, lower) {
		lower, _ = r.headerName(field, name)
	}
	return lower
}
