package monitoring

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/shingle-proxy/shingle/internal/telemetry"
)

// A catalog is what the reference says is exported. TestMetrics in internal/testkit/e2e holds that page to
// a real shard and router, down to the values of labels.
type catalog map[string]exported

type exported struct {
	labels []string
	words  []string // of its description, among which are its labels' values
}

// ofTarget are the labels that Prometheus adds.
var ofTarget = []string{"job", "instance"}

var (
	word     = regexp.MustCompile(`\w+`)
	selector = regexp.MustCompile(`(\w+)\{([^}]*)\}`)
	matcher  = regexp.MustCompile(`(\w+)\s*(?:=~|!~|!=|=)\s*"([^"]*)"`)
	grouping = regexp.MustCompile(`\b(?:by|without|on|ignoring|group_left|group_right)\s*\(([^)]*)\)`)
	// noMetric matches the rest that is not a metric's name: ranges, calls, keywords and numbers.
	noMetric = regexp.MustCompile(`\[[^\]]*\]|\w+\s*\(|\b(?:and|or|unless|offset|bool|\d[\w.]*)\b`)
	// shown matches a label in a legend or an annotation.
	shown = regexp.MustCompile(`\{\{\s*(\w+)\s*\}\}|\$labels\.(\w+)`)
)

func readCatalog(t *testing.T) catalog {
	t.Helper()
	c := catalog{
		"up": {},
		// TestEnvoysStatsAreServedWithoutItsAdminInterface in internal/testkit/e2e holds this to a real Envoy.
		"envoy_cluster_ssl_certificate_expiration_unix_time_seconds": {[]string{"envoy_cluster_name"}, []string{"shingle"}},
	}
	var buckets []string
	for _, bound := range telemetry.DurationBuckets {
		buckets = append(buckets, fmt.Sprint(bound))
	}
	row := regexp.MustCompile("(?m)^\\| `(\\w+)` \\| (\\w+) \\|(.*?)\\|(.*)\\|$")
	for _, cells := range row.FindAllStringSubmatch(read(t, "../../docs/reference/metrics.md"), -1) {
		name, e := cells[1], exported{word.FindAllString(cells[3], -1), word.FindAllString(cells[4], -1)}
		if slices.Contains(e.labels, "code") {
			for code := range codes.Unauthenticated + 1 {
				e.words = append(e.words, code.String())
			}
		}
		if cells[2] != "histogram" {
			c[name] = e
			continue
		}
		c[name+"_sum"], c[name+"_count"] = e, e
		c[name+"_bucket"] = exported{append(e.labels, "le"), slices.Concat(e.words, buckets)}
	}
	return c
}

// faults returns what a query names that does not exist. The caption is text that shows its labels.
func (c catalog) faults(query, caption string) (faults []string) {
	query = selector.ReplaceAllStringFunc(query, func(text string) string {
		parts := selector.FindStringSubmatch(text)
		faults = append(faults, c.selectorFaults(parts[1], parts[2])...)
		return parts[1]
	})
	var used []string
	for _, labels := range slices.Concat(grouping.FindAllStringSubmatch(query, -1), shown.FindAllStringSubmatch(caption, -1)) {
		used = append(used, word.FindAllString(strings.Join(labels[1:], " "), -1)...)
	}
	labels := slices.Clone(ofTarget)
	for _, name := range word.FindAllString(noMetric.ReplaceAllString(grouping.ReplaceAllString(query, ""), " "), -1) {
		e, ok := c[name]
		labels = append(labels, e.labels...)
		if !ok {
			faults = append(faults, "no metric "+name)
		}
	}
	for _, label := range used {
		if !slices.Contains(labels, label) {
			faults = append(faults, "no label "+label)
		}
	}
	return faults
}

func (c catalog) selectorFaults(name, matchers string) (faults []string) {
	for _, m := range matcher.FindAllStringSubmatch(matchers, -1) {
		switch label := m[1]; {
		case slices.Contains(ofTarget, label):
		case !slices.Contains(c[name].labels, label):
			faults = append(faults, fmt.Sprintf("no label %s on %s", label, name))
		default:
			for value := range strings.SplitSeq(m[2], "|") {
				if !slices.Contains(c[name].words, value) {
					faults = append(faults, fmt.Sprintf("no %s %s on %s", label, value, name))
				}
			}
		}
	}
	return faults
}

func TestFaultsAreFound(t *testing.T) {
	c := readCatalog(t)
	for _, tc := range []struct{ query, caption, want string }{
		{`sum by (type) (rate(shingle_nacks_total{type=~"host|table"}[5m] offset 1h)) > 0.5`, "{{type}}", ""},
		{`rate(shingle_nack_total[5m])`, "", "no metric shingle_nack_total"},
		{`up and shingel_ready`, "", "no metric shingel_ready"},
		{`shingle_cold_duration_seconds`, "", "no metric shingle_cold_duration_seconds"},
		{`shingle_cold_duration_seconds_bucket{le="0.3"}`, "", "no le 0.3 on shingle_cold_duration_seconds_bucket"},
		{`shingle_nacks_total{tenant="acme"}`, "", "no label tenant on shingle_nacks_total"},
		{`shingle_nacks_total{type=~"host|route"}`, "", "no type route on shingle_nacks_total"},
		{`sum by (kind) (shingle_nacks_total)`, "", "no label kind"},
		{`shingle_nacks_total`, "{{ $labels.kind }}", "no label kind"},
	} {
		if got := strings.Join(c.faults(tc.query, tc.caption), "; "); got != tc.want {
			t.Errorf("%s: got %q, want %q", tc.query, got, tc.want)
		}
	}
}
