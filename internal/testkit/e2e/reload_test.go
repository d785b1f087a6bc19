package e2e

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc/envoytest"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

// install puts a script in a program's place, as an upgrade would a new file. It leaves a
// mark whenever it is run.
func install(t *testing.T, path, program, mark string) {
	t.Helper()
	check(t, os.WriteFile(path+".new", []byte("#!/bin/sh\necho \"$*\" >> "+mark+"\nexec "+program+" \"$@\"\n"), 0o700))
	check(t, os.Rename(path+".new", path))
}

// slowRequest begins an upload, and returns what finishes it and gives the answer.
func slowRequest(t *testing.T, d *dev, name string, to *origin) (finish func() string) {
	t.Helper()
	select {
	case <-to.began: // from earlier visits
	default:
	}
	body, upload := io.Pipe()
	b, answer := d.open(name, http1), make(chan string, 1)
	go func() {
		got, _ := b.do(http.MethodPost, name, body)
		answer <- got.String()
	}()
	must(io.WriteString(upload, "the start"))(t)
	select {
	case <-to.began:
	case got := <-answer:
		t.Fatalf("the upload ended early, with %s", got)
	}
	return func() string {
		check(t, upload.Close())
		return <-answer
	}
}

func TestAnUpgradeOfStandaloneRefusesNoConnection(t *testing.T) {
	t.Parallel()
	const warm, slow, cold = "warm.globex.test", "slow.globex.test", "cold.globex.test"
	s, bin, uploads := newService(t), t.TempDir(), newOrigin(t, "uploads")
	envoy, marks := filepath.Join(bin, "envoy"), filepath.Join(bin, "marks")
	s.program = filepath.Join(bin, "shingle")
	check(t, os.Symlink(shingleBinary, s.program))
	check(t, os.Symlink(envoytest.Path(t), envoy))
	s.set("allow-origins", "[127.0.0.1]")
	s.set("edge-ips", "[127.0.0.1]")
	s.set("acme-agree-terms", "true")
	s.env = append(s.env, "SHINGLE_ENVOY="+envoy, "SHINGLE_DRAIN_TIMEOUT="+patience.String(), "SHINGLE_USAGE_INTERVAL=1s")
	d, unit := s.start(), shell{t, s.env}
	d.run("tenant create globex")
	d.run("site put globex/web --origin " + newOrigin(t, "web").URL)
	d.run("site put globex/uploads --origin " + uploads.URL)
	for name, site := range map[string]string{warm: "web", cold: "web", slow: "uploads"} {
		s.dns.Set(name, "A 127.0.0.1")
		d.run("domain add " + name + " --verified --site globex/" + site)
	}
	eventually(t, "the domains are served", func() bool { return d.visit(warm) == "web" && d.visit(slow) == "uploads" })
	eventually(t, "the cold one has its certificate", func() bool { return strings.Contains(d.run("domain get -o json "+cold), "ACTIVE") })

	// Each visit is a new connection, and the API is called throughout as well.
	stop, failures := make(chan struct{}), make(chan []string, 2)
	for _, attempt := range []func() string{
		func() string { return strings.TrimPrefix(d.visit(warm), "web") },
		func() string {
			if !listening(s.api) {
				return "the API refused a connection"
			}
			return ""
		},
	} {
		go func() {
			var failed []string
			for ; !wake.Closed(stop) && t.Context().Err() == nil; time.Sleep(10 * time.Millisecond) {
				if failure := attempt(); failure != "" {
					failed = append(failed, failure)
				}
			}
			failures <- failed
		}()
	}

	// What could not start is refused, and what runs goes on.
	first := d.envoyPID(t, 1)
	unit.refuse(1, "takes a restart", "", append(s.reload, "--envoy-workers", "3")...)
	unit.refuse(1, "nothing was changed", "", append(s.reload, "--envoy", "/bin/false")...)

	finish := slowRequest(t, d, slow, uploads)
	install(t, envoy, envoytest.Path(t), marks)
	install(t, s.program, shingleBinary, marks)
	s.set("allow-origins", "[127.0.0.1, 127.0.0.2]")
	unit.run("", s.reload...)
	contains(t, "what has been run", string(must(os.ReadFile(marks))(t)), strings.Join(s.command, " ")+"\n", "--restart-epoch 1")
	d.run("site put globex/other --origin http://127.0.0.2:1")
	d.expect(cold, "web")
	if got := finish(); got != "uploads" {
		t.Errorf("the slow request got %s", got)
	}

	close(stop)
	if failed := append(<-failures, <-failures...); len(failed) > 0 {
		t.Errorf("during the upgrade: %q", failed)
	}

	// A second reload ends the first Envoy, and a stop waits for what the second still has.
	check(t, os.Remove(s.program))
	check(t, os.Symlink(shingleBinary, s.program))
	finish = slowRequest(t, d, slow, uploads)
	unit.run("", s.reload...)
	eventually(t, "the first Envoy ends", func() bool { return syscall.Kill(first, 0) != nil })
	d.expect(warm, "web")
	d.diagnose(0)
	second, third := d.envoyPID(t, 2), d.envoyPID(t, 3)
	check(t, syscall.Kill(d.PID(), syscall.SIGTERM))
	eventually(t, "Envoy takes no new visitors", func() bool { return !listening(d.addr) })
	if got := finish(); got != "uploads" {
		t.Errorf("the last request got %s", got)
	}
	eventually(t, "the service ends", func() bool { return wake.Closed(d.Done()) })
	check(t, d.Stop())
	if syscall.Kill(second, 0) == nil || syscall.Kill(third, 0) == nil {
		t.Error("an Envoy outlives the service")
	}
}
