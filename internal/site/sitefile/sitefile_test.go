package sitefile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	"pgregory.net/rapid"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

const (
	sampleYAML = `origins:
  stable: {url: "https://app.example.net"}
  canary: {url: "https://canary.example.net"}
routes:
  - match: {prefix: /api}
    split: [{origin: stable, weight: 90}, {origin: canary, weight: 10}]
  - origin: stable
response_headers:
  set: {x-frame-options: DENY}
`
	sampleJSON = `{
	"origins": {"stable": {"url": "https:\/\/app.example.net"}, "canary": {"url": "https://canary.example.net", "tls": null}},
	"routes": [
		{"match": {"prefix": "/api"}, "split": [{"origin": "stable", "weight": 90.0}, {"origin": "canary", "weight": "10"}]},
		{"origin": "stable"}
	],
	"responseHeaders": {"set": {"x-frame-options": "DENY"}}
}`
	sampleProto = `
		origins { key: "stable" value { url: "https://app.example.net" } }
		origins { key: "canary" value { url: "https://canary.example.net" } }
		routes { match { prefix: "/api" } split { origin: "stable" weight: 90 } split { origin: "canary" weight: 10 } }
		routes { origin: "stable" }
		response_headers { set { key: "x-frame-options" value: "DENY" } }`
)

// checkMessage compares got with want, which is in protobuf's text format.
func checkMessage(t *testing.T, got proto.Message, want string) {
	t.Helper()
	m := got.ProtoReflect().New().Interface()
	if err := prototext.Unmarshal([]byte(want), m); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(m, got, protocmp.Transform()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestParse(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sampleYAML)
	if err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct{ name, file, want string }{
		{"YAML", sampleYAML, sampleProto},
		{"JSON", sampleJSON, sampleProto},
		{"BOM and CRLF", "\ufeff" + strings.ReplaceAll(sampleYAML, "\n", "\r\n"), sampleProto},
		{"UTF-16", utf16, sampleProto},
		{"document markers", "---\n" + sampleYAML + "---\n# the end\n", sampleProto},
		{"surrogate pair", `{"routes": [{"origin": "\ud83d\ude00"}]}`, `routes { origin: "😀" }`},
		{"empty sections", "origins:\nroutes:\nresponse_headers:\n  remove:\n", `response_headers {}`},
		{"leading zero", "routes: [{split: [{weight: 010}, {weight: '7'}]}]", `routes { split { weight: 10 } split { weight: 7 } }`},
		{
			"text as written",
			"response_headers:\n  remove: [1.10, no, 010, 2024-01-02, 1e3, 0x1F, True, 'null', '']",
			`response_headers { remove: ["1.10", "no", "010", "2024-01-02", "1e3", "0x1F", "True", "null", ""] }`,
		},
		{"number as a key", "origins: {010: {url: a}}", `origins { key: "010" value { url: "a" } }`},
		{
			"anchors and merges",
			`origins:
  a: &a {url: one, tls: &tls {serverName: x, ca_pem: y}}
  b: {url: two, <<: *a}
  c: {<<: [{url: three}, *a], tls: {<<: *tls, server_name: z}}`,
			`origins { key: "a" value { url: "one" tls { server_name: "x" ca_pem: "y" } } }
			origins { key: "b" value { url: "two" tls { server_name: "x" ca_pem: "y" } } }
			origins { key: "c" value { url: "three" tls { server_name: "z" ca_pem: "y" } } }`,
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got, err := Parse([]byte(tc.file))
			if err != nil {
				t.Fatal(err)
			}
			checkMessage(t, got, tc.want)
		})
	}
}

func TestParseRefuses(t *testing.T) {
	laughs := []string{"a0: &a0 [x, x]"}
	for i := range 40 {
		laughs = append(laughs, fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]", i+1, i))
	}
	for _, tc := range []struct{ file, want string }{
		{"", `the file is empty; a site needs at least "origins"`},
		{"# to do\n---\n", `the file is empty; a site needs at least "origins"`},
		{strings.Repeat("#", MaxBytes+1), "the file is larger than the limit of 1 MiB"},
		{"origins: caf\xe9", "line 1 is not valid UTF-8; save the file as UTF-8"},
		{"routes: []\n---\nroutes: []", "line 2: a second document starts here; give each site a file of its own"},
		{"origins:\n  a:\n\turl: x", "line 3: indented with a tab, which YAML does not allow; use spaces"},
		{"origins:\n\u00a0\u00a0a: {url: x}", "line 2: has a no-break or other special space; use plain spaces"},
		{"routes:\n- origin:\u00a0a", "line 2: routes[0]: has a no-break or other special space; use plain spaces"},
		{"origins:\n  a:\u00a0{}\n  b: {}", "line 2: has a no-break or other special space; use plain spaces"},
		{"```yaml\nroutes: []\n```", "line 1: this is a Markdown fence; keep only what is between the fences"},
		{"// web\n{\n\"routes\": []}", `line 1: JSON has no comments, and those of YAML start with "#"`},
		{"{\n\"routes\": []\n\"origins\": {}}", `line 3: not valid JSON: invalid character '"' after object key:value pair`},
		{"routes: []\norigins: a: b", "near line 2: not valid YAML: mapping values are not allowed in this context"},
		{"routes: *nope", "not valid YAML: unknown anchor 'nope' referenced"},
		{strings.Join(laughs, "\n"), "the file's aliases expand to more than 2 MiB; use fewer"},
		{"routes: &a [*a]", "the file nests more than 100 levels deep, or an anchor contains its own alias"},

		{"- a", `line 1: expected a mapping of "key: value" but found a list`},
		{"\norigin: {}", `line 2: unknown field "origin"; did you mean "origins"?`},
		{"Response-Headers: {}", `line 1: unknown field "Response-Headers"; did you mean "response_headers"?`},
		{"{\"routes\": [{},\n{\"remarks\": 1}]}", `line 2: routes[1]: unknown field "remarks"; the fields here are match, origin, split, redirect, respond, sticky, rewrite, request_headers, response_headers, timeout, idle_timeout, retry, policy, envoy`},
		{"origins:\n  a: {}\n  a: {}", `line 3: origins: "a" is given twice, first on line 2; keep one`},
		{"{\"response_headers\": {},\n\"responseHeaders\": {}}", `line 2: "responseHeaders" is given twice, first on line 1; keep one`},
		{"origins:\n  a.b: https://a.test", `line 2: origins["a.b"]: expected a mapping of "key: value" but found text`},
		{"origins: {[a]: {}}", "line 1: origins: expected a key but found a list"},
		{"origins: {<<: 1}", `line 1: origins: expected a mapping of "key: value" but found text`},
		{"routes: {origin: a}", "line 1: routes: expected a list but found a mapping"},
		{"routes:\n-\n", `line 2: routes[0]: expected a mapping of "key: value" but found no value`},
		{"routes: [{origin: [a]}]", "line 1: routes[0].origin: expected text but found a list"},
		{"routes: [{split: [{weight: 90%}]}]", `line 1: routes[0].split[0].weight: expected a whole number but found "90%"`},
		{"routes: [{split: [{weight: 0.5}]}]", `line 1: routes[0].split[0].weight: expected a whole number but found "0.5"`},
		{"routes:\n- split:\n  - weight:\n", "line 3: routes[0].split[0].weight: expected a whole number but found no value"},
		{"routes: [{split: [{weight: 4294967297}]}]", `line 1: routes[0].split[0].weight: expected a number within the field's range but found "4294967297"`},
		{"response_headers:\n  set:\n    x-color: #fff", `line 3: response_headers.set.x-color: has no value; put text in quotes if it is empty, is "null" or starts with "#"`},
		{"routes:\n- origin: !env APP", `line 2: routes[0].origin: the YAML tag "!env" is not supported; put text in quotes if it starts with "!"`},
		{`{"name": "tenants/a/sites/b", "config": {}}`, "line 1: this is a whole site as the API returns it, and a site file is only its config; print that with `shingle site get -o yaml`"},
	} {
		if _, err := Parse([]byte(tc.file)); err == nil || err.Error() != tc.want {
			t.Errorf("Parse(%.60q):\n got %v\nwant %s", tc.file, err, tc.want)
		}
	}
}

func TestFormat(t *testing.T) {
	const file = `origins:
  app:
    url: https://app.example.net
    tls:
      ca_pem: |
        -----BEGIN CERTIFICATE-----
        -----END CERTIFICATE-----
routes:
  - split:
      - origin: app
        weight: 1
response_headers:
  set:
    x-cache: "no"
    x-version: "1.10"
`
	config, err := Parse([]byte(file))
	if err != nil {
		t.Fatal(err)
	}
	if got, err := Format(config); err != nil || string(got) != file {
		t.Errorf("got %v and\n%s\nwant\n%s", err, got, file)
	}
}

func TestFormatIsReadBack(t *testing.T) {
	text := rapid.OneOf(
		rapid.String(),
		rapid.StringMatching(`[-a1:#&*!|>'" \t\n\x{a0}]{0,8}`),
		rapid.SampledFrom([]string{"<<", "null", "Null", "~", "no", "1.10", "---\n", "a\n...\n"}),
	)
	rapid.Check(t, func(t *rapid.T) {
		want := &shinglev1.SiteConfig{
			Routes: []*shinglev1.Route{{Split: []*shinglev1.WeightedOrigin{{Origin: text.Draw(t, "origin"), Weight: rapid.Int32().Draw(t, "weight")}}}},
			ResponseHeaders: &shinglev1.HeaderChanges{
				Set:    rapid.MapOf(text, text).Draw(t, "set"),
				Remove: rapid.SliceOf(text).Draw(t, "remove"),
			},
		}
		file, err := Format(want)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Parse(file); err != nil || !proto.Equal(got, want) {
			t.Fatalf("read back %v, %v from\n%s", got, err, file)
		}
	})
}

func TestTimesAndEnumsAreReadAndWrittenAsPeopleDo(t *testing.T) {
	const file = `origins:
  app:
    protocol: http2
routes:
  - match:
      exact: ""
    timeout: 1h30m
    retry:
      per_try_timeout: 250ms
    envoy:
      timeout: "3600s"
hsts:
  max_age: 365d
`
	config, err := Parse([]byte(file))
	if err != nil {
		t.Fatal(err)
	}
	checkMessage(t, config, `origins { key: "app" value { protocol: HTTP2 } } hsts { max_age { seconds: 31536000 } }
		routes {
			match { exact: "" } timeout { seconds: 5400 } retry { per_try_timeout { nanos: 250000000 } }
			envoy { fields { key: "timeout" value { string_value: "3600s" } } }
		}`)
	if got, err := Format(config); string(got) != file || err != nil {
		t.Errorf("got %v and\n%s", err, got)
	}
}
