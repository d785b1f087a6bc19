package rig

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/durationpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/sealing"
)

const (
	// importBatch is how many domains go in one call. With their sites, they fit its limit.
	importBatch = 500
	// Importers is how many calls are on their way at once.
	Importers = 3
	// settleLimit is for shards to load or catch up.
	settleLimit = 10 * time.Minute
	waitLimit   = 5 * time.Minute
)

// A Deployment is an etcd of one member, and shards.
type Deployment struct {
	*Rig
	Tenancy Tenancy
	Etcd    *clientv3.Client
	token   string
	Shards  []*Shard
	// Stored is how many of the fleet's domains, from its start, have been imported.
	Stored int
}

// A Shard is one of a deployment's.
type Shard struct {
	harness.Shard
	id      string
	Process *harness.Process
	api     *harness.API
}

// Deploy starts a deployment that stores nothing, and waits until it is at rest. The flags are for its shards.
func (r *Rig) Deploy(ctx context.Context, name string, shards int, t Tenancy, flags ...string) (_ *Deployment, err error) {
	d, dir := &Deployment{Rig: r, Tenancy: t}, filepath.Join(r.Dir, name)
	d.Etcd, err = r.StartEtcd(ctx, dir+"-etcd")
	if err != nil {
		return nil, err
	}
	if err := d.initStore(ctx, dir+".key"); err != nil {
		return nil, err
	}
	for i := range shards {
		s := &Shard{id: fmt.Sprint("shard-", i+1)}
		s.Shard = harness.Shard{
			Binary: r.shingleBinary, Etcd: d.Etcd.Endpoints()[0], KeyFile: dir + ".key", Dir: filepath.Join(dir, s.id),
			LogLevel: "info", Flags: append([]string{"--id", s.id}, flags...),
		}
		if err := d.Launch(s); err != nil {
			return nil, err
		}
		if err := d.Greet(ctx, s); err != nil {
			return nil, err
		}
		d.Shards = append(d.Shards, s)
	}
	return d, d.AwaitRest(ctx, d.Shards...)
}

// Dismiss takes an Envoy off the record, once it is missing.
func (d *Deployment) Dismiss(ctx context.Context, id string) error {
	_, err := Until(ctx, time.Now(), waitLimit, func() error {
		reply, err := d.Shards[0].api.DismissMissing(ctx, &shinglev1.DismissMissingRequest{Id: id})
		if err == nil && len(reply.GetDismissed()) == 0 {
			return fmt.Errorf("%s is not missing", id)
		}
		return err
	})
	return err
}

// StartEtcd starts an etcd of one member, and dials it.
func (r *Rig) StartEtcd(ctx context.Context, dir string) (*clientv3.Client, error) {
	c := &etcdChild{Dir: dir}
	if err := harness.Reserve(&c.Addr); err != nil {
		return nil, err
	}
	if err := r.StartChild(ctx, c); err != nil {
		return nil, err
	}
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{c.Addr.String()}, MaxCallRecvMsgSize: math.MaxInt32, Logger: zap.NewNop()})
	if err != nil {
		return nil, err
	}
	r.CloseLater(client)
	return client, nil
}

func (d *Deployment) initStore(ctx context.Context, keyFile string) error {
	if err := keyfile.Create(keyFile); err != nil {
		return err
	}
	keyring, err := sealing.ReadKeyFile(keyFile)
	if err != nil {
		return err
	}
	s := store.New(d.Etcd, store.DefaultPrefix, keyring)
	if err := s.Init(ctx); err != nil {
		return err
	}
	d.token, err = admin.MintOperatorToken(ctx, s, "loadtest")
	return err
}

// Launch starts a shard's process, and does not wait for it.
func (d *Deployment) Launch(s *Shard) (err error) {
	s.Process, err = s.Start()
	if err == nil {
		d.Later(s.Process.Kill) // as handing over would be wasted
	}
	return err
}

// Greet waits until a shard says that it is ready, and dials it.
func (d *Deployment) Greet(ctx context.Context, s *Shard) (err error) {
	if err := s.Process.Await(ctx, harness.ReadyLine, 1); err != nil {
		return err
	}
	s.api, err = harness.DialAPI(s.API, d.token)
	if err != nil {
		return err
	}
	d.CloseLater(s.api)
	return nil
}

// Client is that of a shard that no Envoy is on, if there are several, as it would seldom be the same.
func (d *Deployment) Client() *harness.API { return d.Shards[len(d.Shards)/2].api }

// TenantClient makes a token for a tenant, and returns a client that presents it.
func (d *Deployment) TenantClient(ctx context.Context, tenant string) (_ *harness.API, secret string, err error) {
	token, err := shinglev1.NewTokenServiceClient(d.Client()).CreateToken(ctx, &shinglev1.CreateTokenRequest{
		Token: &shinglev1.Token{Role: shinglev1.Token_TENANT, Tenant: "tenants/" + tenant},
	})
	if err != nil {
		return nil, "", err
	}
	api, err := harness.DialAPI(d.Shards[0].API, token.GetSecret())
	if err != nil {
		return nil, "", err
	}
	d.CloseLater(api)
	return api, token.GetSecret(), nil
}

// AwaitRest waits until these shards see every member with all that it is assigned.
func (d *Deployment) AwaitRest(ctx context.Context, shards ...*Shard) error {
	_, err := Until(ctx, time.Now(), settleLimit, func() error {
		for _, s := range shards {
			cluster, err := s.api.GetCluster(ctx, new(shinglev1.GetClusterRequest))
			if err == nil {
				err = harness.Unsettled(cluster, len(d.Shards))
			}
			if err != nil {
				return fmt.Errorf("%s: %w", s.id, err)
			}
		}
		return nil
	})
	return err
}

// StartRouter starts a relay, with a disk cache, that serves Envoy at xds.
func (d *Deployment) StartRouter(ctx context.Context, xds netip.AddrPort) (*harness.Process, error) {
	var links []string
	for _, s := range d.Shards {
		links = append(links, s.Link.String())
	}
	p, err := harness.Start(exec.Command(d.shingleBinary, "router", "--id", "router", "--shards", strings.Join(links, ","),
		"--xds-addr", xds.String(), "--allow-origins", "127.0.0.0/8",
		"--cache-file", filepath.Join(d.Dir, "cache"), "--cache-key-file", filepath.Join(d.Dir, "cache.key")))
	if err != nil {
		return nil, err
	}
	d.Later(p.Kill)
	return p, p.Await(ctx, harness.ReadyLine, 1)
}

// GrowTo imports the fleet's domains up to end, and returns once they can be served.
func (d *Deployment) GrowTo(ctx context.Context, f *Fleet, end int) error {
	if end <= d.Stored {
		return nil
	}
	// Batches overtake each other. So those that bring sites go before the rest, and the
	// last goes alone, that waiting for it is waiting for all.
	last := max(d.Stored, end-importBatch)
	for _, stop := range []int{min(last, max(d.Tenancy.Tenants, 1)), last} {
		first := d.Stored
		err := Each(ctx, Importers, (stop-first+importBatch-1)/importBatch, func(ctx context.Context, i int) error {
			_, err := d.importDomains(ctx, d.Tenancy, f.Slice(first+i*importBatch, min(first+(i+1)*importBatch, stop)))
			return err
		})
		if err != nil {
			return fmt.Errorf("import domains %d to %d: %w", first, stop, err)
		}
		d.Stored = max(first, stop)
	}
	written, err := d.importDomains(ctx, d.Tenancy, f.Slice(last, end))
	if err != nil {
		return fmt.Errorf("import domains %d to %d: %w", last, end, err)
	}
	d.Stored = end
	return d.Wait(ctx, written.GetChangeToken())
}

// Add imports domains besides those of its fleet, and returns once they can be served.
func (d *Deployment) Add(ctx context.Context, t Tenancy, domains []Domain) (err error) {
	var written *shinglev1.ImportEntriesResponse
	for batch := range slices.Chunk(domains, importBatch) {
		if written, err = d.importDomains(ctx, t, batch); err != nil {
			return fmt.Errorf("import from %s on: %w", batch[0].Name, err)
		}
	}
	return d.Wait(ctx, written.GetChangeToken())
}

// Wait returns once a write is in effect.
func (d *Deployment) Wait(ctx context.Context, token string) error {
	_, err := d.Client().WaitForChange(ctx, &shinglev1.WaitForChangeRequest{ChangeToken: token, Timeout: durationpb.New(waitLimit)})
	return err
}

func (d *Deployment) importDomains(ctx context.Context, t Tenancy, domains []Domain) (*shinglev1.ImportEntriesResponse, error) {
	req := &shinglev1.ImportEntriesRequest{CreateTenants: true}
	for _, domain := range domains {
		if t.opensTenant(domain) {
			site := &shinglev1.Site{Name: t.SiteName(domain), Config: t.Config(domain, "")}
			req.Entries = append(req.Entries, &shinglev1.Entry{Resource: &shinglev1.Entry_Site{Site: site}})
		}
		req.Entries = append(req.Entries, &shinglev1.Entry{Resource: &shinglev1.Entry_Domain{Domain: t.Resource(domain)}})
	}
	return d.Import(ctx, req)
}

// Import fails unless it creates every entry.
func (d *Deployment) Import(ctx context.Context, req *shinglev1.ImportEntriesRequest) (*shinglev1.ImportEntriesResponse, error) {
	resp, err := d.Client().ImportEntries(ctx, req)
	if err != nil {
		return nil, err
	}
	if len(resp.GetResults()) != len(req.GetEntries()) {
		return nil, errors.New("some entries have no result")
	}
	for _, result := range resp.GetResults() {
		if result.GetOutcome() != shinglev1.EntryResult_CREATED {
			return nil, fmt.Errorf("an entry was not created: %v", result)
		}
	}
	return resp, nil
}
