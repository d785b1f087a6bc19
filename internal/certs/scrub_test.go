package certs_test

import (
	"crypto/ecdsa"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
)

func TestKeyIsNeverPrinted(t *testing.T) {
	b := certs.Bundle{Key: certs.Key("secret")}
	outputs := []string{string(must(json.Marshal(b))), fmt.Sprintf("%+v", &b), fmt.Sprintf("%#v", b)}
	for _, verb := range "vsqxXdbcU" {
		outputs = append(outputs, fmt.Sprintf("%"+string(verb), b.Key))
	}
	var text, structured strings.Builder
	slog.New(slog.NewTextHandler(&text, nil)).Info("", "key", b.Key)
	slog.New(slog.NewJSONHandler(&structured, nil)).Info("", "bundle", b)
	ca := must(certs.NewCA("Test", time.Now()))
	for _, out := range append(outputs, text.String(), structured.String(), fmt.Sprint(ca)) {
		if !strings.Contains(out, "[private key]") || strings.Contains(out, "secret") {
			t.Errorf("printed %s", out)
		}
	}
}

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
	der := []byte(toDER(leaf.KeyPEM))
	scalar := must(leaf.Key.(*ecdsa.PrivateKey).Bytes())
	_, body, _ := strings.Cut(leaf.KeyPEM, "\n")
	for name, secret := range map[string]string{
		"PEM":             leaf.KeyPEM,
		"PEM, cut short":  leaf.KeyPEM[:100],
		"PEM, headless":   body,
		"PEM, escaped":    fmt.Sprintf("%q", leaf.KeyPEM),
		"PEM, in a URL":   url.QueryEscape(leaf.KeyPEM),
		"PEM, in base64":  toBase64(leaf.KeyPEM),
		"base64":          toBase64(string(der)),
		"JWK":             base64.RawURLEncoding.EncodeToString(scalar),
		"hex":             fmt.Sprintf("%x", scalar),
		"hex with colons": strings.ReplaceAll(fmt.Sprintf("% X", der), " ", ":"),
		"protobuf text":   protoText(der),
		"Go string":       fmt.Sprintf("%q", der),
		"Go slice":        fmt.Sprintf("%#v", der),
		"decimal":         fmt.Sprintf("%d", der),
		"raw":             string(der),
	} {
		got := certs.Scrub("bad secret: " + secret + " (end)")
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
		if got := certs.Scrub(message); got != message {
			t.Errorf("got  %s\nwant %s", got, message)
		}
	}
}

func TestScrubMakesOneShortLine(t *testing.T) {
	for in, want := range map[string]string{
		"a\nb\tc\x1b[2J\u202e":     "a b c\ufffd[2J\ufffd",
		strings.Repeat("é", 1<<20): strings.Repeat("é", 510) + "...",
	} {
		if got := certs.Scrub(in); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
