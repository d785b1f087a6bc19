package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

const maxRequests = 1_000_000_000

// A Rate is a number of requests in a second, a minute or an hour.
type Rate struct {
	Requests uint32
	Period   time.Duration
}

var (
	rateText = regexp.MustCompile(`^(\d+) *r? *(?:/|per) *(?:(s)(?:ec|econd)?|(m)(?:in|inute)?|(h)(?:r|our)?)$`)
	periods  = map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour}
)

// ParseRate reads text such as "20/s" or "3000/min".
func ParseRate(text string) (Rate, error) {
	parts := rateText.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts == nil {
		return Rate{}, errors.New(`must be a whole number of requests in a second, a minute or an hour, such as "20/s", "3000/m" or "10000/h"`)
	}
	n, err := strconv.ParseUint(parts[1], 10, 32)
	if err != nil || n == 0 || n > maxRequests {
		return Rate{}, fmt.Errorf("must allow from 1 to %d requests", maxRequests)
	}
	return Rate{uint32(n), periods[parts[2]+parts[3]+parts[4]]}, nil
}

// A Scope says which requests a rate limit counts together. It is spelled as its field.
type Scope string

// The scopes.
const (
	PerIP       Scope = "per_ip"
	PerHostname Scope = "per_hostname"
	PerTenant   Scope = "per_tenant"
	Total       Scope = "total"
)

// Scopes has them all, narrowest first.
var Scopes = []Scope{PerIP, PerHostname, PerTenant, Total}

// In returns the text of the scope's rate.
func (s Scope) In(r *shinglev1.RateLimit) string {
	return map[Scope]string{PerIP: r.GetPerIp(), PerHostname: r.GetPerHostname(), PerTenant: r.GetPerTenant(), Total: r.GetTotal()}[s]
}

// A Limit is one rate of one layer.
type Limit struct {
	Layer *Layer
	Scope Scope
	Rate
}

// Limits returns the rate limits, narrowest first. A request that one refuses is then not counted
// by the wider ones, so a visitor who is being refused uses up nothing of the others'.
func (s Stack) Limits() (limits []Limit) {
	for _, scope := range Scopes {
		for _, l := range slices.Backward(s) {
			if rate, err := ParseRate(scope.In(l.GetRateLimit())); err == nil {
				limits = append(limits, Limit{l, scope, rate})
			}
		}
	}
	return limits
}

// sizeText has no comma, which stands for thousands in some countries and for a fraction in others.
var sizeText = regexp.MustCompile(`^\d+(\.\d+)? *[A-Za-z]*$`)

// ParseSize reads text such as "10MB" or "512 KiB".
func ParseSize(text string) (uint64, error) {
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || !sizeText.MatchString(text) {
		return 0, errors.New(`must be a size of at least one byte, such as "10MB" or "512KiB"`)
	}
	return n, nil
}
