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

	"github.com/shingle-proxy/shingle/internal/origin"
)

// Besides addresses, a stub lookup can give one of these.
const (
	fails  = "fails"
	stalls = "stalls"
)

// follow gives a resolver one answer per lookup, and returns its reports and the
// waits between its lookups.
func follow(t *testing.T, policy origin.Policy, name string, answers ...string) (reports []string, waits []time.Duration) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithTimeout(t.Context(), time.Hour)
		defer stop()
		last := time.Now()
		lookup := func(ctx context.Context, _, _ string) (addrs []netip.Addr, err error) {
			waits, last = append(waits, time.Since(last)), time.Now()
			if len(answers) == 0 {
				stop()
				return nil, ctx.Err()
			}
			answer := answers[0]
			switch answers = answers[1:]; answer {
			case fails:
				return nil, errors.New("no such host")
			case stalls:
				<-ctx.Done()
				return nil, ctx.Err()
			}
			for text := range strings.FieldsSeq(answer) {
				addrs = append(addrs, netip.MustParseAddr(text))
			}
			return addrs, nil
		}
		r := &origin.Resolver{Policy: policy, Lookup: lookup, Log: slog.New(slog.DiscardHandler)}
		r.Follow(ctx, name, nil, func(r origin.Resolution) {
			report := fmt.Sprint(r.Addresses)
			if r.Addresses == nil {
				report = "unknown"
			} else if r.Failing && len(r.Addresses) > 0 {
				report += " failing"
			}
			reports = append(reports, report)
		})
	})
	return reports, waits
}

func TestResolverReports(t *testing.T) {
	for name, c := range map[string]struct{ answers, want []string }{
		"only what differs":         {[]string{"192.0.2.2 192.0.2.1", "192.0.2.1 ::ffff:192.0.2.1 192.0.2.2", "192.0.2.3"}, []string{"[192.0.2.1 192.0.2.2]", "[192.0.2.3]"}},
		"IPv6 only without IPv4":    {[]string{"2001:db8::1 192.0.2.1", "2001:db8::1 10.0.0.1"}, []string{"[192.0.2.1]", "[2001:db8::1]"}},
		"no refused address":        {[]string{"192.0.2.1 10.0.0.1", "127.0.0.1", "::ffff:10.0.0.1"}, []string{"[192.0.2.1]", "[192.0.2.1] failing"}},
		"the last answer stands":    {[]string{"192.0.2.1", fails, stalls, "", "192.0.2.1"}, []string{"[192.0.2.1]", "[192.0.2.1] failing", "[192.0.2.1]"}},
		"a first failure, and once": {[]string{fails, fails, "192.0.2.1"}, []string{"unknown", "[192.0.2.1]"}},
		"a first stall":             {[]string{stalls, "192.0.2.1"}, []string{"unknown", "[192.0.2.1]"}},
		"a refusal is an answer":    {[]string{fails, "10.0.0.1", "10.0.0.2", fails}, []string{"unknown", "[]"}},
		"nothing once stopped":      {},
	} {
		if got, _ := follow(t, origin.Policy{}, "app.test", c.answers...); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestResolverBacksOff(t *testing.T) {
	_, waits := follow(t, origin.Policy{}, "app.test", fails, fails, fails, fails, fails, fails, "192.0.2.1", fails)
	for i, seconds := range []time.Duration{0, 1, 2, 4, 8, 16, 30, 30, 1} {
		if most := seconds * time.Second; waits[i] > most || waits[i] < most*3/4 {
			t.Errorf("lookup %d came after %v of fake time, want a little under %v", i, waits[i], most)
		}
	}
}

func TestLocalhostIsNeverAskedOfDNS(t *testing.T) {
	for want, policy := range map[string]origin.Policy{"[]": {}, "[127.0.0.1]": {Allow: origin.Loopback()}} {
		if got, lookups := follow(t, policy, "app.localhost.", "192.0.2.1"); !slices.Equal(got, []string{want}) || len(lookups) > 0 {
			t.Errorf("got %q after %d lookups, want %s", got, len(lookups), want)
		}
	}
}
