package cli

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestParseEndpoint(t *testing.T) {
	for text, want := range map[string]endpoint{
		"127.0.0.1:7700":         {"127.0.0.1:7700", false},
		"http://127.0.0.1:7700/": {"127.0.0.1:7700", false},
		"localhost:7700":         {"localhost:7700", false},
		"HTTP://[::1]":           {"[::1]:80", false},
		"https://api.test":       {"api.test:443", true},
		"https://api.test:7700":  {"api.test:7700", true},
	} {
		got, err := parseEndpoint(text)
		if err != nil {
			t.Errorf("%s: %v", text, err)
		}
		equal(t, got, want)
	}
	for cause, texts := range map[string][]string{
		"is not a loopback address": {"api.test:7700", "http://192.0.2.1:7700", "0.0.0.0:7700", "localhost.test:7700", "127.0.0.1.test:7700"},
		"give the API's address as": {"localhost", ":7700", "localhost:0", "localhost:99999", "grpc://localhost:1", "http://localhost:1/v1", "https://me:pw@api.test"},
	} {
		for _, text := range texts {
			if _, err := parseEndpoint(text); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%s: got %v, want %q", text, err, cause)
			}
		}
	}
}

func TestParseDuration(t *testing.T) {
	const day, refused = 24 * time.Hour, 0
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "30d": 30 * day, "1d12h": day + 12*time.Hour,
		"": refused, "0": refused, "-1h": refused, "30": refused, "1.5d": refused, "999999d": refused,
	} {
		if got, err := parseDuration(text); got != want || (err != nil) != (want == refused) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestCredentials(t *testing.T) {
	sh, server := online(t)
	sh.token = ""
	sh.fails(exitDenied, "no token; set SHINGLE_TOKEN or give --token-file", "tenant list")
	sh.token = "two words"
	sh.fails(exitUsage, "SHINGLE_TOKEN: expected a token's secret and nothing else", "tenant list")
	sh.token = "wrong"
	equal(t, sh.run("tenant list").code, exitDenied)

	sh.ok("tenant list --token-file", tempFile(t, "\ufeff"+server.Operator+" \r\n"))
	sh.piping(server.Operator).ok("tenant list --token-file -")
	sh.piping("export SHINGLE_TOKEN="+server.Operator).fails(exitUsage,
		"standard input: expected a token's secret and nothing else, as `shingle token create` prints it\n", "tenant list --token-file -")
	sh.piping("\n").fails(exitUsage, "standard input: it is empty", "tenant list --token-file -")
	sh.piping("routes: []").fails(exitUsage, "standard input: only one flag can read it", "site put acme/web -f - --token-file -")
}

func TestFlagsBeatTheEnvironment(t *testing.T) {
	sh, server := online(t)
	sh.api = "nonsense"
	sh.fails(exitUsage, "SHINGLE_API: give the API's address as", "tenant list")
	sh.fails(exitUsage, "--api: give the API's address as", "tenant list --api more-nonsense")
	contains(t, sh.ok("--api "+server.Addr+" -o json tenant list"), `"tenants/acme"`)
}

func TestUnreachableAPI(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	sh := offline(t)
	sh.api, sh.token = l.Addr().String(), "secret"
	sh.fails(exitUnavailable, "the API at "+sh.api+" did not answer within 50ms (--timeout)", "tenant list --timeout 50ms")
	l.Close()
	sh.fails(exitUnavailable, "cannot reach the API at "+sh.api+": dial tcp "+sh.api+": connect: connection refused;", "tenant list")
}

func TestUntrustedServer(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	sh := offline(t)
	sh.api, sh.token = server.URL, "secret"
	r := sh.run("tenant list")
	equal(t, r.code, exitUnavailable)
	contains(t, r.stderr, "cannot trust the API at "+server.Listener.Addr().String(), "x509:", "--api-ca")
}

func TestAnotherKindOfServer(t *testing.T) {
	for code, aside := range map[int]string{http.StatusOK: "", http.StatusNotFound: " (HTTP 404)"} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/html")
			w.WriteHeader(code)
			fmt.Fprint(w, strings.Repeat("<p>Welcome</p>\n", 100))
		}))
		server.Config.Protocols = new(http.Protocols)
		server.Config.Protocols.SetUnencryptedHTTP2(true)
		server.Start()
		t.Cleanup(server.Close)
		sh := offline(t)
		sh.api, sh.token = server.Listener.Addr().String(), "secret"
		r := sh.run("tenant list")
		equal(t, r.code, exitUnavailable)
		contains(t, r.stderr, "shingle: the server at "+sh.api+" does not answer as Shingle's API", aside+"; check --api or SHINGLE_API\n")
		equal(t, strings.Contains(r.stderr, "Welcome"), false)
	}
}
