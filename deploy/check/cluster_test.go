//go:build deploy

package check

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A cluster plays the parts of Kubernetes that turn a manifest into running pods.
type cluster struct {
	t *testing.T
	network
	manifest manifest
	secrets  map[string]secret
	// outside has the test's own servers, by the names that the values give them. No other
	// address beyond the cluster can be named.
	outside map[string]string
	pods    []*pod
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	return &cluster{t: t, network: newNetwork(t), secrets: map[string]secret{}, outside: map[string]string{}}
}

// install creates the pods of the chart, and starts none.
func (c *cluster) install(v values) {
	c.manifest = v.render(c.t)
	c.giveKey()
	c.issueCertificates()
	for _, w := range c.manifest.all("StatefulSet", "Deployment", "Job") {
		c.create(w.Metadata.Name)
	}
}

func (c *cluster) create(workload string) {
	workloads := c.manifest.all("StatefulSet", "Deployment", "Job")
	w := workloads[slices.IndexFunc(workloads, func(o object) bool { return o.Metadata.Name == workload })]
	autoscaler, _ := c.manifest.find("HorizontalPodAutoscaler", workload)
	for i := range max(1, w.Spec.Replicas, autoscaler.Spec.MinReplicas) {
		c.pods = append(c.pods, c.newPod(w, i))
	}
}

// component returns the pods of one, such as "shard".
func (c *cluster) component(name string) []*pod {
	return c.selected(labels{"app.kubernetes.io/component": name})
}

func (c *cluster) selected(l labels) []*pod {
	return slices.DeleteFunc(slices.Clone(c.pods), func(p *pod) bool { return !l.selects(p.Metadata.Labels) })
}

// resolve returns where a pod's connection to an address leads. From nil, it comes from
// beyond the cluster, and no policy is applied.
func (c *cluster) resolve(from *pod, scheme, address string) (addrs []string) {
	if addr := c.outside[address]; addr != "" {
		return []string{addr}
	}
	host, port, _ := net.SplitHostPort(address)
	if isOwn(host) {
		return []string{c.addr(from.name, port)}
	}
	name := strings.TrimSuffix(strings.TrimSuffix(host, ".cluster.local."), "."+namespace+".svc")
	podName, serviceName, ok := strings.Cut(name, ".")
	if !ok {
		podName, serviceName = "", name
	}
	service, ok := c.manifest.find("Service", serviceName)
	if !ok {
		c.t.Fatalf("%s is no Service, and no server of the test's", address)
	}
	for _, to := range c.selected(service.selector(c.t)) {
		if podName != "" && (to.name != podName || to.subdomain != serviceName) {
			continue
		}
		target := must(strconv.Atoi(port))(c.t)
		if service.Spec.ClusterIP != "None" {
			target = c.targetPort(service, to, target)
		}
		if from != nil && !c.manifest.admits(from.Metadata.Labels, to.Metadata.Labels, target) {
			c.t.Fatalf("the network policies keep %s from %s", from.name, address)
		}
		addr := to.exposed(target)
		if addrs = append(addrs, addr); scheme == "https://" {
			c.tlsNames[addr] = host
		}
	}
	if len(addrs) == 0 {
		c.t.Fatalf("no pod is at %s", address)
	}
	return addrs
}

func (c *cluster) targetPort(service object, to *pod, port int) int {
	for _, p := range service.Spec.Ports {
		if p.Port == port {
			return to.port(p.TargetPort)
		}
	}
	c.t.Fatalf("the Service %s has no port %d", service.Metadata.Name, port)
	return 0
}

// field is the downward API. Each pod of a workload has a node and a zone of its own.
func (c *cluster) field(path, podName string, ordinal int) string {
	value, ok := map[string]string{
		"metadata.name": podName,
		"spec.nodeName": fmt.Sprint("domain-", ordinal),
		"metadata.labels['topology.kubernetes.io/zone']": fmt.Sprint("domain-", ordinal),
	}[path]
	if !ok {
		c.t.Fatalf("%s asks for the unknown field %s", podName, path)
	}
	return value
}
