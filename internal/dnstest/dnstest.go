// Package dnstest gives tests a DNS server on loopback, whose records they set.
package dnstest

import (
	"net"
	"net/netip"
	"sync"
	"testing"

	"github.com/miekg/dns"
)

// A Server answers as a recursive resolver would. It is safe for concurrent use, and ends
// with the test.
type Server struct {
	Addr netip.AddrPort
	tb   testing.TB

	mu      sync.Mutex
	records map[string][]dns.RR
	stalled map[string]bool
	asked   map[string]int
}

// New starts a server that knows no names.
func New(tb testing.TB) *Server {
	tb.Helper()
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	s := &Server{
		Addr: netip.MustParseAddrPort(conn.LocalAddr().String()), tb: tb,
		records: make(map[string][]dns.RR), stalled: make(map[string]bool), asked: make(map[string]int),
	}
	started := make(chan struct{})
	server := &dns.Server{PacketConn: conn, Handler: s, NotifyStartedFunc: func() { close(started) }}
	go server.ActivateAndServe() //nolint:errcheck // It ends with Shutdown.
	<-started
	tb.Cleanup(func() { _ = server.Shutdown() })
	return s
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
	delete(s.stalled, dns.CanonicalName(name))
}

// Stall leaves questions about a name unanswered, until it is set.
func (s *Server) Stall(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stalled[dns.CanonicalName(name)] = true
}

// Asked returns how many questions there have been about a name.
func (s *Server) Asked(name string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.asked[dns.CanonicalName(name)]
}

// ServeDNS implements [dns.Handler].
func (s *Server) ServeDNS(w dns.ResponseWriter, req *dns.Msg) {
	question := req.Question[0]
	name := dns.CanonicalName(question.Name)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.asked[name]++; s.stalled[name] {
		return
	}
	reply := new(dns.Msg).SetReply(req)
	reply.RecursionAvailable = true
	if len(s.records[name]) == 0 {
		reply.Rcode = dns.RcodeNameError
	}
	for _, rr := range s.records[name] {
		if rr.Header().Rrtype == question.Qtype {
			reply.Answer = append(reply.Answer, rr)
		}
	}
	_ = w.WriteMsg(reply) // it fails only if the asker has gone
}
