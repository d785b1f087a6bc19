//go:build cluster

package cluster

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func get(url string) (string, error) {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	page, err := fetch(&http.Client{Timeout: visitTimeout}, req)
	return string(page), err
}

func (s *scenario) expectAddressAndStats(t *testing.T) {
	t.Helper()
	if got := must(s.traffic.visit(warmName))(t); got != visitorIP {
		t.Errorf("the origin is told that the visitor is %s, want %s", got, visitorIP)
	}
	shard, envoy := s.pods(t, "shard")[0].Status.PodIP, s.pods(t, "envoy")[0].Status.PodIP
	for url, want := range map[string]string{
		"http://" + shard + ":7704/metrics": "shingle_ready",
		"http://" + envoy + ":9903/metrics": "envoy_cluster_ssl_certificate_expiration_unix_time_seconds",
	} {
		if page, err := get(url); !strings.Contains(page, want) {
			t.Errorf("%s has no %s: %v", url, want, err)
		}
	}
	if _, err := get("http://" + envoy + ":9901/ready"); err == nil {
		t.Error("Envoy's admin interface can be reached from outside its pod")
	}
}

func (s *scenario) restart(t *testing.T, workload string) {
	t.Helper()
	s.kubectl(t, "rollout restart "+workload)
}

// evictInTurn evicts each pod of some components as soon as its budget allows, as an upgrade of
// the nodes does. The components go side by side.
func (s *scenario) evictInTurn(t *testing.T, components ...string) {
	t.Helper()
	pending := s.pods(t, components...)
	eventually(t, func() (err error) {
		pending = slices.DeleteFunc(pending, func(p pod) bool {
			_, refusal := call(http.MethodPost, "/api/v1/namespaces/"+s.namespace+"/pods/"+p.Metadata.Name+"/eviction",
				fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, p.Metadata.Name))
			err = errors.Join(err, refusal)
			return refusal == nil
		})
		return err
	})
	s.settle(t)
}

// evictWithoutEtcd gives every shard a new address that it cannot write to the roster.
func (s *scenario) evictWithoutEtcd(t *testing.T) {
	t.Helper()
	if s.etcd != nil {
		s.etcd.process.Kill()
	} else {
		s.kubectl(t, "scale statefulset shingle-etcd --replicas=0")
		s.settle(t)
	}
	s.evictInTurn(t, "shard")
	if s.etcd != nil {
		s.etcd.start(t)
	} else {
		s.kubectl(t, "scale statefulset shingle-etcd --replicas=1")
	}
	s.settle(t)
	s.awaitShards(t)
}

func (s *scenario) describe(t *testing.T) *shinglev1.Cluster {
	t.Helper()
	cluster := new(shinglev1.Cluster)
	check(t, protojson.Unmarshal([]byte(s.shingle(t, "cluster -o json")), cluster))
	return cluster
}

// awaitShards waits until each shard's pod is an active member at its own address, with all that it is assigned.
func (s *scenario) awaitShards(t *testing.T) {
	t.Helper()
	eventually(t, func() error {
		described, err := run("", "shingle cluster -o json", s.client...)
		cluster := new(shinglev1.Cluster)
		if err := errors.Join(err, protojson.Unmarshal([]byte(described), cluster)); err != nil {
			return err
		}
		for _, p := range s.pods(t, "shard") {
			if !slices.ContainsFunc(cluster.GetShards(), func(m *shinglev1.Shard) bool {
				return m.GetAddress() == p.Status.PodIP+":7702" && m.GetState() == shinglev1.Shard_ACTIVE && !m.GetStale() &&
					m.GetAssignedPartitionCount() > 0 && m.GetLoadedPartitionCount() >= m.GetAssignedPartitionCount()
			}) {
				return fmt.Errorf("%s does not hold its share: %s", p.Metadata.Name, described)
			}
		}
		return nil
	})
}

func (s *scenario) changeMode(t *testing.T, mode string) {
	t.Helper()
	s.helm(t, "router.mode="+mode)
	envoys := 0
	for _, router := range s.describe(t).GetRouters() {
		if router.GetRelay() == (mode != "none") {
			envoys += len(router.GetEnvoys())
		}
	}
	if want := len(s.pods(t, "envoy")); envoys != want {
		t.Errorf("%d of %d Envoys have the kind of server that the mode %s asks for", envoys, want, mode)
	}
}

// A backup leaves and comes back by pipe, as the container has no shell to copy files with.
func (s *scenario) backUpAndRestore(t *testing.T) {
	t.Helper()
	const before, after = "before.acme.test", "after.acme.test"
	s.shingle(t, "domain add "+before+" --site acme/web --verified --wait")
	backup := must(s.exec("", "store backup -"))(t)
	s.shingle(t, "domain delete "+before+" --wait")
	s.shingle(t, "domain add "+after+" --site acme/web --verified --wait")
	must(s.traffic.visit(after))(t)

	must(s.exec(backup, "store restore --replace -"))(t)
	eventually(t, func() error {
		if _, err := s.traffic.visit(after); err == nil {
			return errors.New("a domain that came after the backup is still served")
		}
		_, err := s.traffic.visit(before)
		return err
	})
	s.awaitShards(t)
}

// scaleOutAndIn has the chart's autoscalers add two pods each, and take them away again.
func (s *scenario) scaleOutAndIn(t *testing.T) {
	t.Helper()
	s.helm(t, "shard.autoscaling.enabled=true", "envoy.autoscaling.enabled=true")
	// The millicores at which each pod is at its target, out of the 10 that it requests.
	targets, least := map[string]int{"shard": 7, "envoy": 6}, make(map[string]int)
	for component := range targets {
		least[component] = len(s.pods(t, component))
		must(call(http.MethodPatch, "/apis/autoscaling/v2/namespaces/"+s.namespace+"/horizontalpodautoscalers/shingle-"+component,
			`{"spec": {"behavior": {"scaleUp": {"stabilizationWindowSeconds": 0},
				"scaleDown": {"stabilizationWindowSeconds": 0, "policies": [{"type": "Pods", "value": 1, "periodSeconds": 10}]}}}}`))(t)
	}
	for _, more := range []int{2, 0} {
		for component, target := range targets {
			setDemand(s.namespace, component, target*(least[component]+more))
		}
		eventually(t, func() error {
			for component := range targets {
				if got, want := len(s.pods(t, component)), least[component]+more; got != want {
					return fmt.Errorf("there are %d pods of %s, want %d", got, component, want)
				}
			}
			return nil
		})
		s.settle(t)
		s.awaitShards(t)
	}
}

// loseLastEnvoys leaves the node with none but Envoys that are leaving. A load balancer sends it
// visitors until its own checks have failed, and for the drain's delay they must be served.
func (s *scenario) loseLastEnvoys(t *testing.T) {
	t.Helper()
	const delay = 30 * time.Second // the default
	if s.example != "" {
		t.Skip("the trial has no load balancer")
	}
	s.kubectl(t, "delete horizontalpodautoscaler shingle-envoy --ignore-not-found")
	s.traffic.during(t, func() {
		balancerNotices := time.After(delay - 5*time.Second)
		s.kubectl(t, "scale deployment shingle-envoy --replicas=0")
		<-balancerNotices
	})
}
