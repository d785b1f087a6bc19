//go:build deploy

package check

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

const (
	chart     = "../helm/shingle"
	namespace = "shingle"
	// The images' names, as the checks give them or the chart has them.
	shingleImage = "shingle:test"
	envoyImage   = "envoyproxy/envoy:"
)

// values are helm's flags that give them.
type values []string

func example(name string) values {
	return values{"--values", chart + "/examples/" + name + ".yaml"}.withImage()
}

func (v values) withImage() values { return v.set("image.repository=shingle", "image.tag=test") }

func (v values) set(settings ...string) values {
	return slices.Concat(v, values{"--set", strings.Join(settings, ",")})
}

func (v values) template(t *testing.T, namespace string) (string, error) {
	t.Helper()
	return output(tool(t, "helm", append([]string{"template", "shingle", chart, "--namespace", namespace}, v...)...))
}

func (v values) render(t *testing.T) manifest {
	t.Helper()
	var m manifest
	for decoder := yaml.NewDecoder(strings.NewReader(must(v.template(t, namespace))(t))); ; {
		var document map[string]any
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return m
		}
		check(t, err)
		var o object // by way of JSON, which matches fields in any case
		check(t, json.Unmarshal(must(json.Marshal(document))(t), &o))
		m = append(m, o)
	}
}

type manifest []object

func (m manifest) all(kinds ...string) manifest {
	return slices.DeleteFunc(slices.Clone(m), func(o object) bool { return !slices.Contains(kinds, o.Kind) })
}

func (m manifest) find(kind, name string) (object, bool) {
	i := slices.IndexFunc(m, func(o object) bool { return o.Kind == kind && o.Metadata.Name == name })
	if i < 0 {
		return object{}, false
	}
	return m[i], true
}

// admits reports whether the network policies let one pod of the release reach another.
func (m manifest) admits(from, to labels, port int) bool {
	isolated := false
	for _, policy := range m.all("NetworkPolicy") {
		if !policy.Spec.PodSelector.MatchLabels.selects(to) {
			continue
		}
		isolated = true
		for _, rule := range policy.Spec.Ingress {
			if slices.Contains(rule.Ports, policyPort{port}) && (len(rule.From) == 0 || slices.ContainsFunc(rule.From, func(p peer) bool { return p.has(from) })) {
				return true
			}
		}
	}
	return !isolated
}

// An object has the fields, of any kind, that the checks read.
type object struct {
	Kind     string
	Metadata metadata
	Spec     struct {
		// Of workloads and their autoscalers.
		Replicas       int
		Template       podTemplate
		ScaleTargetRef struct{ Kind, Name string }
		// Of a Service. Other kinds have selectors of another shape.
		Selector                                    json.RawMessage
		Type, ExternalTrafficPolicy, LoadBalancerIP string
		Ports                                       []struct{ Protocol string }
		// Of a NetworkPolicy.
		PodSelector selector
		Ingress     []struct {
			Ports []policyPort
			From  []peer
		}
	}
}

type metadata struct {
	Name   string
	Labels labels
}

type labels map[string]string

func (l labels) selects(pod labels) bool {
	for key, value := range l {
		if pod[key] != value {
			return false
		}
	}
	return true
}

type (
	selector   struct{ MatchLabels labels }
	policyPort struct{ Port int }
	peer       struct{ PodSelector, NamespaceSelector *selector }
)

func (p peer) has(pod labels) bool {
	here := labels{"kubernetes.io/metadata.name": namespace}
	return p != (peer{}) && (p.PodSelector == nil || p.PodSelector.MatchLabels.selects(pod)) &&
		(p.NamespaceSelector == nil || p.NamespaceSelector.MatchLabels.selects(here))
}

type podTemplate struct {
	Metadata metadata
	Spec     struct {
		TerminationGracePeriodSeconds int
		InitContainers, Containers    []containerSpec
	}
}

func (p podTemplate) containers() []containerSpec {
	return slices.Concat(p.Spec.InitContainers, p.Spec.Containers)
}

type containerSpec struct {
	Name          string
	Command, Args []string
	Lifecycle     struct {
		PreStop *struct {
			Exec  *struct{ Command []string }
			Sleep *struct{ Seconds int }
		}
	}
	SecurityContext struct{ ReadOnlyRootFilesystem bool }
}
