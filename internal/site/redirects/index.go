// Package redirects checks, stores and looks up lists of redirects.
package redirects

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// MaxParameters is how many parameters of a query an entry can match on.
const MaxParameters = 8

// An Index has the entries of a valid list by their keys. redirects.lua in package render looks
// them up as [Index.Lookup] does.
type Index map[string]*shinglev1.ListedRedirect

// NewIndex returns the index of a valid list.
func NewIndex(list *shinglev1.RedirectList) Index {
	index := make(Index, len(list.GetRedirects()))
	for _, r := range list.GetRedirects() {
		index[split(r.GetFrom()).key()] = r
	}
	return index
}

// Status returns that of an entry's redirect.
func Status(r *shinglev1.ListedRedirect) int32 {
	return cmp.Or(r.GetStatus(), http.StatusMovedPermanently)
}

// Lookup returns the entry for a request, or nil, and where it leads. The entry that matches the most
// of the query wins, and then one that names the host. The rest of the query is passed on.
func (x Index) Lookup(host, path, query string) (r *shinglev1.ListedRedirect, location string) {
	parameters := strings.FieldsFunc(query, func(c rune) bool { return c == '&' })
	for n := min(len(parameters), MaxParameters); n >= 0; n-- {
		key := address{path: path, query: strings.Join(parameters[:n], "&")}.key()
		if r := cmp.Or(x[host+key], x[key]); r != nil {
			return r, withQuery(r.GetTo(), strings.Join(parameters[n:], "&"))
		}
	}
	return nil, ""
}

func withQuery(target, query string) string {
	if query == "" {
		return target
	}
	end := strings.IndexByte(target+"#", '#')
	if strings.Contains(target[:end], "?") {
		return target[:end] + "&" + query + target[end:]
	}
	return target[:end] + "?" + query + target[end:]
}

// An address is a path, or a whole URL.
type address struct{ scheme, host, port, path, query, fragment string }

var addressParts = regexp.MustCompile(`(?s)^(?:(?i:(https?))://([^/?#]*?)(:\d+)?)?(/[^?#]*)?(?:\?([^#]*))?(#.*)?$`)

// split returns no parts if text is neither.
func split(text string) address {
	parts := addressParts.FindStringSubmatch(text)
	if parts == nil {
		return address{}
	}
	a := address{strings.ToLower(parts[1]), parts[2], parts[3], parts[4], parts[5], parts[6]}
	if a.scheme != "" {
		a.path = cmp.Or(a.path, "/")
	}
	return a
}

func (a address) String() string {
	text := a.path
	if a.scheme != "" {
		text = a.scheme + "://" + a.host + a.port + text
	}
	if a.query != "" {
		text += "?" + a.query
	}
	return text + a.fragment
}

var (
	escapes = regexp.MustCompile(`%[[:xdigit:]]{2}`)
	slashes = regexp.MustCompile(`//+`)
)

// key is the same for all the ways in which clients spell an address.
func (a address) key() string {
	key := slashes.ReplaceAllString(a.path, "/")
	if query := strings.FieldsFunc(a.query, func(c rune) bool { return c == '&' }); len(query) > 0 {
		key += "?" + strings.Join(query, "&")
	}
	return a.host + escapes.ReplaceAllStringFunc(key, func(code string) string {
		b, _ := strconv.ParseUint(code[1:], 16, 8)
		if strings.IndexByte("%/?&=", byte(b)) >= 0 { // which mean something else unescaped
			return strings.ToUpper(code)
		}
		return string([]byte{byte(b)})
	})
}
