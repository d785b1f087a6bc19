// Package siteconfig decides which site configurations and policies may be stored. Whatever it
// lets through is rendered for Envoy with no further check.
package siteconfig

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

const maxEncoded = 256 << 10

// A Violation is one thing wrong with a configuration.
type Violation struct {
	// Field is a path from the configuration, such as `routes[0].split[1].weight`
	// or `origins["stable"].url`. It is empty for the configuration as a whole.
	Field string
	// Description gives the cause and the fix, for whoever wrote the configuration.
	Description string
}

// Validate returns all that is wrong with c, in a stable order, and normalises c
// in place. The entries of a list that is over its limit are not looked at, and the
// totals of a site only once all else is right.
func Validate(c *shinglev1.SiteConfig, policy origin.Policy) []Violation {
	var r report
	if len(c.GetOrigins()) == 0 && len(c.GetRoutes()) == 0 {
		r.add("origins", "is empty; a site needs at least one origin, or routes that redirect or respond")
	}
	r.origins(c.GetOrigins(), policy)
	r.headers("request_headers", c.GetRequestHeaders())
	r.responseHeaders("response_headers", c.GetResponseHeaders(), c)
	r.routes(c)
	r.policies(c, policy)
	r.hsts("hsts", c.GetHsts())
	r.rawHost("envoy", c)
	if len(r) == 0 {
		r.cost(c)
	}
	if size := proto.Size(c); size > maxEncoded {
		r.add("", "is %d bytes when encoded; the limit is %d", size, maxEncoded)
	}
	return r
}

type report []Violation

func (r *report) add(field, format string, args ...any) {
	*r = append(*r, Violation{field, fmt.Sprintf(format, args...)})
}

// refuse adds err, unless it is nil.
func (r *report) refuse(field string, err error) {
	if err != nil {
		r.add(field, "%v", err)
	}
}

// fits reports whether a list of n entries is within its limit.
func (r *report) fits(field string, n, limit int) bool {
	if n > limit {
		r.add(field, "has %d entries; the limit is %d", n, limit)
	}
	return n <= limit
}

func atIndex(field string, i int) string { return fmt.Sprintf("%s[%d]", field, i) }
func atKey(field, key string) string     { return fmt.Sprintf("%s[%.*q]", field, maxHeaderName, key) }

// howMany counts those of some alternatives that are set.
func howMany(set ...bool) (n int) {
	for _, is := range set {
		if is {
			n++
		}
	}
	return n
}

// duration reports whether d is unset or within its bounds.
func (r *report) duration(field string, d *durationpb.Duration, least, most time.Duration) (ok bool) {
	if ok = d == nil || d.IsValid() && least <= d.AsDuration() && d.AsDuration() <= most; !ok {
		r.add(field, "must be from %s to %s", timeutil.FormatDuration(least), timeutil.FormatDuration(most))
	}
	return ok
}

// DurationOr returns d, or fallback if d is unset.
func DurationOr(d *durationpb.Duration, fallback time.Duration) time.Duration {
	if d == nil {
		return fallback
	}
	return d.AsDuration()
}
