package resolver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"
)

// An Answer is what a host's name resolves to.
type Answer struct {
	// Addresses is empty if the name does not exist, or has none of the family.
	Addresses []netip.Addr
	// TTL is the least among the records, aliases included. It is zero for /etc/hosts.
	TTL time.Duration
	// Searched says that the name was found only with a suffix from the search list.
	Searched bool
}

// Addresses looks up a host as the system does: in /etc/hosts, and then in DNS, by way of the
// search list unless it ends in a dot. The network is "ip4" or "ip6". An error means that
// nothing could be told.
func (r *Resolver) Addresses(ctx context.Context, network, host string) (Answer, error) {
	seen := &transcript{open: make(map[string]bool)}
	system := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, server string) (net.Conn, error) {
		if r.addr.IsValid() {
			server = r.addr.String()
		}
		conn, err := new(net.Dialer).DialContext(ctx, network, server)
		if udp, ok := conn.(*net.UDPConn); ok {
			return &tap{udp, seen}, nil
		}
		return conn, err
	}}
	addresses, err := system.LookupNetIP(ctx, network, host)

	seen.mu.Lock()
	defer seen.mu.Unlock()
	var denial *net.DNSError
	var otherFamily *net.AddrError // in /etc/hosts
	switch {
	case err == nil:
		return Answer{addresses, seen.ttl, seen.answered != "" && !strings.EqualFold(seen.answered, dns.Fqdn(host))}, nil
	case errors.As(err, &otherFamily):
		return Answer{}, nil
	case errors.As(err, &denial) && denial.IsNotFound:
		if len(seen.open) == 0 {
			return Answer{}, nil
		}
		// Go reports the denial of one spelling even if the question about another has failed.
		err = fmt.Errorf("look up %s: some of the search list got no answer", host)
	}
	r.doubted.Store(true)
	return Answer{}, err
}

// A transcript is what one lookup's messages say beyond the addresses, which are all that
// Go's resolver passes on.
type transcript struct {
	mu       sync.Mutex
	open     map[string]bool // the names that were asked about, and got no definite reply
	answered string          // the last that had records
	ttl      time.Duration
}

func (t *transcript) note(packet []byte) {
	var m dns.Msg
	if m.Unpack(packet) != nil || len(m.Question) == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	name := dns.CanonicalName(m.Question[0].Name)
	if !m.Response || judge(&m) != nil {
		t.open[name] = true
		return
	}
	delete(t.open, name)
	for i, rr := range m.Answer {
		// Zero is kept for no TTL at all.
		if ttl := time.Duration(max(rr.Header().Ttl, 1)) * time.Second; i == 0 || ttl < t.ttl {
			t.answered, t.ttl = name, ttl
		}
	}
}

// A tap shows a transcript the packets that pass. It embeds a [net.PacketConn], since Go's
// resolver would frame its messages for TCP on anything else.
type tap struct {
	*net.UDPConn
	seen *transcript
}

func (t *tap) Write(packet []byte) (int, error) {
	t.seen.note(packet)
	return t.UDPConn.Write(packet)
}

func (t *tap) Read(packet []byte) (int, error) {
	n, err := t.UDPConn.Read(packet)
	t.seen.note(packet[:n])
	return n, err
}
