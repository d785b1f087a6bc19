package origin_test

import (
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/site/origin"
)

func FuzzParseURL(f *testing.F) {
	for _, seed := range []string{
		"http://app", " HTTPS://App.Example.net.:8443/ ", "http://192.0.2.1:80", "http://[2001:db8::1]", "http://[::ffff:192.0.2.1]", "http://[fe80::1%25eth0]",
		"http://2001:db8::1", "http://0x7f.1", "http://user:hunter2@app", "http://app/path?q#f", "http://app:0", "http://%41pp", "http://\u212a.test", "ftp://app",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		e, err := origin.ParseURL(text)
		if err != nil {
			if e != (origin.Endpoint{}) || strings.Contains(err.Error(), "hunter2") {
				t.Fatalf("got %+v, with the error %q", e, err)
			}
			return
		}
		if (e.Name != "") == e.Addr.IsValid() || e.Port == 0 || e.Addr.Is4In6() || e.Addr.Zone() != "" || strings.Contains(text, "@") {
			t.Errorf("got %+v", e)
		}
		// An address that passed for a name would escape the policy's first check.
		_, notAddress := netip.ParseAddr(strings.TrimSuffix(e.Name, "."))
		if notAddress == nil || strings.Trim(e.Name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
			t.Errorf("got the name %q", e.Name)
		}
		plain := map[bool]string{false: "http://", true: "https://"}[e.TLS] + net.JoinHostPort(e.Host(), strconv.Itoa(int(e.Port)))
		if again, err := origin.ParseURL(plain); again != e {
			t.Errorf("got %+v, and from %s, %+v, %v", e, plain, again, err)
		}
	})
}
