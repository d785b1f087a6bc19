package dnscheck

import (
	"context"

	"github.com/miekg/dns"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// Left reports whether DNS says that none of name's addresses is ours. A name that
// [Checker.Points] finds wrong may still send us some of its visitors.
func (c *Checker) Left(ctx context.Context, name hostname.Name) bool {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	for _, kind := range []uint16{dns.TypeA, dns.TypeAAAA} {
		if a, p := c.ask(ctx, visited(name), kind); p != nil || len(c.foreign(a)) < len(a.records) {
			return false
		}
	}
	return true
}

// visited returns a host that a visitor to name would look up.
func visited(name hostname.Name) string {
	if name.IsWildcard() {
		return sampleLabel + base(name)
	}
	return name.String()
}
