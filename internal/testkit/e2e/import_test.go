package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/cli/certfiles/caddytest"
	"github.com/shingle-proxy/shingle/internal/cli/transfer"
)

func TestAnInterruptedImportIsFinishedByRunningItAgain(t *testing.T) {
	r := newRig(t)
	r.serveOwn("*.acme.test", "web") // so that no name needs a certificate of its own
	const rows = 5000
	lines := append([]string{"\ufeff\"domain\",tenant,site"}, numbered("n%d.acme.test,acme,web", rows)...)
	lines[10], lines[4000] = "bad..test,acme,web", "lost.acme.test,acme,nowhere"
	stored := func() int {
		return int(must(r.api.GetTenant(patient(t), &shinglev1.GetTenantRequest{Name: "tenants/acme"}))(t).GetDomainCount()) - 1
	}

	// The first run is given half of the file, so it cannot end by itself.
	first := exec.CommandContext(patient(t), shingleBinary, "import", "-", "--verified", "--timeout", patience.String())
	var stderr strings.Builder
	first.Env, first.Stderr = append(os.Environ(), r.env...), &stderr
	stdin := must(first.StdinPipe())(t)
	check(t, first.Start())
	must(io.WriteString(stdin, strings.Join(lines[:rows/2], "\r\n")))(t)
	eventually(t, "some rows are stored", func() bool { return stored() > 0 })
	check(t, first.Process.Signal(os.Interrupt))
	if err := first.Wait(); first.ProcessState.ExitCode() != 130 || !strings.Contains(stderr.String(), "it is safe to run it again") {
		t.Fatalf("%v: %s", err, &stderr)
	}

	file := writeFile(t, strings.Join(lines, "\r\n")+"\r\n")
	run := func() transfer.Tally {
		stdout, stderr, code := r.try("import --verified -o json --timeout "+patience.String(), file)
		var got struct {
			transfer.Result
			Problems []transfer.Problem
		}
		check(t, json.Unmarshal([]byte(stdout), &got))
		if code != 9 || got.Rows != rows || len(got.Problems) != 2 || got.Problems[0].Line != 11 || got.Problems[1].Line != 4001 || stored() != rows-2 {
			t.Fatalf("exit %d, with %d stored: %s%s", code, stored(), stdout, stderr)
		}
		return got.Domains
	}
	if got := run(); got.Unchanged == 0 || got.Created < rows/2-1 || got.Updated != 0 {
		t.Errorf("the second run gave %+v", got)
	}
	if got := run(); got != (transfer.Tally{Unchanged: rows - 2}) {
		t.Errorf("the third run gave %+v", got)
	}
	last := fmt.Sprintf("n%d.acme.test", rows-1)
	r.run("import --verified --wait --site acme/web --timeout "+patience.String(), writeFile(t, last))
	r.expect(last, "web")
	r.expect("n0.acme.test", "web")
}

func TestWhatIsImportedIsServedOnceTheWaitEnds(t *testing.T) {
	r := newRig(t)
	r.site("acme/web", newOrigin(t, "web"))
	caddy, pair := caddytest.New(t), r.issue("shop.acme.test")
	caddy.AddAccount("ops")
	caddy.AddCertificate(caddytest.Issuer, "ops", "shop.acme.test", pair)
	r.run("import --verified --wait --timeout "+patience.String()+" --caddy "+caddy.Export(),
		writeFile(t, "domain,tenant,site\nshop.acme.test,acme,web\nnew.acme.test,acme,web\n"))

	r.expect("new.acme.test", "web")
	r.expect("shop.acme.test", "web")
	conn := must(r.dial(t.Context(), "shop.acme.test", http1))(t)
	defer conn.Close()
	if sent := conn.ConnectionState().PeerCertificates[0]; !sent.Equal(pair.Cert) {
		t.Errorf("Envoy sent a certificate from %s, and not Caddy's", sent.Issuer)
	}
}
