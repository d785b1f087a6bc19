package hostname

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var (
	label63 = strings.Repeat("a", 63)
	name253 = strings.Repeat(label63+".", 3) + strings.Repeat("b", 61)
)

func TestParse(t *testing.T) {
	for _, tt := range []struct{ in, want string }{
		{"shop.example.com", "shop.example.com"},
		{" \tShop.Example.COM.\r\n", "shop.example.com"},
		{"\u00a0shop.example.com\u200b", "shop.example.com"},
		{"my_shop.example.com", "my_shop.example.com"},
		{"r3---sn-abc.example.com", "r3---sn-abc.example.com"},
		{"1.2.3.example", "1.2.3.example"},
		{"LOCALHOST.", "localhost"},
		{"*.Example.com.", "*.example.com"},
		{"*.acme.localhost", "*.acme.localhost"},
		{"Bücher.example", "xn--bcher-kva.example"},
		{"bu\u0308cher.example", "xn--bcher-kva.example"},
		{"XN--BCHER-KVA.example", "xn--bcher-kva.example"},
		{"faß.de", "xn--fa-hia.de"},
		{"STRAẞE.example", "xn--strae-oqa.example"},
		{"FAẞ.de", "xn--fa-hia.de"},
		{"fass.de", "fass.de"},
		{"sh\u3164o\u2063p.example.com", "shop.example.com"},
		{"例え。テスト。", "xn--r8jz45g.xn--zckzah"},
		{"ｓｈｏｐ．example.com", "shop.example.com"},
		{"*.مثال.إختبار", "*.xn--mgbh0fb.xn--kgbechtv"},
		{label63 + ".example", label63 + ".example"},
		{name253 + ".", name253},
	} {
		got, err := Parse(tt.in)
		if err != nil || got.String() != tt.want {
			t.Errorf("Parse(%q) = %q, %v; want %q", tt.in, got, err, tt.want)
		}
	}
}

func TestCharactersThatIDNAHasSinceMappedAreTheirPlainForms(t *testing.T) {
	for in, plain := range map[string]string{"кӀант": "кӏант", "ႠႡ": "ⴀⴁ", "Ⅎx": "ⅎx", "\U0002f874": "当"} {
		if got, err := Parse(in + ".example"); got != MustParse(plain+".example") {
			t.Errorf("Parse(%q) = %q, %v", in, got, err)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, tt := range []struct{ in, want string }{
		{" ", "is empty"},
		{"https://example.com", "looks like a URL"},
		{"example.com/shop", "looks like a URL"},
		{"example.com:443", "has a port"},
		{"example.com.:8443", "has a port"},
		{"192.0.2.1", "is an IP address"},
		{"192.0.2.1:80", "is an IP address"},
		{"2001:db8::1", "is an IP address"},
		{"[2001:db8::1]", "is an IP address"},
		{"example.123", "ends in a number"},
		{"１９２.０.２.１", "ends in a number"},
		{label63 + "a.example", "label of 64 characters"},
		{name253 + "b", "254 characters long"},
		{"*." + name253[1:], "254 characters long"},
		{strings.Repeat("a.", 1<<20), "longer than 253"},
		{".", "empty label"},
		{".example.com", "empty label"},
		{"a..example.com", "empty label"},
		{"example.com..", "empty label"},
		{"-a.example.com", `"-a", that starts or ends with a hyphen`},
		{"a-.example.com", "starts or ends with a hyphen"},
		{"ü-.example.com", `"ü-", that starts or ends with a hyphen`},
		{"xn--0.example.com", "not valid punycode"},
		{"xn--abc-.example.com", "not valid punycode"},
		{"example.com.xn--", "not valid punycode"},
		{"a\u200db.example.com", "not a valid international name"},
		{"aℵ.example.com", "not a valid international name"},
		{"\xff.example.com", "not valid UTF-8"},
		{"*", `misplaced "*"`},
		{"a*.example.com", `misplaced "*"`},
		{"a.*.example.com", `misplaced "*"`},
		{"*.*.example.com", `misplaced "*"`},
		{"*.com", "too wide"},
		{"*.localhost", "too wide"},
		{"shop", "only one label"},
		{"my shop.example.com", "contains ' '"},
		{"me@example.com", "contains '@'"},
		{"a\nb.example.com", `"a\nb.example.com" contains '\n'`},
	} {
		got, err := Parse(tt.in)
		if err == nil || !strings.Contains(err.Error(), tt.want) || !got.IsZero() {
			t.Errorf("Parse(%.80q) = %q, %v; want an error with %q", tt.in, got, err, tt.want)
		} else if len(err.Error()) > 250 {
			t.Errorf("Parse(%.80q): error is %d bytes long", tt.in, len(err.Error()))
		}
	}
}

func TestFromWire(t *testing.T) {
	for _, tt := range []struct{ in, want string }{
		{"shop.example.com", "shop.example.com"},
		{"Shop.Example.COM.", "shop.example.com"},
		{"_a.example.com", "_a.example.com"},
		{"LocalHost", "localhost"},
		{name253 + ".", name253},
		{"", ""},
		{".", ""},
		{"shop", ""},
		{"example.com..", ""},
		{" example.com", ""},
		{"example.com:443", ""},
		{"*.example.com", ""},
		{"-a.example.com", ""},
		{"bücher.example", ""},
		{"\u212a.example", ""}, // the Kelvin sign, whose lower case is "k"
		{"192.0.2.1", ""},
		{label63 + "a.example", ""},
		{name253 + "b", ""},
	} {
		got, ok := FromWire(tt.in)
		if got.String() != tt.want || ok != (tt.want != "") {
			t.Errorf("FromWire(%q) = %q, %t; want %q", tt.in, got, ok, tt.want)
		}
	}
}

func TestFromWireDoesNotAllocate(t *testing.T) {
	if n := testing.AllocsPerRun(100, func() { FromWire("xn--bcher-kva.example.com.") }); n != 0 {
		t.Errorf("FromWire allocates %v times", n)
	}
}

func TestMethods(t *testing.T) {
	type facts struct {
		unicode, wildcard        string
		isWildcard, publicSuffix bool
	}
	for in, want := range map[string]facts{
		"a.b.example.com":  {"a.b.example.com", "*.b.example.com", false, false},
		"example.com":      {"example.com", "", false, false},
		"*.a.example.com":  {"*.a.example.com", "", true, false},
		"*.bücher.example": {"*.bücher.example", "", true, false},
		"localhost":        {"localhost", "", false, false},
		"acme.localhost":   {"acme.localhost", "", false, false},
		"co.uk":            {"co.uk", "", false, true},
		"*.co.uk":          {"*.co.uk", "", true, true},
		"example.co.uk":    {"example.co.uk", "*.co.uk", false, false},
		"*.github.io":      {"*.github.io", "", true, false},
	} {
		n := MustParse(in)
		w, ok := n.Wildcard()
		if got := (facts{n.Unicode(), w.String(), n.IsWildcard(), n.IsPublicSuffix()}); got != want || ok == w.IsZero() {
			t.Errorf("%s: got %+v (has wildcard: %t), want %+v", in, got, ok, want)
		}
	}
}

func TestParsedNamesAreFixedPoints(t *testing.T) {
	piece := rapid.OneOf(
		rapid.SampledFrom([]string{"a", "Z", "7", "-", "_", "ü", "ß", "ẞ", "İ", "א", "例", "。", "\u00ad", "\u0301", "xn--", "ｘn--", "bcher-kva"}),
		rapid.StringN(1, 1, -1),
	)
	label := rapid.Map(rapid.SliceOfN(piece, 1, 3), func(p []string) string { return strings.Join(p, "") })
	rapid.Check(t, func(t *rapid.T) {
		in := rapid.SampledFrom([]string{"", "*.", "www."}).Draw(t, "prefix") + label.Draw(t, "label") + ".example"
		n, err := Parse(in)
		if err != nil {
			return
		}
		if again, err := Parse(n.String()); again != n {
			t.Fatalf("Parse(%q) = %q, %v", n, again, err)
		}
		if wire, ok := FromWire(n.String()); ok == n.IsWildcard() || ok && wire != n {
			t.Fatalf("FromWire(%q) = %q, %t", n, wire, ok)
		}
	})
}
