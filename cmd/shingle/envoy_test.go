package main

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/cli"
)

func runEnvoy(t *testing.T, line string) (stdout, stderr string, code int) {
	t.Helper()
	var out, errOut bytes.Buffer
	code = run(t.Context(), strings.Fields("envoy "+line), cli.Env{Stdout: &out, Stderr: &errOut, Getenv: func(string) string { return "" }})
	return out.String(), errOut.String(), code
}

func TestBootstrapFlagsReachTheNodesMetadata(t *testing.T) {
	for flags, wants := range map[string][]string{
		"":                           {`"health_address":"0.0.0.0:9902"`, `"access_log":"stdout"`, `"budget_bytes":536870912`, `"idle_after":"30m0s"`},
		"--budget 1.5GiB":            {`"budget_bytes":1610612736`},
		"--budget 64Mi":              {`"budget_bytes":67108864`},
		"--budget 2MB":               {`"budget_bytes":2000000`},
		"--budget 1048576":           {`"budget_bytes":1048576`},
		"--max-memory 1GiB":          {`"max_heap_size_bytes":"1073741824"`, `"max_requests":7168`},
		"--max-connections 50":       {`"max_heap_size_bytes"`, `"max_requests":50`},
		"--max-request-duration 90s": {`"max_request_duration":"1m30s"`},
		"--idle-after 1s":            {`"idle_after":"1s"`},
		"--access-log /var/a.log":    {`"access_log":"/var/a.log"`},
		"--trusted-proxies ::1,10.0.0.0/8 --proxy-protocol": {`"trusted_proxies":["::1/128","10.0.0.0/8"]`, `"proxy_protocol":true`},
		"--require B.test,a.test --require b.test.":         {`"required":["a.test","b.test"]`},
	} {
		stdout, stderr, _ := runEnvoy(t, "bootstrap "+flags)
		var got bytes.Buffer
		if err := json.Compact(&got, []byte(stdout)); err != nil {
			t.Fatalf("%s: %v: %s", flags, err, stderr)
		}
		for _, want := range wants {
			if !strings.Contains(got.String(), want) {
				t.Errorf("%s: there is no %s in %.400s", flags, want, &got)
			}
		}
	}
}

func TestBadEnvoyFlagsAreExplained(t *testing.T) {
	for line, want := range map[string]string{
		"bootstrap --budget 512":             "from 1MiB to 1TiB",
		"bootstrap --budget 9999999999TB":    "from 1MiB to 1TiB",
		"bootstrap --budget lots":            "such as 512MiB",
		"bootstrap --idle-after 10ms":        "at least 1s",
		"bootstrap --require *.a.test":       "only exact names",
		"bootstrap --require 192.0.2.1":      "is an IP address",
		"bootstrap --trusted-proxies cdn":    "want address ranges",
		"bootstrap --health-addr :443":       "health address needs a port of its own",
		"bootstrap --health-addr :9901":      "admin address needs a port of its own",
		"bootstrap --max-connections 0":      "at least 1",
		"bootstrap --max-memory 600MiB":      "128MiB more than its budget",
		"bootstrap --max-memory 4":           "such as 4GiB",
		"bootstrap --max-request-duration 0": "at least 1s",
		"ready --health-addr=":               "only Envoy's health port",
	} {
		if _, stderr, code := runEnvoy(t, line); code != 2 || !strings.Contains(stderr, want) {
			t.Errorf("%s: exit %d: %s\nwant exit 2 and %q", line, code, stderr, want)
		}
	}
}
