//go:build cluster

package cluster

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// The tests poll the API server by HTTP, as each run of kubectl costs a tenth of a second of CPU.
var apiClient = sync.OnceValues(func() (*http.Client, error) {
	ca, err := os.ReadFile("/run/pki/ca/ca.crt")
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	return &http.Client{Timeout: patience, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}, err
})

// call sends the API server a body of JSON, which for PATCH is a merge patch.
func call(method, path, body string) ([]byte, error) {
	client, err := apiClient()
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequest(method, "https://"+nodeIP+":6443"+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer admin")
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	return fetch(client, req)
}

// fetch returns the body of a response, or an error unless its status is one of success.
func fetch(client *http.Client, req *http.Request) ([]byte, error) {
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %s", req.Method, req.URL, resp.Status, body)
	}
	return body, err
}

func list[T any](path string) ([]T, error) {
	body, err := call(http.MethodGet, path, "")
	if err != nil {
		return nil, err
	}
	var page struct{ Items []T }
	err = json.Unmarshal(body, &page)
	return page.Items, err
}

// These have the fields of Kubernetes' objects that the tests read.
type (
	metadata struct {
		Name, Namespace, UID string
		Labels               map[string]string
		Generation           int
		DeletionTimestamp    *time.Time
	}
	pod struct {
		Metadata metadata
		Status   struct {
			PodIP                                    string
			Conditions                               []condition
			InitContainerStatuses, ContainerStatuses []containerStatus
		}
	}
	condition       struct{ Type, Status string }
	containerStatus struct {
		Name         string
		RestartCount int
	}
	// A workload is a StatefulSet or a Deployment.
	workload struct {
		Metadata metadata
		Spec     struct{ Replicas int }
		Status   struct{ ObservedGeneration, Replicas, UpdatedReplicas, ReadyReplicas int }
	}
	service struct {
		Metadata metadata
		Spec     struct{ Type, ClusterIP string }
		Status   struct {
			LoadBalancer struct{ Ingress []struct{ IP string } }
		}
	}
)

func (p pod) component() string { return p.Metadata.Labels["app.kubernetes.io/component"] }

func (p pod) ready() bool {
	return p.Metadata.DeletionTimestamp == nil && slices.Contains(p.Status.Conditions, condition{"Ready", "True"})
}

func (w workload) rolledOut() bool {
	n, s := w.Spec.Replicas, w.Status
	return s.ObservedGeneration == w.Metadata.Generation && s.Replicas == n && s.UpdatedReplicas == n && s.ReadyReplicas == n
}
