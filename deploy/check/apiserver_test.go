//go:build deploy

package check

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/certs/pki"
	"github.com/shingle-proxy/shingle/internal/node/etcdembed"
)

// An apiServer is a real kube-apiserver. With no controller or node, it runs no pod.
type apiServer struct{ kubeconfig string }

func startAPIServer(t *testing.T) apiServer {
	t.Helper()
	dir, addr, token := t.TempDir(), freeAddr(t), rand.Text()
	must(pki.Issue(dir, pki.Request{Now: time.Now(), Lifetime: time.Hour}))(t)
	file := func(name string) string { return filepath.Join(dir, name) }
	check(t, os.WriteFile(file("tokens"), []byte(token+",admin,admin,system:masters\n"), 0o600))
	check(t, os.WriteFile(file("kubeconfig"), fmt.Appendf(nil, `{
		"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"clusters": [{"name": "test", "cluster": {"server": "https://%s", "certificate-authority": "ca/ca.crt"}}],
		"users": [{"name": "test", "user": {"token": %q}}],
		"contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}`, addr, token), 0o600))

	_, port, _ := net.SplitHostPort(addr)
	server := start(t, "kube-apiserver", tool(t, "kube-apiserver",
		"--etcd-servers=http://"+startEtcd(t),
		"--bind-address=127.0.0.1", "--secure-port="+port, "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--tls-cert-file="+file("shard/tls.crt"), "--tls-private-key-file="+file("shard/tls.key"),
		"--token-auth-file="+file("tokens"), "--service-cluster-ip-range=10.96.0.0/16",
		"--service-account-issuer=https://issuer.test", "--service-account-key-file="+file("router/tls.crt"),
		"--service-account-signing-key-file="+file("router/tls.key"),
	))
	s := apiServer{file("kubeconfig")}
	eventually(t, func() error {
		expectRunning(t, "kube-apiserver", server)
		err := connect(addr) // cheaper than kubectl
		if err == nil {
			_, err = output(s.tool(t, "kubectl", "get", "--raw=/readyz"))
		}
		return err
	})
	s.run(t, "kubectl create --filename=testdata/crds.yaml")
	eventually(t, func() error {
		_, err := output(s.tool(t, "kubectl", "get", "certificates,issuers,podmonitors"))
		return err
	})
	return s
}

// startEtcd returns its address.
func startEtcd(t *testing.T) string {
	t.Helper()
	etcd := must(etcdembed.Start(t.Context(), etcdembed.Config{Dir: t.TempDir(), NoSync: true}))(t)
	t.Cleanup(etcd.Close)
	l := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	etcd.Serve(l)
	return l.Addr().String()
}

func (s apiServer) tool(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	return tool(t, name, append([]string{"--kubeconfig=" + s.kubeconfig}, args...)...)
}

// try runs a command line whose words have no spaces, and then more words.
func (s apiServer) try(t *testing.T, stdin, line string, more ...string) (string, error) {
	t.Helper()
	words := append(strings.Fields(line), more...)
	cmd := s.tool(t, words[0], words[1:]...)
	cmd.Stdin = strings.NewReader(stdin)
	return output(cmd)
}

func (s apiServer) run(t *testing.T, line string, more ...string) string {
	t.Helper()
	return must(s.try(t, "", line, more...))(t)
}

// apply puts the chart in a new namespace. A workload whose pods would break the restricted
// level gets only a warning, so warnings are errors.
func (s apiServer) apply(t *testing.T, namespace string, v values) error {
	t.Helper()
	_, err := s.try(t, fmt.Sprintf(`apiVersion: v1
kind: Namespace
metadata:
  name: %s
  labels: {pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted}
%s`, namespace, must(v.template(t, namespace))(t)), "kubectl create --validate=strict --warnings-as-errors --filename=-")
	return err
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}

func TestKubernetesAcceptsTheChart(t *testing.T) {
	t.Parallel()
	s := startAPIServer(t)
	for name, v := range variants {
		t.Run(name, func(t *testing.T) { check(t, s.apply(t, name, v)) })
	}
	t.Run("and would refuse a fault", func(t *testing.T) {
		err := s.apply(t, "faulty", trial.set("podSecurityContext.runAsUser=0", "envoy.service.spec.externalPolicy=Local"))
		expectError(t, err, `would violate PodSecurity "restricted`)
		expectError(t, err, `unknown field "spec.externalPolicy"`)
	})
	t.Run("through a release's life", s.testRelease)
}

func (s apiServer) testRelease(t *testing.T) {
	const release = " edge " + chart + " --namespace=default"
	if notes := s.run(t, "helm install"+release, trial...); !strings.Contains(notes, "edge-shingle-shard-0 -c shard -- shingle store token") {
		t.Errorf("the notes are:\n%s", notes)
	}
	expect := func(line, want string) {
		t.Helper()
		if got := strings.TrimSpace(s.run(t, line)); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
	expect("kubectl get jobs --output=name", "job.batch/edge-shingle-init-1")

	// An upgrade makes no store, and does not undo the autoscaler's work.
	const replicas = "kubectl get statefulset edge-shingle-shard --output=jsonpath={.spec.replicas}"
	scaled := trial.set("shard.autoscaling.enabled=true")
	s.run(t, "helm upgrade"+release, scaled...)
	expect("kubectl get jobs --output=name", "")
	expect(replicas, "2")
	s.run(t, "kubectl scale statefulset edge-shingle-shard --replicas=5")
	s.run(t, "helm upgrade"+release, scaled.set("image.tag=next")...)
	expect(replicas, "5")

	// Nor is a store made beneath the volumes of an earlier one.
	s.run(t, "helm uninstall edge")
	must(s.try(t, `{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data-edge-shingle-shard-0"},
		"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}`, "kubectl create --filename=-"))(t)
	_, err := s.try(t, "", "helm install"+release, trial...)
	expectError(t, err, "an earlier install has left its shards' volumes")
	s.run(t, "helm install"+release, scaled.set("store.initRevision=0")...)
	expect("kubectl get jobs --output=name", "")

	// A rollback leaves the autoscaler's work alone too. Helm 3 applies as this does.
	s.run(t, "kubectl scale statefulset edge-shingle-shard --replicas=5")
	s.run(t, "helm upgrade --server-side=false"+release, scaled.set("store.initRevision=0", "image.tag=next")...)
	s.run(t, "helm rollback edge 1 --server-side=false")
	expect(replicas, "5")
}
