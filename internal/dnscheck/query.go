package dnscheck

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/miekg/dns"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

const (
	queryTimeout = 2 * time.Second
	queryTries   = 2
	// udpSize fits in one packet on any path.
	udpSize  = 1232
	maxChain = 16
)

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
	question := new(dns.Msg).SetQuestion(dns.Fqdn(name), kind).SetEdns0(udpSize, false)
	question.AuthenticatedData = true // so that the reply says whether it was validated (RFC 6840, section 5.7)
	p := &shinglev1.Problem{Code: shinglev1.Problem_DNS_UNAVAILABLE}
	var cause string
	for try := range max(queryTries, len(c.resolvers)) {
		switch reply, err := exchange(ctx, question, c.resolvers[try%len(c.resolvers)]); {
		case err != nil: // its text has the resolver's address, which is not for tenants
			p.Actor, cause = shinglev1.Problem_NOBODY, "no answer came in time"
		case reply.Rcode == dns.RcodeServerFailure:
			p.Actor, cause = shinglev1.Problem_TENANT, "the answer was SERVFAIL; if that lasts, check the name's DNS servers and its DNSSEC"
		case reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError:
			p.Actor, cause = shinglev1.Problem_OPERATOR, "the resolver turned the question down"
		case !reply.RecursionAvailable && !reply.Authoritative: // a referral, which would pass for "none"
			p.Actor, cause = shinglev1.Problem_OPERATOR, "the resolver is not a recursive one"
		default:
			return answerIn(reply, name, kind), nil
		}
	}
	p.Message = fmt.Sprintf("DNS could not be asked for the %s records of %s: %s", dns.TypeToString[kind], name, cause)
	return answer{}, p
}

func exchange(ctx context.Context, question *dns.Msg, resolver string) (*dns.Msg, error) {
	client := dns.Client{Timeout: queryTimeout}
	reply, _, err := client.ExchangeContext(ctx, question, resolver)
	if reply != nil && reply.Truncated {
		client.Net = "tcp"
		reply, _, err = client.ExchangeContext(ctx, question, resolver)
	}
	return reply, err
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
