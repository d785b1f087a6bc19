package standalone

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/console"
)

// operatorToken returns the last run's token, or a new one if that no longer works.
func (d *deployment) operatorToken(ctx context.Context) (string, error) {
	if kept, err := os.ReadFile(d.dir.path(tokenFile)); err == nil {
		token := strings.TrimSpace(string(kept))
		if valid, err := auth.CheckToken(ctx, d.Shard.Store, token); valid || err != nil {
			return token, err
		}
	}
	token, err := admin.MintOperatorToken(ctx, d.Shard.Store, "shingle "+d.Name)
	if err != nil {
		return "", err
	}
	return token, d.dir.write(tokenFile, []byte(token+"\n"))
}

// env returns the file that a shell sources to use this deployment.
func (d *deployment) env(token string) []byte {
	var file []byte
	for _, v := range []struct {
		name, value string
		present     bool
	}{
		{"SHINGLE_API", d.apiURL(), true},
		{"SHINGLE_TOKEN", token, true},
		{"SHINGLE_CA", d.dir.path(caFile), d.LocalCA},
		{"SHINGLE_XDS", d.XDS.String(), d.XDS.IsValid()},
		{"ENVOY_ADMIN", "http://" + d.Admin.String(), d.Admin.IsValid()},
		{"ENVOY_HEALTH", "http://" + d.Health.String(), true},
		{"ENVOY_HTTPS", d.HTTPS.String(), true},
		{"ENVOY_HTTP", d.HTTP.String(), d.HTTP.IsValid()},
		{"SAMPLE_ORIGIN", d.sampleOrigin, d.Sample},
	} {
		if v.present {
			file = fmt.Appendf(file, "export %s=%s\n", v.name, shellQuote(v.value))
		}
	}
	return file
}

func (d *deployment) greet(token string) error {
	if !d.Greet {
		d.Shard.Log.Info("Shingle is ready", "https", d.HTTPS.String(), "api", d.apiURL(), "token_file", d.dir.path(tokenFile))
		return nil
	}
	text := fmt.Sprintf("\nShingle is ready: HTTPS on %s, and the API on %s.\nTo use the shingle command in another shell:\n\n  . %s\n\n",
		d.HTTPS, d.API, shellQuote(d.dir.path(envFile)))
	text += fmt.Sprintf("To open the console:\n\n  %s%s\n\n", d.apiURL(), console.SignInPath(d.Shard.Store.Keyring(), token))
	if d.Sample {
		host := fmt.Sprintf("%s:%d", sampleDomain, d.HTTPS.Port())
		curl := "curl"
		if d.Settings.ProxyProtocol {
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
