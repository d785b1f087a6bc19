package dnstest

import (
	"net/netip"
	"strings"

	"github.com/miekg/dns"
)

const maxChain = 16

// ServeDNS implements [dns.Handler].
func (s *Server) ServeDNS(w dns.ResponseWriter, req *dns.Msg) {
	reply := new(dns.Msg).SetReply(req)
	reply.RecursionAvailable, reply.Authoritative = true, !req.RecursionDesired
	q := req.Question[0]
	if s.refusing.Load() {
		reply.Rcode = dns.RcodeRefused
	} else if !s.resolve(reply, q) {
		return
	}
	if len(reply.Answer) == 0 {
		reply.Ns = s.soa(dns.CanonicalName(q.Name))
	}
	reply.AuthenticatedData = req.AuthenticatedData && q.Qtype == dns.TypeDNSKEY && len(reply.Answer) > 0
	if w.LocalAddr().Network() == "udp" {
		size := dns.MinMsgSize
		if opt := req.IsEdns0(); opt != nil {
			size = int(opt.UDPSize())
		}
		reply.Truncate(size)
	}
	_ = w.WriteMsg(reply) // it fails only if the asker has gone
}

// resolve fills in reply, and reports whether to send it.
func (s *Server) resolve(reply *dns.Msg, q dns.Question) bool {
	name := dns.CanonicalName(q.Name)
	for range maxChain {
		records, fault, servers := s.find(name)
		switch {
		case fault == stalling:
			return false
		case fault == failing:
			reply.Rcode, reply.Answer = dns.RcodeServerFailure, nil
			return true
		case len(servers) > 0:
			forward(reply, name, q.Qtype, servers)
			return true
		case len(records) == 0:
			reply.Rcode = dns.RcodeNameError
		}
		next := ""
		for _, rr := range records {
			if alias, ok := rr.(*dns.CNAME); ok && q.Qtype != dns.TypeCNAME {
				next = dns.CanonicalName(alias.Target)
			} else if kind := rr.Header().Rrtype; kind != q.Qtype && kind != dns.TypeRRSIG {
				continue
			}
			rr = dns.Copy(rr)
			rr.Header().Name = name
			reply.Answer = append(reply.Answer, rr)
		}
		name = next
		if name == "" {
			return true
		}
	}
	reply.Rcode, reply.Answer = dns.RcodeServerFailure, nil
	return true
}

// find counts a question about name, and returns what is known of it.
func (s *Server) find(name string) ([]dns.RR, fault, []netip.AddrPort) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asked[name]++
	records, fault := s.records[name], s.faults[name]
	for zone := name; zone != "" && len(records) == 0; {
		if servers := s.delegated[zone]; len(servers) > 0 {
			return nil, fault, servers
		}
		_, zone, _ = strings.Cut(zone, ".")
		records = s.records["*."+zone]
	}
	return records, fault, nil
}

// soa returns the SOA record of the zone that has name, if one is set.
func (s *Server) soa(name string) []dns.RR {
	s.mu.Lock()
	defer s.mu.Unlock()
	for zone := name; zone != ""; _, zone, _ = strings.Cut(zone, ".") {
		for _, rr := range s.records[zone] {
			if rr.Header().Rrtype == dns.TypeSOA {
				return []dns.RR{dns.Copy(rr)}
			}
		}
	}
	return nil
}

func forward(reply *dns.Msg, name string, kind uint16, servers []netip.AddrPort) {
	question := new(dns.Msg).SetQuestion(name, kind).SetEdns0(dns.DefaultMsgSize, false)
	for _, server := range servers {
		if answer, err := dns.Exchange(question, server.String()); err == nil && answer.Rcode != dns.RcodeServerFailure {
			reply.Rcode, reply.Answer = answer.Rcode, append(reply.Answer, answer.Answer...)
			return
		}
	}
	reply.Rcode, reply.Answer = dns.RcodeServerFailure, nil
}
