package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/durationpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/harness"
	"github.com/shingle-proxy/shingle/internal/keyfile"
	"github.com/shingle-proxy/shingle/store"
)

const (
	// importBatch is how many domains go in one call. With their sites, they fit its limit.
	importBatch = 500
	// importers is how many calls are on their way at once.
	importers = 3
	// settleLimit is for shards to load or catch up.
	settleLimit = 10 * time.Minute
	waitLimit   = 5 * time.Minute
)

// A deployment is an etcd of one member, and shards.
type deployment struct {
	*rig
	tenancy tenancy
	etcd    *clientv3.Client
	token   string
	shards  []*shard
	// stored is how many of the fleet's domains, from its start, have been imported.
	stored int
}

type shard struct {
	harness.Shard
	id      string
	process *harness.Process
	api     *harness.API
}

func (r *rig) deploy(ctx context.Context, name string, shards int, t tenancy) (_ *deployment, err error) {
	d, dir := &deployment{rig: r, tenancy: t}, filepath.Join(r.dir, name)
	if d.etcd, err = r.startEtcd(ctx, dir+"-etcd"); err != nil {
		return nil, err
	}
	if err := d.initStore(ctx, dir+".key"); err != nil {
		return nil, err
	}
	for i := range shards {
		s := &shard{id: fmt.Sprint("shard-", i+1)}
		s.Shard = harness.Shard{
			Binary: r.shingleBinary, Etcd: d.etcd.Endpoints()[0], KeyFile: dir + ".key", Dir: filepath.Join(dir, s.id),
			LogLevel: "info", Flags: []string{"--id", s.id},
		}
		if err := d.launch(s); err != nil {
			return nil, err
		}
		if err := d.greet(ctx, s); err != nil {
			return nil, err
		}
		d.shards = append(d.shards, s)
	}
	return d, d.awaitRest(ctx, d.shards...)
}

func (r *rig) startEtcd(ctx context.Context, dir string) (*clientv3.Client, error) {
	c := &etcdConfig{Dir: dir}
	if err := reserve(&c.Addr); err != nil {
		return nil, err
	}
	if err := r.startChild(ctx, child{Etcd: c}); err != nil {
		return nil, err
	}
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{c.Addr.String()}, MaxCallRecvMsgSize: math.MaxInt32, Logger: zap.NewNop()})
	if err != nil {
		return nil, err
	}
	r.cleanups = append(r.cleanups, client.Close)
	return client, nil
}

func (d *deployment) initStore(ctx context.Context, keyFile string) error {
	if err := keyfile.Create(keyFile); err != nil {
		return err
	}
	keyring, err := store.ReadKeyFile(keyFile)
	if err != nil {
		return err
	}
	s := store.New(d.etcd, store.DefaultPrefix, keyring)
	if err := s.Init(ctx); err != nil {
		return err
	}
	d.token, err = admin.MintOperatorToken(ctx, s, "loadtest")
	return err
}

func (d *deployment) launch(s *shard) (err error) {
	if s.process, err = s.Start(); err == nil {
		d.later(s.process.Kill) // as handing over would be wasted
	}
	return err
}

// greet waits until a shard says that it is ready, and dials it.
func (d *deployment) greet(ctx context.Context, s *shard) (err error) {
	if err := s.process.Await(ctx, harness.ReadyLine, 1); err != nil {
		return err
	}
	if s.api, err = harness.DialAPI(s.API, d.token); err != nil {
		return err
	}
	d.cleanups = append(d.cleanups, s.api.Close)
	return nil
}

// api is that of a shard that no Envoy is on, if there are several, as it would seldom be the same.
func (d *deployment) api() *harness.API { return d.shards[len(d.shards)/2].api }

// awaitRest waits until these shards see every member with all that it is assigned.
func (d *deployment) awaitRest(ctx context.Context, shards ...*shard) error {
	_, err := until(ctx, time.Now(), settleLimit, func() error {
		for _, s := range shards {
			cluster, err := s.api.GetCluster(ctx, new(shinglev1.GetClusterRequest))
			if err == nil {
				err = harness.Unsettled(cluster, len(d.shards))
			}
			if err != nil {
				return fmt.Errorf("%s: %w", s.id, err)
			}
		}
		return nil
	})
	return err
}

// startRouter starts a relay, with a disk cache, that serves Envoy at xds.
func (d *deployment) startRouter(ctx context.Context, xds netip.AddrPort) (*harness.Process, error) {
	var links []string
	for _, s := range d.shards {
		links = append(links, s.Link.String())
	}
	p, err := harness.Start(exec.Command(d.shingleBinary, "router", "--id", "router", "--shards", strings.Join(links, ","),
		"--xds-addr", xds.String(), "--allow-origins", "127.0.0.0/8",
		"--cache-file", filepath.Join(d.dir, "cache"), "--cache-key-file", filepath.Join(d.dir, "cache.key")))
	if err != nil {
		return nil, err
	}
	d.later(p.Kill)
	return p, p.Await(ctx, harness.ReadyLine, 1)
}

// growTo imports the fleet's domains up to end, and returns once they can be served.
func (d *deployment) growTo(ctx context.Context, f *fleet, end int) error {
	if end <= d.stored {
		return nil
	}
	// Batches overtake each other. So those that bring sites go before the rest, and the
	// last goes alone, that waiting for it is waiting for all.
	last := max(d.stored, end-importBatch)
	for _, stop := range []int{min(last, max(d.tenancy.Tenants, 1)), last} {
		first := d.stored
		err := each(ctx, importers, (stop-first+importBatch-1)/importBatch, func(ctx context.Context, i int) error {
			_, err := d.importDomains(ctx, f.slice(first+i*importBatch, min(first+(i+1)*importBatch, stop)))
			return err
		})
		if err != nil {
			return fmt.Errorf("import domains %d to %d: %w", first, stop, err)
		}
		d.stored = max(first, stop)
	}
	written, err := d.importDomains(ctx, f.slice(last, end))
	if err != nil {
		return fmt.Errorf("import domains %d to %d: %w", last, end, err)
	}
	d.stored = end
	return d.wait(ctx, written.GetChangeToken())
}

func (d *deployment) wait(ctx context.Context, token string) error {
	_, err := d.api().WaitForChange(ctx, &shinglev1.WaitForChangeRequest{ChangeToken: token, Timeout: durationpb.New(waitLimit)})
	return err
}

func (d *deployment) importDomains(ctx context.Context, domains []domain) (*shinglev1.ImportEntriesResponse, error) {
	req := &shinglev1.ImportEntriesRequest{CreateTenants: true}
	for _, domain := range domains {
		if d.tenancy.opensTenant(domain) {
			site := &shinglev1.Site{Name: d.tenancy.siteName(domain), Config: d.tenancy.config(domain, "")}
			req.Entries = append(req.Entries, &shinglev1.Entry{Resource: &shinglev1.Entry_Site{Site: site}})
		}
		req.Entries = append(req.Entries, &shinglev1.Entry{Resource: &shinglev1.Entry_Domain{Domain: d.tenancy.resource(domain)}})
	}
	resp, err := d.api().ImportEntries(ctx, req)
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
