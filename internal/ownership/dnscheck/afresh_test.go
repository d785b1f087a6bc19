package dnscheck_test

import (
	"context"
	"crypto"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
)

// behindDenials returns a checker whose resolver goes on denying whatever is then given to
// the server of example.com, which it knows at an address.
func behindDenials(t *testing.T, address string) (c *dnscheck.Checker, resolver, server *dnstest.Server) {
	t.Helper()
	c, resolver = checker(t, zone{
		"example.com":    {"SOA ns.example.net. admin.example.net. 1 3600 600 86400 3600", "NS ns.example.net."},
		"ns.example.net": {"A " + address},
	})
	server = dnstest.New(t)
	c.Dial = func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
		if to.String() != "127.0.0.53:53" {
			t.Errorf("%s was dialled", to)
			return nil, errors.ErrUnsupported
		}
		return new(net.Dialer).DialContext(ctx, "tcp", server.Addr.String())
	}
	return c, resolver, server
}

func TestRecordIsSeenThoughTheResolverStillDeniesIt(t *testing.T) {
	c, _, server := behindDenials(t, "127.0.0.53")
	www, apex := name("www.example.com"), name("example.com")
	_, p := c.Proof(t.Context(), www, ours)
	wantCode(t, p, pb.Problem_PROOF_MISSING)
	wantCode(t, c.Points(t.Context(), www), pb.Problem_RECORD_MISSING)
	wantCode(t, c.Delegated(t.Context(), www, 7), pb.Problem_DELEGATION_MISSING)

	server.Set("www.example.com", "CNAME "+ours.Target(target))
	server.Set("_shingle.example.com", txt(ours))
	server.Set("_acme-challenge.www.example.com", "CNAME "+c.Delegation(www, 7).GetValue())
	server.Set("example.com", "A 127.0.0.1", "AAAA ::2")
	if proof, p := c.Proof(t.Context(), www, ours); proof != pb.Domain_CNAME_RECORD {
		t.Errorf("the CNAME gives {%v}", p)
	}
	if proof, p := c.Proof(t.Context(), apex, ours); proof != pb.Domain_TXT_RECORD {
		t.Errorf("the TXT record gives {%v}", p)
	}
	wantCode(t, c.Points(t.Context(), www), well)
	wantCode(t, c.Points(t.Context(), apex), pb.Problem_STRAY_AAAA)
	wantCode(t, c.Delegated(t.Context(), www, 7), well)
}

func TestZonesServerIsAskedOnlyWhereItMayBeAndNeedsToBe(t *testing.T) {
	c, _, _ := behindDenials(t, "10.0.0.53") // which no origin may have, so it is not dialled
	wantCode(t, c.Points(t.Context(), name("www.example.com")), pb.Problem_RECORD_MISSING)

	c, resolver, server := behindDenials(t, "127.0.0.53")
	resolver.Set("well.example.com", "A 127.0.0.1")
	wantCode(t, c.Points(t.Context(), name("well.example.com")), well)
	if server.Asked("well.example.com") > 0 {
		t.Error("the zone's server was asked about a name that is well")
	}

	// What it says of another zone is not believed.
	server.Set("www.example.com", "CNAME www.example.org")
	server.Set("www.example.org", "A 127.0.0.1")
	wantCode(t, c.Points(t.Context(), name("www.example.com")), pb.Problem_RECORD_MISSING)

	c.Dial = func(context.Context, netip.AddrPort) (net.Conn, error) { return nil, errors.New("a firewall") }
	_, p := c.Proof(t.Context(), name("www.example.com"), ours)
	wantCode(t, p, pb.Problem_PROOF_MISSING)
}

func TestSignedZonesServerMustSignWhatItSays(t *testing.T) {
	const at = "_shingle.example.com"
	rdata := func(rr dns.RR) string {
		return dns.TypeToString[rr.Header().Rrtype] + " " + strings.TrimPrefix(rr.String(), rr.Header().String())
	}
	sign := func() (key, signature string) {
		k := &dns.DNSKEY{Hdr: dns.RR_Header{Name: "example.com.", Rrtype: dns.TypeDNSKEY, Class: dns.ClassINET}, Flags: 257, Protocol: 3, Algorithm: dns.ED25519}
		private, err := k.Generate(256)
		record, parseErr := dns.NewRR(at + ". 1 IN " + txt(ours))
		if err = errors.Join(err, parseErr); err != nil {
			t.Fatal(err)
		}
		now := uint32(time.Now().Unix())
		sig := &dns.RRSIG{Algorithm: k.Algorithm, KeyTag: k.KeyTag(), SignerName: k.Hdr.Name, Inception: now - 3600, Expiration: now + 3600}
		if err := sig.Sign(private.(crypto.Signer), []dns.RR{record}); err != nil {
			t.Fatal(err)
		}
		return rdata(k), rdata(sig)
	}
	key, signature := sign()
	_, forged := sign()
	c, resolver, server := behindDenials(t, "127.0.0.53")
	resolver.Set("example.com", "SOA ns.example.net. admin.example.net. 1 3600 600 86400 3600", "NS ns.example.net.", key)

	for _, tt := range []struct {
		records []string
		want    pb.Problem_Code
	}{
		{[]string{txt(ours)}, pb.Problem_PROOF_MISSING},
		{[]string{txt(ours), forged}, pb.Problem_PROOF_MISSING},
		{[]string{txt(ours), signature}, well},
	} {
		server.Set(at, tt.records...)
		_, p := c.Proof(t.Context(), name("example.com"), ours)
		wantCode(t, p, tt.want)
	}
}
