//go:build deploy

package check

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// A pod plays a kubelet's part for one pod.
type pod struct {
	podTemplate
	cluster         *cluster
	name, subdomain string
	containers      []*container
}

type container struct {
	*box
	spec containerSpec
	pod  *pod
	// isInit is set for those that run to their end before the others start.
	isInit bool
}

func (c *cluster) newPod(w object, ordinal int) *pod {
	p := &pod{podTemplate: w.Spec.Template, cluster: c, name: fmt.Sprint(w.Metadata.Name, "-", ordinal), subdomain: w.Spec.ServiceName}
	volumes := make(map[string]string)
	for _, claim := range w.Spec.VolumeClaimTemplates {
		volumes[claim.Metadata.Name] = c.t.TempDir()
	}
	for _, v := range p.Spec.Volumes {
		volumes[v.Name] = c.project(v)
	}
	for i, spec := range w.Spec.Template.containers() {
		b := newBox(c.t, p.name+"/"+spec.Name, spec.Image)
		b.mapAddress = func(scheme, address string) string { return strings.Join(c.resolve(p, scheme, address), ",") }
		for _, m := range spec.VolumeMounts {
			b.mount(volumes[m.Name], m.MountPath, m.ReadOnly)
		}
		for _, variable := range spec.Env {
			if from := variable.ValueFrom; from != nil {
				variable.Value = c.field(from.FieldRef.FieldPath, p.name, ordinal)
			}
			b.env = append(b.env, variable.Name+"="+variable.Value)
		}
		p.containers = append(p.containers, &container{b, spec, p, i < len(p.Spec.InitContainers) && spec.RestartPolicy != "Always"})
	}
	return p
}

func (p *pod) main() *container { return p.containers[len(p.containers)-1] }

func (p *pod) runInit() {
	for _, c := range p.containers {
		if c.isInit {
			c.next = p.main().box
			must(c.exec(c.argv()...))(c.t)
		}
	}
}

func (p *pod) start() {
	p.runInit()
	for _, c := range p.containers {
		if !c.isInit {
			c.start(c.argv()...)
		}
	}
}

// awaitProbes waits until every probe has passed.
func (p *pod) awaitProbes() {
	for _, c := range p.containers {
		for _, probe := range []*handler{c.spec.StartupProbe, c.spec.LivenessProbe, c.spec.ReadinessProbe} {
			if probe != nil {
				c.await(probe)
			}
		}
	}
}

// port returns the number of a named port.
func (p *pod) port(name string) int {
	for _, c := range p.containers {
		for _, port := range c.spec.Ports {
			if port.Name == name {
				return port.ContainerPort
			}
		}
	}
	p.cluster.t.Fatalf("%s has no port named %s", p.name, name)
	return 0
}

// exposed returns what stands for a port on the pod's own address.
func (p *pod) exposed(number int) string {
	port := strconv.Itoa(number)
	if !slices.ContainsFunc(p.containers, func(c *container) bool { return listensToOthers(c.spec.Args, port) }) {
		p.cluster.t.Fatalf("%s does not listen to others on port %s", p.name, port)
	}
	return p.cluster.addr(p.name, port)
}

// argv has each $(VARIABLE) expanded.
func (c *container) argv() []string {
	argv := slices.Concat(c.spec.Command, c.spec.Args)
	for i := range argv {
		for _, variable := range c.env {
			name, value, _ := strings.Cut(variable, "=")
			argv[i] = strings.ReplaceAll(argv[i], "$("+name+")", value)
		}
	}
	return argv
}

func (c *container) await(probe *handler) {
	eventually(c.t, func() error {
		expectRunning(c.t, c.name, c.process)
		return c.run(probe)
	})
}

func (c *container) run(h *handler) (err error) {
	switch {
	case h.Exec != nil:
		_, err = c.exec(h.Exec.Command...)
	case h.TCPSocket != nil:
		err = connect(c.pod.exposed(c.pod.port(h.TCPSocket.Port)))
	default:
		_, err = c.pod.get(h.HTTPGet.Port, h.HTTPGet.Path)
	}
	return err
}

func (p *pod) get(port, path string) (string, error) {
	return get(new(http.Transport), "http://"+p.exposed(p.port(port))+path)
}

// get returns a page, over a new connection, or an error unless its status is 200.
func get(transport *http.Transport, url string) (string, error) {
	defer transport.CloseIdleConnections()
	resp, err := (&http.Client{Transport: transport, Timeout: patience}).Get(url)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, resp.Status, body)
	}
	return string(body), err
}
