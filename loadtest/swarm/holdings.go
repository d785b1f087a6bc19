package swarm

import (
	"crypto/tls"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

// maxRetries is how often a certificate may be refused after a reconnect.
const maxRetries = 10

// types is in the order in which Envoy first asks.
var types = []string{render.ClusterType, render.ListenerType, render.TableType, render.ScopeType, render.HostType, render.SecretType}

type resource struct{ typeURL, name string }

func stubOf(name string) resource {
	return resource{render.HostType, settings.StubName(hostname.MustParse(name))}
}

// opener is the virtual host whose removal opens the miss table, which every stream begins with.
var opener = resource{render.HostType, render.MissTable + "/-"}

// holdings are an Envoy's side of the protocol, without I/O.
type holdings struct {
	bodies   *bodies
	versions map[string]map[string]string // by type and name
	// due has the stubs and secrets that it is waiting for, and no others may come.
	due map[resource]bool
	// patient says that a certificate that is refused is asked for again.
	patient bool
	retries int
}

func newHoldings(b *bodies) holdings {
	h := holdings{bodies: b, versions: make(map[string]map[string]string), due: make(map[resource]bool)}
	for _, typeURL := range types {
		h.versions[typeURL] = make(map[string]string)
	}
	return h
}

// introduce returns the requests that open a stream.
func (h *holdings) introduce() (requests []*request) {
	for _, typeURL := range types {
		req := &request{TypeUrl: typeURL, InitialResourceVersions: h.versions[typeURL]}
		switch typeURL {
		case render.TableType:
			req.ResourceNamesSubscribe, h.due[opener] = append(slices.Collect(maps.Keys(h.versions[render.ScopeType])), render.MissTable), true
		case render.SecretType:
			req.ResourceNamesSubscribe = slices.Collect(maps.Keys(h.versions[typeURL]))
			for r := range h.due {
				if r.typeURL == typeURL {
					req.ResourceNamesSubscribe = append(req.ResourceNamesSubscribe, r.name)
				}
			}
		}
		requests = append(requests, req)
	}
	return requests
}

// apply takes a response, and returns the answer and any requests that follow from it.
func (h *holdings) apply(resp *response) ([]*request, error) {
	typeURL := resp.GetTypeUrl()
	if h.versions[typeURL] == nil {
		return nil, fmt.Errorf("a response is of type %q", typeURL)
	}
	requests := []*request{{TypeUrl: typeURL, ResponseNonce: resp.GetNonce()}}
	for _, r := range resp.GetResources() {
		if err := h.take(typeURL, r); err != nil {
			return nil, fmt.Errorf("%s: %w", r.GetName(), err)
		}
	}
	for _, name := range resp.GetRemovedResources() {
		switch r := (resource{typeURL, name}); {
		case strings.HasSuffix(name, "/-"):
			delete(h.due, r)
		case h.due[r] && typeURL == render.SecretType && h.patient && h.retries < maxRetries:
			h.retries++
			requests = append(requests, &request{TypeUrl: typeURL, ResourceNamesUnsubscribe: []string{name}}, &request{TypeUrl: typeURL, ResourceNamesSubscribe: []string{name}})
		default:
			return nil, fmt.Errorf("%s was refused or removed", name)
		}
	}
	return requests, nil
}

func (h *holdings) take(typeURL string, r *discoveryv3.Resource) error {
	key := resource{typeURL, r.GetName()}
	switch was := h.versions[typeURL][key.name]; {
	case r.GetResource().GetTypeUrl() != typeURL:
		return fmt.Errorf("it has a body of type %q", r.GetResource().GetTypeUrl())
	case was != "" && contentOf(was) == contentOf(r.GetVersion()):
		return fmt.Errorf("version %s was sent again", was)
	case typeURL != render.HostType && typeURL != render.SecretType:
	case !h.due[key]:
		return fmt.Errorf("version %s was neither asked for nor edited", r.GetVersion())
	case typeURL == render.SecretType && h.versions[render.HostType][stubOf(key.name).name] == "":
		return fmt.Errorf("version %s came before its stub", r.GetVersion())
	default:
		table, err := h.bodies.check(r)
		if err != nil {
			return err
		}
		if table != "" && h.versions[render.TableType][table] == "" {
			return fmt.Errorf("it came before its route table %s", table)
		}
		delete(h.due, key)
	}
	h.versions[typeURL][key.name] = r.GetVersion()
	return nil
}

// contentOf leaves out the parts of a version that can change by themselves.
func contentOf(version string) string {
	if i := strings.IndexAny(version, "@~|"); i >= 0 {
		return version[:i]
	}
	return version
}

// bodies remembers the stubs and secrets that have been found right, so that the same bytes
// are not parsed for each of a thousand Envoys. It is safe for concurrent use.
type bodies struct {
	mu     sync.Mutex
	tables map[uint64]string // by a hash of name and body
}

// check returns the route table that a stub names, or "" for a secret.
func (b *bodies) check(r *discoveryv3.Resource) (table string, err error) {
	key := xxhash.Sum64String(r.GetName()) ^ xxhash.Sum64(r.GetResource().GetValue())
	b.mu.Lock()
	table, seen := b.tables[key]
	b.mu.Unlock()
	switch {
	case seen:
		return table, nil
	case r.GetResource().GetTypeUrl() == render.HostType:
		table, err = checkStub(r)
	default:
		err = checkSecret(r)
	}
	if err != nil {
		return "", err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.tables == nil {
		b.tables = make(map[uint64]string)
	}
	b.tables[key] = table
	return table, nil
}

func checkStub(r *discoveryv3.Resource) (table string, err error) {
	var host routev3.VirtualHost
	if err := r.GetResource().UnmarshalTo(&host); err != nil {
		return "", err
	}
	table, _, _ = strings.Cut(host.GetMetadata().GetFilterMetadata()[siteconfig.LabelKey].GetFields()["stub"].GetStringValue(), " ")
	if _, name, _ := strings.Cut(r.GetName(), "/"); host.GetName() != r.GetName() || !slices.Equal(host.GetDomains(), []string{name}) || table == "" {
		return "", fmt.Errorf("it holds a virtual host named %q, for %v, that leads to %q", host.GetName(), host.GetDomains(), table)
	}
	return table, nil
}

func checkSecret(r *discoveryv3.Resource) error {
	var secret tlsv3.Secret
	if err := r.GetResource().UnmarshalTo(&secret); err != nil {
		return err
	}
	if secret.GetName() != r.GetName() {
		return fmt.Errorf("it holds a secret named %q", secret.GetName())
	}
	c := secret.GetTlsCertificate()
	pair, err := tls.X509KeyPair(c.GetCertificateChain().GetInlineBytes(), c.GetPrivateKey().GetInlineBytes())
	if err != nil {
		return err
	}
	return pair.Leaf.VerifyHostname(r.GetName())
}
