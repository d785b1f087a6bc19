package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

func TestTheExamplesTakeACustomersDomainLive(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "example")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "../../../examples/go").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	dns := dnstest.New(t)
	dns.Set("*.edge.platform.test", "A 127.0.0.1")
	d := startDev(t, t.TempDir(), "--cname-target", "edge.platform.test", "--dns-addr", dns.Addr.String())
	env := []string{
		"PATH=" + os.Getenv("PATH"),
		"SHINGLE_API=" + d.vars["SHINGLE_API"],
		"SHINGLE_TOKEN=" + strings.TrimSpace(d.run("token create --role provisioner")),
	}

	for tenant, path := range map[string]string{"go": program, "curl": "../../../examples/curl/add-domain.sh"} {
		name, origin := "shop."+tenant+".test", newOrigin(t, tenant).URL
		example := func(hostname string) *exec.Cmd {
			cmd := exec.CommandContext(patient(t), path, tenant, hostname, origin)
			cmd.Env = env
			return cmd
		}
		p := must(harness.Start(example(name)))(t)
		t.Cleanup(p.Kill)
		check(t, p.Await(patient(t), "Waiting: ", 1))
		d.expect(name, refused)

		// The customer sets what it was shown, and asks for a check.
		for _, record := range regexp.MustCompile(`Set this record: (\S+) (.+)`).FindAllStringSubmatch(p.Log.String(), -1) {
			dns.Set(record[1], record[2])
		}
		d.run("domain check " + name)
		served := "https://" + name + "/ is served\n"
		check(t, p.Await(patient(t), served, 1))
		d.expect(name, tenant)

		if out, err := example(name).CombinedOutput(); err != nil || !strings.HasSuffix(string(out), served) {
			t.Errorf("%s, run again: %v: %s", path, err, out)
		}
		if out, err := example("co.uk").CombinedOutput(); err == nil || !strings.Contains(string(out), "public suffix") {
			t.Errorf("%s, with a name that nobody can have: %v: %s", path, err, out)
		}
	}
	check(t, d.Stop())
}
