//go:build cluster

package cluster

import (
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"time"
)

// startStandIns plays the parts of a cluster that a bare node lacks, until the program ends.
func startStandIns() error {
	metrics, err := serverAt("4443", metricsAPI())
	if err != nil {
		return err
	}
	metrics.StartTLS()
	go func() {
		for range time.Tick(time.Second) {
			if err := errors.Join(provisionVolumes(), addressBalancers(), issueCertificates()); err != nil {
				log.Print(err) // and whatever needs the result fails in its own time
			}
		}
	}()
	return nil
}

// serverAt returns a server, not yet started, that pods can reach.
func serverAt(port string, handler http.Handler) (*httptest.Server, error) {
	l, err := net.Listen("tcp", net.JoinHostPort(nodeIP, port))
	return &httptest.Server{Listener: l, Config: &http.Server{Handler: handler, ReadHeaderTimeout: patience}}, err
}

// provisionVolumes stands in for a default storage class. Each claim gets an empty directory.
func provisionVolumes() error {
	claims, err := list[struct{ Metadata metadata }]("/api/v1/persistentvolumeclaims")
	for _, claim := range claims {
		m := claim.Metadata
		dir := "/var/lib/volume-" + m.UID
		if os.Mkdir(dir, 0o755) != nil {
			continue // it has one
		}
		_, failure := call(http.MethodPost, "/api/v1/persistentvolumes", fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {
			"capacity": {"storage": "1Ti"}, "accessModes": ["ReadWriteOnce"], "local": {"path": %q},
			"claimRef": {"namespace": %q, "name": %q, "uid": %[1]q},
			"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}]}}
		}}`, m.UID, dir, m.Namespace, m.Name))
		err = errors.Join(err, failure)
	}
	return err
}

// addressBalancers stands in for a cloud's controller. kube-proxy takes connections to the address
// that it gives a Service as it takes those from a balancer that keeps their source.
func addressBalancers() error {
	services, err := list[service]("/api/v1/services")
	for _, s := range services {
		if s.Spec.Type == "LoadBalancer" && len(s.Status.LoadBalancer.Ingress) == 0 {
			_, failure := call(http.MethodPatch, "/api/v1/namespaces/"+s.Metadata.Namespace+"/services/"+s.Metadata.Name+"/status",
				fmt.Sprintf(`{"status": {"loadBalancer": {"ingress": [{"ip": %q}]}}}`, strings.Replace(s.Spec.ClusterIP, "10.96.", "198.18.", 1)))
			err = errors.Join(err, failure)
		}
	}
	return err
}

// cpu has the millicores that the pods of each component are said to use between them.
var cpu = struct {
	sync.Mutex
	demand map[string]int
}{demand: make(map[string]int)}

func setDemand(namespace, component string, millicores int) {
	cpu.Lock()
	defer cpu.Unlock()
	cpu.demand[namespace+"/"+component] = millicores
}

func demandOf(namespace, component string) int {
	cpu.Lock()
	defer cpu.Unlock()
	return cpu.demand[namespace+"/"+component]
}

// metricsAPI stands in for the metrics server.
func metricsAPI() http.Handler {
	const group = "metrics.k8s.io/v1beta1"
	mux := http.NewServeMux()
	mux.HandleFunc("GET /apis/"+group, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": %q,
			"resources": [{"name": "pods", "namespaced": true, "kind": "PodMetrics", "verbs": ["list"]}]}`, group)
	})
	mux.HandleFunc("GET /apis/"+group+"/namespaces/{namespace}/pods", func(w http.ResponseWriter, r *http.Request) {
		namespace := r.PathValue("namespace")
		pods, err := list[pod]("/api/v1/namespaces/" + namespace + "/pods?" + r.URL.RawQuery)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		var items []string
		for _, p := range pods {
			share := demandOf(namespace, p.component()) / len(pods)
			items = append(items, fmt.Sprintf(`{"metadata": {"namespace": %q, "name": %q}, "timestamp": %q, "window": "1s",
				"containers": [{"name": %q, "usage": {"cpu": "%dm"}}]}`, namespace, p.Metadata.Name, time.Now().Format(time.RFC3339), p.component(), share))
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"kind": "PodMetricsList", "apiVersion": %q, "items": [%s]}`, group, strings.Join(items, ","))
	})
	return mux
}
