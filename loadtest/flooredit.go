package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/shingle-proxy/shingle/internal/render"
	"github.com/shingle-proxy/shingle/internal/wake"
)

// The orders that baselines take.
const (
	orderEdit = "edit" // sends a domain's host with editedMetadata
	orderSite = "site" // sends every held host with a version, and awaits the last ACK
	orderAdd  = "add"  // adds one of the later domains
)

// editedMetadata is what an edit gives a domain.
var editedMetadata = map[string]string{"edited": "yes"}

const lastNonce = "last"

// An editableFloor is a floor for one Envoy that also pushes changes, when it is told to.
type editableFloor struct {
	floor
	config  *baselineConfig
	domains map[string]domain
	edits   map[string]*xdsResponse
	acked   chan struct{}

	mu   sync.Mutex // is held while sending
	rpc  xdsStream
	held []domain
	// edited, once the shared site has been, is the host of its every domain.
	edited *render.Resource
}

func newEditableFloor(c *baselineConfig) *editableFloor {
	f := &editableFloor{
		floor:  floor{site: newSite(c.Tenancy.config(c.Domains[0], "")), answers: make(map[string][]*xdsResponse)},
		config: c, domains: make(map[string]domain), edits: make(map[string]*xdsResponse), acked: make(chan struct{}, 1),
	}
	for _, d := range slices.Concat(c.Domains, c.Later) {
		site, answers := f.site, []*xdsResponse(nil)
		if !c.Tenancy.shared() {
			site = newSite(c.Tenancy.config(d, ""))
			answers = append(answers, clustersOf(site))
		}
		tenant := c.Tenancy.tenant(d)
		f.domains[d.Name], f.edits[d.Name] = d, f.hosts(site.For(render.NewLabel(tenant, editedMetadata)), d)
		f.answers[d.Name] = append(answers, f.hosts(site.For(render.NewLabel(tenant, nil)), d),
			response(render.SecretType, map[string]*render.Resource{d.Name: render.Secret(d.Bundle)}))
	}
	return f
}

func (f *editableFloor) table(d domain) int {
	return render.Settings{Tables: f.config.Tables}.TableOf(d.Name)
}

func (f *editableFloor) hosts(host *render.Resource, domains ...domain) *xdsResponse {
	hosts := make(map[string]*render.Resource, len(domains))
	for _, d := range domains {
		hosts[render.TableName(f.table(d))+"/"+d.Name] = host
	}
	return response(render.HostType, hosts)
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
			answers := f.answers[name]
			if answers == nil {
				continue
			}
			if f.held = append(f.held, f.domains[name]); f.edited != nil {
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
	return map[string]order{orderEdit: f.editDomain, orderSite: f.editSite}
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
	if len(f.held) == 0 || !f.config.Tenancy.shared() {
		return errors.New("no Envoy has a shared site")
	}
	f.edited = newSite(f.config.Tenancy.config(f.held[0], version)).For(render.NewLabel(tenantID, nil))
	tables := make(map[int][]domain)
	for _, d := range f.held {
		tables[f.table(d)] = append(tables[f.table(d)], d)
	}
	left := len(tables)
	for _, domains := range tables {
		resp := f.hosts(f.edited, domains...)
		if left--; left == 0 {
			resp.Nonce = lastNonce
		}
		if err := f.rpc.Send(resp); err != nil {
			return err
		}
	}
	return nil
}
