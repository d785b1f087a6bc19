package origin

import (
	"cmp"
	"context"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/util/resolver"
)

// searchInterval is how often a name that could be short for a service is tried as that again,
// after it has been found as it stands.
const searchInterval = 5 * time.Minute

// A search looks up one name, again and again. In a pod the system tries nearly every name with
// each suffix of the search list first, so this asks for the name as it stands wherever it can.
type search struct {
	*Resolver
	name   string
	policy Policy
	// whole is when a lookup that could use the search list last found that it needed none.
	whole time.Time
	// short says that the name has been found by the search list. If that service goes, a
	// public name that is spelt the same does not take its place.
	short bool
}

// resolve returns the allowed addresses, in order, and for how long they hold. The list is nil
// only with an error.
func (s *search) resolve(ctx context.Context) ([]netip.Addr, time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	for _, host := range s.spellings() {
		answer, exists, err := s.lookup(ctx, host)
		if err != nil {
			return nil, 0, err
		}
		if !exists || s.short && !answer.Searched {
			continue
		}
		s.short = answer.Searched
		if !answer.Searched && (s.whole.IsZero() || host == s.name) {
			s.whole = time.Now()
		}
		slices.SortFunc(answer.Addresses, netip.Addr.Compare)
		addrs := slices.Compact(answer.Addresses)
		return addrs[:min(len(addrs), maxAddresses)], cmp.Or(answer.TTL, maxTTL), nil
	}
	return []netip.Addr{}, 0, nil
}

// spellings returns what to look up, in turn. Only one without a final dot uses the search list.
func (s *search) spellings() []string {
	switch {
	case strings.HasSuffix(s.name, "."), !strings.Contains(s.name, "."), strings.HasSuffix(s.name, ".svc"):
		return []string{s.name}
	case s.mayBeService() && time.Since(s.whole) > searchInterval:
		return []string{s.name}
	case s.whole.IsZero():
		return []string{s.name + ".", s.name}
	}
	return []string{s.name + "."}
}

// mayBeService reports whether the name could be "service.namespace" or "pod.service.namespace".
// Many a namespace is also a top-level domain, as "dev" and "shop" are, and the service's
// requests must not go to whoever has the public name.
func (s *search) mayBeService() bool {
	return len(s.policy.Allow) > 0 && strings.Count(s.name, ".") <= 2 && !slices.Contains([]string{".com", ".net", ".org"}, path.Ext(s.name))
}

// lookup returns the allowed addresses of a host, and whether it has any at all. They are IPv4
// if there are any, since many networks that Envoy runs in have no route for IPv6.
func (s *search) lookup(ctx context.Context, host string) (answer resolver.Answer, exists bool, err error) {
	for _, network := range []string{"ip4", "ip6"} {
		found := resolver.Answer{Addresses: []netip.Addr{localhost}}
		if !isLocalhost(host) {
			found, err = s.Lookup(ctx, network, host)
			if err != nil {
				return answer, false, err
			}
		}
		if len(found.Addresses) == 0 {
			continue
		}
		answer, exists = resolver.Answer{Addresses: []netip.Addr{}, TTL: found.TTL, Searched: found.Searched}, true
		for _, addr := range found.Addresses {
			if s.policy.Allows(addr) {
				answer.Addresses = append(answer.Addresses, addr.Unmap())
			}
		}
		if len(answer.Addresses) > 0 {
			break
		}
	}
	return answer, exists, nil
}
