// Package resolver asks the recursive DNS resolver that a process was given, and knows whether
// that resolver works.
package resolver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/singleflight"
)

const (
	queryTimeout = 2 * time.Second
	queryTries   = 2
	// udpSize fits in one packet on any path.
	udpSize    = 1232
	resolvConf = "/etc/resolv.conf"
)

// The ways in which a question gets no answer. They do not name the resolver, so tenants may see them.
var (
	ErrSilent        = errors.New("no answer came in time")
	ErrServerFailure = errors.New("the answer was SERVFAIL")
	ErrRefused       = errors.New("the resolver turned the question down")
	ErrNotRecursive  = errors.New("the resolver is not a recursive one")
)

// A Resolver is a client of one resolver, or of the system's. It is safe for concurrent use.
type Resolver struct {
	addr netip.AddrPort
	log  *slog.Logger

	doubted atomic.Bool // a lookup has failed since Run last looked
	probes  singleflight.Group
	last    atomic.Pointer[probe]
}

// New returns a client of the resolver at addr, or of the system's if that is zero.
func New(addr netip.AddrPort, log *slog.Logger) *Resolver {
	r := &Resolver{addr: addr, log: log}
	r.last.Store(new(probe))
	return r
}

// Servers returns the addresses that are asked. It fails if the system names none.
func (r *Resolver) Servers() (servers []string, err error) {
	if r.addr.IsValid() {
		return []string{r.addr.String()}, nil
	}
	system, err := dns.ClientConfigFromFile(resolvConf)
	if err != nil || len(system.Servers) == 0 {
		return nil, fmt.Errorf("%s names no DNS resolver; give one with --dns-addr", resolvConf)
	}
	for _, server := range system.Servers {
		servers = append(servers, net.JoinHostPort(server, system.Port))
	}
	return servers, nil
}

// Ask returns a definite reply about the records of a type at a name, which may be that there
// are none. Its error is one of this package's.
func (r *Resolver) Ask(ctx context.Context, name string, kind uint16) (*dns.Msg, error) {
	servers, err := r.Servers()
	if err != nil {
		return nil, ErrSilent
	}
	question := new(dns.Msg).SetQuestion(dns.Fqdn(name), kind).SetEdns0(udpSize, false)
	question.AuthenticatedData = true // so that the reply says whether it was validated (RFC 6840, section 5.7)
	for try := range max(queryTries, len(servers)) {
		var reply *dns.Msg
		reply, err = exchange(ctx, question, servers[try%len(servers)])
		if err != nil {
			err = ErrSilent
		} else if err = judge(reply); err == nil {
			return reply, nil
		}
	}
	return nil, err
}

// judge returns nil if a reply is definite.
func judge(reply *dns.Msg) error {
	switch {
	case reply.Rcode == dns.RcodeServerFailure:
		return ErrServerFailure
	case reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError:
		return ErrRefused
	case !reply.RecursionAvailable && !reply.Authoritative: // a referral, which would pass for "none"
		return ErrNotRecursive
	}
	return nil
}

// exchange puts a question to a server, over TCP if the reply is too long for UDP.
func exchange(ctx context.Context, question *dns.Msg, server string) (*dns.Msg, error) {
	client := dns.Client{Timeout: queryTimeout}
	reply, _, err := client.ExchangeContext(ctx, question, server)
	if reply != nil && reply.Truncated {
		client.Net = "tcp"
		reply, _, err = client.ExchangeContext(ctx, question, server)
	}
	return reply, err
}
