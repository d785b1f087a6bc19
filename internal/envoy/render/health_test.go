package render

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
)

func readyBody(t *testing.T, missing ...string) string {
	t.Helper()
	table := decode[*routev3.RouteConfiguration](t, Readiness(missing), HealthTable)
	return string(table.GetVirtualHosts()[0].GetRoutes()[0].GetDirectResponse().GetBody().GetInlineBytes())
}

func TestWhatIsMissingStaysTextOnALineEach(t *testing.T) {
	if got, want := readyBody(t, "100% \x1b[2Jgone\r\nready", "é\xff\u202e"), "100%  [2Jgone  ready\né  \n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWhatIsMissingFitsEnvoysLimit(t *testing.T) {
	for _, line := range []string{"x", "a" + strings.Repeat("é", 5000), strings.Repeat("x", maxReason-1)} {
		const lines = 100_000
		got := readyBody(t, slices.Repeat([]string{line}, lines)...)
		more := fmt.Sprintf("\nand %d more\n", lines-strings.Count(got, "\n")+1)
		if len(got) > 4096 || !utf8.ValidString(got) || !strings.HasSuffix(got, more) {
			t.Errorf("lines of %d bytes give %d bytes, ending %q", len(line), len(got), got[len(got)-30:])
		}
	}
}

func TestEveryListenerIsValidWithEverySetting(t *testing.T) {
	first, again := Listeners(everySetting(), everyChain), Listeners(everySetting(), everyChain)
	if len(first) != 6 {
		t.Errorf("got %d listeners", len(first))
	}
	for name, r := range first {
		decode[named](t, r, name)
		if again[name].Hash != r.Hash {
			t.Errorf("%s rendered in two ways", name)
		}
	}
}

var everyChain = Plan{Prefetch: []string{"c.test"}, Chains: []Chain{
	{Name: "*.w.test", Exceptions: []string{"own"}, TCP: true, QUIC: true}, {Name: "hot.test", TCP: true, QUIC: true}, {Name: "retired.test"},
}}
