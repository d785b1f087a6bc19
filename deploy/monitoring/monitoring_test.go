package monitoring

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

type rule struct {
	Alert, Expr string
	Labels      struct{ Severity string }
	Annotations struct{ Summary, Runbook string }
}

func alertRules(t *testing.T) (rules []rule) {
	t.Helper()
	var file struct{ Groups []struct{ Rules []rule } }
	check(t, yaml.Unmarshal([]byte(read(t, "alerts.yaml")), &file))
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	if len(rules) == 0 {
		t.Fatal("there are no alerts")
	}
	return rules
}

type query struct{ Expr, LegendFormat string }

func dashboardQueries(t *testing.T) (queries []query) {
	t.Helper()
	type panel struct {
		Targets []query
		Panels  []panel // of a row that is folded
	}
	var dashboard struct {
		Panels     []panel
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	check(t, json.Unmarshal([]byte(read(t, "dashboard.json")), &dashboard))
	for panels := dashboard.Panels; len(panels) > 0; panels = append(panels[1:], panels[0].Panels...) {
		queries = append(queries, panels[0].Targets...)
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	labelValues := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, query{Expr: labelValues.ReplaceAllString(variable.Query, "group by ($2) ($1)")})
		}
	}
	return queries
}

func TestAlertsAndTheDashboardNameOnlyWhatIsExported(t *testing.T) {
	c, queries := readCatalog(t), dashboardQueries(t)
	for _, r := range alertRules(t) {
		queries = append(queries, query{r.Expr, r.Annotations.Summary})
	}
	for _, q := range queries {
		if faults := c.faults(q.Expr, q.LegendFormat); faults != nil {
			t.Errorf("%s: %s", q.Expr, strings.Join(faults, "; "))
		}
	}
}

func TestTheManualNamesOnlyWhatIsExported(t *testing.T) {
	c := readCatalog(t)
	pages := []string{"../../README.md", "../../docs/benchmarks.md"}
	for _, folder := range []string{"concepts", "guides", "operations"} {
		found, err := filepath.Glob("../../docs/" + folder + "/*.md")
		check(t, err)
		pages = append(pages, found...)
	}
	// A name stands alone in backquotes, with or without labels. A block of PromQL has a query on each line.
	inline := regexp.MustCompile("`((?:shingle|go|process)_[a-z_]+(?:\\{[^}]*\\})?)`")
	block := regexp.MustCompile("(?s)```promql\n(.*?)```")
	var named int
	for _, page := range pages {
		text := read(t, page)
		for _, match := range slices.Concat(inline.FindAllStringSubmatch(text, -1), block.FindAllStringSubmatch(text, -1)) {
			for q := range strings.Lines(match[1]) {
				named++
				_, isHistogram := c[q+"_bucket"]
				if faults := c.faults(q, ""); faults != nil && !isHistogram {
					t.Errorf("%s: %s", page, strings.Join(faults, "; "))
				}
			}
		}
	}
	if named == 0 {
		t.Error("found no metric in the manual")
	}
}

func TestAlertsAndRunbookEntriesMatch(t *testing.T) {
	entries := make(map[string]string)
	for section := range strings.SplitSeq(read(t, "../../docs/operations/runbook.md"), "\n### ") {
		if title, text, _ := strings.Cut(section, "\n"); strings.HasPrefix(title, "Shingle") {
			entries[title] = text
		}
	}
	for _, r := range alertRules(t) {
		if want := "docs/operations/runbook.md#" + strings.ToLower(r.Alert); r.Annotations.Runbook != want {
			t.Errorf("%s links to %q, want %s", r.Alert, r.Annotations.Runbook, want)
		}
		for _, part := range []string{"*" + r.Labels.Severity + ".*", "**Visitors**", "**Do**"} {
			if !strings.Contains(strings.ToLower(entries[r.Alert]), strings.ToLower(part)) {
				t.Errorf("the runbook has no entry for %s with %s", r.Alert, part)
			}
		}
		delete(entries, r.Alert)
	}
	for title := range entries {
		t.Errorf("the runbook has %s, which is no alert", title)
	}
}

func TestEveryAlertIsTestedBothFiringAndQuiet(t *testing.T) {
	var file struct {
		Tests []struct {
			Checks []struct {
				Alertname string
				Alerts    []yaml.Node `yaml:"exp_alerts"`
			} `yaml:"alert_rule_test"`
		}
	}
	check(t, yaml.Unmarshal([]byte(read(t, "alerts_test.yaml")), &file))
	firing, quiet := make(map[string]bool), make(map[string]bool)
	for _, test := range file.Tests {
		for _, c := range test.Checks {
			if len(c.Alerts) > 0 {
				firing[c.Alertname] = true
			} else {
				quiet[c.Alertname] = true
			}
		}
	}
	for _, r := range alertRules(t) {
		if !firing[r.Alert] || !quiet[r.Alert] {
			t.Errorf("%s is tested firing: %t, and quiet: %t", r.Alert, firing[r.Alert], quiet[r.Alert])
		}
	}
}
