package acmetest

import (
	"net"
	"net/netip"
	"slices"
	"testing"

	"github.com/miekg/dns"
)

// loopbackOnly starts a resolver that asks upstream and withholds all other addresses, so
// that Pebble stays on this machine whatever records a test has set. It returns its address.
func loopbackOnly(tb testing.TB, upstream netip.AddrPort) string {
	tb.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(tb, err)
	started := make(chan struct{})
	server := &dns.Server{Listener: l, NotifyStartedFunc: func() { close(started) }}
	server.Handler = dns.HandlerFunc(func(w dns.ResponseWriter, req *dns.Msg) {
		reply, _, err := (&dns.Client{Net: "tcp"}).Exchange(req, upstream.String())
		if err != nil {
			reply = new(dns.Msg).SetRcode(req, dns.RcodeServerFailure)
		}
		reply.Answer = slices.DeleteFunc(reply.Answer, leavesLoopback)
		_ = w.WriteMsg(reply) // it fails only if the asker has gone
	})
	go server.ActivateAndServe() //nolint:errcheck // It ends with Shutdown.
	<-started
	tb.Cleanup(func() { _ = server.Shutdown() })
	return l.Addr().String()
}

func leavesLoopback(rr dns.RR) bool {
	switch rr := rr.(type) {
	case *dns.A:
		return !rr.A.IsLoopback()
	case *dns.AAAA:
		return !rr.AAAA.IsLoopback()
	}
	return false
}
