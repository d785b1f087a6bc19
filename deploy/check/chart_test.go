//go:build deploy

package check

import (
	"cmp"
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc/envoytest"
)

var (
	trial   = example("trial")
	cloud   = example("cloud").set("acme.agreeTerms=true")
	minimal = values{}.withImage().set("etcd.endpoints={etcd.platform.example:2379}")
	pooled  = values{}.withImage().set("etcd.trial.enabled=true", "router.mode=deployment", "issuer=local")

	variants = map[string]values{
		"trial":   trial,
		"cloud":   cloud,
		"minimal": minimal,
		"pooled":  pooled,
		"gke":     slices.Concat(minimal, example("gke")),
		"several": minimal.set("issuer=acme", "edge.ips={192.0.2.1}", "acme.directory=https://a.example", "acme.agreeTerms=true", "acme.preferredChain=shortest",
			"acme.fallbacks[0].directory=https://b.example", `acme.fallbacks[0].limits=orders=9/1h\,renewals=counted`, "acme.fallbacks[1].directory=https://c.example"),
		"rarities": slices.Concat(minimal, values{"--values", "testdata/rarities.yaml"}),
	}
)

func TestTheChartLints(t *testing.T) {
	t.Parallel()
	for _, v := range variants {
		must(output(tool(t, "helm", append([]string{"lint", "--strict", chart}, v...)...)))(t)
	}
}

func TestBadValuesAreRefused(t *testing.T) {
	t.Parallel()
	// Every fault is reported at once, so those that do not exclude each other share a run.
	for _, c := range []struct {
		values values
		want   []string
	}{
		{nil, []string{"set image.repository and image.tag", "set etcd.endpoints"}},
		{example("cloud"), []string{"needs acme.agreeTerms=true"}},
		{
			minimal.set("shard.replica=3", "shard.replicas=0", "router.mode=sidcar", "envoy.budget=lots", "allowOrigins={private}",
				"etcd.endpoints={etcd}", "image.repository=shingle:1", "telemetry.env.HOME=/", "envoy.service.spec.type=NodePort"),
			[]string{"'replica' not allowed", "/shard/replicas", "one of 'none', 'deployment', 'sidecar'", "/envoy/budget", "/allowOrigins/0",
				"/etcd/endpoints/0", "/image/repository", "HOME", "/envoy/service/spec/type"},
		},
		{
			minimal.set("etcd.trial.enabled=true", "etcd.trial.quota=4Gi", "etcd.user=shingle", "tls.secrets.shard=mine", "acme.email=ops@platform.example",
				"challenge.zone=acme.platform.example", "envoy.proxyProtocol=true", "shard.replicas=13", "envoy.resources.limits.memory=512Mi",
				"setup.url=https://connect.platform.example", "oidc.issuer=https://login.platform.example"),
			[]string{"rules out etcd.endpoints", "512Mi above etcd.trial.quota", "etcd.user and etcd.passwordSecret go together", "would overwrite tls.secrets",
				"need issuer=acme", "challenge.nameServers go together", "set networkPolicy.visitorsFrom", "below shard.replicas", "128Mi above envoy.budget",
				"setup.url needs edge.cnameTarget", "oidc.issuer needs oidc.clientID"},
		},
		{
			minimal.set("etcd.endpoints={http://etcd:2379}", "etcd.caSecret=ca", "tls.certManager.enabled=false", "tls.certManager.apiNames={api.example}",
				"router.mode=sidecar", "issuer=acme", "acme.eab.keyID=kid", "shard.resources.requests.cpu=null"),
			[]string{"must not start with http://", "set tls.secrets.shard and tls.secrets.envoy", "routers need tls.secrets.router", "need tls.certManager.enabled",
				"needs acme.directory", "needs edge.cnameTarget or edge.ips", "acme.eab.secret go together", "needs shard.resources.requests.cpu"},
		},
	} {
		_, err := c.values.template(t, namespace)
		if err == nil {
			t.Fatalf("%s are accepted", c.values)
		}
		_, said, _ := strings.Cut(err.Error(), "Error:") // and not the command line
		for _, want := range c.want {
			if !strings.Contains(said, want) {
				t.Errorf("no mention of %q in: %s", want, said)
			}
		}
	}
}

// Kubernetes accepts a selector that matches nothing, and a grace period that is too short.
func TestTheObjectsFitTogether(t *testing.T) {
	t.Parallel()
	for name, v := range variants {
		t.Run(name, func(t *testing.T) {
			m := v.render(t)
			workloads := m.all("StatefulSet", "Deployment", "Job")
			for _, o := range m.all("Service", "PodDisruptionBudget", "NetworkPolicy") {
				if o.Spec.Type == "ExternalName" {
					continue
				}
				chosen := o.selector(t)
				if n := len(slices.DeleteFunc(slices.Clone(workloads), func(w object) bool { return !chosen.selects(w.Spec.Template.Metadata.Labels) })); n != 1 {
					t.Errorf("%s %s selects %d workloads", o.Kind, o.Metadata.Name, n)
				}
			}
			for _, o := range m.all("HorizontalPodAutoscaler") {
				if target, ok := m.find(o.Spec.ScaleTargetRef.Kind, o.Spec.ScaleTargetRef.Name); !ok || target.Spec.Replicas != 0 {
					t.Errorf("the target of the autoscaler %s is missing, or has a count of its own", o.Metadata.Name)
				}
			}
			for _, w := range workloads {
				checkContainers(t, w)
			}
		})
	}
}

func (o object) selector(t *testing.T) (l labels) {
	t.Helper()
	switch s := o.Spec.PodSelector; o.Kind {
	case "Service":
		check(t, json.Unmarshal(o.Spec.Selector, &l))
		return l
	case "PodDisruptionBudget":
		check(t, json.Unmarshal(o.Spec.Selector, &s))
		fallthrough
	default:
		return s.MatchLabels
	}
}

func checkContainers(t *testing.T, w object) {
	t.Helper()
	var stopping time.Duration
	for _, c := range w.Spec.Template.containers() {
		if !c.SecurityContext.ReadOnlyRootFilesystem {
			t.Errorf("%s of %s can write to its root", c.Name, w.Metadata.Name)
		}
		words := c.Args
		if hook := c.Lifecycle.PreStop; hook != nil && hook.Exec != nil {
			words = hook.Exec.Command
		} else if hook != nil {
			stopping += time.Duration(hook.Sleep.Seconds) * time.Second
		}
		for _, word := range words {
			if flag, value, _ := strings.Cut(word, "="); slices.Contains([]string{"--handover-timeout", "--delay", "--timeout"}, flag) {
				stopping += must(time.ParseDuration(value))(t)
			}
		}
	}
	const byDefault = 30
	if grace := time.Duration(cmp.Or(w.Spec.Template.Spec.TerminationGracePeriodSeconds, byDefault)) * time.Second; stopping > 0 && grace < stopping+10*time.Second {
		t.Errorf("%s may take %s to stop, and is given %s", w.Metadata.Name, stopping, grace)
	}
}

// The node of package cluster has no plugin that enforces them.
func TestThePoliciesAdmitWhatIsNeededAndNoMore(t *testing.T) {
	t.Parallel()
	m := pooled.render(t)
	pod := func(component string) labels {
		return labels{"app.kubernetes.io/name": "shingle", "app.kubernetes.io/instance": "shingle", "app.kubernetes.io/component": component}
	}
	for _, c := range []struct {
		from, to string
		port     int
		want     bool
	}{
		{"other", "shard", 7700, true}, {"other", "shard", 7704, true}, {"other", "envoy", 8443, true}, {"other", "envoy", 8080, true},
		{"other", "envoy", 9903, true}, {"other", "router", 7704, true}, {"envoy", "shard", 7701, true}, {"envoy", "router", 7701, true},
		{"shard", "shard", 7702, true}, {"router", "shard", 7702, true}, {"shard", "etcd", 2379, true}, {"init", "etcd", 2379, true},
		{"other", "shard", 7701, false}, {"other", "shard", 7702, false}, {"other", "router", 7701, false}, {"other", "envoy", 9902, false},
		{"other", "etcd", 2379, false}, {"envoy", "etcd", 2379, false}, {"router", "etcd", 2379, false}, {"envoy", "shard", 7702, false},
	} {
		if got := m.admits(pod(c.from), pod(c.to), c.port); got != c.want {
			t.Errorf("%s reaches port %d of %s: %t", c.from, c.port, c.to, got)
		}
	}
	if !pooled.set("router.mode=sidecar").render(t).admits(pod("envoy"), pod("shard"), 7702) {
		t.Error("a router beside Envoy cannot reach the shards")
	}
	if pooled.set("networkPolicy.apiFrom[0].podSelector.matchLabels.app=backend").render(t).admits(pod("other"), pod("shard"), 7700) {
		t.Error("networkPolicy.apiFrom keeps nobody out")
	}
	withPages := pooled.set("setup.url=https://connect.platform.example", "edge.cnameTarget=edge.platform.example").render(t)
	if !withPages.admits(pod("envoy"), pod("shard"), 7705) || withPages.admits(pod("other"), pod("shard"), 7705) {
		t.Error("the set-up pages are not for Envoys alone")
	}
}

// withVariables expands those that a kubelet would.
func withVariables(args []string) (expanded []string) {
	variables := strings.NewReplacer("$(POD_NAME)", "pod-0", "$(POD_IP)", "fd00::7", "$(FAILURE_DOMAIN)", "zone-a")
	for _, arg := range args {
		expanded = append(expanded, variables.Replace(arg))
	}
	return expanded
}

// A command reads all of its flags before it prints its help.
func TestShingleKnowsTheChartsFlags(t *testing.T) {
	t.Parallel()
	for _, v := range variants {
		for _, w := range v.render(t).all("StatefulSet", "Deployment", "Job") {
			for _, c := range w.Spec.Template.containers() {
				argv := slices.Concat(c.Command, c.Args)
				if hook := c.Lifecycle.PreStop; hook != nil && hook.Exec != nil {
					argv = hook.Exec.Command
				}
				must(output(exec.Command(shingleBinary, append(withVariables(argv[1:]), "--help")...)))(t)
			}
		}
	}
}

func TestEachFallbackHasItsOwnSecrets(t *testing.T) {
	t.Parallel()
	v := variants["several"].set("acme.fallbacks[1].caSecret=roots", "acme.fallbacks[1].eab.keyID=kid", "acme.fallbacks[1].eab.secret=binding")
	text := must(v.template(t, namespace))(t)
	for _, want := range []string{
		`"--acme-fallback=directory=https://b.example,limits=orders=9/1h,renewals=counted"`,
		`"--acme-fallback=directory=https://c.example,ca-file=/etc/shingle/acme-ca-1/ca.crt,eab-key-file=/etc/shingle/acme-eab-1/key,eab-key-id=kid"`,
		"mountPath: /etc/shingle/acme-ca-1,", "mountPath: /etc/shingle/acme-eab-1,", "binding",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("the manifest lacks %s", want)
		}
	}
	if _, err := v.set("acme.fallbacks[1].eab.keyID=").template(t, namespace); err == nil || !strings.Contains(err.Error(), "go together") {
		t.Errorf("a secret with no key id gives %v", err)
	}
}

// Validation opens no port and asks no DNS.
func TestEnvoyAcceptsTheBootstrapOfRareValues(t *testing.T) {
	t.Parallel()
	envoy, _ := variants["rarities"].render(t).find("Deployment", "shingle-envoy")
	containers, dir := envoy.Spec.Template.containers(), t.TempDir()
	must(output(exec.Command(shingleBinary, "pki", "--out", dir)))(t)
	run := func(program string, args ...string) {
		for i, arg := range args {
			args[i] = strings.NewReplacer("/run/envoy", dir, "/etc/shingle/tls", dir+"/envoy").Replace(arg)
		}
		must(output(exec.Command(program, withVariables(args)...)))(t)
	}
	run(shingleBinary, slices.Concat(containers[0].Command[1:], containers[0].Args)...)
	run(envoytest.Path(t), append(containers[1].Args, "--mode", "validate")...)
}

func TestServicesSuitACloudsLoadBalancer(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		values values
		want   string
	}{
		{minimal, "Local"},
		{minimal.set("envoy.service.type=NodePort"), "Local"},
		{minimal.set("envoy.service.spec.externalTrafficPolicy=Cluster"), "Cluster"},
		{cloud, ""}, // the PROXY header has the visitor's address
		{trial, ""}, // Kubernetes refuses a policy for a ClusterIP
	} {
		if front, _ := c.values.render(t).find("Service", "shingle-envoy"); front.Spec.ExternalTrafficPolicy != c.want {
			t.Errorf("%s: the policy is %q, want %q", c.values, front.Spec.ExternalTrafficPolicy, c.want)
		}
	}

	m := variants["gke"].render(t)
	for name, protocol := range map[string]string{"shingle-dns": "UDP", "shingle-dns-tcp": "TCP"} {
		if s, _ := m.find("Service", name); len(s.Spec.Ports) != 1 || s.Spec.Ports[0].Protocol != protocol || s.Spec.LoadBalancerIP == "" {
			t.Errorf("%s has the ports %v at %q, want %s alone at a fixed address", name, s.Spec.Ports, s.Spec.LoadBalancerIP, protocol)
		}
	}
}
