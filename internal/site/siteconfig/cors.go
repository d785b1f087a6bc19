package siteconfig

import (
	"regexp"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

const maxCORSEntries = 50

// webOrigin is an Origin header, or one with "*." ahead of its host.
var webOrigin = regexp.MustCompile(`^[a-z][a-z0-9+.-]{0,30}://(\*\.)?[a-z0-9_.-]{1,253}(:\d{1,5})?$`)

func (r *report) cors(field string, c *shinglev1.Cors) {
	if c == nil {
		return
	}
	if len(c.GetAllowOrigins()) == 0 {
		r.add(field+".allow_origins", `is empty; give at least one, such as "https://app.example.com"`)
	}
	r.corsList(field+".allow_origins", c.GetAllowOrigins(), func(field, text string) string {
		text = strings.TrimSuffix(strings.ToLower(text), "/")
		switch {
		case text == "*" && c.GetAllowCredentials():
			r.add(field, `is "*", which with allow_credentials would let every site act as your visitors; list the origins`)
		case text != "*" && !webOrigin.MatchString(text):
			r.add(field, `must be a scheme and an ASCII host with no path, such as "https://app.example.com" or "https://*.example.com", or "*"`)
		case strings.HasPrefix(text, "https:"): // browsers leave out a scheme's own port
			return strings.TrimSuffix(text, ":443")
		case strings.HasPrefix(text, "http:"):
			return strings.TrimSuffix(text, ":80")
		}
		return text
	})
	r.corsList(field+".allow_methods", c.GetAllowMethods(), func(field, text string) string {
		if text != "*" && !method.MatchString(text) {
			r.add(field, `must be one method, such as PUT, or "*"`)
		}
		return strings.ToUpper(text)
	})
	header := func(field, text string) string {
		r.token(field, text)
		return strings.ToLower(text)
	}
	r.corsList(field+".allow_headers", c.GetAllowHeaders(), header)
	r.corsList(field+".expose_headers", c.GetExposeHeaders(), header)
	r.duration(field+".max_age", c.GetMaxAge(), 0, year)
}

func (r *report) corsList(field string, list []string, normalise func(field, text string) string) {
	if r.fits(field, len(list), maxCORSEntries) {
		for i, text := range list {
			list[i] = normalise(atIndex(field, i), strings.TrimSpace(text))
		}
	}
}
