package certs_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/certs"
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
