package redirects

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

// The bounds of a list.
const (
	MaxEntries = 20_000
	maxBytes   = 3_000_000
	maxAddress = 2048
)

// A Fault is one thing wrong with a list.
type Fault struct {
	// Entry is the index of the entry, or -1 for the list as a whole.
	Entry int
	// Field is "from", "to" or "status", if one of those is at fault.
	Field       string
	Description string
}

// Validate returns all that is wrong with a list, in order, and normalises it in place. The list is
// a domain's, or a site's if that is zero. A description calls another entry what label returns.
func Validate(list *shinglev1.RedirectList, domain hostname.Name, label func(entry int) string) (faults []Fault) {
	entries := list.GetRedirects()
	if len(entries) > MaxEntries {
		return []Fault{{-1, "", fmt.Sprintf("has %d redirects; the limit is %d", len(entries), MaxEntries)}}
	}
	index, places := make(Index), make(map[*shinglev1.ListedRedirect]int)
	for i, r := range entries {
		from, fromErr := parseSource(r.GetFrom(), domain)
		to, toErr := parse(r.GetTo())
		switch earlier := index[from.key()]; {
		case fromErr != nil:
			faults = append(faults, Fault{i, "from", fromErr.Error()})
		case toErr != nil:
			faults = append(faults, Fault{i, "to", toErr.Error()})
		case siteconfig.CheckRedirectStatus(r.GetStatus()) != nil:
			faults = append(faults, Fault{i, "status", siteconfig.CheckRedirectStatus(r.GetStatus()).Error()})
		case earlier != nil:
			faults = append(faults, Fault{i, "from", "is a duplicate of " + label(places[earlier]) + "; keep one"})
		default:
			r.From, r.To = from.String(), to.String()
			index[from.key()], places[r] = r, i
		}
	}
	for _, loop := range loops(entries, index, domain) {
		description := "leads back to the same URL, which is a loop"
		if len(loop) > 1 {
			description = fmt.Sprintf("leads to %s, and is part of a loop of %d redirects", label(places[loop[1]]), len(loop))
		}
		faults = append(faults, Fault{places[loop[0]], "to", description})
	}
	slices.SortStableFunc(faults, func(a, b Fault) int { return a.Entry - b.Entry })
	if size := proto.Size(list); size > maxBytes {
		faults = append(faults, Fault{-1, "", fmt.Sprintf("is %d bytes when encoded; the limit is %d", size, maxBytes)})
	}
	return faults
}

// parse reads an address as a person would paste it, and percent-encodes what a browser would.
func parse(text string) (address, error) {
	text = strings.TrimSpace(text)
	a := split(text)
	switch {
	case text == "":
		return a, errors.New("is empty")
	case strings.ContainsFunc(text, unicode.IsControl), strings.Contains(text, `\`):
		return a, errors.New("holds a backslash, a line break or another control character")
	case a.path == "", a.scheme == "" && strings.HasPrefix(a.path, "//"):
		return a, errors.New(`must start with one "/", or with "https://" or "http://"`)
	case a.scheme != "":
		host, err := hostname.Parse(a.host)
		if err != nil || host.IsWildcard() {
			return a, fmt.Errorf("has %.64q where one exact hostname should be", a.host)
		}
		a.host = host.String()
	}
	a.path, a.query, a.fragment = escape(a.path), escape(a.query), escape(a.fragment)
	if len(a.String()) > maxAddress {
		return a, fmt.Errorf("is longer than %d bytes", maxAddress)
	}
	return a, nil
}

func escape(text string) string {
	var out strings.Builder
	for _, c := range []byte(text) {
		if c <= ' ' || c > '~' || strings.IndexByte(`"<>`, c) >= 0 {
			fmt.Fprintf(&out, "%%%02X", c)
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}

// parseSource also refuses what no request could match.
func parseSource(text string, domain hostname.Name) (address, error) {
	a, err := parse(text)
	switch {
	case err != nil:
		return a, err
	case a.fragment != "":
		return a, errors.New(`has a "#", and browsers do not send what follows that`)
	case strings.Contains(a.path, "*"):
		return a, errors.New(`has a "*", and a list holds exact paths; give the site a route for a pattern, or write a real one as "%2A"`)
	case strings.Contains(a.path+"/", "/./"), strings.Contains(a.path+"/", "/../"):
		return a, errors.New(`has "." or ".." as a segment, which no request has`)
	case strings.Count(a.query, "&") >= MaxParameters:
		return a, fmt.Errorf("has more than %d parameters", MaxParameters)
	case a.host == "", domain.IsZero():
	case !serves(domain, a.host):
		return a, fmt.Errorf("is for %s, and this list is for %s; give only the path, or put it in that domain's list", a.host, domain)
	case !domain.IsWildcard():
		return address{path: a.path, query: a.query}, nil
	}
	return a, nil
}

func serves(domain hostname.Name, host string) bool {
	_, parent, _ := strings.Cut(host, ".")
	return domain.String() == host || domain.String() == "*."+parent
}

// loops returns each loop among the indexed entries, starting with the one that is reached first.
func loops(entries []*shinglev1.ListedRedirect, index Index, domain hostname.Name) (found [][]*shinglev1.ListedRedirect) {
	seen := make(map[*shinglev1.ListedRedirect]bool)
	for _, r := range entries {
		from := split(r.GetFrom())
		if index[from.key()] != r {
			continue
		}
		var walk []*shinglev1.ListedRedirect
		for host := from.host; r != nil && !seen[r]; {
			seen[r], walk = true, append(walk, r)
			to := split(r.GetTo())
			// Of a site's hostnames, only those that its entries name are known.
			ours := to.host == "" || to.host == host || serves(domain, to.host)
			if to.host != "" {
				host = to.host
			}
			if r, _ = index.Lookup(host, to.path, to.query); !ours && split(r.GetFrom()).host == "" {
				r = nil
			}
		}
		if start := slices.Index(walk, r); start >= 0 {
			found = append(found, walk[start:])
		}
	}
	return found
}
