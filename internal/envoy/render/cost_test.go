package render

import (
	"testing"

	"github.com/shingle-proxy/shingle/internal/site/sitefile"
)

func siteOf(t *testing.T, file string) *Site {
	t.Helper()
	config, err := sitefile.Parse([]byte(file))
	must(t, err)
	return NewSite(config, Network{})
}

// Each pair is of much the same size when encoded.
func TestWhatIsShortButDearIsCounted(t *testing.T) {
	for _, tt := range []struct {
		cheap, dear string
		least       int64
	}{
		{`routes: [{match: {regex: "/a{1}"}, respond: {}}]`, `routes: [{match: {regex: "/a{300}"}, respond: {}}]`, 20 << 10},
		{`routes: [{respond: {}}]`, `routes: [{respond: {}, envoy: {match: {headers: [{name: a, string_match: {safe_regex: {regex: "a{300}"}}}]}}}]`, 20 << 10},
		{`origins: {a: {url: "https://a.test", tls: {ca_pem: x}}}`, `origins: {a: {url: "https://a.test"}}`, 250 << 10},
		{`origins: {a: {url: "https://a.test"}}`, `origins: {a: {urls: ["https://a.test", "https://b.test"]}}`, 250 << 10},
	} {
		total := func(file string) int64 {
			site := siteOf(t, file)
			total := site.Table.Cost
			for _, c := range site.Clusters {
				total += c.Cost
			}
			return total
		}
		if more := total(tt.dear) - total(tt.cheap); more < tt.least {
			t.Errorf("%s costs only %d more than %s", tt.dear, more, tt.cheap)
		}
	}
}
