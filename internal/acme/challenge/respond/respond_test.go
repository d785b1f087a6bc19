package respond

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"github.com/miekg/dns"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

const (
	label = "5p7swfz7iallpufhxh5vigvzt2zlqwcr"
	apex  = "acme.platform.example."
)

var zone = Zone{Name: hostname.MustParse(apex), Servers: []hostname.Name{hostname.MustParse("ns1.platform.example"), hostname.MustParse("ns2.platform.example")}}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shards say what the test tells them to.
type shards struct {
	keys    []model.Key
	receive func(model.Answer)
	gone    bool
}

func (s *shards) Follow(keys []model.Key, receive func(model.Answer)) {
	s.keys, s.receive = keys, receive
}
func (s *shards) Reachable(model.Partition) bool { return !s.gone }

// tell gives the values for a question, which stand for life.
func (s *shards) tell(revision int64, life time.Duration, question string, values ...string) {
	record := new(model.Challenges)
	for _, value := range values {
		record.Answers = append(record.Answers, &model.ChallengeAnswer{Question: question, Value: value, ExpireUnix: time.Now().Add(life).Unix()})
	}
	for _, key := range s.keys { // the first answers, which say that there is no record
		s.receive(model.Answer{Key: key, Position: model.Position{Revision: 1}})
	}
	s.receive(model.Answer{Key: model.ChallengesKey(question), Position: model.Position{Revision: revision}, Record: record})
}

func TestEnvoyIsToldTheAnswerOrToGoOnOrToAskElsewhere(t *testing.T) {
	s := new(shards)
	board := NewBoard(s)
	expect := func(when, method, host, token, want string) {
		t.Helper()
		reply, err := HTTP{Board: board}.Check(t.Context(), &authv3.CheckRequest{Attributes: &authv3.AttributeContext{Request: &authv3.AttributeContext_Request{
			Http: &authv3.AttributeContext_HttpRequest{Method: method, Host: host, Path: model.ChallengePath + token},
		}}})
		got := reply.GetDeniedResponse().GetBody()
		switch {
		case status.Code(err) == codes.Unavailable:
			got = "elsewhere"
		case err == nil && reply.GetStatus().GetCode() == int32(codes.OK):
			got = "go on"
		}
		if got != want {
			t.Errorf("%s, %s %s %s: got %q, %v; want %q", when, method, host, token, got, err, want)
		}
	}
	expect("at the start", "GET", "shop.test", "t", "elsewhere")

	s.tell(3, time.Hour, "shop.test/t", "t.key")
	s.tell(2, time.Hour, "shop.test/t")
	expect("after a shard that lags", "GET", "Shop.test", "t", "t.key")
	expect("with an answer", "HEAD", "shop.test", "t?x", "t.key")
	expect("with an answer", "POST", "shop.test", "t", "go on")
	for _, host := range []string{"other.test", "", "[::1]", "*.test"} {
		expect("with an answer", "GET", host, "t", "go on")
	}
	for _, token := range []string{"", "T", "t/", "shingle-probe-x"} {
		expect("with an answer", "GET", "shop.test", token, "go on")
	}

	s.gone = true
	expect("with no shard", "GET", "shop.test", "t", "t.key")
	expect("with no shard", "GET", "shop.test", "new", "elsewhere")

	s.gone = false
	s.tell(4, -time.Minute, "shop.test/t", "t.key")
	expect("once it has expired", "GET", "shop.test", "t", "go on")
}

func serveDNS(t *testing.T, values ...string) netip.AddrPort {
	t.Helper()
	s := new(shards)
	board := NewBoard(s)
	s.tell(2, time.Hour, label, values...)
	addr, err := harness.FreeAddr()
	must(t, err)
	server, err := ListenDNS(zone, addr)
	must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() { server.Serve(ctx, board) })
	t.Cleanup(func() { stop(); serving.Wait() })
	return addr
}

func exchange(t *testing.T, network string, addr netip.AddrPort, query *dns.Msg) *dns.Msg {
	t.Helper()
	reply, _, err := (&dns.Client{Net: network, Timeout: time.Minute}).Exchange(query, addr.String())
	must(t, err)
	return reply
}

func question(name string, qtype uint16) *dns.Msg { return new(dns.Msg).SetQuestion(name, qtype) }

// summary has the code, and the records of the answer and the type of any others.
func summary(m *dns.Msg) string {
	parts := []string{dns.RcodeToString[m.Rcode]}
	if m.Authoritative {
		parts = append(parts, "aa")
	}
	for _, rr := range m.Answer {
		parts = append(parts, strings.TrimPrefix(rr.String(), rr.Header().String()))
	}
	for _, rr := range m.Ns {
		parts = append(parts, "+"+dns.TypeToString[rr.Header().Rrtype])
	}
	return strings.Join(parts, " ")
}

func TestTheZoneAnswersAsAnAuthorityShould(t *testing.T) {
	addr := serveDNS(t, "for-the-name", "for-its-wildcard")
	const both, noData, noName = `NOERROR aa "for-the-name" "for-its-wildcard"`, "NOERROR aa +SOA", "NXDOMAIN aa +SOA"
	chaos, update := question(apex, dns.TypeTXT), new(dns.Msg).SetUpdate(apex)
	chaos.Question[0].Qclass = dns.ClassCHAOS
	for query, want := range map[*dns.Msg]string{
		question(label+"."+apex, dns.TypeTXT):                   both,
		question(strings.ToUpper(label+"."+apex), dns.TypeTXT):  both,
		question(label+"."+apex, dns.TypeANY):                   both,
		question(label+"."+apex, dns.TypeCAA):                   noData,
		question(strings.Repeat("a", 32)+"."+apex, dns.TypeTXT): noData,
		question("x."+label+"."+apex, dns.TypeTXT):              noName,
		question("www."+apex, dns.TypeA):                        noName,
		question(apex, dns.TypeA):                               noData,
		question(apex, dns.TypeNS):                              "NOERROR aa ns1.platform.example. ns2.platform.example.",
		question(apex, dns.TypeSOA):                             "NOERROR aa ns1.platform.example. hostmaster." + apex + " 1 86400 7200 3600000 1",
		question(apex, dns.TypeAXFR):                            "REFUSED",
		question("platform.example.", dns.TypeNS):               "REFUSED",
		question("not"+apex, dns.TypeTXT):                       "REFUSED",
		question(label+`\.`+apex, dns.TypeTXT):                  "REFUSED",
		question(".", dns.TypeNS):                               "REFUSED",
		chaos:                                                   "REFUSED",
		update:                                                  "NOTIMP",
	} {
		for _, network := range []string{"udp", "tcp"} {
			reply, asked := exchange(t, network, addr, query), query.Question[0]
			if got := summary(reply); got != want || reply.RecursionAvailable || reply.IsEdns0() != nil || reply.Question[0] != asked {
				t.Errorf("%s over %s: got %s, want %s, in\n%s", &asked, network, got, want, reply)
			}
			if slices.ContainsFunc(reply.Answer, func(rr dns.RR) bool { return rr.Header().Name != asked.Name }) {
				t.Errorf("the name is spelled anew in\n%s", reply)
			}
			reply.Compress = true
			if reply.Len() > 3*query.Len() {
				t.Errorf("%s: %d bytes bring %d", &asked, query.Len(), reply.Len())
			}
		}
	}
}

func TestALongReplyIsCutToFitADatagram(t *testing.T) {
	var values []string
	for i := range 40 {
		values = append(values, fmt.Sprintf("%043d", i))
	}
	addr := serveDNS(t, values...)
	ask := func() *dns.Msg { return question(label+"."+apex, dns.TypeTXT) }
	for query, most := range map[*dns.Msg]int{ask(): 512, ask().SetEdns0(4096, true): 1232} {
		reply := exchange(t, "udp", addr, query)
		reply.Compress = true
		if !reply.Truncated || reply.Len() > most || (reply.IsEdns0() == nil) != (query.IsEdns0() == nil) {
			t.Errorf("with room for %d bytes, got %d:\n%s", most, reply.Len(), reply)
		}
	}
	if reply := exchange(t, "tcp", addr, ask()); len(reply.Answer) != len(values) {
		t.Errorf("over TCP, got\n%s", reply)
	}
	future := ask().SetEdns0(1232, false)
	future.IsEdns0().SetVersion(1)
	if reply := exchange(t, "udp", addr, future); reply.Rcode != dns.RcodeBadVers || len(reply.Answer) > 0 {
		t.Errorf("for a later EDNS, got\n%s", reply)
	}
}

func TestWhatIsNoQueryGetsNoReply(t *testing.T) {
	conn, err := net.Dial("udp", serveDNS(t).String())
	must(t, err)
	defer conn.Close()
	framed, query := &dns.Conn{Conn: conn}, question(apex, dns.TypeSOA)
	_, err = conn.Write([]byte("junk"))
	must(t, err)
	for _, m := range []*dns.Msg{new(dns.Msg), new(dns.Msg).SetReply(question(apex, dns.TypeNS)), query} {
		must(t, framed.WriteMsg(m))
	}
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	if reply, err := framed.ReadMsg(); err != nil || reply.Id != query.Id {
		t.Errorf("the first reply is %v, %v", reply, err)
	}
}

// A resolver would believe a denial, and not ask the next server.
func TestAServerThatCannotTellDeniesNothing(t *testing.T) {
	if got := summary(zone.reply(NewBoard(new(shards)), question(label+"."+apex, dns.TypeTXT), true)); got != "SERVFAIL" {
		t.Errorf("got %s", got)
	}
}
