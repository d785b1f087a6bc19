package textutil_test

import (
	"crypto/ecdsa"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// protoText escapes bytes as protobuf's text format does.
func protoText(b []byte) string {
	var s strings.Builder
	for _, c := range b {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			fmt.Fprintf(&s, `\%03o`, c)
		} else {
			s.WriteByte(c)
		}
	}
	return s.String()
}

func TestScrubRemovesKeys(t *testing.T) {
	leaf := certstest.SelfSigned(t, certstest.Spec{})
	block, _ := pem.Decode([]byte(leaf.KeyPEM))
	der := block.Bytes
	scalar, err := leaf.Key.(*ecdsa.PrivateKey).Bytes()
	if err != nil {
		t.Fatal(err)
	}
	_, body, _ := strings.Cut(leaf.KeyPEM, "\n")
	for name, secret := range map[string]string{
		"PEM":             leaf.KeyPEM,
		"PEM, cut short":  leaf.KeyPEM[:100],
		"PEM, headless":   body,
		"PEM, escaped":    fmt.Sprintf("%q", leaf.KeyPEM),
		"PEM, in a URL":   url.QueryEscape(leaf.KeyPEM),
		"PEM, in base64":  base64.StdEncoding.EncodeToString([]byte(leaf.KeyPEM)),
		"base64":          base64.StdEncoding.EncodeToString(der),
		"JWK":             base64.RawURLEncoding.EncodeToString(scalar),
		"hex":             fmt.Sprintf("%x", scalar),
		"hex with colons": strings.ReplaceAll(fmt.Sprintf("% X", der), " ", ":"),
		"protobuf text":   protoText(der),
		"Go string":       fmt.Sprintf("%q", der),
		"Go slice":        fmt.Sprintf("%#v", der),
		"decimal":         fmt.Sprintf("%d", der),
		"raw":             string(der),
	} {
		got := textutil.Scrub("bad secret: " + secret + " (end)")
		rest, ok := strings.CutPrefix(got, "bad secret: ")
		if !ok || !strings.Contains(rest, "[redacted]") || len(rest) > 50 {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestScrubKeepsMessages(t *testing.T) {
	for _, message := range []string{
		"Failed to load private key from <inline>, Cause: error:0b000074:X.509 certificate routines:OPENSSL_internal:KEY_VALUES_MISMATCH",
		"route: unknown cluster 'origin-0123456789abcdef0123456789abcdef' in t17/" + strings.Repeat("long-label", 6) + ".bücher.example",
		"Proto constraint validation failed (UpstreamHttpProtocolOptionsValidationError.Name: value length must be at least 1)",
		"[source/extensions/config_subscription/grpc/delta_subscription_state.cc:283] type.googleapis.com/envoy.config.route.v3.VirtualHost",
		"malformed IP address: 2001:db8:0:1:2:3:4:5 at 2026-01-02 03:04:05",
	} {
		if got := textutil.Scrub(message); got != message {
			t.Errorf("got  %s\nwant %s", got, message)
		}
	}
}

func TestScrubMakesOneShortLine(t *testing.T) {
	for in, want := range map[string]string{
		"a\nb\tc\x1b[2J\u202e":     "a b c\ufffd[2J\ufffd",
		strings.Repeat("é", 1<<20): strings.Repeat("é", 510) + "...",
	} {
		if got := textutil.Scrub(in); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
