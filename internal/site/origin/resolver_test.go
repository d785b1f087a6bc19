package origin_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/util/resolver"
)

// Besides addresses and a TTL, a stub lookup can give one of these.
const (
	fails  = "fails"
	stalls = "stalls"
	gone   = ""
)

// follow gives a resolver one answer per lookup, and returns its reports and the
// waits between its lookups.
func follow(t *testing.T, policy origin.Policy, name string, answers ...string) (reports []string, waits []time.Duration) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithTimeout(t.Context(), time.Hour)
		defer stop()
		last, answer := time.Now(), ""
		lookup := func(ctx context.Context, network, _ string) (found resolver.Answer, err error) {
			if network == "ip4" {
				waits, last = append(waits, time.Since(last)), time.Now()
				if len(answers) == 0 {
					stop()
					return found, ctx.Err()
				}
				answer, answers = answers[0], answers[1:]
			}
			switch answer {
			case fails:
				return found, errors.New("server misbehaving")
			case stalls:
				<-ctx.Done()
				return found, ctx.Err()
			}
			for text := range strings.FieldsSeq(answer) {
				if ttl, err := time.ParseDuration(text); err == nil {
					found.TTL = ttl
				} else if text == "searched" {
					found.Searched = true
				} else if addr := netip.MustParseAddr(text); addr.Unmap().Is4() == (network == "ip4") {
					found.Addresses = append(found.Addresses, addr)
				}
			}
			return found, nil
		}
		r := &origin.Resolver{Policy: policy, Lookup: lookup, Log: slog.New(slog.DiscardHandler)}
		r.Follow(ctx, name, nil, func(r origin.Resolution) {
			report := fmt.Sprint(r.Addresses)
			if r.Addresses == nil {
				report = "unknown"
			} else if r.Failing {
				report += " failing"
			}
			reports = append(reports, report)
		})
	})
	return reports, waits
}

func TestResolverReports(t *testing.T) {
	for name, c := range map[string]struct{ answers, want []string }{
		"only what differs":           {[]string{"192.0.2.2 192.0.2.1", "192.0.2.1 ::ffff:192.0.2.1 192.0.2.2", "192.0.2.3"}, []string{"[192.0.2.1 192.0.2.2]", "[192.0.2.3]"}},
		"IPv6 only without IPv4":      {[]string{"2001:db8::1 192.0.2.1", "2001:db8::1 10.0.0.1"}, []string{"[192.0.2.1]", "[2001:db8::1]"}},
		"no refused address":          {[]string{"192.0.2.1 10.0.0.1", "127.0.0.1", "::ffff:10.0.0.1"}, []string{"[192.0.2.1]", "[]"}},
		"a failure takes nothing":     {[]string{"192.0.2.1", fails, stalls, "192.0.2.1"}, []string{"[192.0.2.1]", "[192.0.2.1] failing", "[192.0.2.1]"}},
		"a name that goes, and comes": {[]string{"192.0.2.1", gone, gone, "192.0.2.2"}, []string{"[192.0.2.1]", "[]", "[192.0.2.2]"}},
		"a first failure, and once":   {[]string{fails, fails, "192.0.2.1"}, []string{"unknown", "[192.0.2.1]"}},
		"a first stall":               {[]string{stalls, "192.0.2.1"}, []string{"unknown", "[192.0.2.1]"}},
		"a refusal is an answer":      {[]string{fails, "10.0.0.1", "10.0.0.2", fails}, []string{"unknown", "[]", "[] failing"}},
		"nothing once stopped":        {},
	} {
		if got, _ := follow(t, origin.Policy{}, "app.test.", c.answers...); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func expectWaits(t *testing.T, waits []time.Duration, seconds ...int) {
	t.Helper()
	for i, n := range seconds {
		if most := time.Duration(n) * time.Second; waits[i] > most || waits[i] < most*3/4 {
			t.Errorf("lookup %d came after %v of fake time, want a little under %v", i, waits[i], most)
		}
	}
}

func TestResolverBacksOff(t *testing.T) {
	_, waits := follow(t, origin.Policy{}, "app.test.", fails, fails, gone, fails, fails, fails, "192.0.2.1", fails)
	expectWaits(t, waits, 0, 1, 2, 4, 8, 16, 30, 30, 1)
}

func TestTTLsCountWithinBounds(t *testing.T) {
	_, waits := follow(t, origin.Policy{}, "app.test.", "192.0.2.1 1s", "192.0.2.1 10s", "192.0.2.1 1h")
	expectWaits(t, waits, 0, 2, 10, 30)
}

func TestLocalhostIsNeverAskedOfDNS(t *testing.T) {
	for want, policy := range map[string]origin.Policy{"[]": {}, "[127.0.0.1]": {Allow: origin.Loopback()}} {
		if got, lookups := follow(t, policy, "app.localhost.", "192.0.2.1"); !slices.Equal(got, []string{want}) || len(lookups) > 0 {
			t.Errorf("got %q after %d lookups, want %s", got, len(lookups), want)
		}
	}
}

func TestAPublicNameDoesNotTakeThePlaceOfAServiceThatIsGone(t *testing.T) {
	if got, _ := follow(t, origin.Policy{}, "web.shop.", "192.0.2.1 searched", "192.0.2.2"); !slices.Equal(got, []string{"[192.0.2.1]", "[]"}) {
		t.Errorf("got %q", got)
	}
}

func TestOnlyNamesThatMayNeedTheSearchListWalkIt(t *testing.T) {
	const inCluster, public = "10.0.0.1", "192.0.2.1"
	private := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
	for _, c := range []struct {
		name            string
		allowed         []netip.Prefix
		service, exists bool // in the cluster, and as it stands
		want            string
		walks           int // in three lookups
	}{
		{"app.example.com", private, false, true, public, 0},
		{"app.eu.example.dev", private, false, true, public, 0},
		{"app.example.dev", nil, false, true, public, 0},
		{"app.example.dev", private, false, true, public, 1},
		{"web", private, true, false, inCluster, 3},
		{"web.shop", private, true, true, inCluster, 3},
		{"web.shop.svc", private, true, false, inCluster, 3},
		{"web-0.web.shop.svc.cluster", private, true, false, inCluster, 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithTimeout(t.Context(), 65*time.Second)
			defer stop()
			walks, got := 0, ""
			inPod := func(_ context.Context, _, host string) (resolver.Answer, error) {
				if !strings.HasSuffix(host, ".") {
					walks++
					if c.service {
						return resolver.Answer{Addresses: []netip.Addr{netip.MustParseAddr(inCluster)}, Searched: true}, nil
					}
				}
				if !c.exists {
					return resolver.Answer{}, nil
				}
				return resolver.Answer{Addresses: []netip.Addr{netip.MustParseAddr(public)}}, nil
			}
			r := &origin.Resolver{Lookup: inPod, Log: slog.New(slog.DiscardHandler)}
			r.Follow(ctx, c.name, c.allowed, func(r origin.Resolution) { got += fmt.Sprint(r.Addresses) })
			if got != "["+c.want+"]" || walks != c.walks {
				t.Errorf("%s: got %s after %d walks, want %s after %d", c.name, got, walks, c.want, c.walks)
			}
		})
	}
}
