package cli

import (
	"regexp"
	"testing"

	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
)

func TestSetupLinkPrintsOnlyTheLinkToStandardOutput(t *testing.T) {
	sh, _ := online(t, admintest.Checking(t, dnstest.New(t), dnscheck.Edge{Target: hostname.MustParse("edge.platform.test")}), new(admintest.Clock).Attach,
		func(c *admin.Config) { c.Setup.URL = "https://connect.platform.test" })
	sh.ok("domain add example.com --site acme/web")
	sh.ok("domain add www.example.com --site acme/web")

	printed := sh.run("domain setup-link Example.com --with-www")
	if !regexp.MustCompile(`^https://connect\.platform\.test/[\w-]+\n$`).MatchString(printed.stdout) {
		t.Errorf("the command printed %q", printed.stdout)
	}
	contains(t, printed.stderr, "www.example.com", "Expires:")
	contains(t, sh.ok("domain setup-link example.com --ttl 1h -o json"), `"url"`, "2001-09-09T02:46:40Z")
	contains(t, sh.run("domain setup-link example.com --brand-color red").stderr, "hexadecimal")
}
