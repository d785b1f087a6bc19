package e2e

import (
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc/envoytest"
	"github.com/shingle-proxy/shingle/internal/testkit/acmetest"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/internal/util/unixsocket"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

const shipped = "../../../deploy/systemd/"

// A service is the shipped unit, with this test in systemd's place. Variables move its
// folder, its ports and its CA.
type service struct {
	t       *testing.T
	program string
	// These are the unit's commands, without the program.
	command, reload []string
	env             []string
	config, dir     string
	api, health     string
	notices         net.PacketConn
	dns             *dnstest.Server
	acme            *acmetest.CA
	visitor         visitor
}

func newService(t *testing.T) *service {
	t.Helper()
	s := &service{t: t, dns: dnstest.New(t), dir: t.TempDir(), config: writeFile(t, string(must(os.ReadFile(shipped+"shingle.yaml"))(t)))}
	command := func(key string) []string {
		line := regexp.MustCompile(`(?m)^` + key + `=/usr/local/bin/shingle (.*)$`).FindSubmatch(must(os.ReadFile(shipped + "shingle.service"))(t))
		if line == nil {
			t.Fatalf("the unit's %s does not run shingle", key)
		}
		return strings.Fields(strings.Replace(string(line[1]), "/etc/shingle/shingle.yaml", s.config, 1))
	}
	s.program, s.command, s.reload = shingleBinary, command("ExecStart"), command("ExecReload")

	short := must(os.MkdirTemp("/tmp", "notify"))(t) //nolint:usetesting // A socket's path must be short.
	t.Cleanup(func() { os.RemoveAll(short) })
	s.notices = must(net.ListenPacket("unixgram", filepath.Join(short, "socket")))(t)
	t.Cleanup(func() { s.notices.Close() })

	free := func() string { return must(harness.FreeAddr())(t).String() }
	plain := must(harness.FreeAddr())(t)
	s.acme = acmetest.New(t, acmetest.Config{DNS: s.dns.Addr, HTTPPort: plain.Port()})
	s.api, s.health, s.visitor = free(), free(), visitor{t, free(), s.acme.Roots}
	s.env = []string{
		"NOTIFY_SOCKET=" + s.notices.LocalAddr().String(),
		"SHINGLE_DATA=" + s.dir, "SHINGLE_ENVOY=" + envoytest.Path(t), "SHINGLE_TABLES=4", "SHINGLE_ENVOY_WORKERS=2",
		"SHINGLE_API_ADDR=" + s.api, "SHINGLE_HTTPS_ADDR=" + s.visitor.addr, "SHINGLE_HTTP_ADDR=" + plain.String(), "SHINGLE_HEALTH_ADDR=" + s.health,
		"SHINGLE_ACME_DIRECTORY=" + s.acme.Directory, "SHINGLE_ACME_CA_FILE=" + s.acme.TLSRootFile, "SHINGLE_DNS_ADDR=" + s.dns.Addr.String(),
	}
	return s
}

// set gives a value to a setting that the example has, and takes away any # before it.
func (s *service) set(name, value string) {
	s.t.Helper()
	text, line := must(os.ReadFile(s.config))(s.t), regexp.MustCompile(`(?m)^#?`+name+`: .*$`)
	if !line.Match(text) {
		s.t.Fatalf("the example has no %s", name)
	}
	check(s.t, os.WriteFile(s.config, line.ReplaceAll(text, []byte(name+": "+value)), 0o600))
}

// start returns once systemd has been told that all is ready.
func (s *service) start() *dev {
	s.t.Helper()
	cmd := exec.Command(s.program, s.command...)
	cmd.Env = append(os.Environ(), s.env...)
	p := must(harness.Start(cmd))(s.t)
	s.t.Cleanup(p.Kill)
	check(s.t, p.Await(patient(s.t), "Shingle is ready", 1))

	check(s.t, s.notices.SetReadDeadline(time.Now().Add(patience)))
	notice := make([]byte, 100)
	if n, _, err := s.notices.ReadFrom(notice); string(notice[:n]) != "READY=1" {
		s.t.Fatalf("systemd was told %q: %v", notice[:n], err)
	}
	d := sourceEnv(s.t, p, s.dir)
	d.visitor = s.visitor
	return d
}

// askAdmin returns a page of Envoy's admin interface.
func (s *service) askAdmin(path string) string {
	s.t.Helper()
	conn := must(unixsocket.Dial(patient(s.t), filepath.Join(s.dir, "sockets", "admin")))(s.t)
	defer conn.Close()
	must(io.WriteString(conn, "GET "+path+" HTTP/1.1\r\nHost: envoy\r\nConnection: close\r\n\r\n"))(s.t)
	return string(must(io.ReadAll(conn))(s.t))
}

func TestStandaloneRunsFromItsUnit(t *testing.T) {
	t.Parallel()
	const name = "shop.globex.test"
	s, web, metrics := newService(t), newOrigin(t, "web"), must(harness.FreeAddr())(t)

	// The example agrees to nothing on its reader's behalf.
	shell{t, s.env}.refuse(2, "acme-agree-terms", "", s.command...)
	s.set("acme-agree-terms", "true")
	shell{t, s.env}.refuse(2, "edge-ips", "", s.command...)
	s.set("edge-ips", "[127.0.0.1]")
	s.set("allow-origins", "[127.0.0.1]")
	s.set("metrics-addr", metrics.String())
	s.env = append(s.env, "SHINGLE_DRAIN_TIMEOUT="+patience.String())

	first := s.start()
	s.dns.Set(name, "A 127.0.0.1")
	first.run("tenant create globex")
	first.run("site put globex/web --origin " + web.URL)
	first.run("domain add " + name + " --site globex/web --verified")
	eventually(t, "the domain is served with the CA's certificate", func() bool { return first.visit(name) == "web" })
	leaf := first.open(name, http1).leaf

	if scrape(t, metrics)["shingle_envoys"] == nil {
		t.Error("the metrics do not count Envoys")
	}
	expectPrivate(t, s.dir)
	contains(t, "what doctor finds", first.diagnose(0), "the one shard")

	check(t, syscall.Kill(first.envoyPID(t, 1), syscall.SIGKILL))
	envoy := first.envoyPID(t, 2)
	first.expect(name, "web")
	if state := s.askAdmin("/ready"); !strings.Contains(state, "LIVE") {
		t.Errorf("the admin socket does not lead to the new Envoy: %s", state)
	}

	// A request that is under way when the service is stopped is still answered.
	finish := slowRequest(t, first, name, web)
	check(t, syscall.Kill(first.PID(), syscall.SIGTERM))
	eventually(t, "Envoy takes no new visitors", func() bool { return !listening(first.addr) })
	if got := finish(); got != "web" {
		t.Errorf("the last request got %s", got)
	}
	eventually(t, "the service ends", func() bool { return wake.Closed(first.Done()) })
	check(t, first.Stop())
	if syscall.Kill(envoy, 0) == nil {
		t.Error("Envoy outlives the service")
	}

	second := s.start()
	second.expect(name, "web")
	if orders := s.acme.Orders(name); len(orders) != 1 || !second.open(name, http1).leaf.Equal(leaf) {
		t.Errorf("the certificate did not outlast the restart; the orders are %+v", orders)
	}
	check(t, second.Stop())
}

// expectPrivate checks that the machine's other users would get nothing even if they
// could enter a data folder, and that Envoy has no port but those for visitors and probes.
func expectPrivate(t *testing.T, dir string) {
	t.Helper()
	for _, entry := range must(os.ReadDir(dir))(t) {
		if mode := must(entry.Info())(t).Mode(); mode&0o077 != 0 {
			t.Errorf("%s has the mode %s", entry.Name(), mode)
		}
	}
	bootstrap := must(os.ReadFile(filepath.Join(dir, "envoy", "envoy-bootstrap.json")))(t)
	if strings.Contains(string(bootstrap), "socket_address") {
		t.Errorf("xDS or the admin interface is on a port:\n%s", bootstrap)
	}
}
