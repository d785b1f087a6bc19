package dnscheck

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/miekg/dns"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/util/resolver"
)

const maxChain = 16

// An answer is a definite one, though it may be empty.
type answer struct {
	// aliases are the CNAMEs that were followed, in order.
	aliases []dns.RR
	// records are of the type asked for, at the end of those.
	records []dns.RR
	// zone is the one that denies having any, if the resolver says which.
	zone string
	// validated is set if the resolver has checked the answer by DNSSEC.
	validated bool
	// fresh is set if the resolver denies what the zone's own servers have said.
	fresh bool
}

func (a answer) all() []dns.RR { return slices.Concat(a.aliases, a.records) }

// ask returns the records of a type at name, or the problem that DNS is unavailable.
func (c *Checker) ask(ctx context.Context, name string, kind uint16) (answer, *shinglev1.Problem) {
	if _, ok := dns.IsDomainName(name); !ok {
		return answer{}, nil // a prefix has made it too long to exist
	}
	reply, err := c.Resolver.Ask(ctx, name, kind)
	if err == nil {
		return answerIn(reply, name, kind), nil
	}
	actor, cause := shinglev1.Problem_OPERATOR, err.Error()
	switch {
	case c.Resolver.Down(ctx):
		cause = "the platform's resolver is failing, for every name"
	case errors.Is(err, resolver.ErrSilent):
		actor = shinglev1.Problem_NOBODY
	case errors.Is(err, resolver.ErrServerFailure):
		actor, cause = shinglev1.Problem_TENANT, cause+"; if that lasts, check the name's DNS servers and its DNSSEC"
	}
	message := fmt.Sprintf("DNS could not be asked for the %s records of %s: %s", dns.TypeToString[kind], name, cause)
	return answer{}, &shinglev1.Problem{Code: shinglev1.Problem_DNS_UNAVAILABLE, Actor: actor, Message: message}
}

func answerIn(reply *dns.Msg, name string, kind uint16) answer {
	a := follow(reply.Answer, name, kind)
	a.validated = reply.AuthenticatedData
	for _, rr := range reply.Ns {
		if rr.Header().Rrtype == dns.TypeSOA {
			a.zone = plain(rr.Header().Name)
		}
	}
	return a
}

// follow picks from rrs what is about name, and ignores anything else that came with it.
func follow(rrs []dns.RR, name string, kind uint16) (a answer) {
	is := func(rr dns.RR, kind uint16) bool {
		return rr.Header().Rrtype == kind && plain(rr.Header().Name) == name
	}
	for kind != dns.TypeCNAME && len(a.aliases) < maxChain {
		i := slices.IndexFunc(rrs, func(rr dns.RR) bool { return is(rr, dns.TypeCNAME) })
		if i < 0 {
			break
		}
		a.aliases, name = append(a.aliases, rrs[i]), value(rrs[i])
	}
	for _, rr := range rrs {
		if is(rr, kind) {
			a.records = append(a.records, rr)
		}
	}
	return a
}
