package siteconfig

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/site/origin"
)

const (
	maxOrigins = 16
	// Each URL may cost a DNS lookup, and in Envoy a copy of the trusted roots.
	maxOriginURLs = 8
	maxSiteURLs   = 32
)

var originName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,63}$`)

func (r *report) origins(origins map[string]*shinglev1.Origin, policy origin.Policy) {
	if !r.fits("origins", len(origins), maxOrigins) {
		return
	}
	urls := 0
	for _, name := range slices.Sorted(maps.Keys(origins)) {
		field := atKey("origins", name)
		if !originName.MatchString(name) {
			r.add(field, `an origin's name must have from 1 to 63 letters, digits, "_", "." and "-"`)
		}
		urls += r.origin(field, origins[name], policy)
	}
	if urls > maxSiteURLs {
		r.add("origins", "have %d URLs in all; the limit is %d", urls, maxSiteURLs)
	}
}

// origin returns how many of o's URLs are good.
func (r *report) origin(field string, o *shinglev1.Origin, policy origin.Policy) (urls int) {
	var endpoints []origin.Endpoint
	url := func(field, text string) string {
		e, err := origin.ParseURL(text)
		if err == nil {
			err = policy.Check(e)
		}
		switch {
		case err != nil:
			r.add(field, "%v", err)
		case slices.Contains(endpoints, e):
			r.add(field, "is given twice in this origin; keep one")
		case len(endpoints) > 0 && e.TLS != endpoints[0].TLS:
			r.add(field, "has another scheme than the origin's first URL; use http for all or https for all")
		default:
			endpoints = append(endpoints, e)
		}
		return strings.TrimSpace(text)
	}
	list := func(field string, urls []string) {
		if r.fits(field, len(urls), maxOriginURLs) {
			for i, text := range urls {
				urls[i] = url(atIndex(field, i), text)
			}
		}
	}
	switch {
	case o.GetUrl() != "" && len(o.GetUrls()) > 0:
		r.add(field, "sets both url and urls; list them all in urls")
	case len(o.GetUrls()) > 0:
		list(field+".urls", o.GetUrls())
	case o.GetUrl() == "":
		r.add(field+".url", `is missing; give one that starts with "http://" or "https://"`)
	default:
		o.Url = url(field+".url", o.GetUrl())
	}
	list(field+".backup_urls", o.GetBackupUrls())

	if _, known := shinglev1.Origin_Protocol_name[int32(o.GetProtocol())]; !known {
		r.add(field+".protocol", "is %d; it must be HTTP1 or HTTP2", o.GetProtocol())
	}
	switch {
	case o.GetTls() == nil:
	case len(endpoints) > 0 && !endpoints[0].TLS:
		r.add(field+".tls", `is only for https origins; remove it, or start the URL with "https://"`)
	default:
		r.tls(field+".tls", o.GetTls())
	}
	return len(endpoints)
}

func (r *report) tls(field string, tls *shinglev1.OriginTls) {
	if name := tls.GetServerName(); name != "" {
		if err := origin.CheckName(name); err != nil {
			r.add(field+".server_name", "%v", err)
		} else {
			// Neither SNI nor a certificate spells a name with its final dot.
			tls.ServerName = strings.ToLower(strings.TrimSuffix(name, "."))
		}
	}
	if pem := tls.GetCaPem(); pem != "" {
		if roots, err := certs.ParseRoots([]byte(pem)); err != nil {
			r.add(field+".ca_pem", "%v", err)
		} else {
			tls.CaPem = string(roots)
		}
	}
}
