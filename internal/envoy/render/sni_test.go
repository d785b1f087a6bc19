package render

import (
	"regexp"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

// whole compiles a pattern as Envoy applies it.
func whole(pattern string) *regexp.Regexp { return regexp.MustCompile(`^(?:` + pattern + `)$`) }

func TestTheSNIsThatPassAreTheHostnames(t *testing.T) {
	label := strings.Repeat("a", 63)
	three := strings.Repeat(label+".", 3)
	names := []string{
		"localhost", "LocalHost.", "localhosts", "localho\u017ft", "\u212a.test", "a.test\n", "a.\xff", "xdstp:a.b", "a/b.test", "*.a.test",
		label + ".test", label + "a.test", "a." + label + ".", "a.a" + label, three + label[:61], three + label[:61] + ".", three + label[:62],
	}
	// And every short string of one character of each kind.
	for short := []string{""}; len(short[0]) <= 6; short = short[1:] {
		names = append(names, short[0])
		for _, c := range "A1-_." {
			short = append(short, short[0]+string(c))
		}
	}
	var patterns []*regexp.Regexp
	for _, pattern := range sniPatterns {
		patterns = append(patterns, whole(pattern))
	}
	for _, name := range names {
		passes := true
		for _, pattern := range patterns {
			passes = passes && pattern.MatchString(name)
		}
		if _, want := hostname.FromWire(name); passes != want {
			t.Errorf("%q: passes is %v, want %v", name, passes, want)
		}
	}
}

func TestOrdinaryHeadersAreNotTakenForForgeries(t *testing.T) {
	forged := whole(siteconfig.DroppedHeaders)
	for _, name := range []string{
		":authority", ":path", ":protocol", "x-forwarded-for", "proxy-authorization", "x-requested-with", "x-shingles",
		"sec-websocket-key", "grpc-timeout", "traceparent", "x-b3-traceid", "cf-connecting-ip", "connection", "upgrade",
		"api_key", "app.version", "client_id", "x-amz-meta-my_key",
	} {
		if forged.MatchString(name) {
			t.Errorf("%s is dropped", name)
		}
	}
}
