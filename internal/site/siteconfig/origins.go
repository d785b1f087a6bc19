package siteconfig

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/origin"
)

const (
	maxOrigins = 16
	// Each URL may cost a DNS lookup, and in Envoy a copy of the trusted roots.
	maxOriginURLs = 8
	maxSiteURLs   = 32
	maxRegions    = 8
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
		case origin.PathOf(text) != origin.BasePath(o):
			r.add(field, "has another path than the origin's first URL; give them all the same")
		case origin.PathOf(text) != "" && !r.basePath(field, origin.PathOf(text)):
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
	case len(o.GetRegions()) > 0 && (o.GetUrl() != "" || len(o.GetUrls()) > 0):
		r.add(field, "sets regions beside url or urls; put each URL in a region, or in backup_urls")
	case len(o.GetRegions()) > 0:
		r.regions(field+".regions", o.GetRegions(), list)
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
	r.secretHeader(field+".secret_header", o.GetSecretHeader())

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
	tls.CaPem = r.roots(field+".ca_pem", tls.GetCaPem())
	if tls.GetClientCertificatePem()+tls.GetClientKeyPem() == "" {
		return
	}
	bundle, err := certs.ParseClient([]byte(tls.GetClientCertificatePem()), []byte(tls.GetClientKeyPem()), time.Now())
	if bad, ok := errors.AsType[*certs.Error](err); !ok {
		// A key that came in the certificate's file must not be stored or shown as part of it.
		tls.ClientCertificatePem, tls.ClientKeyPem = string(bundle.ChainPEM()), string(bundle.KeyPEM())
	} else if bad.Part == certs.PartKey {
		r.add(field+".client_key_pem", "%s", bad.Reason)
	} else {
		r.add(field+".client_certificate_pem", "%s", bad.Reason)
	}
}

// roots returns a bundle of CA certificates as clean PEM.
func (r *report) roots(field, pem string) string {
	if pem == "" {
		return ""
	}
	roots, err := certs.ParseRoots([]byte(pem))
	if r.refuse(field, err); err != nil {
		return pem
	}
	return string(roots)
}

func (r *report) basePath(field, path string) (ok bool) {
	if badEscape.MatchString(path) {
		r.add(field, `has a "%%" without two hex digits, which servers refuse; write it as "%%25"`)
		return false
	}
	return r.path(field, path+"/")
}

// regions leaves their URLs to list.
func (r *report) regions(field string, regions []*shinglev1.OriginRegion, list func(field string, urls []string)) {
	if !r.fits(field, len(regions), maxRegions) {
		return
	}
	for i, region := range regions {
		field := atIndex(field, i)
		region.Name = strings.ToLower(strings.TrimSpace(region.GetName()))
		switch {
		case !model.ValidID(region.GetName()):
			r.add(field+".name", `must have up to 63 letters, digits and inner hyphens, such as "eu-west"`)
		case slices.ContainsFunc(regions[:i], func(earlier *shinglev1.OriginRegion) bool { return earlier.GetName() == region.GetName() }):
			r.add(field+".name", "is given twice; list a region's URLs together")
		case len(region.GetUrls()) == 0:
			r.add(field+".urls", "is empty; give the region a URL, or remove it")
		}
		list(field+".urls", region.GetUrls())
	}
}

func (r *report) secretHeader(field string, h *shinglev1.SecretHeader) {
	if h == nil {
		return
	}
	h.Name, _ = r.headerName(field+".name", h.GetName())
	h.Value = strings.TrimSpace(h.GetValue())
	if r.line(field+".value", h.GetValue(), maxMatchValue); h.GetValue() == "" {
		r.add(field+".value", "is empty; give a long random text")
	}
}
