package e2e

import (
	"crypto/x509"
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc/envoytest"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/store/storetest"
)

// A dev is a run of `shingle dev` or `shingle standalone`, used as its env file says.
type dev struct {
	*harness.Process
	shell
	visitor
	vars map[string]string
}

func devFlags(t *testing.T, dir string) []string {
	t.Helper()
	flags := []string{"--data", dir, "--envoy", envoytest.Path(t), "--tables", "4"}
	for _, name := range []string{"--api-addr", "--xds-addr", "--https-addr", "--http-addr", "--health-addr", "--admin-addr"} {
		flags = append(flags, name, must(harness.FreeAddr())(t).String())
	}
	return flags
}

func startDev(t *testing.T, dir string, more ...string) *dev {
	t.Helper()
	p := must(harness.Start(exec.Command(shingleBinary, append(append([]string{"dev"}, devFlags(t, dir)...), more...)...)))(t)
	t.Cleanup(p.Kill)
	check(t, p.Await(patient(t), "Shingle is ready", 1))
	d := sourceEnv(t, p, dir)
	d.visitor = visitor{t, d.vars["ENVOY_HTTPS"], x509.NewCertPool()}
	d.roots.AppendCertsFromPEM(must(os.ReadFile(d.vars["SHINGLE_CA"]))(t))
	return d
}

// sourceEnv reads a data folder's env file as a shell does.
func sourceEnv(t *testing.T, p *harness.Process, dir string) *dev {
	t.Helper()
	source := exec.Command("sh", "-c", `. "$0/env" && env`, dir)
	source.Env = []string{"PATH=" + os.Getenv("PATH")}
	d := &dev{Process: p, shell: shell{t, strings.Split(strings.TrimSpace(string(must(source.Output())(t))), "\n")}, vars: map[string]string{}}
	for _, line := range d.env {
		name, value, _ := strings.Cut(line, "=")
		d.vars[name] = value
	}
	return d
}

// envoyPID returns the id of the nth Envoy that d started.
func (d *dev) envoyPID(t *testing.T, n int) int {
	t.Helper()
	check(t, d.Await(patient(t), `"Envoy is serving"`, n))
	return must(strconv.Atoi(regexp.MustCompile(`"Envoy is serving" pid=(\d+)`).FindAllStringSubmatch(d.Log.String(), -1)[n-1][1]))(t)
}

func listening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func TestTheFirstCommands(t *testing.T) {
	t.Parallel()
	d := startDev(t, filepath.Join(t.TempDir(), "it's a folder"), "--sample", "--access-log", "stdout")
	d.expect("hello.sample.localhost", "Hello from hello.sample.localhost, which Envoy loaded when you first asked for it.\n")
	if !listening(strings.TrimPrefix(d.vars["ENVOY_ADMIN"], "http://")) {
		t.Errorf("nothing is at ENVOY_ADMIN, %q", d.vars["ENVOY_ADMIN"])
	}

	d.run("envoy ready")
	check(t, d.Await(patient(t), `"tenant":"sample"`, 1))

	d.run("tenant create acme")
	d.run("site put acme/web --origin " + newOrigin(t, "web").URL)
	d.run("domain add shop.acme.localhost --site acme/web --verified --wait")
	d.expect("shop.acme.localhost", "web")

	var domain struct{ Hostname, State string }
	check(t, json.Unmarshal([]byte(d.run("domain get shop.acme.localhost -o json")), &domain))
	if domain.Hostname != "shop.acme.localhost" || domain.State != "ACTIVE" {
		t.Errorf("domain get: %+v", domain)
	}
	d.refuse(4, "1 domain", "site delete acme/web")
	d.refuse(4, "1 site and 1 domain", "tenant delete acme")
	d.refuse(2, "not a public address", "site put acme/internal --origin http://10.0.0.1")

	d.run("domain delete shop.acme.localhost --wait")
	d.expect("shop.acme.localhost", refused)
	d.refuse(3, "shop.acme.localhost", "domain get shop.acme.localhost")
	check(t, d.Stop())
}

func TestDevKeepsItsDataAndLeavesNoChildBehind(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := startDev(t, dir)
	first.run("tenant create acme")
	first.run("site put acme/web --origin " + newOrigin(t, "web").URL)
	first.run("domain add shop.acme.localhost --site acme/web --verified --wait")
	leaf := first.open("shop.acme.localhost", http1).leaf

	// An Envoy that dies is replaced by one that knows nothing, and serves all the same.
	check(t, syscall.Kill(first.envoyPID(t, 1), syscall.SIGKILL))
	envoy := first.envoyPID(t, 2)
	first.expect("shop.acme.localhost", "web")

	check(t, first.Stop())
	if syscall.Kill(envoy, 0) == nil {
		t.Error("Envoy outlives shingle dev")
	}
	if _, err := os.Stat(filepath.Join(dir, "env")); err == nil {
		t.Error("the env file outlives shingle dev")
	}

	second := startDev(t, dir)
	if !second.open("shop.acme.localhost", http1).leaf.Equal(leaf) || second.vars["SHINGLE_TOKEN"] != first.vars["SHINGLE_TOKEN"] {
		t.Error("the certificate or the token changed with the restart")
	}
	if runtime.GOOS != "linux" {
		check(t, second.Stop()) // only Linux ends the child of a process that is killed
		return
	}
	second.Kill()
	eventually(t, "Envoy has gone too", func() bool { return !listening(second.addr) })
	third := startDev(t, dir)
	third.expect("shop.acme.localhost", "web")
	check(t, third.Stop())
}

func TestDevSaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	dir, sh := t.TempDir(), shell{t: t}
	refuse := func(code int, why, dir string, more ...string) {
		t.Helper()
		sh.refuse(code, why, "dev", append(devFlags(t, dir), more...)...)
	}
	running := startDev(t, dir)
	refuse(1, "another shingle is using", dir)
	refuse(1, "address already in use", t.TempDir(), "--https-addr", running.addr)
	refuse(2, "only on loopback", t.TempDir(), "--xds-addr", ":0")
	refuse(2, "--api-addr", t.TempDir(), "--api-addr", "nowhere")
	refuse(1, "the access log", t.TempDir(), "--access-log", filepath.Join(dir, "missing", "log"))

	old := writeFile(t, "#!/bin/sh\necho 'envoy  version: 0123abc/1.39.3/Clean/RELEASE/BoringSSL'\n")
	check(t, os.Chmod(old, 0o700))
	refuse(1, "1.39.3", t.TempDir(), "--envoy", old)
	running.run("tenant list") // none of which has disturbed it
	check(t, running.Stop())

	keyFile := filepath.Join(dir, "key")
	key := must(os.ReadFile(keyFile))(t)
	check(t, os.Remove(keyFile))
	refuse(1, "key file", dir)
	check(t, os.WriteFile(keyFile, []byte(strings.Repeat("A", 43)+"=\n"), 0o600))
	refuse(1, "wrong key-encryption key", dir)
	check(t, os.WriteFile(keyFile, key, 0o600))
	check(t, startDev(t, dir).Stop())
}

func TestStoreCommandsSetUpAStoreOnce(t *testing.T) {
	t.Parallel()
	sh, keyFile := shell{t: t}, filepath.Join(t.TempDir(), "shingle.key")
	location := " --etcd-prefix /new --key-file " + keyFile + " --etcd " + storetest.New(t).Listen(t)

	first := sh.run("store init" + location)
	sh.refuse(1, "already", "store init"+location)
	sh.refuse(1, "put that back", "store init --if-absent"+location+" --key-file", keyFile+".lost")
	if _, err := os.Stat(keyFile + ".lost"); err == nil {
		t.Error("a new key has taken the place of one that is missing")
	}
	root := sh.run("store ca" + location)
	if !x509.NewCertPool().AppendCertsFromPEM([]byte(root)) || sh.run("store ca"+location) != root {
		t.Errorf("the root is not one certificate, the same each time: %s", root)
	}
	sh.refuse(1, "shingle store init", "store token"+location+" --etcd-prefix /empty")

	api := must(harness.FreeAddr())(t).String()
	p := must(harness.Start(exec.Command(shingleBinary,
		strings.Fields("shard --xds-addr 127.0.0.1:0 --link-addr 127.0.0.1:0 --api-addr "+api+" --data "+t.TempDir()+location)...)))(t)
	t.Cleanup(p.Kill)
	check(t, p.Await(patient(t), harness.ReadyLine, 1))
	for _, token := range []string{first, sh.run("store token" + location)} {
		shell{t, []string{"SHINGLE_API=" + api, "SHINGLE_TOKEN=" + strings.TrimSpace(token)}}.run("token create --role operator")
	}
	check(t, p.Stop())
}
