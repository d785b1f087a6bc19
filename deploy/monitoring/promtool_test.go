//go:build deploy

package monitoring

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func promtool(t *testing.T, args ...string) {
	t.Helper()
	if out, err := exec.CommandContext(t.Context(), "promtool", args...).CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, out)
	}
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	promtool(t, "check", "rules", "alerts.yaml")
	promtool(t, "test", "rules", "alerts_test.yaml")
}

func TestTheDashboardsQueriesAreValid(t *testing.T) {
	var rules []map[string]string
	for _, q := range dashboardQueries(t) {
		rules = append(rules, map[string]string{"record": "panel", "expr": strings.ReplaceAll(q.Expr, "$__rate_interval", "5m")})
	}
	type group struct {
		Name  string
		Rules []map[string]string
	}
	text, err := yaml.Marshal(map[string][]group{"groups": {{"dashboard", rules}}})
	check(t, err)
	file := filepath.Join(t.TempDir(), "dashboard.yaml")
	check(t, os.WriteFile(file, text, 0o600))
	promtool(t, "check", "rules", "--lint=none", file)
}
