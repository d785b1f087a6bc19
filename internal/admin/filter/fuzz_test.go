package filter_test

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzCompile(f *testing.F) {
	for _, seed := range []string{
		`hostname = "*.com"`, `hostname:LOG OR vouched = true`, `state!=pending-verification -certificate.source:local-ca`, `metadata:plan metadata.plan <= 'pro'`,
		`NOT (certificate.expire_time < "2030-01-31T00:00:00Z" AND metadata.plan:*)`, `not(vouched = 1)`, `hostname = "\x1b\"`, `metadata = a`, `a.b(c, 1.5)`, "\xff",
		"metadata.\"\x1b[2J\" = 1", strings.Repeat("(", 1000), `hostname:A00 `, `( ( hostname:" )" ) ) OR vouched = true`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		selected, err := matches(text)
		if err != nil {
			if message := err.Error(); len(message) > 1<<10 || !utf8.ValidString(message) || strings.ContainsFunc(message, unicode.IsControl) {
				t.Errorf("the error is %q", message)
			}
			return
		}
		if strings.TrimSpace(text) == "" || len(text) > 2000 {
			return // it cannot be put in brackets
		}
		others, err := matches("NOT (" + text + ")")
		for _, d := range domains {
			if strings.Contains(selected, d.GetName()) == strings.Contains(others, d.GetName()) || err != nil {
				t.Fatalf("it selects %q, and its reverse %q, %v", selected, others, err)
			}
		}
	})
}
