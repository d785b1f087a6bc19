package siteconfig

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/origin"
)

const maxOrigins = 16

var originName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,63}$`)

func (r *report) origins(origins map[string]*shinglev1.Origin, policy origin.Policy) {
	if len(origins) == 0 {
		r.add("origins", "is empty; a site needs at least one origin")
	}
	if !r.fits("origins", len(origins), maxOrigins) {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(origins)) {
		field := atKey("origins", name)
		if !originName.MatchString(name) {
			r.add(field, `an origin's name must have from 1 to 63 letters, digits, "_", "." and "-"`)
		}
		r.origin(field, origins[name], policy)
	}
}

func (r *report) origin(field string, o *shinglev1.Origin, policy origin.Policy) {
	endpoint, err := origin.ParseURL(o.GetUrl())
	if err == nil {
		o.Url = strings.TrimSpace(o.GetUrl())
		err = policy.Check(endpoint)
	}
	if err != nil {
		r.add(field+".url", "%v", err)
	}
	switch {
	case o.GetTls() == nil:
	case err == nil && !endpoint.TLS:
		r.add(field+".tls", `is only for https origins; remove it, or start the URL with "https://"`)
	default:
		r.tls(field+".tls", o.GetTls())
	}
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
