package siteconfig

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

const (
	day  = 24 * time.Hour
	year = 365 * day

	// DefaultHSTSAge is how long browsers remember HSTS that does not say.
	DefaultHSTSAge = year
	maxHSTSAge     = 10 * year
)

var redirectStatuses = []int32{
	http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect,
}

// ValidateRedirect is [Validate] for a domain's redirect. Whether that leads back to
// the domain is for the caller to check.
func ValidateRedirect(d *shinglev1.DomainRedirect) []Violation {
	var r report
	if name, ok := r.hostname("hostname", d.GetHostname()); ok {
		d.Hostname = name
	}
	r.refuse("status", CheckRedirectStatus(d.GetStatus()))
	r.hsts("hsts", d.GetHsts())
	return r
}

func (r *report) redirect(field string, to *shinglev1.Redirect, match *shinglev1.RouteMatch) {
	r.refuse(field+".status", CheckRedirectStatus(to.GetStatus()))
	switch parts := to.GetHostname() != "" || to.GetPath() != "" || to.GetPrefix() != "" || to.GetDropQuery(); {
	case to.GetUrl() != "" && parts:
		r.add(field+".url", "is the whole target; remove it, or else hostname, path, prefix and drop_query")
	case to.GetUrl() != "":
		r.target(field+".url", to.GetUrl(), match)
	case !parts:
		r.add(field, "leads back to the same URL; set url, hostname, path or prefix")
	}
	if to.GetHostname() != "" {
		to.Hostname, _ = r.hostname(field+".hostname", to.GetHostname())
	}
	r.newPath(field, to, match)
}

func (r *report) target(field, target string, match *shinglev1.RouteMatch) {
	if !r.urlText(field, target) {
		return
	}
	before, path, after := SplitTarget(target)
	r.captures(field, path, match)
	r.noCaptures(field, before+" "+after, "put it in the URL's path")
	u, err := url.Parse(target)
	switch {
	case err != nil:
		r.add(field, `is not a valid URL; check its host and port, and write "%%" as "%%25"`)
	case u.User != nil:
		r.add(field, "must not hold a user name or password")
	case (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "":
	case !strings.HasPrefix(target, "/") || strings.HasPrefix(target, "//"):
		r.add(field, `must start with "https://" or "http://" and a host, or with one "/"`)
	}
}

// hostname returns text in its normal form, if it is one exact name.
func (r *report) hostname(field, text string) (_ string, ok bool) {
	name, err := hostname.Parse(text)
	switch {
	case err != nil:
		r.add(field, "%v", err)
	case name.IsWildcard():
		r.add(field, "is a wildcard; a redirect needs one exact name")
	default:
		return name.String(), true
	}
	return text, false
}

// CheckRedirectStatus refuses a status that is set, and is not a redirect's.
func CheckRedirectStatus(status int32) error {
	if status != 0 && !slices.Contains(redirectStatuses, status) {
		return fmt.Errorf("is %d; it must be 301, 302, 303, 307 or 308", status)
	}
	return nil
}

func (r *report) hsts(field string, h *shinglev1.Hsts) {
	age := h.GetMaxAge()
	if r.duration(field+".max_age", age, 0, maxHSTSAge) && age.GetNanos() != 0 {
		r.add(field+".max_age", "must be a whole number of seconds")
	}
	if h.GetPreload() && (!h.GetIncludeSubdomains() || age != nil && age.AsDuration() < year) {
		r.add(field+".preload", "needs include_subdomains and a max_age of at least 365d, or browsers will not list the name")
	}
}
