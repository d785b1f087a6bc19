package origin_test

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/shingle-proxy/shingle/internal/site/origin"
)

// The policy only reads addresses: nothing here is dialled.
func TestPolicy(t *testing.T) {
	public := []string{"192.0.2.1", "[2001:db8::1]", "[::ffff:192.0.2.1]", "example.net", "localhost.example.net", "notlocalhost"}
	loopback := []string{"127.0.0.1", "127.9.9.9", "[::1]", "[::ffff:127.0.0.1]", "localhost", "LOCALHOST.", "app.localhost"}
	inRange := []string{"10.1.0.1", "[::ffff:10.1.0.1]"}
	never := []string{
		"0.0.0.0", "0.1.2.3", "[::]", "169.254.1.1", "[fe80::1]", "[::ffff:169.254.1.1]",
		"10.2.0.1", "172.16.0.1", "192.168.0.1", "100.64.0.1", "[fd00::1]", "224.0.0.1", "255.255.255.255", "[ff02::1]",
		"[::10.2.0.1]", "[64:ff9b::10.2.0.1]", "[2002:a02:1::]",
	}
	for _, c := range []struct {
		allow []netip.Prefix
		want  []string
	}{
		{nil, public},
		{origin.Loopback(), slices.Concat(public, loopback)},
		{[]netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")}, slices.Concat(public, inRange)},
	} {
		for _, host := range slices.Concat(public, loopback, inRange, never) {
			endpoint, err := origin.ParseURL("http://" + host)
			if err != nil {
				t.Fatalf("%s: %v", host, err)
			}
			if err := (origin.Policy{Allow: c.allow}).Check(endpoint); (err == nil) != slices.Contains(c.want, host) {
				t.Errorf("%s, allowing %v: got error %v", host, c.allow, err)
			}
		}
	}
}

func TestCloudsHostAddressesAreAllowedOnlyByName(t *testing.T) {
	everything := origin.Policy{Allow: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}}
	for _, text := range []string{
		"168.63.129.16", "::ffff:168.63.129.16", "169.254.169.254", "169.254.170.2", "100.100.100.200", "192.0.0.192", "fd00:ec2::254", "fd20:ce::254",
	} {
		addr := netip.MustParseAddr(text)
		if (origin.Policy{}).Allows(addr) || everything.Allows(addr) {
			t.Errorf("%s is allowed", addr)
		}
		if named := everything.With([]netip.Prefix{netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen())}); !named.Allows(addr) {
			t.Errorf("%s is refused though the operator names it", addr)
		}
	}
	if !(origin.Policy{}).Allows(netip.MustParseAddr("168.63.129.17")) || !everything.Allows(netip.MustParseAddr("100.100.100.201")) {
		t.Error("a neighbour of such an address is refused")
	}
}
