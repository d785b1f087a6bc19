package setuppage

import (
	"math"
	"strings"
	"testing"
)

func TestEveryColourIsReadable(t *testing.T) {
	if got := contrast(rgb{0x76, 0x76, 0x76}, white); math.Abs(got-4.54) > 0.01 {
		t.Fatalf("the lightest grey that WCAG allows on white has a contrast of %.2f", got)
	}
	for _, background := range []rgb{lightPage, darkCard} {
		if !strings.Contains(style, background.String()) {
			t.Errorf("the style sheet has no background %s", background)
		}
	}
	for n := range 16 * 16 * 16 {
		c := rgb{byte(n >> 8 * 17), byte(n >> 4 & 15 * 17), byte(n & 15 * 17)}
		p := paletteOf(c)
		if p.Fill != c || min(contrast(p.Fill, p.Ink), contrast(p.Light, lightPage), contrast(p.Dark, darkCard)) < minContrast {
			t.Fatalf("%s has the palette %v", c, p)
		}
	}
}

func TestSettingsAreTakenAsTypedOrRefused(t *testing.T) {
	const refused = ""
	for _, c := range []struct {
		parse      func(string) (string, error)
		text, want string
	}{
		{ParseColor, " #0A66C2 ", "#0a66c2"},
		{ParseColor, "06c", "#0066cc"},
		{ParseColor, "#0a66c2;}", refused},
		{ParseColor, "#0a66", refused},
		{ParseOrigin, "HTTPS://App.Example.net/", "https://app.example.net"},
		{ParseOrigin, "https://*.example.net:8443", "https://*.example.net:8443"},
		{ParseOrigin, "http://localhost:3000", "http://localhost:3000"},
		{ParseOrigin, "http://app.example.net", refused},
		{ParseOrigin, "https://app.example.net/settings", refused},
		{ParseOrigin, "https://a.example.net https://b.example.net", refused},
		{ParseOrigin, "*", refused},
		{ParseLogo, "https://cdn.example.net/our logo.svg?v=2", "https://cdn.example.net/our%20logo.svg?v=2"},
		{ParseLogo, "https://cdn.example.net;sandbox/logo.svg", refused},
		{ParseLogo, "https://*.example.net/logo.svg", refused},
		{ParseLogo, "https://user:password@example.net/logo.svg", refused},
		{ParseLogo, "/logo.svg", refused},
		{ParseURL, "https://example.net/connect/", "https://example.net/connect"},
		{ParseURL, "https://example.net/?page=connect", refused},
		{ParseURL, "connect.example.net", refused},
		{ParseName, " Café & Co ", "Café & Co"},
		{ParseName, strings.Repeat("n", maxNameBytes+1), refused},
	} {
		if got, err := c.parse(c.text); got != c.want || (err != nil) != (c.want == refused) {
			t.Errorf("%q gives %q and %v, want %q", c.text, got, err, c.want)
		}
	}
}
