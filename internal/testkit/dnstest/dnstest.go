// Package dnstest gives tests a DNS server on loopback, whose records they set.
package dnstest

import (
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/shingle-proxy/shingle/internal/util/resolver"
)

// A Server answers as a recursive resolver would, by UDP and TCP. It follows CNAMEs, and
// a name such as "*.example.com" stands for those beneath it that are not set. It speaks
// with authority to a question that wants no recursion, and calls any DNSKEY validated. It is
// safe for concurrent use, and ends with the test.
type Server struct {
	Addr netip.AddrPort
	tb   testing.TB

	servers  []*dns.Server
	refusing atomic.Bool

	mu        sync.Mutex
	records   map[string][]dns.RR
	faults    map[string]fault
	delegated map[string][]netip.AddrPort
	asked     map[string]int
}

type fault int

const (
	stalling fault = iota + 1
	failing
)

// New starts a server that knows no names.
func New(tb testing.TB) *Server {
	tb.Helper()
	udp, tcp := listen(tb)
	s := &Server{
		Addr: netip.MustParseAddrPort(udp.LocalAddr().String()), tb: tb,
		records: make(map[string][]dns.RR), faults: make(map[string]fault),
		delegated: make(map[string][]netip.AddrPort), asked: make(map[string]int),
	}
	for _, server := range []*dns.Server{{PacketConn: udp}, {Listener: tcp}} {
		started := make(chan struct{})
		server.Handler, server.NotifyStartedFunc = s, func() { close(started) }
		go server.ActivateAndServe() //nolint:errcheck // It ends with Shutdown.
		<-started
		s.servers = append(s.servers, server)
	}
	tb.Cleanup(s.Stop)
	return s
}

// Resolver returns a new client of the server.
func (s *Server) Resolver() *resolver.Resolver {
	return resolver.New(s.Addr, slog.New(slog.DiscardHandler))
}

// Stop closes the server's ports.
func (s *Server) Stop() {
	for _, server := range s.servers {
		_ = server.Shutdown() // it fails if it has been stopped before
	}
}

// Refuse says whether every question is answered with REFUSED.
func (s *Server) Refuse(all bool) { s.refusing.Store(all) }

// listen finds a port that is free for both protocols.
func listen(tb testing.TB) (net.PacketConn, net.Listener) {
	tb.Helper()
	for try := 1; ; try++ {
		tcp, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			tb.Fatal(err)
		}
		udp, err := net.ListenPacket("udp", tcp.Addr().String())
		if err == nil {
			return udp, tcp
		}
		tcp.Close()
		if try == 10 {
			tb.Fatal(err)
		}
	}
}

// Set replaces all of a name's records, each given as in a zone file: "A 127.0.0.1".
func (s *Server) Set(name string, records ...string) {
	s.tb.Helper()
	var parsed []dns.RR
	for _, text := range records {
		rr, err := dns.NewRR(dns.CanonicalName(name) + " 1 IN " + text)
		if err != nil {
			s.tb.Fatal(err)
		}
		parsed = append(parsed, rr)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records[dns.CanonicalName(name)] = parsed
	delete(s.faults, dns.CanonicalName(name))
}

// SetTTL changes the TTL of a name's records, which is a second when they are set.
func (s *Server) SetTTL(name string, ttl time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, rr := range s.records[dns.CanonicalName(name)] {
		rr.Header().Ttl = uint32(ttl.Seconds())
	}
}

// Stall leaves questions about a name unanswered, until it is set.
func (s *Server) Stall(name string) { s.spoil(name, stalling) }

// Fail answers questions about a name with SERVFAIL, until it is set.
func (s *Server) Fail(name string) { s.spoil(name, failing) }

func (s *Server) spoil(name string, f fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[dns.CanonicalName(name)] = f
}

// Delegate passes questions about a zone to the first of its servers that answers. They
// must be on loopback.
func (s *Server) Delegate(zone string, servers ...netip.AddrPort) {
	s.tb.Helper()
	for _, server := range servers {
		if !server.Addr().IsLoopback() {
			s.tb.Fatalf("%s is not on loopback", server)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.delegated[dns.CanonicalName(zone)] = servers
}

// Asked returns how many questions there have been about a name.
func (s *Server) Asked(name string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.asked[dns.CanonicalName(name)]
}
