package model

import (
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// Holds reports whether there is a fault, and it has not expired.
func (f *OriginFault) Holds(now time.Time) bool { return now.Unix() < f.GetExpireUnix() }

// originAdvice has the cause of each fault, and what to do. None names an address, as a shared site's are not its tenants' to know.
var originAdvice = map[shinglev1.Problem_Code][2]string{
	shinglev1.Problem_ORIGIN_REFUSED: {"an origin refuses connections", "check that it runs, and that its firewall lets the edge in"},
	shinglev1.Problem_ORIGIN_TIMEOUT: {"an origin does not answer in time", "check that it runs and that no firewall drops the edge's packets, or raise the route's timeout"},
	shinglev1.Problem_ORIGIN_TLS:     {"TLS to an origin fails", "check that it speaks HTTPS, with a certificate that is valid for its name"},
	shinglev1.Problem_ORIGIN_DNS:     {"an origin's name has no address in DNS that may be used", "check its spelling, and that it has a public address"},
	shinglev1.Problem_ORIGIN_RESET:   {"an origin closes connections without a response", "check its log, and that it speaks the protocol that the site says"},
}

// Cause says what is wrong.
func (f *OriginFault) Cause() string { return originAdvice[f.GetCode()][0] }

// Advice says what to do about that.
func (f *OriginFault) Advice() string { return originAdvice[f.GetCode()][1] }
