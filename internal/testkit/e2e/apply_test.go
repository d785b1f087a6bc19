package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestWhatIsAppliedIsServedAndWhatIsPrunedIsNot(t *testing.T) {
	r := newRig(t)
	one, two := newOrigin(t, "one"), newOrigin(t, "two")
	apply := func(o *origin, domains, flags string) (string, int) {
		file := fmt.Sprintf("manager: platform\nsites: [{name: acme/web, config: {origins: {app: {url: %q}}}}]\ndomains:\n%s", o.URL, domains)
		stdout, stderr, code := r.try("apply --prune --timeout "+patience.String()+" "+flags+" -f", writeFile(t, file))
		return stdout + stderr, code
	}
	want := func(o *origin, domains, flags string, code int, words string) {
		t.Helper()
		if out, got := apply(o, domains, flags); got != code || !strings.Contains(out, words) {
			t.Fatalf("exit %d, want %d and %q: %s", got, code, words, out)
		}
	}
	const (
		shop   = "  - {name: shop.acme.test, site: acme/web, verified: true}\n"
		locked = "  - {name: locked.acme.test, site: acme/web, verified: true, policy: {passwords: {ann: hunter2}}}\n"
	)

	want(one, shop+locked, "--wait", 0, "3 created")
	r.expect("shop.acme.test", "one")
	if got := must(r.fetch("locked.acme.test"))(t); got.status != http.StatusUnauthorized {
		t.Errorf("without the password: %s", got)
	}
	want(one, shop+locked, "--check", 0, "3 unchanged")

	r.site("acme/web", two)
	want(one, shop+locked, "--check", 11, "-         url: "+two.URL)
	r.expect("shop.acme.test", "two")

	want(one, shop, "--wait", 0, "0 created, 1 updated, 1 deleted")
	r.expect("shop.acme.test", "one")
	r.expect("locked.acme.test", refused)
}
