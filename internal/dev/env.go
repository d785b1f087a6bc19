package dev

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/shingle-proxy/shingle/internal/admin"
)

// operatorToken returns the last run's token, or a new one if that no longer works.
func (d *deployment) operatorToken(ctx context.Context) (string, error) {
	if kept, err := os.ReadFile(d.dir.path(tokenFile)); err == nil {
		token := strings.TrimSpace(string(kept))
		if valid, err := admin.CheckToken(ctx, d.store, token); valid || err != nil {
			return token, err
		}
	}
	token, err := admin.MintOperatorToken(ctx, d.store, "shingle dev")
	if err != nil {
		return "", err
	}
	return token, d.dir.write(tokenFile, []byte(token+"\n"))
}

// env returns the file that a shell sources to use this deployment.
func (d *deployment) env(token string) []byte {
	var file []byte
	for _, v := range [][2]string{
		{"SHINGLE_API", "http://" + d.API.String()},
		{"SHINGLE_TOKEN", token},
		{"SHINGLE_CA", d.dir.path(caFile)},
		{"SHINGLE_XDS", d.XDS.String()},
		{"ENVOY_ADMIN", "http://" + d.admin.String()},
		{"ENVOY_HEALTH", "http://" + d.Health.String()},
		{"ENVOY_HTTPS", d.HTTPS.String()},
		{"ENVOY_HTTP", d.HTTP.String()},
	} {
		file = fmt.Appendf(file, "export %s=%s\n", v[0], shellQuote(v[1]))
	}
	return file
}

func (d *deployment) greet() error {
	text := fmt.Sprintf("\nShingle is ready: HTTPS on %s, and the API on %s.\nTo use the shingle command in another shell:\n\n  . %s\n\n",
		d.HTTPS, d.API, shellQuote(d.dir.path(envFile)))
	if d.Sample {
		host := fmt.Sprintf("%s:%d", sampleDomain, d.HTTPS.Port())
		curl := "curl"
		if d.ProxyProtocol {
			curl += " --haproxy-protocol"
		}
		text += fmt.Sprintf("To visit the sample domain:\n\n  %s --cacert %s --connect-to %s https://%s/\n\n",
			curl, shellQuote(d.dir.path(caFile)), shellQuote("::"+d.HTTPS.String()), host)
	}
	_, err := fmt.Fprint(d.Out, text)
	return err
}

func shellQuote(s string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:"
	if s != "" && strings.Trim(s, plain) == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
