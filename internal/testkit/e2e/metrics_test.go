package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	prometheus "github.com/prometheus/common/model"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/internal/testkit/hooktest"
)

var updateMetrics = flag.Bool("update", false, "rewrite docs/reference/metrics.md")

const metricsPage = "../../../docs/reference/metrics.md"

// runtimeMetrics are those of Go's and the process's that the reference lists.
var runtimeMetrics = []string{
	"go_gc_heap_live_bytes", "go_goroutines", "go_memstats_alloc_bytes_total",
	"process_cpu_seconds_total", "process_max_fds", "process_open_fds", "process_resident_memory_bytes", "process_start_time_seconds",
}

// openLabels are those whose values a metric's description need not list, with what they look like.
var openLabels = map[string]*regexp.Regexp{
	"shingle_admin_call_duration_seconds": regexp.MustCompile(`^(method|code)=([A-Z][A-Za-z]+|unknown)$`),
	"shingle_admin_refusals_total":        regexp.MustCompile(`^(reason=[A-Z_]+|limit=[a-z_]*)$`),
	"shingle_build_info":                  regexp.MustCompile(`^(go_)?version=`),
	"shingle_issuing_attempts_total":      regexp.MustCompile(`^(ca=https://\S+|outcome=[a-z_]+)$`),
	"shingle_issuing_ca_stopped":          regexp.MustCompile(`^ca=https://`),
	"shingle_rejection_timestamp_seconds": regexp.MustCompile(``), // it has ten series at most
}

type families = map[string]*dto.MetricFamily

func scrape(t *testing.T, addr netip.AddrPort) families {
	t.Helper()
	resp := must(http.DefaultClient.Do(must(http.NewRequestWithContext(patient(t), http.MethodGet, "http://"+addr.String()+"/metrics", nil))(t)))(t) //nolint:bodyclose // On the next line.
	defer resp.Body.Close()
	parser := expfmt.NewTextParser(prometheus.LegacyValidation)
	return must(parser.TextToMetricFamilies(resp.Body))(t)
}

// awaitMetrics returns the first scrape that has a match for every pattern. Some metrics
// appear with their first event, and those of etcd go again while it is slow.
func awaitMetrics(t *testing.T, addr netip.AddrPort, patterns []*regexp.Regexp) (got families) {
	t.Helper()
	var missing []*regexp.Regexp
	defer func() {
		if len(missing) > 0 {
			t.Logf("%s does not export %s", addr, missing)
		}
	}()
	eventually(t, "every metric is exported", func() bool {
		got = scrape(t, addr)
		names := slices.Collect(maps.Keys(got))
		missing = slices.DeleteFunc(slices.Clone(patterns), func(p *regexp.Regexp) bool { return slices.ContainsFunc(names, p.MatchString) })
		return len(missing) == 0
	})
	return got
}

// TestMetrics has a shard and a router do everything that they count. The tests in
// deploy/monitoring hold the dashboard, the alerts and the manual to the page that this one checks.
func TestMetrics(t *testing.T) {
	r := newACMERig(t, false)
	xds, metrics := must(harness.FreeAddr())(t).String(), must(harness.FreeAddr())(t)
	relay := startWith(t, nil, "router", "--shards", r.shard.Link.String(), "--xds-addr", xds, "--metrics-addr", metrics.String(),
		"--allow-origins", "127.0.0.0/8", "--log-format", "json")
	t.Cleanup(func() { check(t, relay.Stop()) })
	far := r.newEdge("far", xds)

	hooked := r.nameFor(r.shard, "hooked%d")
	r.run("tenant create " + hooked)
	r.run("webhook create --tenant " + hooked + " " + hooktest.New(t).URL)
	r.site(hooked+"/web", newOrigin(t, hooked))
	name := r.nameFor(r.shard, "shop%d.globex.test")
	r.claim(name, "web", forTraffic)
	r.awaitOrder(name, name, 1)

	// Whatever comes of these tenants and names has the mark in it.
	const mark = "zebra"
	for _, tenant := range numbered(mark+"%d", 3) {
		host, pair := tenant+".test", r.issue(tenant+".test")
		r.run("tenant create " + tenant + " --quota domains=1")
		r.site(tenant+"/"+mark, newOrigin(t, mark))
		r.run("domain add "+host+" --verified --wait --site "+tenant+"/"+mark, r.upload(pair.ChainPEM, pair.KeyPEM)...)
		r.refuse(6, "domains", "domain add more."+host+" --verified --site "+tenant+"/"+mark)
		for _, e := range []*edge{r.edge, far} {
			e.expect(host, mark)
			e.expect("junk."+host, refused)
		}
		if r.api.Invoke(patient(t), "/"+tenant+"/"+tenant, new(shinglev1.Tenant), new(shinglev1.Tenant)) == nil {
			t.Error("the API has a method that is named after a tenant")
		}
	}
	// A version that one Envoy rejects is sent to no other, so each gets one of its own.
	for i, e := range []*edge{r.edge, far} {
		site, host := fmt.Sprint("acme/raw", i), fmt.Sprintf("raw%d.acme.test", i)
		pair := r.issue(host)
		r.run("site put "+site+" --wait -f", rawSite(t, newOrigin(t, "raw"), "%MISTAKE%"))
		r.run("domain add "+host+" --verified --wait --site "+site, r.upload(pair.ChainPEM, pair.KeyPEM)...)
		e.visit(host)
	}

	ofShard := awaitMetrics(t, r.shard.Metrics, declaredMetrics(t, "internal", "ondemand", "router", "shard", "store"))
	ofRouter := awaitMetrics(t, metrics, declaredMetrics(t, "ondemand"))

	t.Run("no label grows", func(t *testing.T) {
		for _, f := range slices.Concat(slices.Collect(maps.Values(ofShard)), slices.Collect(maps.Values(ofRouter))) {
			words, open := regexp.MustCompile(`\w+`).FindAllString(f.GetHelp(), -1), openLabels[f.GetName()]
			for _, m := range f.GetMetric() {
				for _, l := range m.GetLabel() {
					pair := l.GetName() + "=" + l.GetValue()
					bounded := slices.Contains(words, l.GetValue()) || open != nil && open.MatchString(pair)
					if strings.Contains(pair, mark) || strings.HasPrefix(f.GetName(), "shingle_") && !bounded {
						t.Errorf("%s has %s, which is not one of the values that its description lists", f.GetName(), pair)
					}
				}
			}
		}
	})
	t.Run("the reference is current", func(t *testing.T) {
		page := metricsReference(t, ofShard, ofRouter)
		if *updateMetrics {
			check(t, os.WriteFile(metricsPage, []byte(page), 0o644))
		}
		if string(must(os.ReadFile(metricsPage))(t)) != page {
			t.Errorf("%s is stale; run this test with -update to make it:\n%s", metricsPage, page)
		}
	})
	t.Run("the log is JSON", func(t *testing.T) {
		contains(t, "the log", relay.Log.String(), `"level":"INFO","msg":"ready"`)
		for line := range strings.Lines(relay.Log.String()) {
			if strings.HasSuffix(line, "\n") && (!json.Valid([]byte(line)) || strings.Contains(line, `"level":"DEBUG"`)) {
				t.Errorf("the log has %s", line)
			}
		}
	})
}

// declaredMetrics returns a pattern for the exported name of each instrument in some folders, so
// that one which the test never sets off is not left out unseen.
func declaredMetrics(t *testing.T, dirs ...string) (names []*regexp.Regexp) {
	t.Helper()
	call := regexp.MustCompile(`(?i:counter|gauge|histogram|flag|durations)\((?:[\w.]+, )?"(shingle\.[a-z_.]+)"`)
	for _, dir := range dirs {
		check(t, filepath.WalkDir(filepath.Join("../../..", dir), func(path string, _ fs.DirEntry, err error) error {
			if err == nil && strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
				for _, match := range call.FindAllStringSubmatch(string(must(os.ReadFile(path))(t)), -1) {
					names = append(names, regexp.MustCompile("^"+strings.ReplaceAll(match[1], ".", "_")+"(_seconds|_bytes)?(_total)?$"))
				}
			}
			return err
		}))
	}
	if len(names) == 0 {
		t.Fatal("found no instrument in the source")
	}
	return names
}

func metricsReference(t *testing.T, ofShard, ofRouter families) string {
	t.Helper()
	const head = "| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n"
	var both, shards, runtime strings.Builder
	for _, name := range slices.Sorted(maps.Keys(ofShard)) {
		switch {
		case !strings.HasPrefix(name, "shingle_"):
		case ofRouter[name] != nil:
			both.WriteString(metricRow(ofShard[name]))
		default:
			shards.WriteString(metricRow(ofShard[name]))
		}
	}
	for name := range ofRouter {
		if ofShard[name] == nil {
			t.Errorf("only a router exports %s, and the page has no place for that", name)
		}
	}
	for _, name := range runtimeMetrics {
		if ofRouter[name] == nil {
			t.Fatalf("the router does not export %s", name)
		}
		runtime.WriteString(metricRow(ofRouter[name]))
	}
	return `<!-- Generated from what a shard and a router export: go test ./internal/testkit/e2e -run TestMetrics -update -->

# Metrics

These are the names that Prometheus sees. [Telemetry](../operations/runbook.md#telemetry) says how to get them, and how they are named in OTLP.

## Shards and routers

` + head + both.String() + `
## Shards alone

Those of issuing need ` + "`--issuer acme`" + `, and those of etcd are missing while it does not answer.

` + head + shards.String() + `
## Go and the process

These are the most useful of the standard set, which every process exports.

` + head + runtime.String()
}

func metricRow(f *dto.MetricFamily) string {
	var labels []string
	for _, m := range f.GetMetric() {
		for _, l := range m.GetLabel() {
			labels = append(labels, "`"+l.GetName()+"`")
		}
	}
	slices.Sort(labels)
	help := f.GetHelp()
	if !strings.HasPrefix(f.GetName(), "shingle_") { // the rest says where the library got it
		help, _, _ = strings.Cut(help, ". ")
		help = strings.TrimSuffix(help, ".") + "."
	}
	return fmt.Sprintf("| `%s` | %s | %s | %s |\n", f.GetName(), strings.ToLower(f.GetType().String()), strings.Join(slices.Compact(labels), ", "), help)
}
