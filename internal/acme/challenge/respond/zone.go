package respond

import (
	"strings"

	"github.com/miekg/dns"

	"github.com/shingle-proxy/shingle/internal/acme/challenge"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

const (
	// answerTTL is also that of a denial. An answer is wanted as soon as it is presented.
	answerTTL = 1
	apexTTL   = 3600
	// maxUDP is the size that crosses nearly any network whole.
	maxUDP = 1232
)

// A Zone is the one to which customers delegate their DNS-01 challenges.
type Zone struct {
	Name hostname.Name
	// Servers are its name servers as its parent lists them: at least one, and none inside it.
	Servers []hostname.Name
}

// respond returns the reply to a packet, or nil if it is no query of one question.
func (z Zone) respond(board *Board, packet []byte, overUDP bool) []byte {
	query := new(dns.Msg)
	if query.Unpack(packet) != nil || query.Response || len(query.Question) != 1 {
		return nil
	}
	reply, _ := z.reply(board, query, overUDP).Pack() // it fails for no name that could be unpacked
	return reply
}

func (z Zone) reply(board *Board, query *dns.Msg, overUDP bool) *dns.Msg {
	reply, size := new(dns.Msg).SetReply(query), dns.MinMsgSize
	edns := query.IsEdns0()
	if edns != nil {
		size = min(max(size, int(edns.UDPSize())), maxUDP)
		reply.SetEdns0(maxUDP, edns.Do())
	}
	q := query.Question[0]
	switch {
	case edns != nil && edns.Version() != 0:
		reply.Rcode = dns.RcodeBadVers
	case query.Opcode != dns.OpcodeQuery:
		reply.Rcode = dns.RcodeNotImplemented
	case q.Qclass != dns.ClassINET, q.Qtype == dns.TypeAXFR, q.Qtype == dns.TypeIXFR, !dns.IsSubDomain(z.apex(), q.Name):
		reply.Rcode = dns.RcodeRefused
	default:
		z.answer(board, q, reply)
	}
	if overUDP {
		reply.Truncate(size)
	}
	reply.Compress = true
	return reply
}

// answer spells names as the question does, since CAs vary their case to detect forgeries.
// ANY gets one set of records, as RFC 8482 allows.
func (z Zone) answer(board *Board, q dns.Question, reply *dns.Msg) {
	label, atApex := "", len(q.Name) == len(z.apex())
	if !atApex {
		label = strings.ToLower(q.Name[:len(q.Name)-len(z.apex())-1])
	}
	switch {
	case atApex && (q.Qtype == dns.TypeSOA || q.Qtype == dns.TypeANY):
		reply.Answer = []dns.RR{z.soa(q.Name, apexTTL)}
	case atApex && q.Qtype == dns.TypeNS:
		for _, server := range z.Servers {
			reply.Answer = append(reply.Answer, &dns.NS{Hdr: header(q.Name, dns.TypeNS, apexTTL), Ns: dns.Fqdn(server.String())})
		}
	case atApex:
	case !challenge.IsLabel(label): // one that is exists even while it has no answer, so no CNAME dangles
		reply.Rcode = dns.RcodeNameError
	case q.Qtype == dns.TypeTXT || q.Qtype == dns.TypeANY:
		values, err := board.answers(label)
		if err != nil {
			reply.Rcode = dns.RcodeServerFailure
			return
		}
		for _, value := range values {
			reply.Answer = append(reply.Answer, &dns.TXT{Hdr: header(q.Name, dns.TypeTXT, answerTTL), Txt: []string{value}})
		}
	}
	reply.Authoritative = true
	if len(reply.Answer) == 0 {
		reply.Ns = []dns.RR{z.soa(q.Name[len(q.Name)-len(z.apex()):], answerTTL)}
	}
}

func (z Zone) apex() string { return dns.Fqdn(z.Name.String()) }

// soa has the customary timers. No server copies the zone, so none reads them.
func (z Zone) soa(apex string, ttl uint32) dns.RR {
	return &dns.SOA{
		Hdr: header(apex, dns.TypeSOA, ttl), Ns: dns.Fqdn(z.Servers[0].String()), Mbox: "hostmaster." + apex,
		Serial: 1, Refresh: 86400, Retry: 7200, Expire: 3600000, Minttl: answerTTL,
	}
}

func header(name string, rrtype uint16, ttl uint32) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: rrtype, Class: dns.ClassINET, Ttl: ttl}
}
