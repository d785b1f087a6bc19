package acmetest

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"
)

const maxAliases = 8

// A resolver is Pebble's, which asks over TCP and follows nothing itself. It also keeps
// Pebble on loopback, whatever records a test has set.
type resolver struct {
	addr     string
	upstream netip.AddrPort

	mu    sync.Mutex
	zones map[string][]netip.AddrPort
}

func newResolver(tb testing.TB, upstream netip.AddrPort) *resolver {
	tb.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(tb, err)
	r := &resolver{addr: l.Addr().String(), upstream: upstream, zones: make(map[string][]netip.AddrPort)}
	started := make(chan struct{})
	server := &dns.Server{Listener: l, Handler: r, NotifyStartedFunc: func() { close(started) }}
	go server.ActivateAndServe() //nolint:errcheck // It ends with Shutdown.
	<-started
	tb.Cleanup(func() { _ = server.Shutdown() })
	return r
}

// Delegate has the CA ask a zone's own servers about the names in it, in upper case as a
// CA may. It takes the first answer, trying them in the order given.
func (ca *CA) Delegate(zone string, servers ...netip.AddrPort) {
	ca.resolver.mu.Lock()
	defer ca.resolver.mu.Unlock()
	ca.resolver.zones[dns.CanonicalName(zone)] = servers
}

// ServeDNS implements [dns.Handler].
func (r *resolver) ServeDNS(w dns.ResponseWriter, req *dns.Msg) {
	reply := new(dns.Msg).SetReply(req)
	var err error
	if reply.Answer, err = r.resolve(req.Question[0].Name, req.Question[0].Qtype); err != nil {
		reply.Rcode = dns.RcodeServerFailure
	}
	reply.Answer = slices.DeleteFunc(reply.Answer, func(rr dns.RR) bool {
		switch rr := rr.(type) {
		case *dns.A:
			return !rr.A.IsLoopback()
		case *dns.AAAA:
			return !rr.AAAA.IsLoopback()
		}
		return false
	})
	_ = w.WriteMsg(reply) // it fails only if the asker has gone
}

func (r *resolver) resolve(name string, qtype uint16) ([]dns.RR, error) {
	for range maxAliases {
		aliases, err := r.ask(name, dns.TypeCNAME)
		if err != nil {
			return nil, err
		}
		if len(aliases) == 0 {
			return r.ask(name, qtype)
		}
		name = aliases[0].(*dns.CNAME).Target
	}
	return nil, errors.New("too many aliases")
}

func (r *resolver) ask(name string, qtype uint16) ([]dns.RR, error) {
	servers := []netip.AddrPort{r.upstream}
	r.mu.Lock()
	for zone, own := range r.zones {
		if dns.IsSubDomain(zone, name) {
			servers, name = own, strings.ToUpper(name)
		}
	}
	r.mu.Unlock()
	for _, server := range servers {
		reply, err := dns.Exchange(new(dns.Msg).SetQuestion(name, qtype), server.String())
		if err == nil && (reply.Rcode == dns.RcodeSuccess || reply.Rcode == dns.RcodeNameError) {
			return reply.Answer, nil
		}
	}
	return nil, errors.New("no server answered")
}
