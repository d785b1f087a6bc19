package e2e

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

func TestAHostsFiltersWorkFromItsFirstRequest(t *testing.T) {
	r := newRig(t)
	origins := `origins: {app: {url: "` + newEchoOrigin(t).URL + `"}}`
	r.run("site put acme/plain -f", writeFile(t, origins))
	r.run("site put acme/small -f", writeFile(t, origins+"\ncompression: true"))
	r.run("site put acme/raw -f", writeFile(t, origins+`
envoy:
  typed_per_filter_config:
    envoy.filters.http.cors:
      "@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.CorsPolicy
      allow_origin_string_match: [{exact: "https://app.test"}]
    envoy.filters.http.local_ratelimit:
      "@type": type.googleapis.com/envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit
      stat_prefix: sites
      token_bucket: {max_tokens: 1, fill_interval: 3600s}
      filter_enabled: {default_value: {numerator: 100}}
      filter_enforced: {default_value: {numerator: 100}}
`))
	r.serve("acme/small", "*.acme.test")
	r.serve("acme/plain", "plain.acme.test")
	r.serve("acme/raw", "raw.acme.test", "raw2.acme.test")

	// No Host is the SNI, so each is loaded by its own request.
	w, padding := wire{visitor: r.visitor, sni: "www.acme.test"}, strings.Repeat("text ", 200)
	get := func(host, contentType, accept string) page {
		return w.get(host+"/?type="+url.QueryEscape(contentType), "Accept-Encoding: "+accept, "Padding: "+padding)
	}
	for i, c := range []struct{ contentType, accept, want string }{
		{"text/html; charset=utf-8", "gzip", "gzip"},
		{"application/json", "gzip, deflate, br, zstd", "br"},
		{"image/svg+xml", "br;q=0.5, gzip", "gzip"},
		{"text/html", "identity", ""},
		{"image/png", "gzip, br", ""},
		{"text/event-stream", "gzip, br", ""},
		{"application/grpc", "gzip, br", ""},
		{"application/grpc+json", "gzip, br", ""},
		{"application/grpc-web+proto", "gzip, br", ""},
	} {
		got := get(fmt.Sprintf("h%d.acme.test", i), c.contentType, c.accept)
		if encoding := got.header.Get("Content-Encoding"); encoding != c.want || (len(got.body) < len(padding)) != (c.want != "") {
			t.Errorf("%+v: got %d, %q and %d bytes", c, got.status, encoding, len(got.body))
		}
		if c.want == "gzip" {
			var sent echo
			check(t, json.NewDecoder(must(gzip.NewReader(strings.NewReader(got.body)))(t)).Decode(&sent))
			if sent.Header.Get("Padding") != strings.TrimSpace(padding) || got.header.Get("Etag") != `W/"1"` || got.header.Get("Vary") != "Accept-Encoding" {
				t.Errorf("%+v: got %v and %+v", c, got.header, sent)
			}
		}
	}
	if got := get("plain.acme.test", "text/html", "gzip, br"); !strings.Contains(got.body, padding[:500]) || got.header.Get("Vary") != "" {
		t.Errorf("a site without compression answers with %v", got.header)
	}

	if got := w.get("raw.acme.test", "Origin: https://app.test"); got.status != http.StatusOK || got.header.Get("Access-Control-Allow-Origin") != "https://app.test" {
		t.Errorf("CORS: got %d and %v", got.status, got.header)
	}
	if got := w.get("raw.acme.test"); got.status != http.StatusTooManyRequests {
		t.Errorf("past the rate limit: got %d", got.status)
	}
	w.echo("raw2.acme.test") // has a bucket of its own
	w.echo("plain.acme.test")
}
