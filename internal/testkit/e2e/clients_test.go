//go:build clients && linux

package e2e

import (
	"encoding/json"
	"flag"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

var (
	clientsDir    = flag.String("clients", "", "the folder that .tools/clients/generate has filled")
	schemathesisN = flag.String("schemathesis-examples", "20", "how many requests to make up for each operation")
	schemathesisS = flag.String("schemathesis-seed", "1", "the seed of those requests")
)

// isolate fails unless the test has a network of its own, and brings up its loopback. The server is
// about to be given made-up names and URLs, and must be unable to reach any.
func isolate(t *testing.T) {
	t.Helper()
	for _, device := range must(net.Interfaces())(t) {
		if device.Flags&net.FlagLoopback == 0 && len(must(device.Addrs())(t)) > 0 {
			t.Fatalf("%s may lead off this machine; run `make test-clients`", device.Name)
		}
	}
	socket := must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0))(t)
	defer unix.Close(socket)
	loopback := must(unix.NewIfreq("lo"))(t)
	loopback.SetUint16(unix.IFF_UP)
	check(t, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback))
}

// program returns a command that runs among the generated clients.
func program(t *testing.T, d *dev, token string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(patient(t), args[0], args[1:]...)
	cmd.Dir, cmd.Env = *clientsDir, []string{"PATH=" + os.Getenv("PATH"), "SHINGLE_API=" + d.vars["SHINGLE_API"], "SHINGLE_TOKEN=" + token}
	return cmd
}

func TestGeneratedClientsAddADomainAndVerifyAWebhook(t *testing.T) {
	isolate(t)
	t.Parallel()
	dns := dnstest.New(t)
	dns.Set("*.edge.platform.test", "A 127.0.0.1")
	d := startDev(t, t.TempDir(), "--cname-target", "edge.platform.test", "--dns-addr", dns.Addr.String())
	var token struct{ Name, Secret string }
	check(t, json.Unmarshal([]byte(d.run("token create --role provisioner -o json")), &token))
	watcher := must(harness.Start(program(t, d, token.Secret, "venv/bin/python", "watch_events.py")))(t)
	t.Cleanup(watcher.Kill)

	for tenant, command := range map[string][2]string{"python": {"venv/bin/python", "add_domain.py"}, "typescript": {"node", "add-domain.js"}} {
		name, origin := "shop."+tenant+".test", newOrigin(t, tenant).URL
		p := must(harness.Start(program(t, d, token.Secret, command[0], command[1], tenant, name, origin)))(t)
		t.Cleanup(p.Kill)
		check(t, p.Await(patient(t), "Waiting at ", 1))
		expectForgeryRefused(t, regexp.MustCompile(`Waiting at (\S+)`).FindStringSubmatch(p.Log.String())[1], name)

		for _, record := range regexp.MustCompile(`Set this record: (\S+) (.+)`).FindAllStringSubmatch(p.Log.String(), -1) {
			dns.Set(record[1], record[2])
		}
		d.run("domain check " + name)
		check(t, p.Await(patient(t), "https://"+name+"/ is served\n", 1))
		eventually(t, name+" is served", func() bool { return d.visit(name) == tenant })
		check(t, watcher.Await(patient(t), "WENT_LIVE tenants/"+tenant+"/domains/"+name, 1))

		out, err := program(t, d, token.Secret, command[0], command[1], tenant, "co.uk", origin).CombinedOutput()
		if err == nil || !strings.Contains(string(out), "INVALID_FIELD [domain.name]") {
			t.Errorf("%s, with a name that nobody can have: %v: %s", tenant, err, out)
		}
	}
	d.run("token revoke " + token.Name)
	check(t, watcher.Await(patient(t), "TOKEN_INVALID: ", 1))
	check(t, d.Stop())
}

func expectForgeryRefused(t *testing.T, url, name string) {
	t.Helper()
	body := `{"type":"domain.went_live","data":{"domain":{"hostname":"` + name + `","state":"ACTIVE"}}}`
	req := must(http.NewRequestWithContext(patient(t), http.MethodPost, url, strings.NewReader(body)))(t)
	req.Header.Set("Webhook-Id", "msg_1")
	req.Header.Set("Webhook-Timestamp", strconv.FormatInt(time.Now().Unix(), 10))
	req.Header.Set("Webhook-Signature", "v1,"+strings.Repeat("A", 43)+"=")
	resp, err := http.DefaultClient.Do(req)
	check(t, err)
	resp.Body.Close()
	if resp.StatusCode != http.StatusBadRequest {
		t.Errorf("a message with a wrong signature got %s", resp.Status)
	}
}

func TestSchemathesisFindsNoServerErrorAndNoUndescribedResponse(t *testing.T) {
	isolate(t)
	t.Parallel()
	dir, flags := t.TempDir(), []string{"dev", noIssuer, "--cname-target", "edge.platform.test", "--dns-addr", dnstest.New(t).Addr.String()}
	server := must(harness.Start(exec.Command(shingleBinary, append(flags, devFlags(t, dir)...)...)))(t)
	t.Cleanup(server.Kill)
	check(t, server.Await(patient(t), "Shingle is ready", 1))
	d := sourceEnv(t, server, dir)
	d.run("tenant create acme")
	d.run("site put acme/web --origin http://127.0.0.1:9")
	d.run("domain add shop.acme.test --site acme/web --verified")
	d.run("domain add *.acme.test --site acme/web --verified")
	d.run("webhook create http://127.0.0.1:9/ --tenant acme --id hook")

	schemathesis := func(token string, more ...string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), filepath.Join(*clientsDir, "venv/bin/schemathesis"), append([]string{
			"--config-file", must(filepath.Abs("testdata/schemathesis.toml"))(t), "--no-color",
			"run", d.vars["SHINGLE_API"] + "/openapi.yaml", "--url", d.vars["SHINGLE_API"], "--header", "Authorization: Bearer " + token,
			"--phases", "fuzzing", "--max-examples", *schemathesisN, "--seed", *schemathesisS, "--suppress-health-check", "all", "--warnings", "off",
			"--checks", "not_a_server_error,content_type_conformance,response_headers_conformance,response_schema_conformance",
		}, more...)...)
		cmd.Dir = t.TempDir()
		out, err := cmd.CombinedOutput()
		if t.Logf("%s", out); err != nil {
			t.Fatalf("%v\nthe server's log ends:\n%s", err, tail(d.Log.String()))
		}
	}
	// Deletions come last, and have a token of their own to revoke. The stream of events has no end.
	schemathesis(d.vars["SHINGLE_TOKEN"], "--exclude-method", "DELETE", "--exclude-operation-id", "EventService_WatchEvents")
	d.run("tenant get acme") // so the token was good throughout
	schemathesis(strings.TrimSpace(d.run("token create --role operator")), "--include-method", "DELETE")
	check(t, d.Stop())
}
