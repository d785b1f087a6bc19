//go:build deploy

package check

import (
	"cmp"
	"encoding/json"
	goversion "go/version"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

// A service is one of the Compose file's, as Compose itself has read it.
type service struct {
	Image               string
	Entrypoint, Command []string
	Environment         map[string]string
	Volumes             []struct {
		Source, Target string
		ReadOnly       bool `json:"read_only"`
	}
	Ports       []struct{ Target int }
	Healthcheck struct{ Test []string }
	PreStop     []struct{ Command []string } `json:"pre_stop"`
}

func (s service) argv() []string {
	if s.Image == "" {
		return append([]string{"shingle"}, s.Command...)
	}
	return slices.Concat(s.Entrypoint, s.Command)
}

func readCompose(t *testing.T) map[string]service {
	t.Helper()
	cmd := tool(t, "docker-compose", "--file=../compose.yaml", "--profile=init", "config", "--format=json")
	cmd.Env = append(cmd.Env, "SHINGLE_ALLOW_ORIGINS=127.0.0.0/8")
	var project struct{ Services map[string]service }
	check(t, json.Unmarshal([]byte(must(output(cmd))(t)), &project))
	return project.Services
}

func TestTheComposeFileServesADomain(t *testing.T) {
	t.Parallel()
	services, n := readCompose(t), newNetwork(t)
	boxes, volumes := make(map[string]*box), make(map[string]string)
	for name, s := range services {
		b := newBox(t, name, cmp.Or(s.Image, shingleImage))
		b.mapAddress = func(scheme, address string) string {
			host, port, _ := net.SplitHostPort(address)
			if isOwn(host) {
				return n.addr(strings.Replace(name, "bootstrap", "envoy", 1), port) // it writes Envoy's addresses
			}
			if !listensToOthers(services[host].Command, port) {
				t.Fatalf("%s names %s, where nothing listens", name, address)
			}
			if scheme == "https://" {
				n.tlsNames[n.addr(host, port)] = host
			}
			return n.addr(host, port)
		}
		for _, v := range s.Volumes {
			if volumes[v.Source] == "" {
				volumes[v.Source] = t.TempDir()
			}
			b.mount(volumes[v.Source], v.Target, v.ReadOnly)
		}
		for variable, value := range s.Environment {
			b.env = append(b.env, variable+"="+value)
		}
		boxes[name] = b
	}
	run := func(name string) string { return must(boxes[name].exec(services[name].argv()...))(t) }
	up := func(name string) { boxes[name].start(services[name].argv()...) }
	envoy := boxes["envoy"]
	boxes["bootstrap"].next = envoy

	// `run init`, and then `up`.
	run("pki")
	up("etcd")
	check(t, boxes["etcd"].process.Await(t.Context(), harness.ReadyLine, 1))
	o := operator{boxes["shard"], run("init")}
	run("pki")
	run("bootstrap")
	up("shard")
	up("envoy")
	eventually(t, func() error { _, err := envoy.exec(services["envoy"].Healthcheck.Test[1:]...); return err })
	n.verifyTLSNames()

	slow := o.addSite()
	o.run("domain add " + domain + " --site acme/web --verified")
	v := visitor{addr: n.addr("envoy", strconv.Itoa(services["envoy"].Ports[0].Target)), roots: o.localRoots()}
	v.await(t)
	v.expectDrain(envoy, services["envoy"].PreStop[0].Command, slow)
	for _, name := range []string{"envoy", "shard", "etcd"} {
		boxes[name].stop()
	}
}

func TestTheImageHasWhatItNeeds(t *testing.T) {
	t.Parallel()
	recipe := string(must(os.ReadFile("../Dockerfile"))(t))

	needed := strings.TrimSpace(must(output(exec.Command("go", "list", "-m", "-f", "go{{.GoVersion}}")))(t))
	if !strings.Contains(recipe, " golang:"+strings.TrimPrefix(goversion.Lang(needed), "go")+" ") {
		t.Errorf("the Dockerfile does not build with %s, as go.mod asks", needed)
	}

	// A volume that is mounted on no directory of the image belongs to root.
	words := strings.Fields(recipe)
	for name, s := range readCompose(t) {
		for _, v := range s.Volumes {
			if !v.ReadOnly && !slices.Contains(words, strings.Replace(v.Target, "/var/lib/shingle", "/data", 1)) {
				t.Errorf("%s could not write to %s", name, v.Target)
			}
		}
	}
}
