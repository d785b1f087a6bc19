// Package origin knows where the servers behind a site are: their URLs, which
// addresses they may have, and what their names resolve to.
package origin

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

const maxURL = 300

// An Endpoint is what an origin's URL says.
type Endpoint struct {
	TLS bool
	// Exactly one of Name and Addr is set. Name is in lower case, and keeps its
	// final dot, which tells the resolver to skip its search list.
	Name string
	Addr netip.Addr
	Port uint16
}

// Host returns whichever of the name and the address is set.
func (e Endpoint) Host() string {
	if e.Name != "" {
		return e.Name
	}
	return e.Addr.String()
}

// Authority returns the Host header of a request for the endpoint's own URL.
func (e Endpoint) Authority() string {
	authority := net.JoinHostPort(strings.TrimSuffix(e.Host(), "."), strconv.Itoa(int(e.Port)))
	if e.TLS {
		return strings.TrimSuffix(authority, ":443")
	}
	return strings.TrimSuffix(authority, ":80")
}

// URL returns the endpoint's own, with no path.
func (e Endpoint) URL() string {
	scheme := "http://"
	if e.TLS {
		scheme = "https://"
	}
	return scheme + net.JoinHostPort(e.Host(), strconv.Itoa(int(e.Port)))
}

// Endpoints returns those of all a site's origins, backups included, in no set order
// and less any whose URL is bad.
func Endpoints(config *shinglev1.SiteConfig) (endpoints []Endpoint) {
	for _, o := range config.GetOrigins() {
		primary, backup := Tiers(o)
		endpoints = append(append(endpoints, primary...), backup...)
	}
	return endpoints
}

// Tiers returns an origin's endpoints, less any whose URL is bad.
func Tiers(o *shinglev1.Origin) (primary, backup []Endpoint) {
	parse := func(urls []string) (endpoints []Endpoint) {
		for _, text := range urls {
			if e, err := ParseURL(text); err == nil {
				endpoints = append(endpoints, e)
			}
		}
		return endpoints
	}
	return parse(URLs(o)), parse(o.GetBackupUrls())
}

// URLs returns an origin's URLs, those of every region included, but for its backups.
func URLs(o *shinglev1.Origin) []string {
	if o.GetUrl() != "" {
		return []string{o.GetUrl()}
	}
	urls := slices.Clone(o.GetUrls())
	for _, region := range o.GetRegions() {
		urls = append(urls, region.GetUrls()...)
	}
	return urls
}

// BasePath returns the [PathOf] of an origin's URLs.
func BasePath(o *shinglev1.Origin) string {
	if urls := URLs(o); len(urls) > 0 {
		return PathOf(urls[0])
	}
	return ""
}

// PathOf returns the path of an origin's URL as it is spelled, with no final slash.
func PathOf(url string) string { return strings.TrimRight(targetOf(url), "/") }

var authorityEnd = regexp.MustCompile(`(?s)^[^/]*//[^/?#]*`)

func targetOf(url string) string { return authorityEnd.ReplaceAllString(strings.TrimSpace(url), "") }

// ParseURL parses "http://HOST[:PORT][/PATH]" or "https://HOST[:PORT][/PATH]". Its errors do
// not repeat the URL, which may hold a password.
func ParseURL(text string) (Endpoint, error) {
	e, err := parseEndpoint(text)
	if err == nil && strings.ContainsAny(text, "?#") {
		return Endpoint{}, errors.New(`the URL must have no "?" or "#": a request keeps its own query`)
	}
	return e, err
}

// ParseTarget is [ParseURL] for a URL that is asked for as it is. It also returns its path and query.
func ParseTarget(text string) (e Endpoint, target string, err error) {
	e, err = parseEndpoint(text)
	if err == nil && strings.Contains(text, "#") {
		err = errors.New(`the URL must have no "#"`)
	}
	return e, "/" + strings.TrimPrefix(targetOf(text), "/"), err
}

func parseEndpoint(text string) (Endpoint, error) {
	text = strings.TrimSpace(text)
	if len(text) > maxURL {
		return Endpoint{}, fmt.Errorf("the URL is longer than %d bytes", maxURL)
	}
	var e Endpoint
	switch scheme, _, ok := strings.Cut(strings.ToLower(text), "://"); {
	case ok && scheme == "http":
		e.Port = 80
	case ok && scheme == "https":
		e.TLS, e.Port = true, 443
	default:
		return Endpoint{}, errors.New(`the URL must start with "http://" or "https://"`)
	}
	u, err := url.Parse(authorityEnd.FindString(text))
	switch {
	case err != nil:
		return Endpoint{}, errors.New("the URL's host or port is malformed")
	case u.User != nil:
		return Endpoint{}, errors.New("the URL must not hold a user name or password")
	}
	if u.Port() != "" {
		port, err := strconv.ParseUint(u.Port(), 10, 16)
		if err != nil || port == 0 {
			return Endpoint{}, errors.New("the port must be from 1 to 65535")
		}
		e.Port = uint16(port)
	}
	if addr, err := netip.ParseAddr(u.Hostname()); err == nil {
		if addr.Zone() != "" || addr.Is6() && !strings.HasPrefix(u.Host, "[") {
			return Endpoint{}, errors.New("an IPv6 address goes in brackets, with no zone")
		}
		e.Addr = addr.Unmap()
		return e, nil
	}
	e.Name = strings.ToLower(u.Hostname())
	if err := CheckName(e.Name); err != nil {
		return Endpoint{}, err
	}
	return e, nil
}

// CheckName reports whether name can be an origin's DNS name or TLS server name.
// Unlike a domain it may be a single label, as a service's name often is.
func CheckName(name string) error {
	name = strings.TrimSuffix(name, ".")
	if name == "" || len(name) > 253 {
		return errors.New("the host must have from 1 to 253 characters")
	}
	labels := strings.Split(strings.ToLower(name), ".")
	for _, label := range labels {
		if label == "" || len(label) > 63 {
			return errors.New("each label of the host must have from 1 to 63 characters")
		}
		if strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return errors.New(`the host may hold only ASCII letters, digits, "-", "_" and "."; write an international name in its "xn--" form`)
		}
	}
	if isNumber(labels[len(labels)-1]) {
		return errors.New("the host is neither a name nor an IP address in its usual form")
	}
	return nil
}

// isNumber reports whether the C resolver would take label for part of an IPv4 address.
func isNumber(label string) bool {
	if digits, hex := strings.CutPrefix(label, "0x"); hex {
		return strings.Trim(digits, "0123456789abcdef") == ""
	}
	return strings.Trim(label, "0123456789") == ""
}
