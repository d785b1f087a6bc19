package hostname

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func addNames(f *testing.F) {
	f.Helper()
	for _, seed := range []string{
		"shop.example.com", " Shop.Example.COM. ", "*.example.com", "localhost", "_a.r3---b.test", "bücher.example", "xn--bcher-kva.example",
		"XN--a.test", "ｅｘａｍｐｌｅ。com", "faß.de", "ℵa.test", "a\u00ad.test.\u00ad", "\u212a.test", "a..b", "-a.test", "1.2.3.4", "[::1]:80", "a.test:443",
		"https://a.test/", "xdstp:x", "*", "\xff.test", "a\x1b[2J.test", strings.Repeat("a", 64) + ".test", strings.Repeat("abc.", 63) + "x",
	} {
		f.Add(seed)
	}
}

func FuzzParse(f *testing.F) {
	addNames(f)
	f.Fuzz(func(t *testing.T, text string) {
		name, err := Parse(text)
		if err != nil {
			message := err.Error()
			if !name.IsZero() || len(message) > 2<<10 || !utf8.ValidString(message) || strings.ContainsFunc(message, unicode.IsControl) {
				t.Fatalf("got %q, with the error %q", name, message)
			}
			return
		}
		for _, spelling := range []string{name.String(), name.Unicode(), strings.ToUpper(name.String()) + "."} {
			if again, err := Parse(spelling); again != name {
				t.Errorf("%q is a spelling of %s, and gives %q, %v", spelling, name, again, err)
			}
		}
		// Whatever can be stored can be asked for, but for a wildcard.
		if wire, ok := FromWire(name.String()); ok == name.IsWildcard() || ok && wire != name {
			t.Errorf("FromWire(%q) gives %q, %v", name, wire, ok)
		}
	})
}

func FuzzFromWire(f *testing.F) {
	addNames(f)
	f.Fuzz(func(t *testing.T, text string) {
		name, ok := FromWire(text)
		if !ok {
			if !name.IsZero() {
				t.Errorf("refused, and yet got %q", name)
			}
			return
		}
		if s := name.String(); s != strings.TrimSuffix(strings.ToLower(text), ".") || strings.Trim(s, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
			t.Errorf("got %q", name)
		}
		if again, _ := FromWire(name.String()); again != name {
			t.Errorf("got %q, and from that %q", name, again)
		}
		// Only punycode is taken on trust.
		if parsed, err := Parse(text); parsed != name && (err == nil || !strings.Contains(name.String(), acePrefix)) {
			t.Errorf("got %q, where Parse gives %q, %v", name, parsed, err)
		}
	})
}
