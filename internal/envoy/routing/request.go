// Package routing works out what Envoy does with a request for a site, without asking it.
// It follows what package render has Envoy do, and a test in package e2e holds the two
// together.
package routing

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

const (
	maxURL         = 8 << 10
	maxHeaders     = 512
	maxHeaderBytes = 64 << 10
)

// A Request is one that a visitor sends.
type Request struct {
	URL
	Method string
	// Headers is by names in lower case.
	Headers map[string]string
	// Client is the visitor's address, or zero for one that no list has.
	Client  netip.Addr
	Country string
}

// A URL is as a browser sends it.
type URL struct {
	// Plain says that the scheme is http.
	Plain bool
	Host  hostname.Name
	// Port has its colon, and is empty for the scheme's own. Query has its question mark.
	Port, Path, Query string
}

func (u URL) String() string {
	scheme := "https://"
	if u.Plain {
		scheme = "http://"
	}
	return scheme + u.Host.String() + u.Port + u.Path + u.Query
}

// Secure returns u with the scheme https, and so without a port that is for http.
func (u URL) Secure() URL {
	if u.Plain {
		u.Plain, u.Port = false, ""
	}
	return u
}

// urlParts finds the scheme, host, port, path and query. Package url would refuse some that
// browsers send, such as "/100%", and respell others.
var urlParts = regexp.MustCompile(`^(?s)(?:([A-Za-z][A-Za-z0-9+.-]*)://|//)?(?:[^/\\?#]*@)?([^/\\?#]*?)(?::(\d*))?(?:[/\\]([^?#]*))?(\?[^#]*)?(?:#.*)?$`)

// ParseURL reads a URL as a person would paste it. Its errors are fit to show to them.
func ParseURL(text string) (u URL, err error) {
	text = strings.TrimSpace(text)
	if len(text) > maxURL {
		return u, fmt.Errorf("is %d bytes long; the limit is %d", len(text), maxURL)
	}
	parts := urlParts.FindStringSubmatch(text)
	if parts == nil || parts[2] == "" {
		return u, errors.New(`has no hostname; give a URL such as "https://shop.example.com/cart"`)
	}
	ownPort := uint64(443)
	switch strings.ToLower(parts[1]) {
	case "http", "ws":
		u.Plain, ownPort = true, 80
	case "https", "wss", "":
	default:
		return u, errors.New("must start with https:// or http://, or have no scheme")
	}
	u.Host, err = hostname.Parse(parts[2])
	if err != nil {
		return u, err
	}
	if u.Host.IsWildcard() {
		return u, fmt.Errorf("has a wildcard, which no request does; give a name beneath it, such as %q", "www"+u.Host.String()[1:])
	}
	if parts[3] != "" {
		port, err := strconv.ParseUint(parts[3], 10, 16)
		if err != nil || port == 0 {
			return u, errors.New("must have a port from 1 to 65535, or none")
		}
		if port != ownPort {
			u.Port = fmt.Sprint(":", port)
		}
	}
	u.Path, u.Query = "/"+escape(parts[4], ""), escape(parts[5], "")
	return u, nil
}

// escape percent-encodes the bytes that no request line can hold, and those in also.
func escape(text, also string) string {
	var out strings.Builder
	for _, c := range []byte(text) {
		if c <= ' ' || c > '~' || strings.IndexByte(also, c) >= 0 {
			fmt.Fprintf(&out, "%%%02X", c)
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}

var method = regexp.MustCompile(`^[A-Z-]{1,20}$`)

// ParseMethod reads a method in either case. It is GET if text is empty.
func ParseMethod(text string) (string, error) {
	text = cmp.Or(strings.ToUpper(text), http.MethodGet)
	if !method.MatchString(text) || text == http.MethodConnect {
		return "", errors.New("must be one method, such as GET, of up to 20 letters and hyphens, and not CONNECT")
	}
	return text, nil
}

// ParseHeaders returns headers as a [Request] has them. Its errors quote no value, as
// one may be a visitor's secret.
func ParseHeaders(given map[string]string) (map[string]string, error) {
	if len(given) > maxHeaders {
		return nil, fmt.Errorf("has %d entries; the limit is %d", len(given), maxHeaders)
	}
	headers, size := make(map[string]string), 0
	for spelling, value := range given {
		name := strings.ToLower(spelling)
		_, repeated := headers[name]
		size += len(name) + len(value)
		switch {
		case size > maxHeaderBytes:
			return nil, fmt.Errorf("is over the limit of %d bytes", maxHeaderBytes)
		case !httpguts.ValidHeaderFieldName(spelling):
			return nil, fmt.Errorf("%.64q cannot be a header's name", spelling)
		case !httpguts.ValidHeaderFieldValue(value):
			return nil, fmt.Errorf("the value of %.64q holds a line break or other control character", name)
		case name == "host":
			return nil, errors.New("must not have Host; put the name in the URL")
		case repeated:
			return nil, fmt.Errorf(`has %.64q twice; join the values with ","`, name)
		}
		headers[name] = strings.Trim(value, " \t")
	}
	return headers, nil
}
