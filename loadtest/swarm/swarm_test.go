package swarm_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/node/etcdembed"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/loadtest/swarm"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/sealing"
)

var (
	envoys = flag.Int("envoys", 12, "how many Envoys the swarm has")
	each   = flag.Int("each", 20, "how many names each holds")
	stored = flag.Int("stored", 100, "how many names there are")
	edits  = flag.Int("edits", 2, "how often each measured name is edited")
)

const tenant, site = "tenants/platform", "tenants/platform/sites/web"

func name(rank int) string { return fmt.Sprintf("www.customer-%d.test", rank) }

// The run checks every response itself. No time or size is asserted.
func TestSwarm(t *testing.T) {
	shard, api := startShard(t)
	fill(t, api)
	version := 0
	edit := func(ctx context.Context, name string) error {
		version++
		_, err := api.UpdateDomain(ctx, &shinglev1.UpdateDomainRequest{
			Domain:     &shinglev1.Domain{Name: tenant + "/domains/" + name, Metadata: map[string]string{"edit": fmt.Sprint(version)}},
			UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"metadata"}},
		})
		return err
	}
	config := swarm.Config{
		XDS: []string{shard.XDS.String()}, Envoys: *envoys, Pick: swarm.Zipf(*stored, *each, name), Edit: edit, Edits: *edits,
		Gauge: swarm.Metrics{shard.Metrics.String()}, Progress: func(phase string) { t.Log(phase) },
	}

	t.Run("an edit goes to its holders alone", func(t *testing.T) {
		r, err := swarm.Run(t.Context(), config)
		must(t, err)
		text, err := json.MarshalIndent(r, "", "  ")
		must(t, err)
		t.Logf("%s", text)
		if r.Held != *envoys**each || r.Distinct >= r.Held || len(r.Edits) < 2 || r.Heap.After <= 0 || r.Reconnect.AllSeconds <= 0 {
			t.Error("a figure is missing")
		}
		for _, e := range r.Edits {
			if e.Responses != float64(e.Holders) {
				t.Errorf("an edit that %d hold took %v responses", e.Holders, e.Responses)
			}
		}
	})

	config.Envoys, config.Gauge = 1, noGauge{}
	fails := func(t *testing.T, c swarm.Config, want string) {
		t.Helper()
		if _, err := swarm.Run(t.Context(), c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the run ended with %v, not %q", err, want)
		}
	}
	t.Run("a refusal fails the run", func(t *testing.T) {
		c := config
		c.Pick = func(int) []string { return []string{"unknown.test"} }
		fails(t, c, "unknown.test was refused")
	})
	t.Run("so does a push that was not due", func(t *testing.T) {
		c := config
		c.Pick = func(int) []string { return []string{name(1), name(2)} }
		c.Edit = func(ctx context.Context, _ string) error { return edit(ctx, name(2)) }
		fails(t, c, "neither asked for nor edited")
	})
}

type noGauge struct{}

func (noGauge) Memory(context.Context) (swarm.Usage, error) { return swarm.Usage{}, nil }
func (noGauge) CPU(context.Context) (time.Duration, error)  { return 0, nil }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startShard(t *testing.T) (*harness.Shard, *harness.API) {
	t.Helper()
	ctx, dir := t.Context(), t.TempDir()
	binary, err := harness.Build(ctx, dir)
	must(t, err)
	etcd, err := etcdembed.Start(ctx, etcdembed.Config{Dir: filepath.Join(dir, "etcd")})
	must(t, err)
	t.Cleanup(etcd.Close)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	etcd.Serve(l)

	shard := &harness.Shard{Binary: binary, Etcd: l.Addr().String(), KeyFile: filepath.Join(dir, "key"), Dir: filepath.Join(dir, "shard"), LogLevel: "info"}
	must(t, keyfile.Create(shard.KeyFile))
	keyring, err := sealing.ReadKeyFile(shard.KeyFile)
	must(t, err)
	client, err := etcd.Client()
	must(t, err)
	defer client.Close()
	s := store.New(client, store.DefaultPrefix, keyring)
	must(t, s.Init(ctx))
	token, err := admin.MintOperatorToken(ctx, s, "swarm")
	must(t, err)

	process, err := shard.Start()
	must(t, err)
	t.Cleanup(func() { must(t, process.Stop()) })
	must(t, process.Await(ctx, harness.ReadyLine, 1))
	api, err := harness.DialAPI(shard.API, token)
	must(t, err)
	t.Cleanup(func() { api.Close() })
	return shard, api
}

// fill stores the names on one site, and waits until they can be served.
func fill(t *testing.T, api *harness.API) {
	t.Helper()
	ctx := t.Context()
	ca, err := certs.NewCA("Swarm", time.Now())
	must(t, err)
	_, err = api.CreateTenant(ctx, &shinglev1.CreateTenantRequest{TenantId: "platform"})
	must(t, err)
	config := &shinglev1.SiteConfig{Origins: map[string]*shinglev1.Origin{"default": {Url: "http://127.0.0.1:1"}}}
	_, err = api.CreateSite(ctx, &shinglev1.CreateSiteRequest{Parent: tenant, SiteId: "web", Site: &shinglev1.Site{Config: config}})
	must(t, err)

	var requests []*shinglev1.CreateDomainRequest
	for rank := range *stored {
		b, err := ca.Issue(time.Now(), 24*time.Hour, hostname.MustParse(name(rank)))
		must(t, err)
		upload := &shinglev1.CertificateUpload{CertificatePem: string(b.ChainPEM()), PrivateKeyPem: string(b.KeyPEM())}
		requests = append(requests, &shinglev1.CreateDomainRequest{DomainId: name(rank), Domain: &shinglev1.Domain{Site: site, Vouched: true, CertificateUpload: upload}})
	}
	for batch := range slices.Chunk(requests, store.MaxBatch) {
		_, err := api.BatchCreateDomains(ctx, &shinglev1.BatchCreateDomainsRequest{Parent: tenant, Requests: batch})
		must(t, err)
	}
	last, err := api.UpdateTenant(ctx, &shinglev1.UpdateTenantRequest{Tenant: &shinglev1.Tenant{Name: tenant, DisplayName: "filled"}})
	must(t, err)
	must(t, api.Wait(ctx, last))
}
