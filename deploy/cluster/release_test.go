//go:build cluster

package cluster

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

// A version names a chart and its image.
type version string

const (
	thisVersion version = "this"
	lastVersion version = "last"
)

// A release is one of the chart, named shingle, in a namespace of its own.
type release struct {
	namespace string
	version   version
	example   string   // the name of one of the chart's files of values, or empty
	settings  []string // as for --set
	etcd      *outsideEtcd
	client    []string // the flags that lead a client to its API
}

// newRelease makes a namespace at the restricted level, and the Secret of the key.
func newRelease(t *testing.T, v version, example string) *release {
	t.Helper()
	r := &release{namespace: strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(t.Name(), "Test"), "/", "-")), version: v, example: example}
	must(call(http.MethodPost, "/api/v1/namespaces",
		fmt.Sprintf(`{"metadata": {"name": %q, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`, r.namespace)))(t)
	key := make([]byte, 32)
	must(rand.Read(key))(t)
	r.kubectl(t, "create secret generic shingle-key --from-literal=key="+base64.StdEncoding.EncodeToString(key))
	t.Cleanup(func() {
		if t.Failed() {
			state, err := run("", "kubectl get pods,events --output=wide --namespace", r.namespace)
			check(t, errors.Join(err, os.WriteFile("/var/log/"+r.namespace+".txt", []byte(state), 0o644)))
		}
		_, err := run("", "kubectl delete statefulsets,deployments,pods --all --wait=false --grace-period=1 --namespace", r.namespace)
		check(t, err)
	})
	return r
}

// withDefaults prepares a release that is told only what it cannot do without: an etcd and an issuer.
func withDefaults(t *testing.T, v version) *release {
	t.Helper()
	r := newRelease(t, v, "")
	r.provideEtcd(t)
	r.settings = []string{"etcd.endpoints={https://" + r.etcd.addr + "}", "etcd.caSecret=etcd-client", "etcd.clientSecret=etcd-client", "issuer=local"}
	return r
}

// asTrial prepares a release as the manual does for a trial, and a Secret for routers.
func asTrial(t *testing.T, v version) *release {
	t.Helper()
	r, dir := newRelease(t, v, "trial"), t.TempDir()
	must(run("", "shingle pki --api-name shingle-etcd,shingle-api."+r.namespace+".svc --out", dir))(t)
	for _, role := range []string{"shard", "router", "envoy"} {
		r.kubectl(t, "create secret generic shingle-"+role+"-tls --from-file="+dir+"/"+role)
	}
	r.settings = []string{"tls.secrets.router=shingle-router-tls"}
	return r
}

func (r *release) kubectl(t *testing.T, line string) {
	t.Helper()
	must(run("", "kubectl --namespace="+r.namespace+" "+line))(t)
}

// helm installs or upgrades the release, with more settings from now on, and waits until it has settled.
func (r *release) helm(t *testing.T, settings ...string) {
	t.Helper()
	r.settings = append(r.settings, settings...)
	flags := []string{"--namespace", r.namespace, "--timeout", patience.String()}
	if r.example != "" {
		flags = append(flags, "--values", string(r.version)+"/examples/"+r.example+".yaml")
	}
	flags = append(flags, "--values", "node/values.yaml", "--set", "image.tag="+string(r.version), "--set", strings.Join(r.settings, ","))
	must(run("", "helm upgrade --install --wait shingle ./"+string(r.version), flags...))(t)
	r.settle(t)
}

// install also adds the site acme/web, whose origin answers with the host and the visitor's address.
func (r *release) install(t *testing.T) {
	t.Helper()
	r.helm(t)
	token, ca := filepath.Join(t.TempDir(), "token"), filepath.Join(t.TempDir(), "ca.crt")
	check(t, os.WriteFile(token, []byte(must(r.exec("", "store token"))(t)), 0o600))
	check(t, os.WriteFile(ca, must(readSecret(r.namespace, "shingle-shard-tls"))(t)["ca.crt"], 0o600))
	r.client = []string{"--api=https://shingle-api." + r.namespace + ".svc:7700", "--api-ca=" + ca, "--token-file=" + token}
	origin := must(serverAt("0", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("X-Forwarded-Host"), " ", r.Header.Get("X-Forwarded-For"))
	})))(t)
	origin.Start()
	t.Cleanup(origin.Close)
	r.shingle(t, "tenant create acme")
	r.shingle(t, "site put acme/web --origin "+origin.URL)
}

// exec runs shingle in a shard's container.
func (r *release) exec(stdin, line string) (string, error) {
	return run(stdin, "kubectl exec --stdin shingle-shard-0 --container=shard --namespace="+r.namespace+" -- shingle "+line)
}

// shingle runs a client's command, through the API's Service.
func (r *release) shingle(t *testing.T, line string) string {
	t.Helper()
	return must(run("", "shingle "+line, r.client...))(t)
}

// pods returns those of some components, such as "shard".
func (r *release) pods(t *testing.T, components ...string) []pod {
	t.Helper()
	pods := must(list[pod]("/api/v1/namespaces/" + r.namespace + "/pods"))(t)
	return slices.DeleteFunc(pods, func(p pod) bool { return !slices.Contains(components, p.component()) })
}

// settle waits until every rollout is over and every old pod has gone. No container may have failed.
func (r *release) settle(t *testing.T) {
	t.Helper()
	eventually(t, func() error {
		wanted := 0
		for _, kind := range []string{"statefulsets", "deployments"} {
			for _, w := range must(list[workload]("/apis/apps/v1/namespaces/" + r.namespace + "/" + kind))(t) {
				if !w.rolledOut() {
					return fmt.Errorf("%s has not rolled out: %+v", w.Metadata.Name, w.Status)
				}
				wanted += w.Spec.Replicas
			}
		}
		pods := r.pods(t, "shard", "router", "envoy", "etcd")
		for _, p := range pods {
			for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
				if c.RestartCount > 0 {
					t.Fatalf("the container %s of %s has been restarted", c.Name, p.Metadata.Name)
				}
			}
			if !p.ready() {
				return fmt.Errorf("%s is leaving, or is not ready", p.Metadata.Name)
			}
		}
		if len(pods) != wanted {
			return fmt.Errorf("there are %d pods, want %d", len(pods), wanted)
		}
		return nil
	})
}

// address returns where outsiders reach a Service.
func (r *release) address(t *testing.T, name string) string {
	t.Helper()
	services := must(list[service]("/api/v1/namespaces/" + r.namespace + "/services?fieldSelector=metadata.name=" + name))(t)
	if len(services) == 0 {
		t.Fatalf("there is no Service %s", name)
	}
	if balancers := services[0].Status.LoadBalancer.Ingress; len(balancers) > 0 {
		return balancers[0].IP
	}
	return services[0].Spec.ClusterIP
}

// An outsideEtcd stands in for a platform's own: one member, with a CA of its own, that wants a
// client certificate.
type outsideEtcd struct {
	addr, dir string
	process   *harness.Process
}

var etcdCount atomic.Int32

func (r *release) provideEtcd(t *testing.T) {
	t.Helper()
	r.etcd = &outsideEtcd{addr: net.JoinHostPort(nodeIP, fmt.Sprint(12379+etcdCount.Add(1))), dir: t.TempDir()}
	r.etcd.start(t)
	t.Cleanup(func() { r.etcd.process.Kill() })
	r.kubectl(t, "create secret generic etcd-client --from-file=/run/pki/shard")
}

func (e *outsideEtcd) start(t *testing.T) {
	t.Helper()
	e.process = must(harness.Start(exec.Command("shingle", "trial-etcd", "--data", e.dir, "--listen-addr", e.addr, "--tls-dir", "/run/pki/shard")))(t)
	check(t, e.process.Await(t.Context(), harness.ReadyLine, 1))
}
