package siteconfig

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/site/policy"
)

const (
	// MaxPolicyBytes keeps a policy within one of etcd's values.
	MaxPolicyBytes = 1 << 20

	maxPage       = 64 << 10
	maxConcurrent = 1_000_000
	// maxRoutePolicies is low because such a route has its own copy of all the site's filters.
	maxRoutePolicies = 50
)

// A Setting is where a policy is to be set.
type Setting struct {
	Level policy.Level
	// Platform says that it is to be the platform's.
	Platform bool
	// inFile says that it is part of a site's configuration.
	inFile bool
}

// ValidatePolicy is [Validate] for a policy that stands by itself. It puts digests in place of passwords.
func ValidatePolicy(p *shinglev1.Policy, at Setting, origins origin.Policy) []Violation {
	var r report
	r.policy("", p, at, origins)
	if size := proto.Size(p); size > MaxPolicyBytes {
		r.add("", "is %d bytes when encoded; the limit is %d", size, MaxPolicyBytes)
	}
	return r
}

// Policies returns those of a site and its routes.
func Policies(c *shinglev1.SiteConfig) []*shinglev1.Policy {
	all := []*shinglev1.Policy{c.GetPolicy()}
	for _, route := range c.GetRoutes() {
		all = append(all, route.GetPolicy())
	}
	return slices.DeleteFunc(all, func(p *shinglev1.Policy) bool { return p == nil })
}

func (r *report) policies(c *shinglev1.SiteConfig, origins origin.Policy) {
	var lists [][]string
	for _, p := range Policies(c) {
		lists = append(lists, policy.Lists(p)...)
	}
	if policy.ExceedCIDRs(maxRanges, lists...) {
		r.add("", "has more than the limit of %d CIDR ranges in all its policies", maxRanges)
		return
	}
	r.policy("policy.", c.GetPolicy(), Setting{Level: policy.Site, inFile: true}, origins)
	n := 0
	for i, route := range c.GetRoutes()[:min(len(c.GetRoutes()), maxRoutes)] {
		if route.GetPolicy() != nil {
			r.policy(atIndex("routes", i)+".policy.", route.GetPolicy(), Setting{Level: policy.Route, inFile: true}, origins)
			n++
		}
	}
	if n > maxRoutePolicies {
		r.add("routes", "has %d routes with a policy; the limit is %d", n, maxRoutePolicies)
	}
}

// policy takes the path of p with its final dot.
func (r *report) policy(path string, p *shinglev1.Policy, at Setting, origins origin.Policy) {
	if p == nil {
		return
	}
	r.access(path, p, origins)
	r.cors(path+"cors", p.GetCors())
	r.rateLimit(path+"rate_limit", p.GetRateLimit())
	r.pages(path+"pages", p.GetPages(), at)
	if p.MaxBody = strings.TrimSpace(p.GetMaxBody()); p.GetMaxBody() != "" {
		_, err := policy.ParseSize(p.GetMaxBody())
		r.refuse(path+"max_body", err)
	}
	switch n := p.GetMaxConcurrentRequests(); {
	case n < 0 || n > maxConcurrent:
		r.add(path+"max_concurrent_requests", "is %d; it must be from 1 to %d", n, maxConcurrent)
	case n > 0 && at.Level > policy.Tenant:
		r.add(path+"max_concurrent_requests", "counts all of a tenant's requests to an origin, so set it on the tenant or the deployment")
	}
	if len(p.GetMaintenanceExcept()) > 0 && p.Maintenance == nil {
		r.add(path+"maintenance_except", "is only for this policy's own maintenance; set that to true or false")
	}
	if p.PlainHttp != nil && at.Level == policy.Route {
		r.add(path+"plain_http", "holds for a whole hostname, so set it on the domain or the site")
	}
}

func (r *report) rateLimit(field string, limit *shinglev1.RateLimit) {
	rates := 0
	for _, scope := range policy.Scopes {
		if text := scope.In(limit); text != "" {
			_, err := policy.ParseRate(text)
			r.refuse(field+"."+string(scope), err)
			rates++
		}
	}
	if limit != nil && rates == 0 {
		r.add(field, "has no rate; set per_ip, per_hostname, per_tenant or total")
	}
}

func (r *report) pages(field string, pages map[string]string, at Setting) {
	if !r.fits(field, len(pages), len(policy.PageKeys)) {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(pages)) {
		switch field := atKey(field, key); {
		case !slices.Contains(policy.PageKeys, key):
			r.add(field, "is no answer that Envoy gives by itself; the pages are %s", strings.Join(policy.PageKeys, ", "))
		case strings.TrimSpace(pages[key]) == "":
			r.add(field, "is empty; give its HTML, or remove it")
		case len(pages[key]) > maxPage:
			r.add(field, "is %d bytes long; the limit is %d", len(pages[key]), maxPage)
		case key == policy.Suspended && (!at.Platform || at.Level == policy.Site):
			r.add(field, "is only for the platform's policy of a tenant, a domain or the deployment")
		case key == policy.Pending && at.inFile:
			r.add(field, "is shown before any site is loaded, so a site's configuration cannot hold it; set it with `shingle policy put`")
		}
	}
}
