package origin_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/origin"
)

func TestParseURL(t *testing.T) {
	for text, want := range map[string]origin.Endpoint{
		"http://app.example.net":          {Name: "app.example.net", Port: 80},
		"\tHTTPS://App.Example.NET./\r\n": {TLS: true, Name: "app.example.net.", Port: 443},
		"http://my_service:3000":          {Name: "my_service", Port: 3000},
		"http://0xide":                    {Name: "0xide", Port: 80},
		"https://192.0.2.1:65535":         {TLS: true, Addr: netip.MustParseAddr("192.0.2.1"), Port: 65535},
		"http://[2001:DB8::1]:81":         {Addr: netip.MustParseAddr("2001:db8::1"), Port: 81},
		"http://[::ffff:192.0.2.1]":       {Addr: netip.MustParseAddr("192.0.2.1"), Port: 80},
	} {
		if got, err := origin.ParseURL(text); got != want || err != nil {
			t.Errorf("%q: got %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestParseURLNamesTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "must start with",
		"app.example.net:80":                  "must start with",
		"ftp://example.net":                   "must start with",
		"http://":                             "from 1 to 253",
		"http://user:hunter2@example.net":     "password",
		"http://user:hunter2@example.net:x":   "malformed",
		"http://example.net?key=hunter2":      `must have no "?" or "#"`,
		"http://example.net:0":                "port must be",
		"http://example.net:65536":            "port must be",
		"http://[2001:db8::1%25eth0]":         "no zone",
		"http://a..example.net":               "each label",
		"http://" + strings.Repeat("a", 64):   "each label",
		"http://" + strings.Repeat("a.", 200): "longer than",
		"http://*.example.net":                "may hold only",
		"http://bücher.example":               "xn--",
		"http://192.0.2":                      "usual form",
		"http://192.0.2.010":                  "usual form",
		"http://3221225985":                   "usual form",
		"http://0xC0000201":                   "usual form",
	} {
		_, err := origin.ParseURL(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got error %v, want %q", text, err, want)
		}
	}
}

func TestEndpointsHasEveryURL(t *testing.T) {
	var got []string
	for _, e := range origin.Endpoints(&shinglev1.SiteConfig{Origins: map[string]*shinglev1.Origin{
		"one":  {Url: "https://a.test.", BackupUrls: []string{"https://b.test:80"}},
		"more": {Urls: []string{"http://[2001:db8::1]", "bad", "http://c.test:443"}},
	}}) {
		got = append(got, e.Authority())
	}
	slices.Sort(got)
	if want := []string{"[2001:db8::1]", "a.test", "b.test:80", "c.test:443"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
