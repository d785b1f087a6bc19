package envoyproc_test

import (
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc"
)

func TestEnvoysLinesBecomeRecords(t *testing.T) {
	var text strings.Builder
	w := envoyproc.LogTo(slog.New(slog.NewTextHandler(&text, nil)))
	fmt.Fprint(w, "[2026-01-01 10:00:00.000][7][warning][main] caught ENVOY_SIGTERM\n[2026-01-01 10:00:00.000][7][warning][main] out of ")
	fmt.Fprint(w, "files\n[2026-01-01 10:00:00.001][7][critical][main] bad -----BEGIN PRIVATE KEY-----\nMIGH\n")
	const want = `level=WARN msg="Envoy says" text="[main] out of files"
level=ERROR msg="Envoy says" text="[main] bad [redacted]"
`
	if got := regexp.MustCompile(`time=\S+ `).ReplaceAllString(text.String(), ""); got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}
