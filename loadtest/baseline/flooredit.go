package baseline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

// The orders that baselines take.
const (
	OrderEdit = "edit" // sends a domain's host with EditedMetadata
	OrderSite = "site" // sends every held host with a version, and awaits the last ACK
	OrderAdd  = "add"  // adds one of the later domains
)

// EditedMetadata is what an edit gives a domain.
var EditedMetadata = map[string]string{"edited": "yes"}

const lastNonce = "last"

// An editableFloor is a floor for one Envoy that also pushes changes, when it is told to.
type editableFloor struct {
	Floor
	config  *Config
	domains map[string]rig.Domain
	edits   map[string]*discoveryv3.DeltaDiscoveryResponse
	acked   chan struct{}

	mu   sync.Mutex // is held while sending
	rpc  xdsStream
	held []rig.Domain
	// edited, once the shared site has been, is the host of its every domain.
	edited *render.Resource
}

func newEditableFloor(c *Config) *editableFloor {
	f := &editableFloor{
		Floor:  Floor{Site: rig.NewSite(c.Tenancy.Config(c.Domains[0], "")), Answers: make(map[string][]*discoveryv3.DeltaDiscoveryResponse)},
		config: c, domains: make(map[string]rig.Domain), edits: make(map[string]*discoveryv3.DeltaDiscoveryResponse), acked: make(chan struct{}, 1),
	}
	for _, d := range slices.Concat(c.Domains, c.Later) {
		site, answers := f.Site, []*discoveryv3.DeltaDiscoveryResponse(nil)
		if !c.Tenancy.Shared() {
			site = rig.NewSite(c.Tenancy.Config(d, ""))
			answers = append(answers, clustersOf(site))
		}
		tenant := c.Tenancy.Tenant(d)
		f.domains[d.Name], f.edits[d.Name] = d, f.hosts(site.For(render.NewLabel(tenant, 1, EditedMetadata)), d)
		f.Answers[d.Name] = append(answers, f.hosts(site.For(render.NewLabel(tenant, 1, nil)), d),
			Response(render.SecretType, map[string]*render.Resource{d.Name: render.Secret(d.Bundle)}))
	}
	return f
}

func (f *editableFloor) table(d rig.Domain) int {
	return render.Settings{Tables: f.config.Tables}.TableOf(d.Name)
}

func (f *editableFloor) hosts(host *render.Resource, domains ...rig.Domain) *discoveryv3.DeltaDiscoveryResponse {
	hosts := make(map[string]*render.Resource, len(domains))
	for _, d := range domains {
		hosts[render.TableName(f.table(d))+"/"+d.Name] = host
	}
	return Response(render.HostType, hosts)
}

func (f *editableFloor) DeltaAggregatedResources(rpc xdsStream) error {
	return f.serve(rpc, func(req *discoveryv3.DeltaDiscoveryRequest) error {
		if req.GetResponseNonce() == lastNonce {
			wake.Signal(f.acked)
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.rpc = rpc
		for _, name := range req.GetResourceNamesSubscribe() {
			answers := f.Answers[name]
			if answers == nil {
				continue
			}
			f.held = append(f.held, f.domains[name])
			if f.edited != nil {
				answers[0] = f.hosts(f.edited, f.domains[name])
			}
			if err := send(rpc, answers...); err != nil {
				return err
			}
		}
		return nil
	})
}

func (f *editableFloor) orders() map[string]order {
	return map[string]order{OrderEdit: f.editDomain, OrderSite: f.editSite}
}

func (f *editableFloor) editDomain(_ context.Context, name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.rpc == nil || f.edits[name] == nil {
		return fmt.Errorf("no Envoy has %s", name)
	}
	return f.rpc.Send(f.edits[name])
}

func (f *editableFloor) editSite(ctx context.Context, version string) error {
	if err := f.pushSite(version); err != nil {
		return err
	}
	select {
	case <-f.acked:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// pushSite sends each table's hosts in one response, which costs Envoy the least.
func (f *editableFloor) pushSite(version string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.held) == 0 || !f.config.Tenancy.Shared() {
		return errors.New("no Envoy has a shared site")
	}
	f.edited = rig.NewSite(f.config.Tenancy.Config(f.held[0], version)).For(render.NewLabel(rig.TenantID, 1, nil))
	tables := make(map[int][]rig.Domain)
	for _, d := range f.held {
		tables[f.table(d)] = append(tables[f.table(d)], d)
	}
	left := len(tables)
	for _, domains := range tables {
		resp := f.hosts(f.edited, domains...)
		left--
		if left == 0 {
			resp.Nonce = lastNonce
		}
		if err := f.rpc.Send(resp); err != nil {
			return err
		}
	}
	return nil
}
